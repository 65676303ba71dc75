"""A store's partitions: which one has an id or a key, which takes the next job, and how to read them all.

Each partition is a whole `Store` under a hash tag of its own. The first, the *home*, has the store's plain prefix.
"""

import itertools
import math
import os
import threading
import time
import zlib
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from robin.errors import ConfigError, KeysMoved, RedisUnavailable, ReplyLost, StoreError
from robin.model.layout import Layout, wrong_count_message
from robin.store import layout
from robin.store.redis.connector import Node
from robin.store.redis.node_pools import PartitionPool
from robin.system.fork_safety import PerProcess
from robin.system.service import start_thread

if TYPE_CHECKING:
    from robin.store.store import Store

T = TypeVar("T")

SLOW_REPLY = 0.5
"""The seconds after which a node counts as slow, and pushes that can go elsewhere do."""

_LAYOUT_REREAD_AFTER = 1.0  # until the store has been switched, after which it can't change
_SILENT_HOME_GAP = 10.0
_PROBE_GAP = 0.25
_GOLDEN_RATIO = 0.6180339887498949
# A process that has pushed this many jobs, with no longer gap between two, gives each partition a run of them.
_STREAM_JOBS, _STREAM_GAP, _RUN_JOBS = 64, 0.01, 32


@dataclass(frozen=True, slots=True)
class Readings(Generic[T]):
    """What each partition answered, and why the others did not."""

    values: dict["Store", T]
    errors: dict["Store", StoreError]

    def raise_any(self) -> dict["Store", T]:
        """Return the values if every partition has answered, and otherwise raise the first error."""
        for error in self.errors.values():
            raise error
        return self.values


