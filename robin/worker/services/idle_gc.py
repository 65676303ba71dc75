"""Collects garbage when a process goes idle, so that the next burst of jobs need not."""

import math

_IDLE_AFTER = 1.0


class IdleGc:
    def __init__(self, setting: bool | int) -> None:
        self._least = int(setting) or math.inf
        self._finished = self._collected_after = 0
        self._active_at = 0.0

    def due(self, finished: int, busy: int, now: float) -> bool:
        """Whether to collect now, given how many jobs have ever finished here and how many are running."""
        if busy or finished != self._finished:
            self._finished, self._active_at = finished, now
        if now - self._active_at < _IDLE_AFTER or finished - self._collected_after < self._least:
            return False
        self._collected_after = finished
        return True
