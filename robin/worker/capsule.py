"""A set of worker threads and an event loop, and the queues that they work."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from robin.client.registry import Registry
from robin.config.capsules import CapsuleSettings
from robin.errors import Shutdown, StoreError
from robin.features.batches.manager import Batches
from robin.model import context, outcome
from robin.model.outcome import DONE, MemberDone, Outcome
from robin.system.threads import off_loop
from robin.worker.execute.async_pool import Handed, Loop
from robin.worker.execute.executor import Executor
from robin.worker.execute.outcomes import release
from robin.worker.execute.runner import Seat, TaskSeat, ThreadSeat
from robin.worker.execute.thread_pool import Crew
from robin.worker.execute.timeouts import Timeouts
from robin.worker.fetch.fetcher import Exchange, Fetched
from robin.worker.fetch.queue_watcher import Lanes
from robin.worker.fetch.suspects import SuspectGate
from robin.worker.services.heartbeat import Heartbeat
from robin.worker.services.outage import pause_after
from robin.worker.state import Shared

_AFTER_OWN_FAULT = 60.0


@dataclass(frozen=True, slots=True)
class Common:
    """The parts of a server that all its capsules use."""

    shared: Shared
    registry: Registry
    timeouts: Timeouts
    heartbeat: Heartbeat
    gate: SuspectGate
    expected: frozenset[str]  # the queues that the app's jobs name
    batches: Batches


class Capsule:
    def __init__(self, common: Common, settings: CapsuleSettings, number: int) -> None:
        shared = self._shared = common.shared
        name, config = settings.name, shared.config
        self.settings = settings
        self.shown = context.Capsule(name, [queue.name for queue in settings.selection.queues], settings.concurrency)
        self.crew = Crew(name, settings.concurrency, config.shrink_after, self._work)
        self._loop = Loop(shared, f"{name}-async", settings.async_concurrency, self._serve)
        self._lanes = Lanes(shared.store, settings, common.expected, config.fetch_timeout)
        self.exchange = Exchange(shared, number, self._lanes, self._loop, common.gate, common.heartbeat.wake)
        cancelled, soon = shared.cancelled.jids, common.heartbeat.soon
        place = context.Place(self.shown, shared.quiet.is_set, cancelled, soon, common.batches._of_job)
        self._executor = Executor(shared, common.registry, common.timeouts, place, self._loop.hand)
        self._turn = threading.Lock()  # whoever has it fetches for all who wait

    def start(self) -> None:
        self.exchange.start()
        self.crew.start()

    def seats(self) -> list[Seat]:
        return [*list(self.crew.seats), *list(self._loop.seats)]

    def resize(self, concurrency: int | str) -> None:
        self.shown.concurrency = concurrency
        self.crew.resize(concurrency)
        self._lanes.wake()

    def excuse(self, seat: Seat) -> None:
        """Keep the capacity that a stuck job takes up, if it is this capsule's."""
        if isinstance(seat, ThreadSeat) and seat in self.crew.seats:
            self.crew.replace(seat)
        elif isinstance(seat, TaskSeat) and seat in self._loop.seats:
            self._loop.excuse()

    def quiet(self) -> None:
        self._loop.limit = 0
        self.exchange.give_back()
        self._lanes.wake()

    def interrupt(self) -> None:
        for seat in self.seats():
            if run := seat.run:
                seat.interrupt(run, Shutdown)

    def join(self, deadline: float) -> bool:
        """Wait for the workers and the async jobs, other than stuck ones, to end. Returns whether they did."""
        while any(not seat.stuck for seat in self.seats()) or not self._loop.idle:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)
        return True

    def close(self, deadline: float) -> None:
        self.exchange.stop()
        if self._turn.acquire(blocking=False):
            self._lanes.close()
            self._turn.release()
        self._loop.close(deadline)

    def _work(self, seat: ThreadSeat) -> None:
        seat.thread = threading.get_ident()
        take, run, settle = self.exchange.ready.popleft, self._executor.run, self.exchange.settle
        while seat.active and (fetched := self._wait_for_job(seat)):
            while fetched:
                field, raw, queue = fetched
                try:
                    result = run(seat, field, raw, queue)
                except BaseException as fault:
                    result = self._after_fault(fault, raw)
                if result is DONE or type(result) is MemberDone:
                    settle(field, result)
                elif result is not None:
                    self._conclude(field, result)
                    del result
                try:
                    fetched = take() if seat.active else None
                except IndexError:
                    fetched = None
            del raw  # an idle worker holds no job's bytes
        self._shared.resources.close_thread()
        self.crew.seats.discard(seat)

    async def _serve(self, seat: TaskSeat, handed: Handed) -> None:
        field = handed[2]
        try:
            try:
                result = await self._executor.run_async(seat, handed)
            except BaseException as fault:
                result = self._after_fault(fault, handed[3])
            if callable(result):
                await self._conclude_off_loop(field, handed[3], result)
            else:
                self.exchange.settle(field, result)
        finally:
            self._loop.leave(seat)

    async def _conclude_off_loop(self, field: bytes, raw: bytes, decide: Callable[[], Outcome]) -> None:
        def conclude() -> None:
            try:
                result = decide()
            except BaseException as fault:
                result = self._after_fault(fault, raw)
            self._conclude(field, result)

        concluding = off_loop(conclude, "handlers")
        while not concluding.done():
            with suppress(asyncio.CancelledError):  # a job may have cancelled its own task
                await asyncio.shield(concluding)

    def _after_fault(self, fault: BaseException, raw: bytes) -> Outcome:
        """For Robin's own errors, such as MemoryError. A job's come back as outcomes."""
        self._shared.hooks.report(fault, "robin")
        return outcome.Reschedule(raw, _AFTER_OWN_FAULT)

    def _conclude(self, field: bytes, result: Outcome) -> None:
        if self._shared.bloated and isinstance(result, outcome.PushBack):
            return  # it stays in flight, for recovery to count. Otherwise a job that is too large would run for ever
        self.exchange.settle(field, result)
        if isinstance(result, (outcome.Die, outcome.Discard)):
            if self._shared.hooks.has("death") or self._shared.hooks.has("event"):
                with suppress(StoreError):  # the exchange keeps trying, and reports it
                    self.exchange.flush()
            self._executor.verdicts.announce(result)
        if isinstance(result, (outcome.Retry, outcome.Die, outcome.Discard)):
            release(result.error)

    def _wait_for_job(self, seat: ThreadSeat) -> Fetched | None:
        """The next job, or None if the process is quiet or this worker is one too many."""
        crew = self.crew
        crew.waiting.add(seat)
        with self._turn:
            try:
                fetched = self._take_turn(seat)
            finally:
                crew.waiting.discard(seat)
        if fetched:
            crew.took_job()
        return fetched

    def _take_turn(self, seat: ThreadSeat) -> Fetched | None:
        quiet, ready, failures = self._shared.quiet, self.exchange.ready, 0
        while not (quiet.is_set() or self.crew.dismisses(seat)):
            if ready:
                with suppress(IndexError):
                    return ready.popleft()
            try:
                if fetched := self.exchange.fetch(self.crew.waiting.__len__):
                    return fetched
                failures = 0
            except Exception as error:
                self._shared.outage.failed(error)
                failures += 1
                quiet.wait(pause_after(failures))
        return None
