"""A place on a thread or a loop, through which job code is called and can be interrupted."""

import asyncio
import ctypes
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from robin.errors import Interrupt
from robin.jobs.invoke import finished
from robin.model.context import RunningJob

Run: TypeAlias = tuple[RunningJob, bytes, bytes, float]
"""A running job, its in-flight field, its bytes, and when it started by the monotonic clock."""

_raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc


class _Nudge(BaseException):
    """Raised in the thread that sends an interrupt, to lower the interpreter's flag that one is pending.

    While a blocked job leaves that flag up, Python 3.11 hangs every thread that a debugger or profiler traces. The
    job's own thread raises the flag again when it takes the GIL.
    """


class Runner(ABC):
    __slots__ = ("deadline", "name", "pending_interrupt", "run", "stuck")

    def __init__(self, name: str) -> None:
        self.name = name
        self.run: Run | None = None
        self.deadline = math.inf
        self.stuck = False
        self.pending_interrupt: type[Interrupt] | None = None

    @abstractmethod
    def interrupt(self, run: Run, kind: type[Interrupt]) -> None:
        """End the job, if `run` is still going. A blocking call sees that only when it returns."""


class ThreadRunner(Runner):
    __slots__ = ("active", "thread")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.thread = 0
        self.active = True

    def call(self, function: Callable[..., Any], job: RunningJob, field: bytes, raw: bytes) -> BaseException | None:
        """Call job code, and return what it raised. No interrupt can land after this returns."""
        payload = job.payload
        error = None
        try:
            try:
                self.pending_interrupt = None
                self.run = (job, field, raw, time.monotonic())
                if "kwargs" in payload:
                    returned = function(*payload["args"], **payload["kwargs"])
                else:
                    returned = function(*payload["args"])
                if returned is not None:
                    job._returned = finished(returned)
                self.run = None
            except BaseException as raised:
                self.run = None
                error = raised
            if self.pending_interrupt:
                time.sleep(0)  # an interrupt that is still on its way lands after this call
        except Interrupt:
            pass  # it came after the job's code had ended, so it changes nothing
        try:
            return error
        finally:
            del error  # its traceback holds this frame, and the cycle would keep the job's memory alive

    def interrupt(self, run: Run, kind: type[Interrupt]) -> None:
        thread, exception = ctypes.c_ulong(self.thread), ctypes.py_object(kind)
        own_thread, own_exception = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(_Nudge)
        with suppress(_Nudge):
            # No thread switch can come between the test and the call, which keeps the GIL.
            if self.run is run and not self.pending_interrupt:
                self.pending_interrupt = kind
                _raise_in_thread(thread, exception)
                _raise_in_thread(own_thread, own_exception)
                time.sleep(0)


class TaskRunner(Runner):
    """An interrupt cancels the job's task, and the job's `CancelledError` is then taken for that interrupt."""

    __slots__ = ("task",)
    task: "asyncio.Task[Any]"

    async def call(
        self, function: Callable[..., Any], job: RunningJob, field: bytes, raw: bytes
    ) -> BaseException | None:
        payload = job.payload
        self.run = (job, field, raw, time.monotonic())
        try:
            if "kwargs" in payload:
                job._returned = await function(*payload["args"], **payload["kwargs"])
            else:
                job._returned = await function(*payload["args"])
        except asyncio.CancelledError as cancelled:
            return (
                self.pending_interrupt().with_traceback(cancelled.__traceback__)
                if self.pending_interrupt
                else cancelled
            )
        except BaseException as error:
            return error
        finally:
            self.run = None
        return None

    def interrupt(self, run: Run, kind: type[Interrupt]) -> None:
        if self.run is run and not self.pending_interrupt:
            self.pending_interrupt = kind
            self.task.get_loop().call_soon_threadsafe(lambda: self.run is run and self.task.cancel())
