"""How many worker threads a capsule has, and should have."""

import itertools
import logging
import threading
import time
from collections.abc import Callable

from robin.config.capsules import bounds
from robin.logs import log
from robin.model.text import quoted
from robin.worker.execute.runner import ThreadRunner


class ThreadPool:
    """Within a range, it keeps one worker more than are busy. Those that `shrink_after` has not needed then leave."""

    def __init__(
        self, name: str, concurrency: int | str, shrink_after: float, work: Callable[[ThreadRunner], None]
    ) -> None:
        self.runners: set[ThreadRunner] = set()
        self.waiting: set[ThreadRunner] = set()
        self.fewest, self.most = bounds(concurrency)
        self.size = 0  # of those that take jobs: not the stuck, nor the leaving
        self.wanted = self.fewest
        self._name = name
        self._shrink_after = shrink_after
        self._work = work
        self._peak = 0
        self._review_at = time.monotonic() + shrink_after
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock:
            self._want(self.fewest)

    def resize(self, concurrency: int | str) -> None:
        with self._lock:
            self.fewest, self.most = bounds(concurrency)
            self._want(self.wanted)

    def took_job(self) -> None:
        """A worker has stopped waiting."""
        if self.fewest < self.most:
            with self._lock:
                self._peak = max(self._peak, self.size - len(self.waiting))
                if not self.waiting:
                    self._want(max(self.wanted, self.size + 1))

    def dismisses(self, runner: ThreadRunner) -> bool:
        """Whether a waiting worker is to leave. If so, it no longer counts."""
        if self.fewest < self.most and (now := time.monotonic()) >= self._review_at:
            with self._lock:
                busy = self.size - len(self.waiting)
                self._want(min(self.wanted, max(self._peak, busy) + 1))
                self._peak, self._review_at = busy, now + self._shrink_after
        if self.size <= self.wanted:
            return False
        self.replace(runner)
        return True

    def replace(self, runner: ThreadRunner) -> None:
        """Have a worker leave once its job has ended, and start another if one is wanted."""
        with self._lock:
            self.size -= runner.active
            runner.active = False
            self._want(self.wanted)

    def _want(self, count: int) -> None:
        self.wanted = min(max(count, self.fewest), self.most)
        while self.size < self.wanted:
            self.runners.add(runner := ThreadRunner(f"{self._name}-{next(self._numbers)}"))
            self.waiting.add(runner)  # from now, so that no other is started for want of an idle one
            try:
                threading.Thread(target=self._work, args=[runner], name=f"robin-{runner.name}", daemon=True).start()
                self.size += 1
            except RuntimeError as error:
                self.runners.discard(runner)
                self.waiting.discard(runner)
                if not self.size:
                    raise
                self.wanted = self.most = self.fewest = self.size
                log(logging.ERROR, f"Capsule {quoted(self._name)} stays at {self.size} threads: {error}.")
