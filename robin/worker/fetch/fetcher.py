"""A capsule's traffic with Redis. One round trip records the jobs that have finished and fetches the next ones."""

import itertools
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import TypeAlias, TypeVar

from robin import events
from robin.logs import log
from robin.model.outcome import DONE, Done, Outcome
from robin.store.inflight import FetchPlan, FetchResult, is_suspect
from robin.store.lanes import Lane
from robin.store.store import Store
from robin.store.transitions import PUT_BACK, Transition, TransitionFields
from robin.system.job_marks import CapsuleMarks
from robin.system.service import Service
from robin.worker.async_pool import AsyncPool
from robin.worker.fetch import early_fetch
from robin.worker.fetch.early_fetch import EarlyFetch
from robin.worker.fetch.intake import Intake
from robin.worker.fetch.limit_share import LimitShare, within_allowances
from robin.worker.fetch.queue_watcher import QueueWatcher
from robin.worker.fetch.suspect_policy import Permit
from robin.worker.fetch.suspects import RECHECK_AFTER, SuspectGate
from robin.worker.fetch.transitions import transition_for
from robin.worker.state import ServerState

T = TypeVar("T")
FetchedJob: TypeAlias = tuple[bytes, bytes, str, int]
"""`(inflight_id, raw, queue, number)`. It is a plain tuple, because `zip` makes those with no call for each job.

`number` is the one in its slot, if the fetcher has marks. Otherwise it means nothing.
"""

ACK_AFTER = 0.002
"""The seconds for which an outcome waits for a fetch to carry it, before it is sent by itself."""

PREFETCH_TTL = 0.02
"""The seconds after which a fetched job that no worker has started goes back to its queue."""

PREFETCH_SECONDS = 0.004
"""How much work a capsule fetches ahead of its workers, or one round trip's worth if that is longer."""

_ACK_AFTER_EARLY_FETCH = 0.01  # long enough for the prefetched jobs to run
_ALLOWANCE_RECHECK = 0.25  # a job's end wakes the fetching worker, so this is only for shares that change with time
_MAX_PREFETCH_BYTES = 2**19  # a larger reply outgrows the processor's cache, and each job in it costs more
_inflight_id, _destination = itemgetter(0), itemgetter(1)  # of a transition


class PrefetchWindow:
    """How many jobs to fetch beyond one for each idle worker. It follows how fast jobs have lately finished."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget the recent rate, and prefetch nothing."""
        self.size = 0
        self._finished = 0.0
        self._seconds = 0.0

    def adapt(self, finished: int, seconds: float, round_trip: float, max_size: int) -> None:
        """Take into account that `finished` jobs ended in the `seconds` between the last reply and this request."""
        # Halving the past each time lets one long wait outweigh several slow jobs that happen to end together.
        self._finished = self._finished / 2 + finished
        self._seconds = self._seconds / 2 + seconds
        fitting = self._finished / max(self._seconds, 1e-6) * max(PREFETCH_SECONDS, round_trip)
        self.size = int(min(fitting, max(1, 2 * self.size), max_size))


