"""Turns the failures of all of a process's threads into a few log lines."""

import logging
import threading
import time
from collections.abc import Callable

from robin import events
from robin.errors import RedisUnavailable, ReplyLost, StoreError
from robin.hooks import Hooks
from robin.logs import log

_REPEAT_AFTER = 60.0


class Outage:
    def __init__(self, hooks: Hooks, on_begin: Callable[[], None]) -> None:
        self._on_begin = on_begin
        self.ended_at = time.monotonic()
        self._hooks = hooks
        self._lock = threading.Lock()
        self._began: float | None = None
        self._told: dict[str, float] = {}

    @property
    def ongoing(self) -> bool:
        return self._began is not None

    def failed(self, error: Exception) -> None:
        """Report a failure, unless one of its kind was reported in the last minute."""
        now = time.monotonic()
        away = isinstance(error, RedisUnavailable | ReplyLost)
        kind = "away" if away else repr(error)
        with self._lock:
            begins = away and self._began is None
            if begins:
                self._began = now
            self._told = {told: when for told, when in self._told.items() if now - when < _REPEAT_AFTER}
            if kind in self._told and not begins:
                return
            self._told[kind] = now
        self._hooks.report(error, "redis" if isinstance(error, StoreError) else "robin")
        if begins:
            self._on_begin()
            self._hooks.emit(events.REDIS_DOWN, reason=str(error))

    def over(self) -> None:
        """A heartbeat got through. Only a write proves that, since a replica answers reads."""
        with self._lock:
            began, self._began = self._began, None
            if began is None:
                return
            self.ended_at = time.monotonic()
        seconds = round(self.ended_at - began, 3)
        log(logging.INFO, f"Redis is back after {seconds:.1f} s.")
        self._hooks.emit(events.REDIS_UP, seconds=seconds)
