"""Raises an exception in another thread, but never where it would leave a lock held or a structure half changed.

The sender looks at the thread's stack. While the thread is in *protected* code the interrupt is deferred. It then lands
when a later look finds the thread outside, or when the thread reaches a `checkpoint`. So protected code pays nothing.

Two kinds of code are protected:

- Robin's own, with the standard library's, redis-py's and gevent's that it calls. The app's code that it calls is not.
- Logging, imports, finalizers, Robin's calls of handlers, and `@protected` functions, with everything that they call.
"""

import _thread
import gc
import logging
import math
import operator
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from itertools import dropwhile
from types import CodeType, FrameType
from typing import Any, TypeVar

from robin.system import platforms, signals
from robin.system.fork_safety import PerProcess
from robin.system.service import start_thread

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_WAIT_SLICE = 0.1
_MIN_LOOK_GAP, _MAX_LOOK_GAP = 0.0005, 0.01
_HOLDING_LOCKS = {"logging", "importlib._bootstrap", "_frozen_importlib"}
_IGNORING_EXCEPTIONS = {"robin.logs", "robin.hooks", "weakref", "_weakrefset"}
_LIBRARIES = sys.stdlib_module_names | {"redis", "gevent"}

_protected: set[CodeType] = set()
_calling_app: set[CodeType] = set()
_sender_lock = PerProcess(threading.Lock)

deferred: "list[Delivery]" = []
"""The interrupts that have yet to land. A hot path tests this before it calls `checkpoint`."""


def protected(function: F) -> F:
    """Mark a function in which no interrupt lands, whatever it calls."""
    _protected.add(function.__code__)
    return function


def calls_app(function: F) -> F:
    """Mark a function of Robin's whose callees count as the app's code, even those in the standard library."""
    _calling_app.add(function.__code__)
    return function


def checkpoint() -> None:
    """Raise this thread's deferred interrupt, if it has one. Call it where an exception does no harm."""
    if deferred:
        _land(_stack(sys._getframe()))


def is_safe_at(frame: FrameType) -> bool:
    """Whether an interrupt may land in a thread that is at this frame."""
    return not _is_protected(list(_stack(frame)))


def slices(seconds: float | None) -> Iterator[float]:
    """Split a wait into short ones, with a checkpoint before each. There is at least one, and `None` has no end."""
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    while True:
        checkpoint()
        yield max(0.0, min(deadline - time.monotonic(), _WAIT_SLICE))
        if time.monotonic() >= deadline:
            return


def result_of(future: "futures.Future[T]", timeout: float | None) -> T:
    """Do what `future.result(timeout)` does, in a way that an interrupt can end."""
    for seconds in slices(timeout):
        with suppress(TimeoutError):
            future.exception(seconds)
            break
    return future.result(0)


class _ClearPendingFlag(BaseException):
    """Raised in the thread that sends an interrupt, to clear the interpreter's flag that one is pending.

    While a blocked job leaves that flag set, Python 3.11 hangs every thread that a debugger or profiler traces. The
    job's own thread sets the flag again when it takes the GIL.
    """


class Delivery:
    """One interrupt on its way to a thread. It lands once at most, and is given up when `is_wanted` returns false."""

    def __init__(self, thread_id: int, kind: type[BaseException], is_wanted: Callable[[], bool]) -> None:
        self.thread_id = thread_id
        self.kind = kind
        self.is_wanted = is_wanted
        self.sent = False

    def start(self) -> None:
        """Send the interrupt now if that is safe, and otherwise as soon as it is. This does not wait."""
        if not self._try():
            with _sender_lock.get():
                deferred.append(self)
                _update_logging_checkpoint()
            start_thread("interrupt", self._keep_trying)

    def _keep_trying(self) -> None:
        gap = _MIN_LOOK_GAP
        try:
            while not self._try():
                time.sleep(gap)
                gap = min(gap * 1.2, _MAX_LOOK_GAP)
        finally:
            with _sender_lock.get():
                deferred.remove(self)
                _update_logging_checkpoint()

    def _try(self) -> bool:
        """Send the interrupt if the thread is outside protected code. Returns whether there is no more to do."""
        import ctypes  # a server has loaded it

        raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
        thread, exception = ctypes.c_ulong(self.thread_id), ctypes.py_object(self.kind)
        own_thread, own_exception = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(_ClearPendingFlag)
        with _sender_lock.get(), _no_garbage_collection():
            top = sys._current_frames().get(self.thread_id)
            if top is None or self.sent or not self.is_wanted():
                return True
            position = top.f_lasti
            if _is_protected(list(_stack(top))):
                return False
            second_look = map(operator.call, [sys._current_frames])
            with suppress(_ClearPendingFlag):
                # The thread may have moved on. Python switches threads only at a call or a loop, so there is neither
                # between this look and the sending: unpacking makes the call from C, and ctypes keeps the GIL.
                [tops] = second_look
                if self.thread_id in tops and tops[self.thread_id] is top and top.f_lasti == position and not self.sent:
                    self.sent = True
                    raise_in_thread(thread, exception)
                    raise_in_thread(own_thread, own_exception)
                    time.sleep(0)
        return self.sent


