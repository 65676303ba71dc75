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
from robin.worker.execute.async_pool import AsyncPool, AsyncWork
from robin.worker.execute.executor import Executor
from robin.worker.execute.outcomes import release
from robin.worker.execute.runner import Runner, TaskRunner, ThreadRunner
from robin.worker.execute.thread_pool import ThreadPool
from robin.worker.execute.timeouts import Timeouts
from robin.worker.fetch.fetcher import FetchedJob, Fetcher
from robin.worker.fetch.queue_watcher import QueueWatcher
from robin.worker.fetch.suspects import SuspectGate
from robin.worker.services.heartbeat import Heartbeat
from robin.worker.services.outage import pause_after
from robin.worker.state import ServerState

_AFTER_OWN_FAULT = 60.0


@dataclass(frozen=True, slots=True)
class Common:
    """The parts of a server that all its capsules use."""

    state: ServerState
    registry: Registry
    timeouts: Timeouts
    heartbeat: Heartbeat
    gate: SuspectGate
    expected: frozenset[str]  # the queues that the app's jobs name
    batches: Batches


class Capsule:
    def __init__(self, common: Common, settings: CapsuleSettings, number: int) -> None:
        state = self._state = common.state
        name, config = settings.name, state.config
        self.settings = settings
        self.shown = context.CapsuleInfo(
            name, [queue.name for queue in settings.selection.queues], settings.concurrency
        )
        self.thread_pool = ThreadPool(name, settings.concurrency, config.shrink_after, self._work)
        self._loop = AsyncPool(state, f"{name}-async", settings.async_concurrency, self._serve)
        self._lanes = QueueWatcher(state.store, settings, common.expected, config.fetch_timeout)
        self.fetcher = Fetcher(state, number, self._lanes, self._loop, common.gate, common.heartbeat.wake)
        cancelled, soon = state.cancelled.jids, common.heartbeat.soon
        place = context.RunEnvironment(self.shown, state.quiet.is_set, cancelled, soon, common.batches._of_job)
        self._executor = Executor(state, common.registry, common.timeouts, place, self._loop.hand)
        self._turn = threading.Lock()  # whoever has it fetches for all who wait

    def start(self) -> None:
        self.fetcher.start()
        self.thread_pool.start()

    def runners(self) -> list[Runner]:
        return [*list(self.thread_pool.runners), *list(self._loop.runners)]

    def resize(self, concurrency: int | str) -> None:
        self.shown.concurrency = concurrency
        self.thread_pool.resize(concurrency)
        self._lanes.wake()

    def excuse(self, runner: Runner) -> None:
        """Keep the capacity that a stuck job takes up, if it is this capsule's."""
        if isinstance(runner, ThreadRunner) and runner in self.thread_pool.runners:
            self.thread_pool.replace(runner)
        elif isinstance(runner, TaskRunner) and runner in self._loop.runners:
            self._loop.excuse()

    def quiet(self) -> None:
        self._loop.limit = 0
        self.fetcher.give_back()
        self._lanes.wake()

    def interrupt(self) -> None:
        for runner in self.runners():
            if run := runner.run:
                runner.interrupt(run, Shutdown)

    def join(self, deadline: float) -> bool:
        """Wait for the workers and the async jobs, other than stuck ones, to end. Returns whether they did."""
        while any(not runner.stuck for runner in self.runners()) or not self._loop.idle:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)
        return True

    def close(self, deadline: float) -> None:
        self.fetcher.stop()
        if self._turn.acquire(blocking=False):
            self._lanes.close()
            self._turn.release()
        self._loop.close(deadline)

    def _work(self, runner: ThreadRunner) -> None:
        runner.thread = threading.get_ident()
        take, run, settle = self.fetcher.ready.popleft, self._executor.run, self.fetcher.settle
        while runner.active and (fetched := self._wait_for_job(runner)):
            while fetched:
                field, raw, queue = fetched
                try:
                    result = run(runner, field, raw, queue)
                except BaseException as fault:
                    result = self._after_fault(fault, raw)
                if result is DONE or type(result) is MemberDone:
                    settle(field, result)
                elif result is not None:
                    self._conclude(field, result)
                    del result
                try:
                    fetched = take() if runner.active else None
                except IndexError:
                    fetched = None
            del raw  # an idle worker holds no job's bytes
        self._state.resources.close_thread()
        self.thread_pool.runners.discard(runner)

    async def _serve(self, runner: TaskRunner, handed: AsyncWork) -> None:
        field = handed[2]
        try:
            try:
                result = await self._executor.run_async(runner, handed)
            except BaseException as fault:
                result = self._after_fault(fault, handed[3])
            if callable(result):
                await self._conclude_off_loop(field, handed[3], result)
            else:
                self.fetcher.settle(field, result)
        finally:
            self._loop.leave(runner)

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
        self._state.hooks.report(fault, "robin")
        return outcome.Reschedule(raw, _AFTER_OWN_FAULT)

    def _conclude(self, field: bytes, result: Outcome) -> None:
        if self._state.bloated and isinstance(result, outcome.PushBack):
            return  # it stays in flight, for recovery to count. Otherwise a job that is too large would run for ever
        self.fetcher.settle(field, result)
        if isinstance(result, (outcome.Die, outcome.Drop)):
            if self._state.hooks.has("death") or self._state.hooks.has("event"):
                with suppress(StoreError):  # the exchange keeps trying, and reports it
                    self.fetcher.flush()
            self._executor.verdicts.announce(result)
        if isinstance(result, (outcome.RetryLater, outcome.Die, outcome.Drop)):
            release(result.error)

    def _wait_for_job(self, runner: ThreadRunner) -> FetchedJob | None:
        """The next job, or None if the process is quiet or this worker is one too many."""
        thread_pool = self.thread_pool
        thread_pool.waiting.add(runner)
        with self._turn:
            try:
                fetched = self._take_turn(runner)
            finally:
                thread_pool.waiting.discard(runner)
        if fetched:
            thread_pool.took_job()
        return fetched

    def _take_turn(self, runner: ThreadRunner) -> FetchedJob | None:
        quiet, ready, failures = self._state.quiet, self.fetcher.ready, 0
        while not (quiet.is_set() or self.thread_pool.dismisses(runner)):
            if ready:
                with suppress(IndexError):
                    return ready.popleft()
            try:
                if fetched := self.fetcher.fetch(self.thread_pool.waiting.__len__):
                    return fetched
                failures = 0
            except Exception as error:
                self._state.outage.failed(error)
                failures += 1
                quiet.wait(pause_after(failures))
        return None
