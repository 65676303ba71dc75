"""A capsule's traffic with one partition. It all happens on the thread of the partition's node."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from robin import events
from robin.config.capsules import CapsuleSettings
from robin.logs import log
from robin.store.inflight import FetchPlan, FetchResult
from robin.store.lanes import Lane
from robin.store.transitions import Transition, TransitionFields
from robin.worker.fetch.queue_watcher import QueueWatcher
from robin.worker.fetch.suspects import SuspectGate
from robin.worker.partitions.lanes import SpreadLanes
from robin.worker.partitions.node_threads import Duty
from robin.worker.partitions.shared_connections import SharedConnection, SharedWatcher
from robin.worker.state import ServerState

_UNREGISTERED_WAIT = 0.02


@dataclass(slots=True, eq=False)
class FetchOrder:
    """A request for one fetch.

    Attributes:
        plan: Its steps.
        count: The most jobs to take.
        is_awaited: Whether a worker is waiting for the results. If not, the jobs join those that are prefetched.
        results: What it took, once it is done.
        done: Locked until then.
    """

    plan: FetchPlan
    count: int
    is_awaited: bool
    results: Sequence[FetchResult] = ()
    done: threading.Lock = field(default_factory=threading.Lock)


class CapsuleSide(Protocol):
    """What a partition needs from the capsule's fetcher."""

    def take_numbers(self, count: int) -> int:
        """Return the first of `count` numbers for in-flight ids, which no other partition will use."""

    def sort_outcomes(self) -> None:
        """Pass the outcomes that workers have given to their jobs' partitions."""

    def on_exchange(
        self,
        source: "PartitionFetch",
        acks: Sequence[bytes],
        transitions: Sequence[TransitionFields],
        results: Sequence[FetchResult],
    ) -> None:
        """Record a round trip: the outcomes that it stored, and the jobs that it took."""

    def on_new_jobs(self, source: "PartitionFetch") -> None:
        """Called when the partition has published lanes that were empty. It may be given an order at once."""

    def on_order_done(self, source: "PartitionFetch", order: FetchOrder) -> None:
        """Called once for each order, even if it has failed."""

    def on_unregistered(self, source: "PartitionFetch") -> None:
        """Called when the partition does not know this process."""

    @property
    def taking_jobs(self) -> bool:
        """Whether the capsule may still fetch."""


