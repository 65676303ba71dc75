"""The handler that writes a server's lines, where the app has none of its own."""

import logging
import os
from collections import deque
from typing import TextIO

_MAX_WAITING = 1000


class SharedWrites(logging.StreamHandler[TextIO]):
    """A line that comes while another thread is writing goes out with that thread's next write.

    A write hands over the GIL, so threads that queued for their turn would spend more on waiting than on their jobs.
    A warning or an error waits until it is written, as does any line once the stream has fallen behind.
    """

    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[str] = deque()
        os.register_at_fork(after_in_child=self._waiting.clear)

    def handle(self, record: logging.LogRecord) -> bool:
        if self.filters and not self.filter(record):
            return False
        try:
            self._waiting.append(self.format(record))
            self._write(wait=record.levelno >= logging.WARNING or len(self._waiting) > _MAX_WAITING)
        except Exception:
            self.handleError(record)
        return True

    def flush(self) -> None:
        self._write(wait=True)
        super().flush()

    def _write(self, *, wait: bool) -> None:
        waiting, lock = self._waiting, self.lock
        assert lock
        while (wait or waiting) and lock.acquire(blocking=wait):
            try:
                if lines := [waiting.popleft() for _ in range(len(waiting))]:
                    self.stream.write("\n".join(lines) + "\n")
                    self.stream.flush()
            finally:
                lock.release()
            wait = False
