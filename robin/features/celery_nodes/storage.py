"""A Celery node's state in Redis. A *node* is a swarm, or a server that is in none, as Celery's tools see it."""

from collections.abc import Mapping
from itertools import chain

from robin.features.celery_nodes.redis_keys import NodeKey
from robin.store import remote_commands
from robin.store.store import Argument, Store

_KEEP_NODE_SECONDS = 120
_KEEP_TURN_SECONDS = 30
_STARTED = b"started:"


def sync(store: Store, node: str, started: Mapping[str, int], events: bool | None = None) -> bool | None:
    """Add to the node's counts, and turn its task events on or off. Returns their state, if a command has set one."""
    switch = "" if events is None else int(events)
    state = store.run("celery_node_sync", [node, _KEEP_NODE_SECONDS, switch, *chain[Argument](*started.items())])
    return state == b"1" if state else None


def started_tasks(store: Store, node: str) -> dict[str, int]:
    """How many tasks of each name the node has started."""
    reply = store.read([("HGETALL", store.keys.of(NodeKey.celery_node) + node.encode())])[0]
    pairs = zip(reply[::2], reply[1::2], strict=True)
    return {name.removeprefix(_STARTED).decode(): int(count) for name, count in pairs if name.startswith(_STARTED)}


def take_turn(store: Store, node: str, purpose: str) -> bool:
    """Return `True` to the first of the node's processes that asks with this `purpose`."""
    key = store.keys.of(NodeKey.celery_turn) + f"{node}:{purpose}".encode()
    return remote_commands.is_first(store, key, _KEEP_TURN_SECONDS)
