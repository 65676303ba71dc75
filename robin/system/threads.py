"""Runs blocking work for a coroutine, so that its loop never waits."""

import asyncio
import contextvars
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from robin.system.fork_safety import PerProcess

T = TypeVar("T")

before_leaving: list[Callable[[], object]] = []
"""For a framework that must note, in the context that goes along, something that only the loop's thread can see."""


@functools.cache
def _pool(purpose: str) -> PerProcess[ThreadPoolExecutor]:
    """Robin does not use the loop's default executor, because calls that block in an outage would use it up."""
    return PerProcess(lambda: ThreadPoolExecutor(16, f"robin-{purpose}"))


def on_loop() -> bool:
    """Whether an event loop is running on this thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def off_loop(function: Callable[[], T], purpose: str = "aio") -> "asyncio.Future[T]":
    """Call `function` on a thread, with the caller's context variables."""
    pool, context = _pool(purpose).get(), contextvars.copy_context()
    for note in before_leaving:
        context.run(note)
    return asyncio.get_running_loop().run_in_executor(pool, context.run, function)
