"""Finds the server that has a store's keys: the URL's own, a Sentinel's master, or a Cluster slot's owner."""

import re
import socket
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from typing import TypeAlias

from robin.errors import ConfigError, RedisRefused, RedisUnavailable, RobinError, StoreError
from robin.model.text import printable, quoted
from robin.store.redis import address
from robin.store.redis.connector import Connector, Peer
from robin.store.redis.replies import error_for_reply
from robin.store.redis.settings import StoreSettings

Node: TypeAlias = tuple[str, int]

_HASH_TAG = re.compile(r"^[^{]*\{([^}]+)\}")


class Topology:
    """It asks anew for each connection, so a failover or a resharding needs only that the old one be closed."""

    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self.address = address.parse(settings.url)
        self._dialer = Connector(self.address, settings)
        self._where = f"Redis at {self.address}"
        self._guides: list[Node] = [(host, port) for host, port in settings.sentinels or settings.cluster_nodes]
        self._clustered: bool | None = True if settings.cluster_nodes else None
        if settings.sentinels and settings.cluster_nodes:
            raise ConfigError("Set sentinels or cluster_nodes, not both.")
        if self._guides and self.address.node is None:
            raise ConfigError("With sentinels or cluster_nodes, the Redis URL must start with redis:// or rediss://.")
        if settings.master_name and not settings.sentinels:
            raise ConfigError("master_name is the name that Sentinels know a server by, so it needs sentinels too.")

    @property
    def can_fail_over(self) -> bool:
        """Whether another server may take over."""
        return bool(self._guides)

    def connect(self) -> socket.socket:
        if self.settings.sentinels:
            return self._first_of(self._guides, self._ask_sentinel).take_socket()
        if not self._clustered:
            with ExitStack() as stack:
                peer = stack.enter_context(closing(self._dialer.dial(self._where)))
                if self._clustered is False or not _is_clustered(peer):
                    self._clustered = False
                    return peer.take_socket()
            self._clustered = True
        self._learn(filter(None, [self.address.node]))
        return self._first_of(self._guides, self._ask_cluster).take_socket()

    def error_for_reply(self, reply: str) -> RobinError:
        return error_for_reply(self._where, reply)

    def _first_of(self, guides: Iterable[Node], ask: Callable[[Node], Peer]) -> Peer:
        failures: list[StoreError] = []
        for guide in list(guides):
            try:
                peer = ask(guide)
            except StoreError as failure:
                failures.append(failure)
                self._guides = [*(each for each in self._guides if each != guide), guide]
            else:
                return peer
        reasons = " ".join(list(dict.fromkeys(map(str, failures)))[:3])
        # A refusal is a mistake to correct, and anything else may pass.
        kind = RedisRefused if all(isinstance(each, RedisRefused) for each in failures) else RedisUnavailable
        raise kind(f"Can't find the primary of {self._where}. {reasons}")

    def _ask_sentinel(self, sentinel: Node) -> Peer:
        settings, name = self.settings, self.settings.master_name or self.address.name
        login = {"username": settings.sentinel_username, "password": settings.sentinel_password, "db": 0}
        with closing(self._dial("the Sentinel", sentinel, login)) as guide:
            found = guide.ask("SENTINEL", "get-master-addr-by-name", name)
        if not found:
            raise RedisRefused(f"The Sentinel at {_shown(sentinel)} watches no master named {quoted(name)}.")
        return self._primary((found[0].decode(), int(found[1])))

    def _ask_cluster(self, node: Node) -> Peer:
        from redis.crc import key_slot

        slot = key_slot(self._hash_tag().encode())
        with closing(self._dial("the node", node)) as guide:
            ranges = guide.ask("CLUSTER", "SLOTS")
        owner = None
        for first, last, *members in ranges:
            # A node that does not know its own address leaves it out.
            nodes = [((host or b"").decode().strip("?") or node[0], int(port)) for host, port, *_ in members]
            self._learn(nodes)
            owner = nodes[0] if first <= slot <= last else owner
        if owner is None:
            raise RedisUnavailable(f"The node at {_shown(node)} knows no owner of slot {slot}.")
        return self._primary(owner)

    def _primary(self, node: Node) -> Peer:
        """A guide's word may be out of date, so the server itself is asked."""
        with ExitStack() as stack:
            peer = stack.enter_context(closing(self._dial("the primary", node)))
            if _hello(peer).get(b"role", b"master") != b"master":
                raise RedisUnavailable(f"The server at {_shown(node)} is a replica.")
            stack.pop_all()
        return peer

    def _dial(self, role: str, node: Node, more: Mapping[str, object] | None = None) -> Peer:
        return self._dialer.dial(f"{role} at {_shown(node)}", {"host": node[0], "port": node[1], **(more or {})})

    def _learn(self, nodes: Iterable[Node]) -> None:
        self._guides = list(dict.fromkeys([*self._guides, *nodes]))

    def _hash_tag(self) -> str:
        own = self.settings.internal_key_prefix
        prefixes = {self.settings.key_prefix, self.settings.key_prefix if own is None else own}
        tags = {found[1] if (found := _HASH_TAG.match(prefix)) else "" for prefix in prefixes}
        if len(tags) > 1 or not (tag := tags.pop()):
            raise ConfigError(
                f"{self._where} is a Cluster, where all of Robin's keys must be in one slot. "
                'Set key_prefix="{robin}:", and give any internal_key_prefix the same hash tag.'
            )
        return tag


def _hello(peer: Peer) -> dict[bytes, object]:
    """Every user may send HELLO, where INFO and ROLE can be denied. A proxy may not know it."""
    with suppress(RedisRefused):
        flat = peer.ask("HELLO", 2)
        return dict(zip(flat[::2], flat[1::2], strict=True))
    return {}


def _is_clustered(peer: Peer) -> bool:
    if (mode := _hello(peer).get(b"mode")) == b"sentinel":
        raise ConfigError(
            "The Redis URL points at a Sentinel. List that in sentinels, and give the master's name as the URL's host."
        )
    return mode == b"cluster"


def _shown(node: Node) -> str:
    return printable(f"{node[0]}:{node[1]}")