class Partitions:
    """All of one store's partitions, of which the first is `home`. Most stores have only that one."""

    def __init__(self, home: "Store", others: Sequence["Store"] = ()) -> None:
        self.home = home
        self._all = (home, *others)
        # An id stays hexadecimal, and the capital tells it from one that was made before there were partitions.
        self._id_prefixes = [f"F{each.number:02x}" for each in self._all] if others else [""]
        self._by_id_prefix = dict(zip(self._id_prefixes, self._all, strict=True))
        self._by_uuid_mark = {_uuid_mark(each): each for each in others}
        # Neighbours are mostly on one node, so this order jumps about.
        self._turns = sorted(self._all, key=lambda each: each.number * _GOLDEN_RATIO % 1)
        self._turn = PerProcess(_TurnCounter)
        self._avoided = PerProcess(_AvoidedPartitions)
        self._layout = Layout(len(self._all), "pending" if others else "all")
        self._layout_expires_at = 0.0 if others else math.inf
        self._check_count_at = 0.0

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator["Store"]:
        return iter(self._all)

    def __getitem__(self, number: int) -> "Store":
        return self._all[number]

    @property
    def was_switched(self) -> bool:
        """Whether the store spreads its jobs and keeps its keys in the home, as far as this process knows."""
        return self._layout.spreads_jobs and not self._layout.spreads_keys

    def for_id(self, id: str) -> "Store":
        """The partition that an id names. An id that names none is the home's."""
        return self.named_by(id) or self.home

    def named_by(self, id: str) -> "Store | None":
        """The partition that an id names, if `new_id` or `new_uuid` made it."""
        if self._layout_expires_at < math.inf:
            self._check_count()
        if len(id) == 36:
            return self._by_uuid_mark.get(id[13:24])
        return self._by_id_prefix.get(id[:3]) if len(id) == 24 else None

    def id_prefix(self, partition: "Store") -> str:
        """What the partition's ids start with."""
        return self._id_prefixes[partition.number]

    def new_id(self, partition: "Store") -> str:
        """A new random id of 24 characters, which names the partition."""
        return (self._id_prefixes[partition.number] + os.urandom(12).hex())[:24]

    def new_uuid(self, partition: "Store") -> str:
        """As `new_id`, in the form of a UUID."""
        digits = os.urandom(12).hex()
        return f"{digits[:8]}-{digits[8:12]}{_uuid_mark(partition)}{digits[12:]}"

    def for_key(self, key: str) -> "Store":
        """The partition that has everything about a key. Start the key with its kind, and a colon."""
        if not self.layout().spreads_keys:
            return self.home
        # A CRC alone would send keys that differ in a regular way to few partitions. Multiplying mixes its bits.
        mixed = zlib.crc32(key.encode(errors="surrogatepass")) * 0x9E3779B1 % 2**32
        return self._all[mixed * len(self._all) >> 32]

    def next_free(self, *, is_one_job: bool = False) -> "Store":
        """The partition for something that may go to any. They take turns, apart from those that are avoided."""
        if not self.layout().spreads_jobs:
            return self.home
        turns = self._turns
        if avoided := self._avoided.get().partitions:
            turns = [each for each in turns if each not in avoided] or turns
        counter = self._turn.get()
        return turns[(counter.for_job() if is_one_job else counter.advance()) % len(turns)]

    def next_reachable(self, *, is_one_job: bool = False) -> "Store":
        """As `next_free`, for something whose id is given out before it is sent, so that it can't go elsewhere then.

        It raises nothing if all of Redis is away, since the caller may be about to keep its push for later.
        """
        avoided = self._avoided.get()
        if not self._layout_expires_at and self.home in avoided.partitions:
            return self.home  # the layout could not be read, and the home is right for any
        try:
            partition = self.next_free(is_one_job=is_one_job)
            while not (partition in avoided.partitions or _is_reachable(partition)) and self.avoid(partition):
                partition = self.next_free()
        except RedisUnavailable:
            return self.home
        return partition

    def avoid(self, partition: "Store", error: StoreError | None = None) -> bool:
        """Keep free pushes from a partition that has failed or been slow, until it answers promptly again.

        That goes for all of its node's, unless it is only moving. Returns whether any partition is left.
        """
        node, avoided = partition.topology.node, self._avoided.get()
        is_alone = isinstance(error, KeysMoved) or node is None
        avoided.add([partition] if is_alone else [each for each in self._all if each.topology.node == node])
        return self._layout.spreads_jobs and len(avoided.partitions) < len(self._all)

    def by_node(self) -> dict[Node | None, list["Store"]]:
        """The partitions of each primary, as this process last heard. Those of no known node are under None."""
        if self.home.is_partitioned and self.home.topology.node is None:
            with suppress(StoreError):
                self.home.topology.locate()
        found: dict[Node | None, list[Store]] = {}
        for each in self._all:
            found.setdefault(each.topology.node, []).append(each)
        return found

    def read_each(self, read: Callable[["Store"], T], timeout: float = 2.0) -> Readings[T]:
        """Call `read` with every partition, and each node's on a thread of its own. It raises only if all fail.

        A node is given up if one partition's call takes `timeout` seconds, while another node has answered.
        """
        if len(self._all) == 1:
            return Readings({self.home: read(self.home)}, {})
        self._check_count()
        return self._read_each(read, timeout)

    def layout(self) -> Layout:
        """The stored layout, which the first process creates. Raises `ConfigError` if it has another count."""
        if time.monotonic() >= self._layout_expires_at:
            self._adopt(self._read_layout())
        return self._layout

    def spread_jobs(self) -> None:
        """End the stage "pending". Other processes notice within a second."""
        self.layout()
        layout.write(self.home, Layout(len(self), "jobs"))
        self._adopt(layout.read_or_create(self.home, len(self))[0])
        self._copy(self._layout)

    def _read_each(self, read: Callable[["Store"], T], timeout: float = 2.0) -> Readings[T]:
        readers = [_NodeReader(partitions, read) for partitions in self.by_node().values()]
        for reader in readers:
            while not reader.done.wait(0.05):
                if time.monotonic() > reader.progressed_at + timeout and any(each.values for each in readers):
                    break
        values = {each: value for reader in readers for each, value in reader.values.copy().items()}
        errors = {each: error for reader in readers for each, error in reader.errors(values).items()}
        if not values:
            raise errors[self.home]
        return Readings({each: values[each] for each in self._all if each in values}, errors)

    def _check_count(self) -> None:
        """Refuse a process with the wrong count, though it may never push. This writes nothing, and waits briefly."""
        now = time.monotonic()
        if now < max(self._layout_expires_at, self._check_count_at) or self.home in self._avoided.get().partitions:
            return
        reader = _NodeReader([self.home], layout.read_copy)
        if reader.done.wait(SLOW_REPLY) and (found := reader.values.get(self.home)):
            self._adopt(found)
        self._check_count_at = time.monotonic() + (_LAYOUT_REREAD_AFTER if reader.done.is_set() else _SILENT_HOME_GAP)

    def _read_layout(self) -> Layout:
        if self._layout_expires_at and self.home in self._avoided.get().partitions:
            return self._layout
        try:
            if found := layout.read_copy(self.home):
                return found
            if (copy := self._read_copies()) and copy.spreads_jobs:  # the home has lost its data
                layout.write(self.home, copy)
            found, is_new = layout.read_or_create(self.home, len(self))
        except (RedisUnavailable, ReplyLost) as error:
            self.avoid(self.home, error)
            if self._layout_expires_at:
                return self._layout  # acting on an earlier stage is harmless
            if copy := self._read_copies():
                return copy
            raise RedisUnavailable(str(error)) from None  # the caller's own command has not been sent
        if is_new:
            self._copy(found)
        return found

    def _read_copies(self) -> Layout | None:
        copies = filter(None, self._read_each(layout.read_copy).values.values())
        return max(copies, key=lambda each: each.spreads_jobs, default=None)

    def _adopt(self, found: Layout) -> None:
        if found.count != len(self) and found.spreads_jobs:  # until then, the count may still be corrected
            raise ConfigError(wrong_count_message(self.home.topology.address, found.count, len(self)))
        self._layout = Layout(len(self), found.stage)
        self._layout_expires_at = math.inf if found.spreads_jobs else time.monotonic() + _LAYOUT_REREAD_AFTER

    def _copy(self, found: Layout) -> None:
        with suppress(StoreError):
            self._read_each(lambda each: layout.write(each, found))