class Fetcher(Service):
    """Workers take jobs from `prefetched`, and pass each outcome to `complete`. Neither takes a lock.

    When `prefetched` is empty, one worker at a time calls `fetch`. The service's own thread does the rest: it sends
    the outcomes that no fetch has carried, and puts back the jobs that no worker has started or that nobody holds.

    While jobs are short and many, each fetch is followed at once by an *early* one, whose jobs the next call takes.

    Attributes:
        prefetched: The jobs that are in flight here and wait for a worker.
        finished: How many outcomes have been recorded.
        rounds: How often a worker has looked for jobs to take.
        marks: In a swarm, where a worker must mark each job before it starts it.
    """

    def __init__(
        self,
        state: ServerState,
        store: Store,
        capsule_number: int,
        queues: QueueWatcher,
        async_pool: AsyncPool,
        suspects: SuspectGate,
        on_unregistered: Callable[[], None],
        intake: Intake | None,
        marks: CapsuleMarks | None,
        shares: tuple[LimitShare, LimitShare],
    ) -> None:
        super().__init__(f"fetcher-{capsule_number}", state.report_failure)
        self.prefetched: deque[FetchedJob] = deque()
        self.finished = self.rounds = 0
        self.marks = marks
        self._intake = intake
        self._state = state
        self._queues = queues
        self._async_pool = async_pool
        self._suspects = suspects
        self._thread_share, self._async_share = shares
        self._on_unregistered = on_unregistered
        self._acks: deque[bytes] = deque()
        self._transitions: deque[TransitionFields] = deque()
        self._idle = False  # whether the service's thread must be woken when there is something to send
        self._is_starved = False  # whether a worker is waiting for any lane to have jobs
        self._requeue_lock = threading.Lock()  # held while jobs move from `prefetched` to `_transitions`

        # These belong to the worker that is fetching.
        self._window = PrefetchWindow()
        self._replied_at = self._prefetch_expires_at = 0.0
        self._round_trip = 0.0
        self._fetching = False  # outside the gate for suspects
        self._fetches_early = False  # also between one early fetch and the next
        self._allowances: dict[str, int] = {}  # for the queues whose jobs wait for limiters
        self._average_job_bytes = 1
        self._extra_fetched = 0  # the jobs that were fetched last time, less the workers that were waiting for them

        self._io_lock = threading.Lock()  # guards the connection and everything below
        self._connection = store.connect()
        self._inflight = state.inflight(store, self._connection, capsule_number)
        self._held_ids: set[bytes] = set()
        self._unsent_acks: list[bytes] = []
        self._unsent_transitions: list[TransitionFields] = []
        self._reply_lost = False
        self._early: EarlyFetch | None = None
        self._sent_at = 0.0
        self._check_orphans_at = time.monotonic() + state.config.orphan_check_interval
        suspects.add(self)

    def complete(self, inflight_id: bytes, outcome: Outcome) -> None:
        """Record a job's outcome with the next round trip."""
        if outcome is DONE:
            self._acks.append(inflight_id)
        elif type(outcome) is Done:  # what `transition_for` would give, for a tenth less of a small job's cost
            self._transitions.append((inflight_id, "done", 0.0, b"", outcome.operations))
        else:
            self._transitions.append(transition_for(inflight_id, outcome))
        if self._idle:
            self.wake()

    def fetch(self, count_idle_workers: Callable[[], int]) -> FetchedJob | None:
        """Fill `prefetched`, and perhaps return one job for the caller. With no job to fetch, wait a while."""
        with self._requeue_lock:
            pass  # if `prefetched` is empty because its jobs are going back, later jobs must not overtake them
        if self._early:
            workers = count_idle_workers()
            count = self._count_to_fetch(workers)
            if jobs := self._take_early():
                self.rounds += 1
                return self._share_out(jobs, workers, count)
        self._fetches_early, queues = False, self._queues
        queues.refresh()
        if self._state.quiet.is_set():  # `refresh` has used up any call of `wake`
            return None
        if self._intake and self._intake.closed:
            queues.wait()
            return None
        self.rounds += 1
        skipping = self._async_pool.saturated_queues
        if self._thread_share.held or self._async_share.held or self._allowances:
            skipping |= self._renew_allowances()
        if not (queues.nonempty(skipping) or queues.suspect_lanes(skipping)):
            if not skipping:  # waiting for the event loop is part of its jobs' time, by which the window is sized
                self._reset_window()
            if self._allowances:
                queues.wait(_ALLOWANCE_RECHECK)
                return None
            self._wait_for_jobs(is_starved=not skipping)
            if self._thread_share.held or self._async_share.held:
                return None
            skipping = self._async_pool.saturated_queues
        suspect_lanes = queues.suspect_lanes(skipping)
        if self._state.quiet.is_set() or not (suspect_lanes or queues.nonempty(skipping)):
            return None

        workers = count_idle_workers()
        count = self._count_to_fetch(workers)
        self._fetching = True  # before looking at the gate, which is engaged before it looks at this
        try:
            if suspect_lanes or self._suspects.engaged:
                self._fetching = False
                jobs = self._fetch_through_gate(suspect_lanes, skipping, count, workers)
            elif fetch_plan := queues.plan(None, skipping, count, workers):
                jobs = self._fetch(fetch_plan, count)
            else:
                return None
        finally:
            self._fetching = False
        if not jobs:
            self._extra_fetched = -workers
            self._after_empty_fetch()
            return None
        self._prefetch_expires_at = self._replied_at + self._prefetch_ttl
        return self._share_out(jobs, workers, count)

    def requeue_prefetched(self) -> None:
        """Return the jobs that no worker has started to the front of their queues."""
        with self._requeue_lock:
            self._reset_window()
            inflight_ids = self._async_pool.drop_overflow()
            with suppress(IndexError):
                while True:
                    inflight_id, *_ = self.prefetched.pop()
                    inflight_ids.append(inflight_id)
            # They are added at once, so that one round trip carries them all and restores their order.
            self._transitions.extend([Transition(inflight_id, "unstarted") for inflight_id in inflight_ids])
        self._queues.refund(inflight_ids)
        if self._intake:
            self._intake.settle(0, -len(inflight_ids))
        self.wake()

    def flush(self) -> None:
        """Send the outcomes now."""
        with self._io_lock:
            self._send()

    @property
    def has_unsent(self) -> bool:
        """Whether an outcome has been given to `complete` and is not yet in Redis, or an early fetch is unsettled."""
        # Each is read before the one that it moves to, so a move on another thread hides nothing.
        return bool(self._early or self._acks or self._transitions or self._unsent_acks or self._unsent_transitions)

    @property
    def empty(self) -> bool:
        """Whether it has no job in flight, and is not about to."""
        return not (self._fetching or self._early or self._held_ids or self._reply_lost)

    def holds(self, inflight_id: bytes) -> bool:
        """Whether this job was fetched here, and its outcome is not yet in Redis."""
        return inflight_id in self._held_ids

    @property
    def taking_jobs(self) -> bool:
        """Whether it may still fetch."""
        return not (self._state.quiet.is_set() or (self._intake and self._intake.closed))

    @property
    def held(self) -> int:
        """How many jobs it has fetched whose outcomes are not yet in Redis."""
        return len(self._held_ids)

    def wake(self) -> None:
        """Busy workers can keep the GIL from the service's thread for hundreds of jobs. Only the first need wake it."""
        self._idle = False
        super().wake()

    def tick(self) -> float:
        self._idle = True  # before looking, so that an outcome which comes just after wakes this thread
        has_work = self.has_unsent or self.prefetched or self._async_pool.waiting or self._reply_lost
        if not has_work and (wait := self._check_orphans_at - time.monotonic()) > 0:
            if self._intake and self._intake.at_limit and not self._held_ids:
                self._intake.on_last_job_done()
            return wait
        self._idle = False
        if not (is_urgent := self._is_starved and bool(self._transitions)):
            time.sleep(max(ACK_AFTER, min(self._send_by, self._prefetch_expires_at) - time.monotonic()))
        self._requeue_expired(now := time.monotonic())
        with self._io_lock:
            if is_urgent or now >= self._send_by or (self._early and self._is_stale(self._early)):
                self._send()
                if self._allowances:
                    self._queues.wake()
            if now >= self._check_orphans_at:
                self._requeue_orphans()
        return 0

    def close(self) -> None:
        with self._io_lock:
            self._connection.close()

    @property
    def _prefetch_ttl(self) -> float:
        return max(PREFETCH_TTL, 4 * self._round_trip)

    @property
    def _send_by(self) -> float:
        """When to send the outcomes that no fetch has carried. Sending them would hold up the next early fetch."""
        return self._sent_at + (_ACK_AFTER_EARLY_FETCH if self._fetches_early else ACK_AFTER)

    def _share_out(self, jobs: list[FetchedJob], workers: int, count: int) -> FetchedJob | None:
        """Give fetched jobs to the workers. `count` is how many an early fetch would ask for."""
        self._extra_fetched = len(jobs) - workers
        (_, first_raw, *_), (_, last_raw, *_) = jobs[0], jobs[-1]
        self._average_job_bytes = 1 + (len(first_raw) + len(last_raw)) // 2
        # An early fetch may block or fail, so the caller must not be holding a job then.
        self._fetches_early = fetches_early = self._window.size >= early_fetch.MIN_WINDOW and self._may_fetch_early()
        self.prefetched.extend(jobs if fetches_early else jobs[1:])
        if self._state.quiet.is_set():
            self.prefetched.extendleft(() if fetches_early else jobs[:1])
            self.requeue_prefetched()
            return None
        if self.prefetched and self._idle:
            self.wake()
        if not fetches_early:
            return jobs[0]
        self._fetch_early(count, workers)
        return None

    def _may_fetch_early(self) -> bool:
        """Not if there are no more jobs, or if what may be fetched depends on how the prefetched ones end."""
        return bool(self._queues.nonempty()) and not (
            self._state.config.isolated
            or self._suspects.engaged
            or self._queues.suspect_lanes(())
            or self._async_pool.saturated_queues
            or self._thread_share.held
            or self._async_share.held
            or self._allowances
        )

    def _fetch_early(self, count: int, workers: int) -> None:
        """Send the next fetch, with the outcomes so far, and don't wait for its reply."""
        self._queues.refresh()
        self._fetching = True  # before looking at the gate, which is engaged before it looks at this
        try:
            with self._io_lock:
                may_fetch = self._is_prefetching and not self._reply_lost and self._may_fetch_early()
                if may_fetch and (allowed := self._intake.reserve(count) if self._intake else count):
                    self._early = self._send_early(allowed, workers)
        finally:
            self._fetching = False
            if self._idle:
                self.wake()

    def _send_early(self, count: int, workers: int) -> EarlyFetch:
        try:
            fetch_plan = self._queues.plan(None, (), count, workers)
            receive = self._inflight.begin_fetch_and_ack(*self._gather_outcomes(count), fetch_plan, count)
        except Exception:
            self._reply_lost = True
            if self._intake:
                self._intake.settle(count, 0)
            raise
        self._sent_at = time.monotonic()
        expires_at = self._sent_at + self._prefetch_ttl
        return EarlyFetch(partial(self._note_reply, receive, is_fetch=True), count, self._intake, expires_at)

    def _take_early(self) -> list[FetchedJob]:
        """Return the early fetch's jobs in the order to run them, unless they have waited too long."""
        with self._io_lock:
            if self._early:
                if self._transitions:  # now, so that Redis does not stand idle meanwhile
                    self._inflight.encode_ahead(list(self._transitions))
                self._early.read_reply()
                self._withdraw_if_stale(self._early)
            early, self._early = self._early, None
        if not (early and early.results):
            return []
        self._replied_at, self._prefetch_expires_at = time.monotonic(), early.expires_at
        return self._in_order(early.results)

    def _withdraw_if_stale(self, early: EarlyFetch) -> None:
        """If its jobs must go back, have the next round trip put them back."""
        if self._is_stale(early):
            self._unsent_transitions += early.withdraw()
            self._early = None  # last, so that `has_unsent` stays true

    def _is_stale(self, early: EarlyFetch) -> bool:
        """Whether its jobs have waited too long, or those before them have gone back."""
        return not self._is_prefetching or time.monotonic() >= early.expires_at

    @property
    def _is_prefetching(self) -> bool:
        """False once prefetched jobs have been put back, until the next fetch."""
        return bool(self._replied_at) and not self._state.quiet.is_set()

    def _requeue_expired(self, now: float) -> None:
        overflow_since = self._async_pool.overflow_since if self._async_pool.waiting else None
        overflow_expired = overflow_since is not None and now >= overflow_since + self._prefetch_ttl
        if overflow_expired or (self.prefetched and now >= self._prefetch_expires_at):
            self.requeue_prefetched()

    def _after_empty_fetch(self) -> None:
        self._reset_window()

    def _found_empty(self, suspect_lane: Lane) -> None:
        self._queues.found_empty(suspect_lane)

    def _wait_for_jobs(self, *, is_starved: bool) -> None:
        """An outcome that is more than an acknowledgement may release jobs, so a starved capsule sends it at once."""
        self._is_starved = is_starved  # before looking, so that the service's thread sends one that comes just after
        try:
            if is_starved and self._transitions:
                self.flush()
            self._queues.wait()
        finally:
            self._is_starved = False

    def _count_to_fetch(self, idle_workers: int) -> int:
        config = self._state.config
        # Without marks, nothing would tell a job that crashed an isolated process from one that was waiting there.
        max_count = 1 if config.isolated and not self.marks else config.fetch_batch
        if self._replied_at:
            estimated_finished = max(0, self._extra_fetched + idle_workers)
            self._window.adapt(estimated_finished, time.monotonic() - self._replied_at, self._round_trip, max_count)
        return min(idle_workers + min(self._window.size, _MAX_PREFETCH_BYTES // self._average_job_bytes), max_count)

    def _renew_allowances(self) -> frozenset[str]:
        """Work out what may be fetched from the queues whose jobs wait for limiters. Returns those that get nothing."""
        queues, nonempty = ({lane.queue for lane in lanes} for lanes in (self._queues.lanes, self._queues.nonempty()))
        unfinished = self._held_ids.difference(list(self._acks), map(_inflight_id, list(self._transitions)))
        in_flight = Counter(each.split(b":", 2)[2].decode(errors="backslashreplace") for each in unfinished)
        self._allowances = {
            **self._async_share.allowances(queues, nonempty, in_flight),
            **self._thread_share.allowances(queues, nonempty, in_flight),
        }
        return frozenset(queue for queue, count in self._allowances.items() if not count)

    def _reset_window(self) -> None:
        self._window.reset()
        self._replied_at, self._fetches_early = 0.0, False

    def _fetch_through_gate(
        self, suspect_lanes: Sequence[Lane], skipping: Collection[str], count: int, workers: int
    ) -> list[FetchedJob]:
        """Fetch what the gate permits, or else wait a moment. A suspect comes first, so the caller runs it."""
        jobs: list[FetchedJob] = []

        def fetch(permit: Permit) -> bytes | None:
            fetch_plan = self._queues.plan(permit.suspect_lane, skipping, count, workers)
            jobs.extend(self._fetch(fetch_plan, count) if permit.others else self._fetch(fetch_plan[:1], 1))
            first_id = jobs[0][0] if jobs else b""
            return first_id if is_suspect(first_id) else None

        has_others = bool(self._queues.nonempty(skipping))
        if not self._suspects.fetch(suspect_lanes, has_others, fetch, self._found_empty):
            self._queues.wait(RECHECK_AFTER)
        return jobs

    def _fetch(self, fetch_plan: FetchPlan, count: int) -> list[FetchedJob]:
        """Fetch up to `count` jobs, or as many as the process may still take. Returns them in the order to run them."""
        if self._allowances:
            fetch_plan = within_allowances(fetch_plan, self._allowances)
        if self._intake is None:
            return self._fetch_allowed(fetch_plan, count)
        jobs: list[FetchedJob] = []
        if allowed := self._intake.reserve(count):
            try:
                jobs = self._fetch_allowed(fetch_plan, allowed)
            finally:
                self._intake.settle(allowed, len(jobs))
        else:
            self._queues.wait()  # another capsule has reserved the last ones
        return jobs

    def _fetch_allowed(self, fetch_plan: FetchPlan, count: int) -> list[FetchedJob]:
        with self._io_lock:
            sent_at = time.monotonic()
            results = self._send(fetch_plan, count)
            self._replied_at = time.monotonic()
        if results is None:
            self._on_unregistered()  # this process was taken for dead, or Redis lost its data
            time.sleep(0.02)
            return []
        # Keep the quickest of the recent trips. The others also measure large replies, and waits for the GIL.
        took = self._replied_at - sent_at
        self._round_trip = min(took, self._round_trip * 1.01 or took)
        return self._in_order(results)

    def _in_order(self, results: Sequence[FetchResult]) -> list[FetchedJob]:
        # Only the marks need each job's own number, and making one is an allocation.
        numbers: Callable[[int], Iterable[int]] = itertools.count if self.marks else repeat
        jobs_of_each = [
            (each, list(zip(each.inflight_ids, each.jobs, repeat(each.lane.queue), numbers(each.first_number))))
            for each in results
        ]
        return self._queues.record(jobs_of_each)

    def _send(self, fetch_plan: FetchPlan = (), count: int = 0) -> Sequence[FetchResult] | None:
        """Make the round trip. If the last fetch's reply was lost, first put back whatever that fetch took."""
        if self._early:
            self._early.read_reply()
        if self._reply_lost:
            self._fetch_and_ack((), 0)
            self._requeue_orphans()
        return self._fetch_and_ack(fetch_plan, count)

    def _fetch_and_ack(self, fetch_plan: FetchPlan, count: int) -> Sequence[FetchResult] | None:
        acks, transitions = self._gather_outcomes(count)
        if not (acks or transitions or fetch_plan):
            return []
        round_trip = partial(self._inflight.fetch_and_ack, acks, transitions, fetch_plan, count)
        results = self._note_reply(round_trip, is_fetch=bool(fetch_plan))
        self._sent_at = time.monotonic()
        return results

    def _gather_outcomes(self, count: int) -> tuple[list[bytes], list[TransitionFields]]:
        """Get ready for a round trip that fetches up to `count` jobs, and return the outcomes that it must carry."""
        acks, transitions = self._unsent_acks, self._unsent_transitions
        _move_all(self._acks, acks)
        _move_all(self._transitions, transitions)
        if self._early:  # after that, so that its jobs go back with any that were ahead of them, and keep their order
            self._withdraw_if_stale(self._early)
        if count and self.marks:
            self.marks.expect(self._inflight.next_number, count)
        is_overdue = self._held_ids and time.monotonic() - self._sent_at > self._state.config.heartbeat_ttl / 2
        if is_overdue and (acks or transitions or count):
            self._inflight.find_recovered(self._held_ids)  # the process may have been taken for dead meanwhile
        return acks, transitions

    def _note_reply(
        self, receive: Callable[[], Sequence[FetchResult] | None], *, is_fetch: bool
    ) -> Sequence[FetchResult] | None:
        """Wait for a round trip's reply. Redis then has the gathered outcomes, and has its jobs in flight here."""
        try:
            results = receive()
            if results and self._inflight.cancellation_stamp != self._state.cancellations.stamp:
                self._state.cancellations.update(self._connection)
        except Exception:
            # Outcomes are safe to send again. A fetch is not: the in-flight hash shows later what it took.
            if is_fetch:
                self._reply_lost = True
                self.wake()
            raise
        acks, transitions = self._unsent_acks, self._unsent_transitions
        for result in results or ():
            self._held_ids.update(result.inflight_ids)
        self._held_ids.difference_update(acks, map(_inflight_id, transitions))
        self.finished += len(acks) + len(transitions) - sum(map(PUT_BACK.__contains__, map(_destination, transitions)))
        self._unsent_acks, self._unsent_transitions = [], []
        return results

    def _requeue_orphans(self) -> None:
        """An orphan is a job that Redis has in flight here, and that this process does not know of."""
        if self._early:
            self._early.read_reply()
        orphans = [each for each in self._inflight.inflight_ids() if each not in self._held_ids]
        if orphans:
            self._inflight.fetch_and_ack((), [Transition(inflight_id, "back") for inflight_id in orphans])
            log(logging.WARNING, f"Put back {len(orphans)} in-flight jobs that no worker held.")
            self._state.recorder.count("", "", *["orphaned"] * len(orphans))
            self._state.hooks.emit(events.JOBS_ORPHANED, count=len(orphans))
        self._reply_lost = False
        self._check_orphans_at = time.monotonic() + self._state.config.orphan_check_interval


def _move_all(source: deque[T], target: list[T]) -> None:
    """Move what is in `source` now, while other threads may add more."""
    target.extend(map(deque.popleft, repeat(source, len(source))))
