"""`reliable_push`: holds pushes in memory while Redis is away, and sends them in order when it is back."""

import atexit
import logging
import os
import threading
import time
from collections import deque
from typing import NamedTuple

from robin import events
from robin.client.request import PushRequest
from robin.errors import PoolTimeout, PushDropped, PushLost, RedisFull, RedisUnavailable, ReplyLost, StoreError
from robin.hooks import Hooks
from robin.logs import log

USUAL_SIZE = 1000
_RETRY_GAP = 0.1


class _Waiting(NamedTuple):
    parcel: PushRequest
    jobs: int
    since: float


class PushBuffer:
    """For one store, in one process. A thread sends what waits, and lives only as long as any does."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._pid = os.getpid()
        self._waiting: deque[_Waiting] = deque()
        self._jobs = self._most = 0
        self._active = False  # whether a new push must go behind the others
        self._lock = threading.Lock()
        self._sending = threading.RLock()

    def send(self, parcel: PushRequest, most: int) -> None:
        if not self._active:
            try:
                return parcel.send()
            except RedisUnavailable as error:
                log(logging.WARNING, f"{error} Holding up to {most:,} jobs until it is back.")
        self._most, new = most, _Waiting(parcel, parcel.count(), time.monotonic())
        if new.jobs > most:  # a parcel is one step, so it goes whole, and this one must not push the others out
            return self._drop([new])
        with self._lock:
            self._waiting.append(new)
            dropped = self._grown_by(new.jobs)
            if not self._active:
                threading.Thread(target=self._keep_trying, name="robin-outbox", daemon=True).start()
                atexit.register(self._at_exit)
                self._active = True
        self._hooks.emit(events.PUSH_BUFFERED, count=new.jobs)
        return self._drop(dropped)

    def _grown_by(self, jobs: int) -> list[_Waiting]:
        """Returns the oldest, for which there is then no room."""
        dropped = []
        self._jobs += jobs
        while self._jobs > self._most:
            dropped.append(self._waiting.popleft())
            self._jobs -= dropped[-1].jobs
        return dropped

    def _drop(self, dropped: list[_Waiting]) -> None:
        for each in dropped:
            self._report(PushDropped(f"Dropped {each.jobs:,} jobs: reliable_push holds {self._most:,} at most."), each)

    def _keep_trying(self) -> None:
        while self._flush() is not None:
            time.sleep(_RETRY_GAP)

    def _flush(self) -> StoreError | None:
        """Send all that waits, or return why that can't be done yet."""
        with self._sending:
            while next_one := self._take():
                try:
                    next_one.parcel.send(time.monotonic() - next_one.since)
                except (RedisUnavailable, RedisFull, PoolTimeout) as error:
                    with self._lock:
                        self._waiting.appendleft(next_one)
                        dropped = self._grown_by(next_one.jobs)
                    self._drop(dropped)
                    return error
                except ReplyLost as error:
                    self._report(error, next_one)  # sending it again could push it twice
                except Exception as error:
                    self._report(PushLost(f"Lost {next_one.jobs:,} buffered jobs. {error}"), next_one)
                else:
                    self._hooks.emit(events.PUSH_FLUSHED, count=next_one.jobs)
        return None

    def _take(self) -> _Waiting | None:
        with self._lock:
            if not self._waiting:
                self._active = False
                atexit.unregister(self._at_exit)
                return None
            self._jobs -= self._waiting[0].jobs
            return self._waiting.popleft()

    def _at_exit(self) -> None:
        if self._pid != os.getpid():
            return  # a fork's copy: the jobs are its parent's to send
        with self._sending:
            if error := self._flush():
                while each := self._take():
                    self._report(PushLost(f"Lost {each.jobs:,} buffered jobs, as this process exits. {error}"), each)

    def _report(self, error: StoreError, waiting: _Waiting) -> None:
        self._hooks.report(error, "push", jobs=waiting.parcel.payloads())
        self._hooks.emit(events.PUSH_LOST, count=waiting.jobs, reason=str(error))
