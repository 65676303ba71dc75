"""Tells Redis that this process is alive, and what it is doing."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping

import orjson
import psutil

from robin import events, payload
from robin.logs import log
from robin.store import presence
from robin.worker.seat import Run, Seat
from robin.worker.service import Service
from robin.worker.shared import Shared

_SLOW = 0.05
_LARGE_JOB_BYTES = 16_384


class Heartbeat(Service):
    def __init__(
        self,
        shared: Shared,
        info: Callable[[], Mapping[str, object]],
        seats: Callable[[], Iterable[Seat]],
        on_lapse: Callable[[], None],
    ) -> None:
        super().__init__("heartbeat", shared)
        self.steady_since = self.last_beat = 0.0
        self._info = info
        self._seats = seats
        self._on_lapse = on_lapse
        self._link = shared.store.link()
        self._process = psutil.Process()
        self._round_trips: deque[float] = deque(maxlen=5)
        self._failing = False
        shared.outage.on_begin = self.wake

    @property
    def healthy(self) -> bool:
        return not self._failing and time.monotonic() - self.last_beat < self._shared.config.heartbeat_ttl

    def tick(self) -> float:
        shared, config = self._shared, self._shared.config
        info, work = self._info(), self._work()
        record: dict[str, str | bytes | int] = {
            "info": orjson.dumps(info),
            "concurrency": str(info["concurrency"]),
            "busy": len(work),
            "rtt_us": round(self._round_trips[-1] * 1e6) if self._round_trips else 0,
            "quiet": "true" if shared.quiet.is_set() else "false",
            "rss": self._process.memory_info().rss // 1024,
        }
        started, stopping = time.monotonic(), shared.stopping.is_set()
        try:
            beat = presence.beat(
                shared.store,
                self._link,
                shared.identity,
                config.heartbeat_ttl,
                stopping=stopping,
                record=record,
                work=work,
            )
        except Exception:
            self._failing = True
            raise
        now, earlier = time.monotonic(), self.last_beat
        shared.set_clock(beat.now)
        if self._failing or not beat.was_alive:
            self.steady_since = now
        self.last_beat, self._failing = now, False
        shared.outage.over()
        if earlier and not beat.was_alive:
            self._lapsed()
        self._time(now - started)
        shared.fire_aside("heartbeat")
        return config.heartbeat_interval

    def close(self) -> None:
        self._link.close()

    def _work(self) -> dict[str, bytes]:
        return {str(seat.number): self._describe(run) for seat in self._seats() if (run := seat.run)}

    def _describe(self, run: Run) -> bytes:
        job, _, raw, started = run
        if len(raw) > _LARGE_JOB_BYTES:  # it is in the in-flight hash already, and need not travel on every beat
            raw = payload.encode({"class": job.name, "args": [], "jid": job.jid, "queue": job.queue, "elided": True})
        run_at = int(self._shared.now() - (time.monotonic() - started))
        return orjson.dumps({"queue": job.queue, "payload": raw.decode(), "run_at": run_at})

    def _lapsed(self) -> None:
        self._on_lapse()
        log(
            logging.WARNING,
            "This process's heartbeat was gone from Redis, so it has registered again. "
            "Any jobs that it was running may have been recovered, and may run twice.",
        )
        self._shared.hooks.emit(events.HEARTBEAT_LAPSED, process=self._shared.identity)

    def _time(self, round_trip: float) -> None:
        self._round_trips.append(round_trip)
        if len(self._round_trips) == self._round_trips.maxlen and min(self._round_trips) > _SLOW:
            milliseconds = round(min(self._round_trips) * 1000)
            log(
                logging.WARNING,
                f"The last five heartbeats each took {milliseconds} ms or more. "
                "Redis is far away or overloaded, or CPU-bound jobs are crowding this process.",
            )
            self._shared.hooks.emit(events.REDIS_SLOW, rtt_ms=milliseconds)
            self._round_trips.clear()
