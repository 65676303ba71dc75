"""A capsule's event loop, to which its workers hand async jobs."""

import asyncio
import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeAlias

from robin.model.context import RunningJob
from robin.worker.execute.runner import TaskRunner
from robin.worker.state import ServerState, spawn

AsyncWork: TypeAlias = tuple[Any, RunningJob, bytes, bytes, float]
"""What the executor knows of a job, the job, its in-flight field, its bytes, and when it was handed over."""


class AsyncPool:
    """Runs up to `limit` jobs, each on a task. It starts with the first of them.

    A queue that sends more is *crowded*, and is not fetched from until there is room. The jobs in excess are shed
    if room does not come soon.
    """

    def __init__(
        self,
        state: ServerState,
        name: str,
        limit: int,
        serve: Callable[[TaskRunner, AsyncWork], Coroutine[Any, Any, None]],
    ) -> None:
        self.runners: set[TaskRunner] = set()
        self.limit = limit
        self.on_room: Callable[[], None] = lambda: None
        self.on_crowded: Callable[[], None] = lambda: None
        self._state = state
        self._name = name
        self._serve = serve
        self.waiting: deque[AsyncWork] = deque()
        self._crowded: set[str] = set()
        self._excused = 0  # stuck jobs, which count against no limit; for the loop's thread to change
        self._called = False
        self._context = contextvars.Context()  # each job starts from an empty one
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None

    def hand(self, job: AsyncWork) -> None:
        """For worker threads."""
        loop = self._loop or self._start()
        self.waiting.append(job)
        if len(self.runners) + len(self.waiting) > self.limit + self._excused and job[1].queue not in self._crowded:
            self._crowded.add(job[1].queue)
            self.on_crowded()
        if not self._called:
            self._called = True
            loop.call_soon_threadsafe(self._admit, context=self._context)

    def leave(self, runner: TaskRunner) -> None:
        """For each job's task, as it ends."""
        self.runners.discard(runner)
        if runner.stuck:
            self._count_stuck()
        if not self._called:
            self._called = True
            runner.task.get_loop().call_soon(self._admit, context=self._context)

    def excuse(self) -> None:
        """Keep the capacity that a job which has just got stuck takes up."""
        for step in (self._count_stuck, self._admit):
            self._start().call_soon_threadsafe(step, context=self._context)

    def crowded(self) -> frozenset[str]:
        return frozenset(self._crowded)

    @property
    def idle(self) -> bool:
        return not self.waiting and all(runner.stuck for runner in list(self.runners))

    @property
    def excess_since(self) -> float | None:
        """When the first job that has no room was handed over."""
        with suppress(IndexError):
            return self.waiting[self._room()][4]
        return None

    def shed(self) -> list[bytes]:
        """Take back the jobs that have no room, and return their fields."""
        fields = []
        with suppress(IndexError):
            while len(self.waiting) > self._room():
                fields.append(self.waiting.pop()[2])
        return fields

    def close(self, deadline: float) -> None:
        """Close the loop's resources, and cancel the tasks that jobs left behind."""
        if self._loop and self._thread:
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join(max(0.0, deadline - time.monotonic()))

    def _count_stuck(self) -> None:
        self._excused = sum(runner.stuck for runner in self.runners)

    def _room(self) -> int:
        return self.limit and max(0, self.limit + self._excused - len(self.runners))

    def _start(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
                self._thread = spawn(f"{self._name}-loop", lambda: self._run(loop))
                self._loop = loop
            return self._loop

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop):
            asyncio.set_event_loop(loop)
            main = loop.create_task(self._live())
            while not main.done():
                # These two escape the loop when a job's own task raises them. That task's parent gets them too.
                with suppress(SystemExit, KeyboardInterrupt):
                    loop.run_until_complete(main)
        self._state.resources.close_thread()

    async def _live(self) -> None:
        while not self._closing.is_set():
            with suppress(asyncio.CancelledError):  # by a job that cancels every task
                await self._closing.wait()
        await self._state.resources.close_loop()

    def _admit(self) -> None:
        self._called = False
        loop, take = asyncio.get_running_loop(), self.waiting.popleft
        try:
            for _ in range(self._room()):
                self.runners.add(
                    runner := TaskRunner(self._name)
                )  # first, so that the job is always in sight of `idle`
                job = take()
                runner.task = loop.create_task(self._serve(runner, job))
        except IndexError:
            self.runners.discard(runner)
            if self._crowded:
                self._crowded.clear()
                self.on_room()