class _TurnCounter:
    """Numbers a process's turns. Threads share it with no lock, since a miscount only changes one turn's length."""

    def __init__(self) -> None:
        self._numbers = itertools.count(int.from_bytes(os.urandom(2)))
        self._number_of_run = self._jobs_in_stream = 0
        self._last_job_at = 0.0

    def advance(self) -> int:
        return next(self._numbers)

    def for_job(self) -> int:
        """A quick stream of jobs shares turns, so that a server can fetch and acknowledge them together."""
        now = time.monotonic()
        earlier_jobs = self._jobs_in_stream if now - self._last_job_at < _STREAM_GAP else 0
        self._jobs_in_stream, self._last_job_at = earlier_jobs + 1, now
        if earlier_jobs < _STREAM_JOBS or earlier_jobs % _RUN_JOBS == 0:
            self._number_of_run = self.advance()
        return self._number_of_run


class _AvoidedPartitions:
    """The partitions that free pushes leave out. While there are any, a thread finds out when they are back."""

    def __init__(self) -> None:
        self.partitions: frozenset[Store] = frozenset()
        self._lock = threading.Lock()

    def add(self, partitions: Sequence["Store"]) -> None:
        with self._lock:
            if not self.partitions:
                start_thread("partition-probe", self._probe_all)
            self.partitions = self.partitions.union(partitions)

    def _probe_all(self) -> None:
        while True:
            time.sleep(_PROBE_GAP)
            back, silent_nodes = set(), set[Node | None]()
            for each in self.partitions:
                if each.topology.node is not None and each.topology.node in silent_nodes:
                    continue
                if _answers_promptly(each):
                    back.add(each)
                else:
                    silent_nodes.add(each.topology.node)
            with self._lock:
                self.partitions -= back
                if not self.partitions:
                    return


def _uuid_mark(partition: "Store") -> str:
    """The middle of a UUID that names the partition. Version 8 is the one for an application's own layouts."""
    return f"-8f{partition.number:02x}-8000-"


def _is_reachable(partition: "Store") -> bool:
    """Whether there is a live connection to the partition's node, or one can be made promptly."""
    if isinstance(partition.pool, PartitionPool) and partition.pool.has_live_connection():
        return True
    reader = _NodeReader([partition], _ask_for_sign_of_life)
    return reader.done.wait(SLOW_REPLY) and bool(reader.values)


def _ask_for_sign_of_life(partition: "Store") -> None:
    partition.read([("EXISTS", partition.keys.placeholder)])


def _answers_promptly(partition: "Store") -> bool:
    started_at = time.monotonic()
    try:
        _ask_for_sign_of_life(partition)
    except (StoreError, ConfigError):
        return False
    return time.monotonic() - started_at < SLOW_REPLY / 2


class _NodeReader(Generic[T]):
    """Reads one node's partitions in turn, on a thread that it starts."""

    def __init__(self, partitions: Sequence["Store"], read: Callable[["Store"], T]) -> None:
        self.values: dict[Store, T] = {}
        self.done = threading.Event()
        self.progressed_at = time.monotonic()
        self._partitions = partitions
        self._read = read
        self._errors: dict[Store, StoreError] = {}
        self._fault: BaseException | None = None
        self._context = copy_context()
        start_thread("partition-reader", lambda: self._context.run(self._read_all))

    def errors(self, answered: Container["Store"]) -> dict["Store", StoreError]:
        """Why each of the others gave no answer. An error that is not Redis's is raised."""
        if self._fault:
            raise self._fault
        silent = RedisUnavailable(f"{self._partitions[0].topology.node_description} did not answer in time.")
        return {each: self._errors.get(each, silent) for each in self._partitions if each not in answered}

    def _read_all(self) -> None:
        failed_nodes: dict[Node | None, StoreError] = {}
        try:
            for each in self._partitions:
                if error := failed_nodes.get(node := each.topology.node):
                    self._errors[each] = error
                    continue
                try:
                    self.values[each] = self._read(each)
                except (RedisUnavailable, ReplyLost) as error:
                    self._errors[each] = error
                    if not isinstance(error, KeysMoved):
                        failed_nodes[node] = error
                self.progressed_at = time.monotonic()
        except BaseException as fault:
            self._fault = fault
        finally:
            self.done.set()
