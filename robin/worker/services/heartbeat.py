"""Tells Redis that this process is alive, and what it is doing."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping

import orjson
import psutil

from robin import events
from robin.logs import log
from robin.model import payload
from robin.model.run import Run
from robin.store import heartbeat
from robin.store.inflight import slot_of
from robin.system.service import Service
from robin.worker.execute.runner import Runner
from robin.worker.state import ServerState

_SLOW = 0.05
_MIN_GAP = 0.25
_LARGE_JOB_BYTES = 16_384


class Heartbeat(Service):
    def __init__(
        self,
        state: ServerState,
        *,
        describe: Callable[[], Mapping[str, object]],
        runners: Callable[[], Iterable[Runner]],
        on_beat: Callable[[], None],
        on_lapse: Callable[[], None],
        dead_limits: Mapping[str, tuple[int | None, float]],
    ) -> None:
        super().__init__("heartbeat", state.report_failure)
        self._state = state
        self._on_beat = on_beat
        self._describe = describe
        self._seats = runners
        self._on_lapse = on_lapse
        self._dead_limits = dead_limits
        self._news = False
        self._due = self._rested_at = 0.0
        self._connection = state.store.connect()
        self._process = psutil.Process()
        self._round_trips: deque[float] = deque(maxlen=5)
        self._failing = False

    @property
    def healthy(self) -> bool:
        return not self._failing and time.monotonic() - self._state.last_beat_at < self._state.config.heartbeat_ttl

    def wake(self) -> None:
        self._due = 0.0
        super().wake()

    def beat_soon(self) -> None:
        """A job has made progress. Beat early, but not so often that it would take up much of the time."""
        if not self._news:
            self._news = True
            super().wake()

    def tick(self) -> float:
        if (now := time.monotonic()) >= self._due:
            self._due = now + self._state.config.heartbeat_interval
            self.beat()
            self._on_beat()
            self._state.fire_in_background("heartbeat")
        elif self._news and now >= self._rested_at:
            self.beat()
        return (min(self._due, self._rested_at) if self._news else self._due) - time.monotonic()

    def beat(self) -> None:
        state, config, began = self._state, self._state.config, time.thread_time()
        self._news = False
        info, work = self._describe(), self._work()
        record: dict[str, str | bytes | int] = {
            "info": orjson.dumps(info, default=list),
            "concurrency": str(info["concurrency"]),
            "busy": len(work),
            "rtt_us": round(self._round_trips[-1] * 1e6) if self._round_trips else 0,
            "quiet": "true" if state.quiet.is_set() else "false",
            "rss": self._process.memory_info().rss // 1024,
        }
        started, stopping = time.monotonic(), state.stopping.is_set()
        try:
            beat = heartbeat.beat(
                state.store,
                self._connection,
                state.identity,
                config.heartbeat_ttl,
                stopping=stopping,
                record=record,
                work=work,
                dead_limits=self._dead_limits,
            )
        except Exception:
            self._failing, self._due = True, 0.0
            raise
        now, earlier = time.monotonic(), self._state.last_beat_at
        state.set_clock(beat.now)
        if self._failing or not beat.was_alive:
            self._state.beating_since = now
        self._state.last_beat_at, self._failing = now, False
        state.outage.over()
        if earlier and not beat.was_alive:
            self._lapsed()
        self._time(now - started)
        self._rested_at = now + max(_MIN_GAP, 20 * (time.thread_time() - began))

    def close(self) -> None:
        self._connection.close()

    def _work(self) -> dict[str, bytes]:
        return {
            f"{runner.name} {slot_of(run.inflight_id).decode()}": self._describe_run(run)
            for runner in self._seats()
            if (run := runner.run)
        }

    def _describe_run(self, run: Run) -> bytes:
        raw, capsule = run.raw, run.environment.capsule
        if len(raw) > _LARGE_JOB_BYTES:  # it is in the in-flight hash already, and need not travel on every beat
            raw = payload.encode({"class": run.name, "args": [], "jid": run.jid, "queue": run.queue, "elided": True})
        run_at = int(self._state.now() - (time.monotonic() - (run.started_at or 0.0)))
        own = {"capsule": capsule and capsule.name, "progress": run.progress}
        return orjson.dumps({"queue": run.queue, "payload": raw.decode(), "run_at": run_at, **own})

    def _lapsed(self) -> None:
        self._on_lapse()
        log(
            logging.WARNING,
            "This process's heartbeat was gone from Redis, so it has registered again. "
            "Any jobs that it was running may have been recovered, and may run twice.",
        )
        self._state.hooks.emit(events.HEARTBEAT_LAPSED, process=self._state.identity)

    def _time(self, round_trip: float) -> None:
        self._round_trips.append(round_trip)
        if len(self._round_trips) == self._round_trips.maxlen and min(self._round_trips) > _SLOW:
            milliseconds = round(min(self._round_trips) * 1000)
            log(
                logging.WARNING,
                f"The last five heartbeats each took {milliseconds} ms or more. "
                "Redis is far away or overloaded, or CPU-bound jobs are crowding this process.",
            )
            self._state.hooks.emit(events.REDIS_SLOW, rtt_ms=milliseconds)
            self._round_trips.clear()
