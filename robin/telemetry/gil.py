"""GIL contention: how often a thread that wakes has to wait out another's turn, while several jobs run."""

import sys
import time
from collections import deque

SAMPLES = 20
_NAP = 0.001
_HIGH = 50
_HIGH_BEATS = 3
_WARN_EVERY = 600.0


class Gauge:
    def __init__(self) -> None:
        self._samples = deque([False] * SAMPLES, SAMPLES)
        self._high_beats = 0
        self._warned_at = -_WARN_EVERY

    @property
    def percent(self) -> float:
        return 100 * self._samples.count(True) / SAMPLES

    def sample(self, busy: int) -> None:
        """One job has nobody to wait for, however hard it works."""
        self._samples.append(busy > 1 and _had_to_wait())

    def due_a_warning(self, now: float) -> bool:
        """Call it once for each heartbeat."""
        self._high_beats = self._high_beats + 1 if self.percent >= _HIGH else 0
        if self._high_beats < _HIGH_BEATS or now < self._warned_at + _WARN_EVERY:
            return False
        self._warned_at = now
        return True


def _had_to_wait() -> bool:
    """A busy machine also makes a thread late, but then this process has used no CPU in the meantime."""
    began, cpu = time.monotonic(), time.process_time()
    time.sleep(_NAP)
    late, used = time.monotonic() - began - _NAP, time.process_time() - cpu
    return min(late, used) > sys.getswitchinterval() / 2
