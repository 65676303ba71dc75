"""Standard output and error that never block a server, even when nobody reads them.

What the reader has no room for waits in a bounded buffer. Past that bound, lines are dropped and counted.
"""

import atexit
import io
import os
import select
import socket
import stat
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from robin.system import platforms
from robin.system.descriptors import socket_view
from robin.system.service import start_thread

MAX_BUFFERED_BYTES = 4 * 2**20
_EXIT_STALL_SECONDS = 0.1  # at exit, a reader that takes nothing for this long is given up on
_MAX_EXIT_SECONDS = 0.4
_RETRY_GAP = 0.005


class NonBlockingOutput(io.BufferedIOBase):
    """Writes to a pipe, socket or terminal without waiting. The descriptor stays blocking for others who share it.

    In a process that a job has forked, it writes as usual, because that process may exit with no chance to drain it.

    Attributes:
        dropped_lines: How many lines this process has dropped.
        blocking: Whether it writes as usual.
        may_start_thread: Whether a thread drains the buffer. If not, the owner calls `drain`.
        own_descriptor: A non-blocking descriptor for the same pipe or terminal, if the system gives one.
    """

    def __init__(self, descriptor: int, report_dropped: Callable[[int], None]) -> None:
        self.name = self._descriptor = descriptor
        self._report_dropped = report_dropped
        self._socket = socket_view(descriptor) if stat.S_ISSOCK(os.fstat(descriptor).st_mode) else None
        self.own_descriptor = platforms.reopen_without_blocking(descriptor)
        self.reset(blocking=False)

    def reset(self, *, blocking: bool) -> None:
        """Start with an empty buffer, as a fork must."""
        self.blocking = blocking
        self.may_start_thread = True
        self.dropped_lines = self._reported_lines = self._buffered_bytes = 0
        self._buffer: deque[bytes] = deque()
        self._sent_of_first = 0
        self._write_lock = threading.Lock()  # nobody waits for either lock
        self._thread_lock = threading.Lock()

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        text = bytes(data)
        size = len(text)
        if self.blocking:
            while text:
                text = text[os.write(self._descriptor, text) :]
            return size
        if self._buffered_bytes >= MAX_BUFFERED_BYTES:
            self._drop(text)
        elif text:
            self._buffered_bytes += size
            self._buffer.append(text)
        self._send_buffered()
        if self._buffer and self.may_start_thread and self._thread_lock.acquire(blocking=False):
            try:
                start_thread("output", self._keep_draining)
            except RuntimeError:  # the next write tries again
                self._thread_lock.release()
        return size

    def drain(self) -> None:
        """Write what there is room for. Once the buffer is empty, report the lines that were dropped."""
        self._send_buffered()
        if not self._buffer and (count := self.dropped_lines - self._reported_lines):
            self._reported_lines += count
            self._report_dropped(count)

    def finish(self) -> None:
        """Give the reader a moment to take the rest, before the process exits or is replaced."""
        deadline = time.monotonic() + _MAX_EXIT_SECONDS
        self.drain()
        while self._buffer and time.monotonic() < deadline and self.has_room(_EXIT_STALL_SECONDS):
            self.drain()

    def has_room(self, within: float = 0) -> bool:
        """Whether a short write would go through, now or within that many seconds."""
        return bool(select.select([], [self._descriptor], [], within)[1])

    def _keep_draining(self) -> None:
        while True:
            try:
                while self._buffer or self.dropped_lines != self._reported_lines:
                    self.has_room(1)
                    self.drain()
                    time.sleep(_RETRY_GAP)
            finally:
                self._thread_lock.release()
            if not (self._buffer and self._thread_lock.acquire(blocking=False)):  # a write may have just come
                return

    def _send_buffered(self) -> None:
        """If another thread is writing, it sends this one's text too."""
        while self._buffer and self._write_lock.acquire(blocking=False):
            try:
                while self._buffer:
                    self._send_first()
            except BlockingIOError:
                return
            finally:
                self._write_lock.release()

    def _send_first(self) -> None:
        """Send the oldest text in whole lines that a pipe takes all or none of, so that processes don't mix theirs."""
        text = self._buffer[0]
        size = len(text)
        try:
            while (start := self._sent_of_first) < size:
                end = start + select.PIPE_BUF
                if end < size:
                    end = text.rfind(b"\n", start, end) + 1 or end
                self._sent_of_first += self._send(text[start:end])
        except BlockingIOError:
            raise
        except OSError:  # the reader has gone for good, so there is nobody to tell
            self._reported_lines += self._drop(text[self._sent_of_first :])
        self._sent_of_first = 0
        self._buffered_bytes -= size
        self._buffer.popleft()

    def _send(self, text: bytes) -> int:
        if self._socket is not None:
            return self._socket.send(text, socket.MSG_DONTWAIT)
        if self.own_descriptor is not None:
            return os.write(self.own_descriptor, text)
        if not self.has_room():
            raise BlockingIOError
        return os.write(self._descriptor, text)

    def _drop(self, text: bytes) -> int:
        lines = text.count(b"\n")
        self.dropped_lines += lines
        return lines


_outputs: list[NonBlockingOutput] = []


def install(report_dropped: Callable[[int], None]) -> None:
    """Replace `sys.stderr` and `sys.stdout` where they could block. The app's log handlers then use these too."""
    if not platforms.CAN_POLL_FILES:
        return
    for name in ("stderr", "stdout"):
        stream = getattr(sys, name)
        if stream is None or stream is not getattr(sys, f"__{name}__"):
            continue
        status = os.fstat(descriptor := stream.fileno())
        if not (stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode) or stream.isatty()):
            continue
        stream.flush()
        _outputs.append(output := NonBlockingOutput(descriptor, report_dropped))
        buffer: Any = output
        setattr(sys, name, io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True))
        atexit.register(output.finish)


def start_no_thread() -> None:
    """For a process that must have only one thread. It has to call `drain` regularly."""
    for output in _outputs:
        output.may_start_thread = False


def drain() -> None:
    """Write what there is room for, without waiting."""
    for output in _outputs:
        output.drain()


def finish() -> None:
    """Give the readers a moment to take what is buffered."""
    for output in _outputs:
        output.finish()


def reset(*, blocking: bool) -> None:
    """Start afresh in a forked process, and choose whether its writes wait."""
    for output in _outputs:
        output.reset(blocking=blocking)


def dropped_lines() -> int:
    """How many lines this process has dropped."""
    return sum(output.dropped_lines for output in _outputs)


def descriptor_for_dumps() -> int:
    """Where `faulthandler` can write without blocking: standard error, or nowhere if that is full."""
    for output in _outputs:
        if output.fileno() == 2 and output.own_descriptor is not None:
            return output.own_descriptor
        if output.fileno() == 2 and not output.has_room():
            return os.open(os.devnull, os.O_WRONLY)
    return 2


platforms.at_fork(after_in_child=lambda: reset(blocking=True))