class SignalDelivery(Delivery):
    """An interrupt for the main thread. A signal ends any blocking call there, and its handler calls `land`."""

    def __init__(self, thread_id: int, kind: type[BaseException], is_wanted: Callable[[], bool]) -> None:
        super().__init__(thread_id, kind, is_wanted)
        self._signal_gap = _MAX_LOOK_GAP
        self._next_signal_at = 0.0

    def land(self, frame: FrameType | None) -> None:
        """Raise the interrupt, unless the `frame` that the signal interrupted is protected."""
        self._signal_gap, self._next_signal_at = _MAX_LOOK_GAP, 0.0
        if frame and not self.sent and self.is_wanted() and is_safe_at(frame):
            self.sent = True
            raise self.kind

    def _try(self) -> bool:
        with _sender_lock.get(), _no_garbage_collection():
            top = sys._current_frames().get(self.thread_id)
        if top is None or self.sent or not self.is_wanted():
            return True
        if time.monotonic() >= self._next_signal_at and is_safe_at(top):
            # A signal that comes just before a call begins does not end it, so it is repeated. Ever less often, since
            # a call that ignores signals may start its own timeout again after each one.
            self._next_signal_at = time.monotonic() + self._signal_gap
            self._signal_gap *= 2
            signal.pthread_kill(self.thread_id, *platforms.INTERRUPT)
            _thread.interrupt_main(signal.Signals(*platforms.INTERRUPT))  # in case the job has blocked the signal
        return False


def delivery_to(thread_id: int, kind: type[BaseException], is_wanted: Callable[[], bool]) -> Delivery:
    """Prepare an interrupt for a thread: by a signal if that can reach it."""
    return (SignalDelivery if signals.can_interrupt(thread_id) else Delivery)(thread_id, kind, is_wanted)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A collection runs finalizers, which can switch threads, or deadlock Python 3.11 inside `sys._current_frames`."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    """A frame and its callers, innermost first."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _package(frame: FrameType) -> str:
    return _module(frame).partition(".")[0]


def _protects_callees(frame: FrameType) -> bool:
    code, module = frame.f_code, _module(frame)
    return code in _protected or code.co_name == "__del__" or module in _HOLDING_LOCKS or module in _IGNORING_EXCEPTIONS


def _is_protected(stack: list[FrameType]) -> bool:
    # Inside `contextlib`, an interrupt would skip a block's clean-up.
    if _module(stack[0]) == "contextlib" or any(map(_protects_callees, stack)):
        return True
    # A library works for whoever called it.
    owner = next((frame for frame in stack if _package(frame) not in _LIBRARIES), stack[0])
    return _package(owner) == "robin" and (owner is stack[0] or owner.f_code not in _calling_app)


def _land(stack: Iterator[FrameType]) -> None:
    """Raise this thread's deferred interrupt, unless one of these frames protects what it calls."""
    own = [each for each in deferred[:] if each.thread_id == threading.get_ident() and each.is_wanted()]
    if own and not any(map(_protects_callees, stack)):
        for delivery in own:
            if not delivery.sent:
                delivery.sent = True
                raise delivery.kind


class _CheckpointRecordFactory:
    """Makes the start of each log line a checkpoint. A job that logs in a loop is seldom found outside `logging`."""

    def __init__(self, make_record: Callable[..., logging.LogRecord]) -> None:
        self.make_record = make_record

    def __call__(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        if deferred:  # the call that is making this record holds no lock yet, but one further out may
            _land(dropwhile(lambda frame: _module(frame) == "logging", _stack(sys._getframe(1))))
        return self.make_record(*args, **kwargs)


def _update_logging_checkpoint() -> None:
    """Keep the record factory wrapped only while an interrupt is deferred, so that other lines don't pay for it."""
    factory = logging.getLogRecordFactory()
    if isinstance(factory, _CheckpointRecordFactory):
        if not deferred:
            logging.setLogRecordFactory(factory.make_record)
    elif deferred:
        logging.setLogRecordFactory(_CheckpointRecordFactory(factory))


platforms.at_fork(after_in_child=deferred.clear)
