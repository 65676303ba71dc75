"""The outbox in Redis: the markers of rows that were pushed, which server relays, and the backlog that it last saw.

A *marker* is a row's idempotency key. It is written in the step that stores the row's jobs, and makes any later push of
that row store nothing. So any number of processes may push the same row, with no lock in the database.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypeAlias

from robin.features.outbox.redis_keys import OutboxKey
from robin.store.durability import Durability, run_durably
from robin.store.push import PushPart, decode_rejected, encode_parts
from robin.store.redis.connection import Connection
from robin.store.store import Argument, Store

Rejected: TypeAlias = Mapping[str, str]
"""What Redis rejected of one row, as `robin.store.push.push` returns it."""

MARKER_TTL_AFTER_DELETE = 300
"""Seconds. Another process may have read the row just before it was deleted, and be about to push it."""

# A marker needs an expiry from the start, since its process may die right after it has deleted the row.
_MARKER_TTL = 30 * 86_400


@dataclass(frozen=True, slots=True)
class OutboxBacklog:
    """What waits in one outbox.

    Attributes:
        name: The outbox's name. In Django, it is the database's alias.
        rows: The rows that wait to be pushed.
        jobs: The jobs in those rows. A bulk push or a `together` block has many in one. A row with none,
            such as a workflow, counts as one.
        latency: How many seconds the oldest of them has waited, or 0.
        failed: The rows that were set aside, because they can't be pushed as they are.
    """

    name: str
    rows: int
    jobs: int
    latency: float
    failed: int


def push_rows(store: Store, rows: Mapping[str, Sequence[PushPart]], durability: Durability) -> dict[str, Rejected]:
    """Store the parts of each token that has no marker, in order and in one atomic step. Returns all replies."""
    args: list[Argument] = [_MARKER_TTL]
    for token, parts in rows.items():
        encoded = encode_parts(parts)
        args += (token, len(encoded), *encoded)
    markers = run_durably(store, durability, "outbox_push", args)
    return {token: _decode_marker(marker) for token, marker in zip(rows, markers, strict=True)}


def read_markers(store: Store, tokens: Sequence[str]) -> dict[str, Rejected]:
    """The replies of those tokens whose rows have been pushed."""
    prefix = store.keys.of(OutboxKey.outbox_marker)
    (markers,) = store.read([("MGET", *(prefix + token.encode() for token in tokens))])
    return {token: _decode_marker(marker) for token, marker in zip(tokens, markers, strict=True) if marker}


def expire_markers(store: Store, tokens: Sequence[str]) -> None:
    """Let the markers of deleted rows expire soon."""
    store.run("outbox_expire_markers", [MARKER_TTL_AFTER_DELETE, *tokens])


def claim_relay(store: Store, connection: Connection, name: str, identity: str, seconds: float) -> bool:
    """Become or stay the server that relays an outbox, unless another is. With 0 seconds, give that up."""
    return bool(store.run("outbox_claim_relay", [name, identity, seconds], connection))


def publish_backlog(store: Store, connection: Connection, backlog: OutboxBacklog, seconds: float) -> None:
    """Store a backlog for the dashboard and the metrics, which have no database. It expires after `seconds`."""
    store.run("outbox_publish_backlog", [backlog.name, json.dumps(asdict(backlog)), seconds], connection)


def published_backlogs(store: Store) -> list[OutboxBacklog]:
    """The backlogs that servers have seen lately, by name."""
    backlogs = (OutboxBacklog(**json.loads(each)) for each in store.run("outbox_read_backlogs"))
    return sorted(backlogs, key=lambda backlog: backlog.name)


def _decode_marker(marker: bytes) -> Rejected:
    return {} if marker == b"[]" else decode_rejected([each.encode() for each in json.loads(marker)])
