"""A capsule's traffic with Redis: one round trip acknowledges what has finished and fetches what comes next."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import repeat
from typing import TypeAlias, TypeVar

from robin import events
from robin.logs import log
from robin.model.outcome import DONE, Outcome
from robin.store.inflight import FetchPlan, FetchResult, InFlight, Transition
from robin.worker.execute.async_pool import AsyncPool
from robin.worker.fetch.prefetch import PrefetchWindow
from robin.worker.fetch.queue_watcher import QueueWatcher
from robin.worker.fetch.suspects import SuspectGate
from robin.worker.fetch.transitions import transition_for
from robin.worker.services.service import Service
from robin.worker.state import ServerState

T = TypeVar("T")
FetchedJob: TypeAlias = tuple[bytes, bytes, str]
"""A job's in-flight field, its bytes and its queue."""

ACK_AFTER = 0.002
GIVE_BACK_AFTER = 0.02
_MAX_AHEAD_BYTES = 2**19  # a larger reply outgrows the processor's cache, and each job in it costs more


class Fetcher(Service):
    """Workers take jobs from `ready`, and hand each to `settle`; neither takes a lock.

    One worker at a time calls `fetch`. The service's own thread sends what no fetch has carried within
    `ACK_AFTER`, gives back jobs that no worker takes, and checks for jobs that nobody holds.
    """

    def __init__(
        self,
        state: ServerState,
        number: int,
        lanes: QueueWatcher,
        loop: AsyncPool,
        gate: SuspectGate,
        register: Callable[[], None],
    ) -> None:
        super().__init__(f"exchange-{number}", state)
        self.ready: deque[FetchedJob] = deque()
        self.finished = 0
        self._acks: deque[bytes] = deque()
        self._moves: deque[Transition] = deque()
        self._dozing = False
        self._lanes = lanes
        self._loop = loop
        self._gate = gate
        self._register = register
        self._window = PrefetchWindow()
        self._replied_at = self._stale_at = 0.0
        self._round_trip = 0.0
        self._job_bytes = 1
        self._spare = 0  # jobs fetched last time, less the workers that were waiting for them

        self._trip = threading.Lock()  # guards the link and everything below
        self._connection = state.store.connect()
        self._flight = InFlight(state.store, self._connection, state.identity, number)
        self._held: set[bytes] = set()
        self._unsent_acks: list[bytes] = []
        self._unsent_moves: list[Transition] = []
        self._suspect: bytes | None = None
        self._in_doubt = False
        self._sent_at = 0.0
        self._next_check = time.monotonic() + state.config.orphan_check_interval
        gate.on_free.append(lanes.wake)
        loop.on_room, loop.on_crowded = lanes.wake, self.wake

    def settle(self, field: bytes, outcome: Outcome) -> None:
        """Record the way out of a job, with the next round trip."""
        if outcome is DONE:
            self._acks.append(field)
        else:
            self._moves.append(transition_for(field, outcome))
        if self._dozing:
            self.wake()

    def fetch(self, waiting: Callable[[], int]) -> FetchedJob | None:
        """Fill `ready` and return a job for the caller, or wait a while for one and return None."""
        lanes = self._lanes
        lanes.refresh()
        skipping = self._loop.crowded()
        if not (lanes.nonempty(skipping) or (lanes.suspect_lane(skipping) and self._gate.free)):
            if not skipping:  # a wait for the loop is part of its jobs' time, by which the window is sized
                self._reset_window()
            lanes.wait()
            skipping = self._loop.crowded()
        suspects = lanes.suspect_lane(skipping)
        if self._state.quiet.is_set() or not (suspects or lanes.nonempty(skipping)):
            return None
        workers = waiting()
        count = self._count(workers)
        if suspects and self._gate.enter():
            jobs = self._fetch_suspect(lanes.plan(suspects, skipping, count, workers), count)
        elif steps := lanes.plan(None, skipping, count, workers):
            jobs = self._fetch(steps, count)
        else:
            return None
        self._spare = len(jobs) - workers
        if not jobs:
            self._reset_window()
            return None
        self._job_bytes = 1 + (len(jobs[0][1]) + len(jobs[-1][1])) // 2
        self._stale_at = self._replied_at + self._patience
        self.ready.extend(jobs[1:])
        if self._state.quiet.is_set():
            self.ready.appendleft(jobs[0])
            self.give_back()
            return None
        if self.ready and self._dozing:
            self.wake()
        return jobs[0]

    def give_back(self) -> None:
        """Return the jobs that no worker has taken to the front of their queues."""
        self._reset_window()
        fields = self._loop.shed()
        with suppress(IndexError):
            while True:
                fields.append(self.ready.pop()[0])
        self._moves.extend(
            [Transition(field, "back") for field in fields]
        )  # at once, so that one trip restores their order
        self._lanes.refund(fields)
        self.wake()

    def flush(self) -> None:
        """Send what has been settled, now."""
        with self._trip:
            self._send()

    @property
    def unrecorded(self) -> bool:
        """Whether a job has been settled here and not yet in Redis."""
        unsent = self._unsent_acks, self._unsent_moves
        return any((self._acks, self._moves, *unsent))

    def tick(self) -> float:
        self._dozing = True  # before looking, so that a job which is settled just after is not missed
        if not (
            self.unrecorded
            or self.ready
            or self._loop.waiting
            or self._in_doubt
            or time.monotonic() >= self._next_check
        ):
            return self._next_check - time.monotonic()
        self._dozing = False
        time.sleep(ACK_AFTER)
        now = time.monotonic()
        if (self.ready and now >= self._stale_at) or now >= (self._loop.excess_since or now) + self._patience:
            self.give_back()
        with self._trip:
            if now - self._sent_at >= ACK_AFTER:
                self._send()
            if now >= self._next_check:
                self._put_back_orphans()
        return 0

    def close(self) -> None:
        with self._trip:
            self._connection.close()

    @property
    def _patience(self) -> float:
        return max(GIVE_BACK_AFTER, 4 * self._round_trip)

    def _count(self, workers: int) -> int:
        most = self._state.config.fetch_batch
        if self._replied_at:
            finished = max(0, self._spare + workers)
            self._window.adapt(finished, time.monotonic() - self._replied_at, self._round_trip, most)
        return min(workers + min(self._window.size, _MAX_AHEAD_BYTES // self._job_bytes), most)

    def _reset_window(self) -> None:
        self._window.reset()
        self._replied_at = 0.0

    def _fetch_suspect(self, steps: FetchPlan, count: int) -> list[FetchedJob]:
        """The suspect comes first, so the caller runs it. The gate stays shut until its outcome is in Redis."""
        jobs: list[FetchedJob] = []
        try:
            jobs = self._fetch(steps, count)
        finally:
            if jobs and jobs[0][0].split(b":")[1].startswith(b"s"):
                self._suspect = jobs[0][0]
            else:
                self._gate.leave()
        return jobs

    def _fetch(self, steps: FetchPlan, count: int) -> list[FetchedJob]:
        with self._trip:
            started = time.monotonic()
            hauls = self._send(steps, count)
            self._replied_at = time.monotonic()
        if hauls is None:
            self._register()  # this process was taken for dead, or Redis lost its data
            time.sleep(0.02)
            return []
        # The quickest of the recent trips: the others also measure large replies, and waits for the GIL.
        took = self._replied_at - started
        self._round_trip = min(took, self._round_trip * 1.01 or took)
        return self._lanes.record(
            [(haul, list(zip(haul.inflight_ids, haul.jobs, repeat(haul.lane.queue)))) for haul in hauls]
        )

    def _send(self, steps: FetchPlan = (), count: int = 0) -> list[FetchResult] | None:
        if self._in_doubt:
            self._round((), 0)
            self._put_back_orphans()
        return self._round(steps, count)

    def _round(self, steps: FetchPlan, count: int) -> list[FetchResult] | None:
        acks, moves = self._unsent_acks, self._unsent_moves
        _transfer(self._acks, acks)
        _transfer(self._moves, moves)
        if not (acks or moves or steps):
            return []
        try:
            hauls = self._flight.fetch_and_ack(acks, moves, steps, count)
            if hauls and self._flight.cancelled_at != self._state.cancelled.stamp:
                self._state.cancelled.update(self._connection)
        except Exception:
            # Acknowledgements are safe to repeat. A fetch is not: the hash shows later what it took.
            if steps:
                self._in_doubt = True
                self.wake()
            raise
        self._sent_at = time.monotonic()
        self._held.difference_update(acks, [move.inflight_id for move in moves])
        self.finished += len(acks) + len([move for move in moves if move.destination != "back"])
        self._unsent_acks, self._unsent_moves = [], []
        for haul in hauls or ():
            self._held.update(haul.inflight_ids)
        if self._suspect is not None and self._suspect not in self._held:
            self._suspect = None
            self._gate.leave()
        return hauls

    def _put_back_orphans(self) -> None:
        orphans = [field for field in self._flight.inflight_ids() if field not in self._held]
        if orphans:
            self._flight.fetch_and_ack((), [Transition(field, "back") for field in orphans])
            log(logging.WARNING, f"Put back {len(orphans)} in-flight jobs that no worker held.")
            self._state.recorder.count("", "", *["orphaned"] * len(orphans))
            self._state.hooks.emit(events.JOBS_ORPHANED, count=len(orphans))
        self._in_doubt = False
        self._next_check = time.monotonic() + self._state.config.orphan_check_interval


def _transfer(source: deque[T], target: list[T]) -> None:
    """Move what is there now, while other threads may add more."""
    target.extend(map(deque.popleft, repeat(source, len(source))))
