"""Signals as data: their numbers arrive on a socket, for a loop to read when it is ready."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, TypeAlias

import psutil

Handlers: TypeAlias = Mapping[int, Callable[[int, FrameType | None], Any]]

STOP = (signal.SIGTERM, signal.SIGINT)
SHOW_STACKS = tuple(each for each in signal.Signals if each.name in ("SIGTTIN", "SIGINFO"))  # Linux has no INFO
SERVER_SIGNALS = (*STOP, *SHOW_STACKS, signal.SIGTSTP, signal.SIGUSR2)


class Abort(BaseException):
    """TERM or INT came during the boot, before there was anything to shut down."""


class Signals:
    """Takes over `numbers` for this process. A process that it forks gets the default handlers back."""

    def __init__(self, numbers: Iterable[int], *, of_app: Handlers | None = None) -> None:
        self.of_app = dict(of_app or {})
        self._booting = self._told_to_stop = False
        self._numbers = tuple(numbers)
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        _active.append(self)
        self.reclaim()
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def reclaim(self) -> None:
        """Install the handlers, again if the app's code has run. Any that it had set are kept in `of_app`."""
        signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        for number in self._numbers:
            earlier = signal.signal(number, self._handle)
            if callable(earlier) and earlier not in (self._handle, signal.default_int_handler):
                self.of_app[number] = earlier

    @contextmanager
    def booting(self) -> Iterator[None]:
        """In this block TERM and INT raise `Abort`. So does one that came before it."""
        self._booting = True
        try:
            if self._told_to_stop:
                raise Abort
            yield
        finally:
            self._booting = False

    def fileno(self) -> int:
        return self._reader.fileno()

    def read(self) -> list[int]:
        """The signals that have come since the last call."""
        try:
            return [number for number in self._reader.recv(4096) if number in self._numbers]
        except BlockingIOError:
            return []

    def wake(self) -> None:
        """Make the socket readable, from any thread."""
        with suppress(OSError):
            self._writer.send(b"\0")

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if number in STOP and not self._told_to_stop:
            self._told_to_stop = True
            if self._booting:
                raise Abort

    def _restore_defaults(self) -> None:
        signal.set_wakeup_fd(-1)
        for number in self._numbers:
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
        self._reader.close()
        self._writer.close()


def kill_descendants(pid: int) -> None:
    """End the subprocesses of a server that leaves jobs unfinished, or they would overlap those jobs' next runs."""
    with suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()


_active: list[Signals] = []
_forking = threading.local()


# Signals are held back across a fork. One that came between the fork and the reset would otherwise be lost to the new
# process and written to its parent's socket: a pool's terminate() would then shut the server down.
def _before_fork() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, SERVER_SIGNALS) if _active else None


def _after_fork() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _after_fork_in_child() -> None:
    while _active:
        _active.pop()._restore_defaults()
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
