"""Runs an iterable job: its hooks, its items, and the decision to stop between two of them."""

import asyncio
import copy
import inspect
import logging
import math
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Sized
from contextlib import aclosing
from typing import Any

from robin.config import Config
from robin.errors import DefinitionError, Shutdown
from robin.jobs.middleware import Layer, around, around_async
from robin.jobs.serialization import plain_copy
from robin.logs import log
from robin.model.context import Progress, current_job
from robin.model.iteration_state import Checkpoint, IterationState
from robin.model.text import quoted

_PROGRESS_EVERY = 1.0


def runner(kind: Any, config: Callable[[], Config]) -> Callable[..., Any]:
    """The function that stands for the class as a job."""

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        return await _Run(kind(*args, **kwargs), config(), is_async=True).run()

    def run(*args: Any, **kwargs: Any) -> Any:
        # One coroutine serves both kinds. With nothing async in the class, it ends at its first step.
        try:
            _Run(kind(*args, **kwargs), config(), is_async=False).run().send(None)
        except StopIteration as ended:
            return ended.value
        raise DefinitionError(f"A method of {kind.__qualname__} awaits, so its each_iteration must be async def.")

    function = run_async if inspect.iscoroutinefunction(kind.each_iteration) else run
    function.__module__, function.__name__, function.__qualname__ = kind.__module__, kind.__name__, kind.__qualname__
    return function


class _Run:
    def __init__(self, target: Any, config: Config, *, is_async: bool) -> None:
        self._target = target
        self._config = config
        self._is_async = is_async
        self._job = current_job()
        self._position = self._job._position = self._job._position or IterationState()
        self._shown: Progress | None = None
        self._total: int | None = None

    async def run(self) -> Any:
        target, position = self._target, self._position
        await _result(target.on_resume() if position.mark else target.on_start())
        position.mark = position.mark or Checkpoint()
        try:
            finished = await self._iterate(position.mark)
        except (Shutdown, asyncio.CancelledError):
            if self._job.stopping:
                await _result(target.on_stop())
            raise
        finally:
            position.item = None
        if finished:
            self._job._saw_cancel = False  # it came too late to change anything
            return await _result(target.on_complete())
        if not position.paused:
            await _result(target.on_cancel())
        return await _result(target.on_stop())

    async def _iterate(self, mark: Checkpoint) -> bool:
        """Returns whether every item is done."""
        job, position, clock = self._job, self._position, time.monotonic
        pairs = await _result(self._target.build_iterator(cursor=copy.deepcopy(mark.cursor)))
        self._total = mark.done + len(pairs) if isinstance(pairs, Sized) else None
        show_at, turn_ends = 0.0, clock() + (position.max_runtime or math.inf)
        slow_after, done, wrapper = position.slow_after or math.inf, mark.done, self._target.around_iteration
        layers = [Layer(lambda _: wrapper(), None, inspect.isasyncgenfunction(wrapper))]
        async with aclosing(self._each(pairs)) as each:
            async for pair in each:
                began = clock()
                if job.cancelled:
                    return False
                if job.stopping or position.lost or (began >= turn_ends and position.advanced):
                    position.paused = "stopping" if job.stopping or position.lost else "turn"
                    return False
                if began >= show_at:
                    show_at = began + _PROGRESS_EVERY
                    self._show(done)
                position.item, cursor = self._checked(pair)
                if self._is_async:
                    await around_async(layers, job, self._work)
                else:
                    around(layers, job, self._work)
                position.mark, position.advanced = Checkpoint(cursor, done := done + 1), True
                if (took := clock() - began) > slow_after:
                    log(
                        logging.WARNING,
                        f"One item took {took:.1f} s, which is longer than shutdown_timeout ({slow_after:g} s). "
                        "A deploy could interrupt such an item half-way, and it would then be done again.",
                    )
                    slow_after = math.inf
        return True

    def _work(self) -> Any:
        return self._target.each_iteration(self._position.item)

    async def _each(self, pairs: object) -> AsyncGenerator[Any, None]:
        """The job's own iterator is closed with this one, so that a file or a query is not left open."""
        if isinstance(pairs, AsyncIterable):
            later = aiter(pairs)
            try:
                async for pair in later:
                    yield pair
            finally:
                await _result(getattr(later, "aclose", tuple)())
        elif isinstance(pairs, Iterable):
            now = iter(pairs)
            try:
                for pair in now:
                    yield pair
            finally:
                getattr(now, "close", tuple)()
        else:
            raise self._misuse(f"returned a {type(pairs).__name__}")

    def _checked(self, pair: object) -> tuple[Any, Any]:
        """The item, and a copy of its cursor. A cursor that can't be stored fails the job before its item is done."""
        if not (isinstance(pair, tuple) and len(pair) == 2 and pair[1] is not None):
            raise self._misuse("gave something else")
        if type(pair[1]) is int and abs(pair[1]) < 2**63:
            return pair
        return pair[0], plain_copy(self._job.name, "its cursor", pair[1], self._config)

    def _show(self, done: int) -> None:
        """A job that reports its own progress is left to it."""
        job, total = self._job, self._total
        if job._progress is self._shown:
            job.progress(100 * done / total if total else None, f"{done:,} of {total:,}" if total else f"{done:,} done")
            self._shown = job._progress

    def _misuse(self, problem: str) -> DefinitionError:
        return DefinitionError(
            f"Job {quoted(self._job.name)}: build_iterator must give (item, cursor) pairs, with a cursor that is not "
            f"None, but it {problem}. For a list, return robin.iterate.sequence(items, cursor=cursor)."
        )


async def _result(returned: Any) -> Any:
    return await returned if inspect.isawaitable(returned) else returned
