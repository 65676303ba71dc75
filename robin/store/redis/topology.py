"""Finds the server that has a store's keys: the URL's own, a Sentinel's master, or a Cluster slot's owner."""

import re
import socket
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from typing import TypeAlias

from robin.errors import ConfigError, RedisRefused, RedisUnavailable, RobinError, StoreError
from robin.model.text import printable, quoted
from robin.store.redis import address
from robin.store.redis.connector import Connector, SetupConnection
from robin.store.redis.replies import error_for_reply
from robin.store.redis.settings import StoreSettings

Node: TypeAlias = tuple[str, int]

_HASH_TAG = re.compile(r"^[^{]*\{([^}]+)\}")


class Topology:
    """Looks the server up again for each new connection. So after a failover, closing the old one is enough."""

    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self.address = address.parse(settings.url)
        self._connector = Connector(self.address, settings)
        self._server = f"Redis at {self.address}"
        self._known_nodes: list[Node] = [(host, port) for host, port in settings.sentinels or settings.cluster_nodes]
        self._clustered: bool | None = True if settings.cluster_nodes else None
        if settings.sentinels and settings.cluster_nodes:
            raise ConfigError("Set sentinels or cluster_nodes, not both.")
        if self._known_nodes and self.address.node is None:
            raise ConfigError("With sentinels or cluster_nodes, the Redis URL must start with redis:// or rediss://.")
        if settings.master_name and not settings.sentinels:
            raise ConfigError("master_name is the name that Sentinels know a server by, so it needs sentinels too.")

    @property
    def can_fail_over(self) -> bool:
        """Whether another server may take over the keys, as with Sentinel or a Cluster."""
        return bool(self._known_nodes)

    def connect(self) -> socket.socket:
        if self.settings.sentinels:
            return self._find_primary(self._known_nodes, self._ask_sentinel).take_socket()
        if not self._clustered:
            with ExitStack() as stack:
                setup = stack.enter_context(closing(self._connector.connect(self._server)))
                if self._clustered is False or not _is_clustered(setup):
                    self._clustered = False
                    return setup.take_socket()
            self._clustered = True
        self._remember(filter(None, [self.address.node]))
        return self._find_primary(self._known_nodes, self._ask_cluster).take_socket()

    def error_for_reply(self, reply: str) -> RobinError:
        return error_for_reply(self._server, reply)

    def _find_primary(self, nodes: Iterable[Node], ask: Callable[[Node], SetupConnection]) -> SetupConnection:
        """Ask each node in turn. One that fails moves to the end of the list, for next time."""
        failures: list[StoreError] = []
        for node in list(nodes):
            try:
                setup = ask(node)
            except StoreError as failure:
                failures.append(failure)
                self._known_nodes = [*(each for each in self._known_nodes if each != node), node]
            else:
                return setup
        reasons = " ".join(list(dict.fromkeys(map(str, failures)))[:3])
        # If every node refused, the settings are wrong. Any other failure may be temporary.
        kind = RedisRefused if all(isinstance(each, RedisRefused) for each in failures) else RedisUnavailable
        raise kind(f"Can't find the primary of {self._server}. {reasons}")

    def _ask_sentinel(self, sentinel: Node) -> SetupConnection:
        settings, name = self.settings, self.settings.master_name or self.address.name
        login = {"username": settings.sentinel_username, "password": settings.sentinel_password, "db": 0}
        with closing(self._connect_to("the Sentinel", sentinel, login)) as setup:
            found = setup.call("SENTINEL", "get-master-addr-by-name", name)
        if not found:
            raise RedisRefused(f"The Sentinel at {_format_node(sentinel)} watches no master named {quoted(name)}.")
        return self._connect_to_primary((found[0].decode(), int(found[1])))

    def _ask_cluster(self, node: Node) -> SetupConnection:
        from redis.crc import key_slot

        slot = key_slot(self._hash_tag().encode())
        with closing(self._connect_to("the node", node)) as setup:
            ranges = setup.call("CLUSTER", "SLOTS")
        owner = None
        for first, last, *members in ranges:
            # A node that does not know its own address leaves it out.
            nodes = [((host or b"").decode().strip("?") or node[0], int(port)) for host, port, *_ in members]
            self._remember(nodes)
            owner = nodes[0] if first <= slot <= last else owner
        if owner is None:
            raise RedisUnavailable(f"The node at {_format_node(node)} knows no owner of slot {slot}.")
        return self._connect_to_primary(owner)

    def _connect_to_primary(self, node: Node) -> SetupConnection:
        """What a Sentinel or another node says may be out of date, so this checks the server's own role."""
        with ExitStack() as stack:
            setup = stack.enter_context(closing(self._connect_to("the primary", node)))
            if _hello(setup).get(b"role", b"master") != b"master":
                raise RedisUnavailable(f"The server at {_format_node(node)} is a replica.")
            stack.pop_all()
        return setup

    def _connect_to(self, role: str, node: Node, options: Mapping[str, object] | None = None) -> SetupConnection:
        return self._connector.connect(
            f"{role} at {_format_node(node)}", {"host": node[0], "port": node[1], **(options or {})}
        )

    def _remember(self, nodes: Iterable[Node]) -> None:
        self._known_nodes = list(dict.fromkeys([*self._known_nodes, *nodes]))

    def _hash_tag(self) -> str:
        own = self.settings.internal_key_prefix
        prefixes = {self.settings.key_prefix, self.settings.key_prefix if own is None else own}
        tags = {found[1] if (found := _HASH_TAG.match(prefix)) else "" for prefix in prefixes}
        if len(tags) > 1 or not (tag := tags.pop()):
            raise ConfigError(
                f"{self._server} is a Cluster, where all of Robin's keys must be in one slot. "
                'Set key_prefix="{robin}:", and give any internal_key_prefix the same hash tag.'
            )
        return tag


def _hello(setup: SetupConnection) -> dict[bytes, object]:
    """The server's description. Every user may send HELLO, unlike INFO and ROLE, but a proxy may not support it."""
    with suppress(RedisRefused):
        flat = setup.call("HELLO", 2)
        return dict(zip(flat[::2], flat[1::2], strict=True))
    return {}


def _is_clustered(setup: SetupConnection) -> bool:
    if (mode := _hello(setup).get(b"mode")) == b"sentinel":
        raise ConfigError(
            "The Redis URL points at a Sentinel. List that in sentinels, and give the master's name as the URL's host."
        )
    return mode == b"cluster"


def _format_node(node: Node) -> str:
    return printable(f"{node[0]}:{node[1]}")
