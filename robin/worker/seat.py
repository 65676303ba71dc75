"""A worker thread's place, through which job code is called and can be interrupted."""

import ctypes
import math
import time
from collections.abc import Callable
from typing import Any, TypeAlias

from robin.context import RunningJob
from robin.errors import Interrupt

Run: TypeAlias = tuple[RunningJob, bytes, bytes, float]
"""A running job, its in-flight field, its bytes, and when it started by the monotonic clock."""

_raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc


class Seat:
    __slots__ = ("active", "aimed", "deadline", "number", "run", "stuck", "thread")

    def __init__(self, number: int) -> None:
        self.number = number
        self.thread = 0
        self.run: Run | None = None
        self.active = True
        self.deadline = math.inf
        self.stuck = False
        self.aimed: type[Interrupt] | None = None

    def call(self, function: Callable[..., Any], job: RunningJob, field: bytes, raw: bytes) -> BaseException | None:
        """Call job code, and return what it raised. No interrupt can land after this returns."""
        payload = job.payload
        error = None
        try:
            try:
                self.aimed = None
                self.run = (job, field, raw, time.monotonic())
                if "kwargs" in payload:
                    function(*payload["args"], **payload["kwargs"])
                else:
                    function(*payload["args"])
                self.run = None
            except BaseException as raised:
                self.run = None
                error = raised
            if self.aimed:
                time.sleep(0)  # an interrupt that is still on its way lands after this call
        except Interrupt:
            pass  # it came after the job's code had ended, so it changes nothing
        try:
            return error
        finally:
            del error  # its traceback holds this frame, and the cycle would keep the job's memory alive

    def interrupt(self, run: Run, kind: type[Interrupt]) -> None:
        """Raise `kind` in the job, if `run` is still going. A blocking call sees it only when it returns."""
        thread, exception = ctypes.c_ulong(self.thread), ctypes.py_object(kind)
        # No thread switch can come between the test and the call, which keeps the GIL.
        if self.run is run and not self.aimed:
            self.aimed = kind
            _raise_in_thread(thread, exception)
