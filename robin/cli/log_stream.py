"""The log handler that a server uses if the app has not configured one."""

import logging
import time
from collections import deque
from contextlib import suppress
from itertools import repeat
from types import FunctionType
from typing import TextIO

from robin.logs import JobLineFormatter, JsonFormatter, TextFormatter, job_logger, logger
from robin.model.outcome import Outcome
from robin.model.run import Run
from robin.model.text import printable
from robin.system import platforms
from robin.system.service import start_thread

_MAX_PENDING_LINES = 1000
_GATHER_SECONDS = 0.005
_LINES_TO_GATHER = 50  # in that time, which is 5,000 jobs a second

_Logger, _root = logging.Logger, logging.getLogger()


def _unless_patched(method: object) -> object:
    """A method of `logging.Logger`, or `None` if a library has replaced it, as error trackers do to see each record."""
    is_own = type(method) is FunctionType and method.__globals__ is vars(logging)
    return method if is_own else None


_MAKE_RECORD, _HANDLE, _CALL_HANDLERS = map(_unless_patched, (_Logger.makeRecord, _Logger.handle, _Logger.callHandlers))


class BatchingStreamHandler(logging.StreamHandler[TextIO]):
    """A stream handler in which a thread does not wait for another thread's write.

    If another thread is writing, the line is left in a queue, and that thread writes it next. Each write releases the
    GIL, so threads that took turns to write would spend more time waiting than running jobs.

    While thousands of jobs end each second, their start and end lines are *gathered*: a thread of the handler's writes
    them every few milliseconds. Any other line is written at once, after those before it.

    A thread does wait if its line is a warning or worse, or if too many lines are already queued.
    """

    def __init__(self) -> None:
        super().__init__()
        self._pending: deque[str] = deque()
        self._only_this = [self]
        self._job_lines = JobLineFormatter()
        self._gathering = False
        self._lines_written = self._recent_lines = 0
        self._count_until = 0.0
        platforms.at_fork(after_in_child=self._start_afresh)

    def handle(self, record: logging.LogRecord) -> bool:
        level = record.levelno  # a record that a filter makes may have none
        if self.filters:
            if not (passed := self.filter(record)):
                return False
            if isinstance(passed, logging.LogRecord):  # since Python 3.12, a filter may give a record in its place
                record = passed
        try:
            self._pending.append(self.format(record))
            if record.name == job_logger.name:
                self._after_job_line(level)
            else:
                self._write(wait=level >= logging.WARNING or len(self._pending) > _MAX_PENDING_LINES)
        except Exception:
            self.handleError(record)
        return True

    def take_job_line(self, level: int, run: Run, result: Outcome | None) -> bool:
        """Write the line and return `True`, unless something of the app's would have seen its record.

        That is checked for each line, because an app may change its logging at any moment.
        """
        formatter = type(self.formatter)
        if logger.handlers:
            is_only_handler = logger.handlers == self._only_this and not (logger.propagate and _root.handlers)
        else:
            is_only_handler = logger.propagate and _root.handlers == self._only_this
        if not (
            is_only_handler
            and (formatter is TextFormatter or formatter is JsonFormatter)
            and not (job_logger.handlers or job_logger.filters or self.filters or level < self.level)
            and job_logger.propagate
            and type(job_logger) is _Logger
            and _Logger.makeRecord is _MAKE_RECORD
            and _Logger.handle is _HANDLE
            and _Logger.callHandlers is _CALL_HANDLERS
            and logging.getLogRecordFactory() is logging.LogRecord
        ):
            return False
        try:
            if (line := self._job_lines.format_line(level, run, result, formatter is JsonFormatter)) is None:
                return False
            self._pending.append(line)
            if not self._gathering or level >= logging.WARNING or len(self._pending) > _MAX_PENDING_LINES:
                self._after_job_line(level)  # it would do nothing otherwise, and this saves the call
        except Exception:
            self.handleError(logging.makeLogRecord({"msg": printable(f"A line of the job {run.name}")}))
        return True

    def flush(self) -> None:
        self._write(wait=True)
        super().flush()

    def _after_job_line(self, level: int) -> None:
        if level >= logging.WARNING or len(self._pending) > _MAX_PENDING_LINES:
            self._write(wait=True)
        elif not self._gathering:
            self._write(wait=False)
            if (now := time.monotonic()) >= self._count_until:
                self._recent_lines, self._count_until = 0, now + _GATHER_SECONDS
            self._recent_lines += 1
            if self._recent_lines == _LINES_TO_GATHER:
                with suppress(RuntimeError):  # no thread can be started
                    start_thread("log", self._gather)

    def _gather(self) -> None:
        """Write the job lines at intervals, for as long as they come fast."""
        self._gathering = True
        try:
            while True:
                written = self._lines_written
                time.sleep(_GATHER_SECONDS)
                self._write(wait=True)
                if self._lines_written - written < _LINES_TO_GATHER:
                    break
            self._gathering = False  # first, so that no line comes after the last write and is left waiting
            self._write(wait=True)
        except Exception:
            self._gathering = False
            self.handleError(logging.makeLogRecord({"msg": "Some jobs' lines"}))

    def _start_afresh(self) -> None:
        self._pending.clear()
        self._gathering = False

    def _write(self, *, wait: bool) -> None:
        """Write the queued lines. Unless `wait` is true, leave them to another thread that is already writing."""
        pending, lock = self._pending, self.lock
        assert lock
        while (wait or pending) and lock.acquire(blocking=wait):
            try:
                if lines := list(map(deque.popleft, repeat(pending, len(pending)))):
                    self._lines_written += len(lines)
                    self.stream.write("\n".join(lines) + "\n")
                    self.stream.flush()
            finally:
                lock.release()
            wait = False
