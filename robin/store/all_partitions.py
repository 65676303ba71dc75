"""Reading all of a store's partitions as one. A partition that does not answer is left out, and that is reported.

The report goes to the enclosing `noting_missing` blocks. With none, it is a `PartialRead` warning.
"""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias, TypeVar

from robin.errors import PartialRead, RedisUnavailable, StoreError
from robin.store.redis.connector import Node
from robin.store.store import Store

T = TypeVar("T")
R = TypeVar("R")

Missing: TypeAlias = dict[Store, StoreError]
"""The partitions that did not answer, and why."""

PARTITION_TIMEOUT = 2.0
"""The seconds for which a read waits for one partition, once another has answered."""


class _Block(NamedTuple):
    missing: Missing
    is_one_view: bool


_blocks: ContextVar[tuple[_Block, ...]] = ContextVar("robin.missing_partitions", default=())


@contextmanager
def noting_missing(*, is_one_view: bool = True) -> Iterator[Missing]:
    """Collect the partitions that the block's reads leave out. The caller must tell its user of them.

    If the block `is_one_view`, a partition that has failed is not asked again, so that its figures agree.
    """
    token = _blocks.set((*_blocks.get(), _Block(missing := Missing(), is_one_view)))
    try:
        yield missing
    finally:
        _blocks.reset(token)


@contextmanager
def one_view() -> Iterator[Missing]:
    """Like `noting_missing`, but it warns at its end, unless an outer block will tell of what is missing."""
    with noting_missing() as missing:
        yield missing
    _report(missing)


def read_all(store: Store, read: Callable[[Store], T], timeout: float | None = None) -> dict[Store, T]:
    """Call `read`, which must be brief, with each partition. Returns the answers in order, and raises if none came."""
    if not store.is_partitioned:
        return {store: read(store)}
    timeout = PARTITION_TIMEOUT if timeout is None else timeout
    known = {each: error for block in _blocks.get() if block.is_one_view for each, error in block.missing.items()}
    in_progress = store.partitions.home.shared(_ReadsInProgress)

    def attempt(partition: Store) -> T:
        if partition in known:
            raise known[partition]
        with in_progress.reading(partition, timeout):
            return read(partition)

    readings = store.partitions.read_each(attempt, timeout)
    _report(readings.errors)
    return readings.values


def read_some(store: Store, arguments: Mapping[Store, T], read: Callable[[Store, T], R]) -> dict[Store, R]:
    """Call `read` with some of the partitions, each with its own argument. Those that fail are left out."""
    found = read_all(store, lambda each: [read(each, arguments[each])] if each in arguments else [])
    return {each: answers[0] for each, answers in found.items() if answers}


def read_home(store: Store, read: Callable[[Store], T]) -> T | None:
    """Read something that only the home has, as a part of a larger view. Returns None if the home does not answer."""
    home = store.partitions.home if store.is_partitioned else store
    return read_some(store, {home: None}, lambda each, _: read(each)).get(home)


def answering(store: Store) -> list[Store]:
    """The partitions that answer now, for a long read that takes them in turn. A later failure is then raised."""
    if not store.is_partitioned:
        return [store]
    return list(read_all(store, lambda each: each.read([("EXISTS", each.keys.placeholder)])))


def by_id(store: Store, ids: Iterable[str]) -> dict[Store, list[str]]:
    """Sort ids by the partitions that they name."""
    found: dict[Store, list[str]] = {}
    for each in ids:
        found.setdefault(store.partitions.for_id(each), []).append(each)
    return found


def numbers_of(missing: Missing) -> list[int]:
    return sorted(each.number for each in missing)


def describe(missing: Missing) -> str:
    """Say how many partitions did not answer, and why."""
    total = len(next(iter(missing)).partitions)
    reasons = " ".join(list(dict.fromkeys(map(str, missing.values())))[:3])
    return f"{len(missing)} of {total} partitions did not answer. {reasons}"


def _report(missing: Missing) -> None:
    for block in (blocks := _blocks.get()):
        block.missing.update(missing)
    if missing and not blocks:
        warning = PartialRead(f"This is partial: {describe(missing)}", numbers_of(missing))
        # Unlike `warn`, this keeps no record that would hide the next partial read.
        warnings.warn_explicit(warning, PartialRead, "robin", 0)


class _ReadsInProgress:
    """A read that was given up still holds a connection. Until it ends, no other read waits for the same node."""

    def __init__(self, home: Store) -> None:
        self._started: dict[object, tuple[Node | None, float]] = {}

    @contextmanager
    def reading(self, partition: Store, timeout: float) -> Iterator[None]:
        node, now, token = partition.topology.node, time.monotonic(), object()
        if node and any(other == node and now - at > timeout for other, at in self._started.copy().values()):
            raise RedisUnavailable(f"{partition.topology.node_description} did not answer in time.")
        self._started[token] = node, now
        try:
            yield
        finally:
            del self._started[token]
