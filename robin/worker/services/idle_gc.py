"""Decides when an idle process should collect garbage, so that a collection is less likely to delay a job."""

import math

_MIN_IDLE_SECONDS = 1.0


class IdleGc:
    """Implements the `idle_gc` setting. The caller asks `due` regularly, and runs the collection itself.

    The setting is the minimum number of jobs that must finish between two collections. True means 1, and False means
    never to collect.
    """

    def __init__(self, setting: bool | int) -> None:
        self._min_jobs = int(setting) or math.inf
        self._finished = 0
        self._finished_at_last_collection = 0
        self._last_active_at = 0.0

    def due(self, finished: int, busy: int, now: float) -> bool:
        """Return whether to collect garbage now. If it returns True, it assumes that the caller does so.

        Args:
            finished: How many jobs this process has finished since it started.
            busy: How many jobs it is running.
            now: The time, from `time.monotonic`.
        """
        if busy or finished != self._finished:
            self._finished, self._last_active_at = finished, now
        if now - self._last_active_at < _MIN_IDLE_SECONDS:
            return False
        if finished - self._finished_at_last_collection < self._min_jobs:
            return False
        self._finished_at_last_collection = finished
        return True
