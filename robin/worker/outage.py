"""Tracks Redis outages, so that the failures of all of a process's threads produce only a few log lines."""

import logging
import threading
import time
from collections.abc import Callable

from robin import events
from robin.errors import RedisUnavailable, ReplyLost, StoreError
from robin.hooks import Hooks
from robin.logs import log

_REPORT_INTERVAL = 60.0


class Outage:
    """Knows whether Redis is unreachable, and reports the start and the end of each outage once."""

    def __init__(self, hooks: Hooks, on_begin: Callable[[], None]) -> None:
        self._on_begin = on_begin
        self._hooks = hooks
        self._lock = threading.Lock()
        self._started_at: float | None = None
        self._reported_at: dict[str, float] = {}

    @property
    def ongoing(self) -> bool:
        """Whether Redis is unreachable now."""
        return self._started_at is not None

    def failed(self, error: Exception) -> None:
        """Report a failure, unless one of its kind was reported in the last minute."""
        now = time.monotonic()
        unreachable = isinstance(error, RedisUnavailable | ReplyLost)
        kind = "unreachable" if unreachable else repr(error)
        with self._lock:
            is_new_outage = unreachable and self._started_at is None
            if is_new_outage:
                self._started_at = now
            self._reported_at = {key: at for key, at in self._reported_at.items() if now - at < _REPORT_INTERVAL}
            if kind in self._reported_at and not is_new_outage:
                return
            self._reported_at[kind] = now
        self._hooks.report(error, "redis" if isinstance(error, StoreError) else "robin")
        if is_new_outage:
            self._on_begin()
            self._hooks.emit(events.REDIS_DOWN, reason=str(error))

    def end(self) -> None:
        """End any outage. Call this only after a successful write, because a read-only replica also answers reads."""
        with self._lock:
            started_at, self._started_at = self._started_at, None
            if started_at is None:
                return
        seconds = round(time.monotonic() - started_at, 3)
        log(logging.INFO, f"Redis is back after {seconds:.1f} s.")
        self._hooks.emit(events.REDIS_UP, seconds=seconds)
