"""What Redis knows of batches."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from robin.store.redis.connection import Connection
from robin.store.store import Store

STEP = 2
"""What tells a step from a group of jobs."""

_PAGE = 500


def step(name: str, bid: str, *arguments: str | bytes | int | float) -> list[Any]:
    """One of a creator's steps, as a group of the push script's arguments."""
    return [name, bid, STEP, len(arguments), *arguments]


def statuses(store: Store, bids: Sequence[str | bytes]) -> list[dict[str, Any] | None]:
    return [record and json.loads(record) for record in store.run("batch_status", bids)]


def listed(store: Store, key: bytes, *, newest_first: bool) -> Iterator[dict[str, Any]]:
    """The statuses of the batches in an index, other than those that have expired."""
    start, seen = 0, set[bytes]()
    while bids := store.read([("ZREVRANGE" if newest_first else "ZRANGE", key, start, start + _PAGE - 1)])[0]:
        yield from filter(None, statuses(store, [bid for bid in bids if bid not in seen]))
        start, seen = start + _PAGE, set(bids)  # a new batch moves the others down


def window(store: Store, key: bytes, start: int, count: int, *, newest_first: bool) -> list[dict[str, Any] | None]:
    """The statuses at some positions of an index, with None for a batch that has expired."""
    bids = store.read([("ZREVRANGE" if newest_first else "ZRANGE", key, start, start + count - 1)])[0]
    return statuses(store, bids) if bids else []


def failures(store: Store, bid: str, enough: float = math.inf) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    cursor = None
    while cursor != b"0" and len(found) < enough:
        cursor, pairs = store.read([("HSCAN", store.keys.batch_failures + bid.encode(), cursor or 0, "COUNT", _PAGE)])[
            0
        ]
        # Redis shortens a message by bytes, which may split a character.
        found |= {member.decode(): json.loads(record.decode(errors="ignore")) for member, record in _paired(pairs)}
    return found


def cancel(store: Store, bid: str) -> bool | None:
    """Whether that changed anything, or None if the batch is gone."""
    reply = store.run("batch_cancel", [bid])
    return None if reply < 0 else bool(reply)


def renew(store: Store, connection: Connection, holds: Sequence[str], seconds: float) -> None:
    store.scripts.run(connection, "batch_renew", [seconds, *holds])


def sweep(store: Store, connection: Connection) -> tuple[list[str], bool]:
    """The batches whose creators were found to be dead, and whether there may be more to do."""
    abandoned, more = store.scripts.run(connection, "batch_sweep")
    return [bid.decode() for bid in abandoned], bool(more)


def _paired(flat: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    return zip(flat[::2], flat[1::2], strict=True)
