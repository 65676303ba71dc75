"""Runs blocking work for a coroutine, so that its loop never waits."""

import asyncio
import contextvars
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


@functools.cache
def _pool(pid: int, purpose: str) -> ThreadPoolExecutor:
    """By process, as a fork leaves the threads behind. It is not the loop's own, which an outage would use up."""
    return ThreadPoolExecutor(16, f"robin-{purpose}")


def on_loop() -> bool:
    """Whether an event loop is running on this thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def off_loop(function: Callable[[], T], purpose: str = "aio") -> "asyncio.Future[T]":
    """Call `function` on a thread, with the caller's context variables."""
    pool = _pool(os.getpid(), purpose)
    return asyncio.get_running_loop().run_in_executor(pool, contextvars.copy_context().run, function)
