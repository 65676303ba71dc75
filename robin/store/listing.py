"""The lists and sorted sets in which jobs lie, as the data API reads and changes them."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from robin.store.store import Store

_PAGE = 1000
_MAX_RECOUNTS = 10
_WAIT_FOR_TURN = 0.05

Target: TypeAlias = Literal["queue", "dead", "away"]


@dataclass(frozen=True, slots=True)
class JobContainer:
    key: bytes
    kind: Literal["lane", "later", "dead"]


def pages(store: Store, shelf: JobContainer, text: bytes = b"") -> Iterator[list[tuple[bytes, float | None]]]:
    """The entries that hold `text`, each with its score, from the next to run.

    It reads no more than were there at the start, so it ends however fast others add. If they remove the entry that
    marks its place, it goes back and counts again, so an entry may come twice.
    """
    cursor: list[bytes | int] = []
    left, recounts = None, _MAX_RECOUNTS
    while left is None or (cursor and left > 0):
        head = [shelf.key, "list" if shelf.kind == "lane" else "zset", text]
        ahead, lost, count, found, cursor = store.run("page", [*head, min(left or _PAGE, _PAGE), *cursor])
        left = (ahead if left is None or (lost and recounts > 0) else left) - count
        recounts -= lost
        yield _scored(found)


def window(store: Store, shelf: JobContainer, start: int, count: int) -> tuple[int, list[tuple[bytes, float | None]]]:
    """The shelf's length, and `count` entries from a position, at a cost that does not grow with that length."""
    found: list[tuple[bytes, float | None]] = []
    while True:
        at, kind = start + len(found), "list" if shelf.kind == "lane" else "zset"
        ahead, _, read, flat, _ = store.run("page", [shelf.key, kind, "", count - len(found), at])
        found += _scored(flat)
        if not read or len(found) == count or read == ahead:
            return at + ahead, found


def sift(store: Store, shelf: JobContainer, name: str) -> Iterator[tuple[int, int]]:
    """Delete a lane's jobs of that name. For each slice, gives how many were deleted, and how many were read."""
    token, state = os.urandom(8).hex(), b""
    while state != b"done":
        state, deleted, read = store.run("sift", [shelf.key, name, token])
        yield deleted, read
        time.sleep(_WAIT_FOR_TURN if state == b"wait" else 0)


def shift(store: Store, shelf: JobContainer, to: Target, jobs: Sequence[tuple[bytes, bytes, float]]) -> list[int]:
    """Move jobs, each given as its bytes, any new bytes, and a wait. Returns the indexes of those that moved."""
    moved: list[int] = store.run("shift", [shelf.key, shelf.kind, to, *(part for job in jobs for part in job)])
    return moved


def _scored(flat: Sequence[bytes]) -> list[tuple[bytes, float | None]]:
    return [(job, float(score) if score else None) for job, score in zip(flat[::2], flat[1::2], strict=True)]
