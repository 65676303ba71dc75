"""A capsule's fetcher for a store that has several partitions."""

import itertools
import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import TypeVar

from robin.config.capsules import CapsuleSettings
from robin.store.inflight import FIRST_NUMBER, FetchPlan, FetchResult
from robin.store.lanes import Lane
from robin.store.redis.key_watcher import PROMPT
from robin.store.transitions import PUT_BACK, Transition, TransitionFields
from robin.system.job_marks import RING_MASK, CapsuleMarks
from robin.worker.async_pool import AsyncPool
from robin.worker.fetch.fetcher import ACK_AFTER, FetchedJob, Fetcher
from robin.worker.fetch.intake import Intake
from robin.worker.fetch.limit_share import LimitShare, within_allowances
from robin.worker.fetch.suspects import SuspectGate
from robin.worker.partitions.lanes import SpreadLanes
from robin.worker.partitions.partition_fetch import FetchOrder, PartitionFetch
from robin.worker.partitions.services import PartitionServices

T = TypeVar("T")

NODE_TIMEOUT = 0.1
"""The seconds for which a worker waits for one node, before it turns to the others. A distant Cluster gets longer."""

_FLUSH_TIMEOUT = 1.0
_IDLE_TICK = 60.0


class SpreadFetcher(Fetcher):
    """Decides what to fetch as any fetcher does, and has the thread of the partition's node make the round trip.

    No worker ever calls Redis here, so a node that does not answer holds none of them. If its jobs come after the
    worker has turned to other nodes, they join the prefetched ones.

    Attributes:
        source_of: The partition of each job that it holds, by in-flight id.
    """

    def __init__(
        self,
        partitions: PartitionServices,
        capsule_number: int,
        settings: CapsuleSettings,
        expected_queues: Iterable[str],
        lanes: SpreadLanes,
        async_pool: AsyncPool,
        suspects: SuspectGate,
        on_unregistered: Callable[[], None],
        intake: Intake | None,
        marks: CapsuleMarks | None,
        shares: tuple[LimitShare, LimitShare],
    ) -> None:
        state = partitions.states[0]
        super().__init__(
            state, state.store, capsule_number, lanes, async_pool, suspects, on_unregistered, intake, marks, shares
        )
        self.source_of: dict[bytes, PartitionFetch] = {}
        self._partitions = partitions
        self._lanes = lanes
        self._sources = [
            PartitionFetch(each, self, capsule_number, settings, expected_queues, lanes, suspects)
            for each in partitions.states
        ]
        # The first to be looked at has the first turn. In a fixed order, children that live for only a few jobs would
        # never come to the last ones.
        shuffled = random.SystemRandom().sample(self._sources, len(self._sources))
        self._threads = partitions.threads_for(f"fetcher-{capsule_number}", [*shuffled], PROMPT)
        self._with_unsent: set[PartitionFetch] = set()
        self._outcomes_lock = threading.Condition(threading.Lock())  # also guards the counts and the held ids
        self._next_number = FIRST_NUMBER
        self._open_orders = 0
        self._count_idle_workers: Callable[[], int] = int
        self._wants_any_job = False  # whether a worker is asleep for want of jobs, and nothing has been ordered for it

    def start(self) -> None:
        self._threads.start()
        super().start()

    def fetch(self, count_idle_workers: Callable[[], int]) -> FetchedJob | None:
        self._count_idle_workers = count_idle_workers
        return super().fetch(count_idle_workers)

    def flush(self) -> None:
        """Send the outcomes now, and wait for the nodes that answer promptly."""
        self.sort_outcomes()
        with self._outcomes_lock:
            last = {each: [*each.acks][-1:] + [move[0] for move in each.transitions] for each in self._with_unsent}
            for source in last:
                source.wake()
            self._outcomes_lock.wait_for(
                lambda: all(
                    self._held_ids.isdisjoint(ids) or source.is_failing or source.thread.round_trip > _FLUSH_TIMEOUT
                    for source, ids in last.items()
                ),
                _FLUSH_TIMEOUT,
            )

    @property
    def has_unsent(self) -> bool:
        with self._outcomes_lock:
            return bool(self._acks or self._transitions or self._with_unsent)

    @property
    def empty(self) -> bool:
        return super().empty and not self._open_orders and not any(each.reply_lost for each in self._sources)

    def tick(self) -> float:
        self._idle = True  # before looking, so that an outcome which comes just after wakes this thread
        if not (self._acks or self._transitions or self.prefetched or self._async_pool.waiting):
            self._send_outcomes()
            if self._intake and self._intake.at_limit and not self._held_ids:
                self._intake.on_last_job_done()
            return _IDLE_TICK
        self._idle = False
        if not (is_urgent := self._is_starved and bool(self._transitions)):
            time.sleep(ACK_AFTER)
        self._requeue_expired(now := time.monotonic())
        self._send_outcomes(unless_sent_after=now if is_urgent else now - ACK_AFTER)
        return 0

    def close(self) -> None:
        self._threads.stop()

    # What follows, up to the private methods, is called on the nodes' threads. `CapsuleSide` describes it.

    def take_numbers(self, count: int) -> int:
        with self._lanes.lock:
            first, self._next_number = self._next_number, self._next_number + count
            if self.marks:
                self.marks.expect(first, count)
        return first

    def sort_outcomes(self) -> None:
        with self._outcomes_lock:
            source_of = self.source_of.__getitem__
            for source, ids in itertools.groupby(_take_all(self._acks), source_of):
                source.acks.extend(ids)
                self._with_unsent.add(source)
            for transition in _take_all(self._transitions):
                (source := source_of(transition[0])).transitions.append(transition)
                self._with_unsent.add(source)

    def on_exchange(
        self,
        source: PartitionFetch,
        acks: Sequence[bytes],
        transitions: Sequence[TransitionFields],
        results: Sequence[FetchResult],
    ) -> None:
        ended = [*acks, *(each[0] for each in transitions)]
        with self._outcomes_lock:
            deque(_take(source.acks, len(acks)), maxlen=0)
            deque(_take(source.transitions, len(transitions)), maxlen=0)
            if not source.has_unsent:
                self._with_unsent.discard(source)
            self.finished += len(ended) - sum(each[1] in PUT_BACK for each in transitions)
            self._held_ids.difference_update(ended)
            deque(map(self.source_of.pop, ended, repeat(None)), maxlen=0)
            for result in results:
                self._held_ids.update(result.inflight_ids)
                self.source_of.update(zip(result.inflight_ids, repeat(source)))
            self._outcomes_lock.notify_all()
        if ended and self._allowances:
            self._lanes.wake()
        if self._intake and self._intake.at_limit and not self._held_ids:
            self.wake()

    def on_new_jobs(self, source: PartitionFetch) -> None:
        """If a worker is asleep for want of jobs, fetch for it here. Having it ask would add two thread switches."""
        lanes = self._lanes
        with lanes.lock:
            wanted, self._wants_any_job = self._wants_any_job, False
            # Only a worker's own fetch applies the limits on some queues, which may have begun while it slept.
            has_limits = self._thread_share.held or self._async_share.held or self._async_pool.saturated_queues
            if wanted and not (has_limits or self.prefetched or lanes.suspect_lanes(())):
                self._open_orders += 1  # before looking at the gate, which is engaged before it looks at this
                workers = self._count_idle_workers()
                count = self._count_to_fetch(workers)
                plan = () if self._suspects.engaged else lanes.plan(None, (), count, workers)
                self._open_orders -= 1
                if plan and lanes.chosen is source.partition and (count := self._reserve(count)):
                    self._place(source, FetchOrder(plan, count, is_awaited=False))
                    return
        lanes.wake()

    def on_order_done(self, source: PartitionFetch, order: FetchOrder) -> None:
        if self._intake:
            self._intake.settle(order.count, sum(len(result.jobs) for result in order.results))
        with self._lanes.lock:
            self._open_orders -= 1
            if order.is_awaited:
                order.done.release()
                return
        if order.results:
            self._add_to_prefetched(order.results, source.thread.round_trip)
        self._lanes.wake()

    def on_unregistered(self, source: PartitionFetch) -> None:
        if source.partition.number:
            self._partitions.beat_now(source.partition.number)
        else:
            self._on_unregistered()

    def _wait_for_jobs(self, *, is_starved: bool) -> None:
        self._is_starved = is_starved  # before looking, so that the service's thread sends one that comes just after
        if is_starved and self._transitions:
            self._send_outcomes()
        with self._lanes.lock:
            self._wants_any_job = is_starved and not self._lanes.nonempty()
        self._lanes.wait()
        with self._lanes.lock:
            self._is_starved = self._wants_any_job = False

    def _may_fetch_early(self) -> bool:
        return False  # the round trips are the nodes' threads'

    def _after_empty_fetch(self) -> None:
        """One partition that is empty or slow must not make the fetches from the others small."""
        if not (self.prefetched or self._lanes.nonempty()):
            self._reset_window()

    def _found_empty(self, suspect_lane: Lane) -> None:
        if partition := self._lanes.partition_of(suspect_lane):
            self._sources[partition.number].found_empty(suspect_lane)

    def _fetch(self, fetch_plan: FetchPlan, count: int) -> list[FetchedJob]:
        lanes, source = self._lanes, self._sources[self._lanes.chosen.number]
        if self.prefetched or not fetch_plan:  # jobs have come while the caller was waiting
            return []
        if self._allowances:
            fetch_plan = within_allowances(fetch_plan, self._allowances)
        if not (count := self._reserve(count)):
            lanes.wait()  # another capsule has reserved the last ones
            return []
        timeout, sent_at = self._node_timeout, time.monotonic()
        # The gate must learn which suspect was taken, so that fetch is awaited however long it takes.
        is_suspect = fetch_plan[0][0].suspect
        is_awaited = is_suspect or source.thread.round_trip < timeout
        order = FetchOrder(fetch_plan, count, is_awaited)
        with lanes.lock:
            if source.order or source.is_failing or self._threads.is_stopped:
                self._unreserve(count)
                return []
            self._place(source, order)
        source.wake()
        if not is_awaited:
            return []
        if not order.done.acquire(timeout=-1 if is_suspect else timeout) and not self._end_wait(source, order):
            return []
        self._replied_at = time.monotonic()
        took = self._replied_at - sent_at
        self._round_trip = min(took, self._round_trip * 1.01 or took)
        return lanes.record([(result, self._jobs_of(result)) for result in order.results])

    def _place(self, source: PartitionFetch, order: FetchOrder) -> None:
        order.done.acquire()
        source.order = order
        self._open_orders += 1
        if not order.is_awaited:
            self._lanes.publish(source.partition, frozenset())

    def _end_wait(self, source: PartitionFetch, order: FetchOrder) -> bool:
        """Stop waiting for a node, and count it as slow. Returns whether the order was done after all."""
        with self._lanes.lock:
            if order.done.acquire(blocking=False):
                return True
            order.is_awaited = False
            if source.order is order:
                source.thread.round_trip = math.inf
                self._lanes.publish(source.partition, frozenset())
            return False

    @property
    def _node_timeout(self) -> float:
        """If jobs crowd the GIL, every node seems slow. So a node is measured against the quickest."""
        known = [each.round_trip for each in self._threads.threads if 0 < each.round_trip < math.inf]
        return max(NODE_TIMEOUT, 4 * min(known)) if len(known) > 1 else NODE_TIMEOUT

    def _reserve(self, count: int) -> int:
        return self._intake.reserve(count) if self._intake else count

    def _unreserve(self, count: int) -> None:
        if self._intake:
            self._intake.settle(count, 0)

    def _jobs_of(self, result: FetchResult) -> list[FetchedJob]:
        numbers = itertools.count(result.first_number) if self.marks else repeat(result.first_number)
        return list(zip(result.inflight_ids, result.jobs, repeat(result.lane.queue), numbers, strict=False))

    def _add_to_prefetched(self, results: Sequence[FetchResult], round_trip: float) -> None:
        jobs = [job for result in results for job in self._jobs_of(result)]
        if self._state.config.isolated and self._next_number - results[0].first_number > RING_MASK // 2:
            # Newer jobs have their places among the marks, and would be taken to have ended when these do.
            self._transitions.extend([Transition(job[0], "unstarted") for job in jobs])
            if self._intake:
                self._intake.settle(0, -len(jobs))
        else:
            self._prefetch_expires_at = time.monotonic() + max(self._prefetch_ttl, round_trip)
            self.prefetched.extendleft(reversed(jobs))
            if self._state.quiet.is_set():
                self.requeue_prefetched()
        if self._idle and (self._transitions or len(self.prefetched) > 1 or not self._is_starved):
            self.wake()

    def _send_outcomes(self, unless_sent_after: float = math.inf) -> None:
        self.sort_outcomes()
        for source in self._with_unsent.copy():
            if source.sent_at <= unless_sent_after:
                source.wake()


def _take(source: deque[T], count: int) -> Iterable[T]:
    return map(deque.popleft, repeat(source, count))


def _take_all(source: deque[T]) -> Iterable[T]:
    """Take what is in `source` now, while other threads may add more."""
    return _take(source, len(source))