class PartitionFetch(Duty):
    """Watches the partition's lanes, carries out orders to fetch, and stores the outcomes of its jobs.

    Attributes:
        acks: The in-flight ids that wait to be acknowledged. Any thread may add to it.
        transitions: The same for other outcomes.
        order: The fetch that it has been asked for. It is set and cleared under the lanes' lock.
        held: The in-flight ids of its jobs whose outcomes are not yet in Redis.
        reply_lost: Whether a fetch may have taken jobs that this process does not know of.
        is_failing: Whether its last run failed.
        sent_at: When its last round trip ended.
    """

    may_run_early = False  # it would find its rescan not yet due, and have to run again

    def __init__(
        self,
        state: ServerState,
        capsule: CapsuleSide,
        number: int,
        settings: CapsuleSettings,
        expected_queues: Iterable[str],
        lanes: SpreadLanes,
        suspects: SuspectGate,
    ) -> None:
        super().__init__(state.store)
        self.acks: deque[bytes] = deque()
        self.transitions: deque[TransitionFields] = deque()
        self.order: FetchOrder | None = None
        self.held: set[bytes] = set()
        self.reply_lost = self.is_failing = False
        self.sent_at = 0.0
        self._state = state
        self._capsule = capsule
        self._lanes = lanes
        self._suspects = suspects
        interval = state.config.fetch_timeout * state.poll_scale
        self._queues = _PartitionQueues(state, settings, expected_queues, interval, lanes)
        self._connection = SharedConnection()
        self._inflight = state.inflight(state.store, self._connection, number)
        self._found_empty: deque[Lane] = deque()
        self._check_orphans_at = time.monotonic() + state.config.orphan_check_interval
        self._hidden_until = 0.0

    @property
    def has_unsent(self) -> bool:
        return bool(self.acks or self.transitions)

    def found_empty(self, suspect_lane: Lane) -> None:
        """Record that a lane of suspects has none. Any thread may call this."""
        self._found_empty.append(suspect_lane)
        self.wake()

    def run(self) -> float:
        self._suspects.remove_stale_mark(self.partition, self._connection)
        if not self.order:
            self._look()
        if self.order:
            self._carry_out(self.order)
        elif self.acks or self.transitions or self.reply_lost:
            self._exchange((), 0)
        if time.monotonic() >= self._check_orphans_at:
            self._requeue_orphans()
        self._look()
        now = time.monotonic()
        hidden_until = self._hidden_until if now < self._hidden_until else math.inf
        return 0 if self.order else min(self._queues.due_at, self._check_orphans_at, hidden_until) - now

    def on_failure(self) -> None:
        self.is_failing = True
        self.due_at = min(self.due_at, time.monotonic() + 1)
        self._queues.distrust()
        self._withdraw()

    def close(self) -> None:
        self._withdraw()

    def _withdraw(self) -> None:
        with self._lanes.lock:
            self._lanes.publish(self.partition, frozenset())
            order, self.order = self.order, None
        if order:
            self._capsule.on_order_done(self, order)

    def _look(self) -> None:
        """Bring the lanes up to date, and tell the capsule."""
        while self._found_empty:
            self._queues.found_empty(self._found_empty.popleft())
        self._queues.refresh()
        if self.is_failing:  # a partition that is moving answers some reads, and runs no script
            self._connection.call("EXISTS", self.partition.keys.placeholder)
            self.is_failing = False
        if self._publish():
            self._capsule.on_new_jobs(self)

    def _publish(self) -> bool:
        with self._lanes.lock:
            if self.order:
                return False  # if nobody awaits it, the partition stays out of the plans until it is done
            if time.monotonic() < self._hidden_until:
                return self._lanes.publish(self.partition, frozenset())
            names = {lane.name for lane in self._queues.nonempty()}
            return self._lanes.publish(self.partition, names, self._queues.suspect_lanes(()))

    def _carry_out(self, order: FetchOrder) -> None:
        if self._capsule.taking_jobs:
            started_at = time.monotonic()
            results = self._exchange(order.plan, order.count)
            self.thread.round_trip = time.monotonic() - started_at
            if results is None:
                self._hidden_until = time.monotonic() + _UNREGISTERED_WAIT
                self._capsule.on_unregistered(self)
            order.results = results or ()
            self._queues.note(order.results)
        with self._lanes.lock:
            self.order = None
            has_new = self._publish()
        self._capsule.on_order_done(self, order)
        if has_new:
            self._lanes.wake()

    def _exchange(self, plan: FetchPlan, count: int) -> Sequence[FetchResult] | None:
        """Make the round trip. If the last fetch's reply was lost, first put back whatever that fetch took."""
        if self.reply_lost:
            self._fetch_and_ack((), 0)
            self._requeue_orphans()
        return self._fetch_and_ack(plan, count)

    def _fetch_and_ack(self, plan: FetchPlan, count: int) -> Sequence[FetchResult] | None:
        self._capsule.sort_outcomes()
        acks, transitions, state = list(self.acks.copy()), list(self.transitions.copy()), self._state
        if not (acks or transitions or plan):
            return ()
        if self.held and time.monotonic() - self.sent_at > state.config.heartbeat_ttl / 2:
            self._inflight.find_recovered(self.held)  # the process may have been taken for dead meanwhile
        if plan:
            self._inflight.next_number = self._capsule.take_numbers(count)
        try:
            results = self._inflight.fetch_and_ack(acks, transitions, plan, count)
            if results and self._inflight.cancellation_stamp != state.cancellations.stamp:
                state.cancellations.update(self._connection)
        except Exception:
            self.reply_lost |= bool(plan)  # outcomes are safe to send again, and a fetch is not
            raise
        self.sent_at = time.monotonic()
        self.held.difference_update(acks, [each[0] for each in transitions])
        for result in results or ():
            self.held.update(result.inflight_ids)
        self._capsule.on_exchange(self, acks, transitions, results or ())
        return results

    def _requeue_orphans(self) -> None:
        """An orphan is a job that Redis has in flight here, and that this process does not know of."""
        if orphans := [each for each in self._inflight.inflight_ids() if each not in self.held]:
            self._inflight.fetch_and_ack((), [Transition(inflight_id, "back") for inflight_id in orphans])
            log(logging.WARNING, f"Put back {len(orphans)} in-flight jobs that no worker held.")
            self._state.recorder.count("", "", *["orphaned"] * len(orphans))
            self._state.hooks.emit(events.JOBS_ORPHANED, count=len(orphans))
        self.reply_lost = False
        self._check_orphans_at = time.monotonic() + self._state.config.orphan_check_interval


class _PartitionQueues(QueueWatcher):
    """Tracks one partition's lanes. It plans nothing, and watches a lane as soon as it is empty."""

    def __init__(
        self,
        state: ServerState,
        capsule: CapsuleSettings,
        expected_queues: Iterable[str],
        rescan_interval: float,
        all_lanes: SpreadLanes,
    ) -> None:
        super().__init__(state.store, capsule, expected_queues, rescan_interval, SharedWatcher())
        self._partition = state.store
        self._all_lanes = all_lanes
        self._by_name: dict[bytes, Lane] = {}

    @property
    def due_at(self) -> float:
        """When `refresh` has work to do, even with no notification."""
        return min(self._rescan_at, self._discover_at)

    def refresh(self) -> None:
        changed = self._key_watcher.changes(0)
        self._apply_invalidations(changed if time.monotonic() < self._rescan_at else None)
        self._check_and_watch(self._empty)

    def distrust(self) -> None:
        """Have the next `refresh` read everything again."""
        self._rescan_at = 0.0

    def note(self, results: Sequence[FetchResult]) -> None:
        """Update the lanes after a fetch."""
        for result in results:
            if lane := self._by_name.get(result.lane.name):
                self._note_fetch(lane, result)

    def _discover(self) -> list[Lane]:
        new_lanes = super()._discover()
        if new_lanes or len(self._by_name) != len(self._positions):
            self._by_name = {lane.name: lane for lane in self._positions}
            self._all_lanes.set_known(self._partition, {lane.name: at for lane, at in self._positions.items()})
        return new_lanes

    def _note_wait(self, lane: Lane, seconds: float) -> None:
        self._all_lanes.has_waited(lane.name, seconds)
