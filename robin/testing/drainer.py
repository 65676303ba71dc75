"""Runs a memory store's jobs on the caller's thread, through a server's own executor and scripts."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Self

from robin import errors
from robin.app import Robin
from robin.errors import UnknownJob
from robin.model import outcome
from robin.model.context import RunEnvironment, running
from robin.model.outcome import Outcome
from robin.model.payload import decode, seconds_of
from robin.model.text import unknown
from robin.store import heartbeat, schedule
from robin.store.cancellations import CancellationCache
from robin.store.inflight import InFlight
from robin.store.lanes import Lane
from robin.store.queues import read_totals
from robin.testing.memory import MemoryStore
from robin.worker.execute.async_pool import AsyncWork
from robin.worker.execute.executor import Executor
from robin.worker.execute.runner import TaskRunner, ThreadRunner
from robin.worker.execute.timeouts import Timeouts
from robin.worker.fetch.transitions import transition_for
from robin.worker.services.outage import Outage
from robin.worker.startup_checks import dead_limits
from robin.worker.state import ServerState


class Drainer:
    """For `with`. `wait` runs a coroutine to its end."""

    def __init__(self, app: Robin, store: MemoryStore, wait: Callable[[Coroutine[Any, Any, Any]], Any]) -> None:
        state = self._state = ServerState(
            app.config, store, app._hooks, Outage(app._hooks), CancellationCache(store), app.resource
        )
        place = RunEnvironment(cancelled=state.cancelled.jids, batch=lambda bid: app.batches.get(bid))
        self._app = app
        self._store = store
        self._wait = wait
        self._handed: list[AsyncWork] = []
        self._timeouts = Timeouts(state, lambda runner: None, None)
        self._executor = Executor(state, app._registry, self._timeouts, place, self._handed.append)
        self._flight = InFlight(store, store.connect(), state.identity, 1)

    def __enter__(self) -> Self:
        store, limits = self._store, dead_limits(self._app, self._app.config)
        heartbeat.beat(
            store, store.connect(), self._state.identity, 1e6, stopping=False, record={}, work={}, dead_limits=limits
        )
        self._timeouts.start()
        return self

    def __exit__(self, *details: object) -> None:
        self._timeouts.stop()
        self._timeouts.join(time.monotonic() + 1)
        heartbeat.recover(self._store, self._store.connect(), self._state.identity, "stopped")

    def next_lane(self, queue: str | None) -> Lane | None:
        """The highest priority, and of equals, the one whose job has waited longest."""
        store = self._store
        promote(store)
        states = read_totals(store).queues
        lanes = [each.lanes[0] for each in states if each.lanes and not each.paused and queue in (None, each.name)]
        return min(lanes, key=lambda lane: (-lane.priority, self._waiting_since(lane), lane.queue), default=None)

    def run_next(self, lane: Lane) -> BaseException | None:
        """Returns what the job failed with, unless that was its own way to steer itself."""
        hauls = self._flight.fetch_and_ack((), (), [(lane, 1)], 1)
        if not (hauls and hauls[0].jobs):
            return None  # another thread has taken it
        field, raw = hauls[0].inflight_ids[0], hauls[0].jobs[0]
        self._state.set_clock(self._store.now())
        self._state.cancelled.update(self._store.connect())
        with self._app._client.using(self._store):
            runner = ThreadRunner("test")
            runner.thread = threading.get_ident()
            result = self._executor.run(runner, field, raw, lane.queue) or self._run_handed()
            self._flight.fetch_and_ack((), [transition_for(field, result)])
            if isinstance(result, outcome.Die | outcome.Drop):
                self._executor.verdicts.announce(result)
        if isinstance(result, outcome.Reschedule) and self._app._registry.to_push(name := decode(raw)["class"]) is None:
            return UnknownJob(unknown("job", name, self._app.jobs))
        error = getattr(result, "error", None)
        return None if isinstance(error, errors.Retry | errors.Discard | errors.Kill) else error

    def _run_handed(self) -> Outcome:
        async def serve(handed: AsyncWork) -> Outcome | Callable[[], Outcome]:
            runner = TaskRunner("test")
            runner.task = task = asyncio.create_task(self._executor.run_async(runner, handed))
            return await task

        handed = self._handed.pop()
        result = self._wait(serve(handed))
        token = running.set(handed[1])
        try:
            return result() if callable(result) else result  # type: ignore[no-any-return]
        finally:
            running.reset(token)

    def _waiting_since(self, lane: Lane) -> float:
        return seconds_of(decode(self._store.connect().call("LINDEX", lane.key, -1)).get("enqueued_at")) or 0


def promote(store: MemoryStore) -> None:
    while schedule.promote(store, store.connect()).next_due_in == 0:
        continue
