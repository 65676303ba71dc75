"""Measures contention for the GIL.

A thread sleeps for a moment. If it wakes late, another thread was holding the GIL. The share of samples that were late
estimates how much the jobs slow each other down.
"""

import sys
import time
from collections import deque

WINDOW_SAMPLES = 20
_SLEEP_SECONDS = 0.001
_HIGH_PERCENT = 50
_HIGH_BEATS_BEFORE_WARNING = 3
_WARNING_INTERVAL = 600.0


class ContentionMonitor:
    """Keeps the latest samples of GIL contention, and decides when it is high enough for a warning."""

    def __init__(self) -> None:
        self._samples = deque([False] * WINDOW_SAMPLES, WINDOW_SAMPLES)
        self._high_beats = 0
        self._warned_at = -_WARNING_INTERVAL

    @property
    def percent(self) -> float:
        """The percentage of the latest samples in which the thread had to wait for the GIL."""
        return 100 * self._samples.count(True) / WINDOW_SAMPLES

    def sample(self, running_jobs: int) -> None:
        """Take a sample. With fewer than two jobs running, no job can delay another, so it counts as no wait."""
        self._samples.append(running_jobs > 1 and _had_to_wait())

    def should_warn(self, now: float) -> bool:
        """Return whether contention has stayed high, with no recent warning. Call this once for each heartbeat."""
        self._high_beats = self._high_beats + 1 if self.percent >= _HIGH_PERCENT else 0
        if self._high_beats < _HIGH_BEATS_BEFORE_WARNING or now < self._warned_at + _WARNING_INTERVAL:
            return False
        self._warned_at = now
        return True


def _had_to_wait() -> bool:
    """Sleep for a moment, and return whether another thread delayed the wake-up by holding the GIL.

    A busy machine also delays a wake-up. In that case this process uses no CPU while it waits, so the delay counts only
    if the process used CPU too.
    """
    started_at, cpu_before = time.monotonic(), time.process_time()
    time.sleep(_SLEEP_SECONDS)
    delay, cpu_used = time.monotonic() - started_at - _SLEEP_SECONDS, time.process_time() - cpu_before
    return min(delay, cpu_used) > sys.getswitchinterval() / 2
