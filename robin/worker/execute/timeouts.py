"""Raises `Timeout` in jobs that run for too long, and notices those that it can't reach."""

import itertools
import logging
import math
import time
from collections.abc import Callable
from typing import Protocol

from robin import events
from robin.errors import Timeout
from robin.logs import log
from robin.model.text import quoted
from robin.store.inflight import slot_of
from robin.worker.execute.runner import Runner
from robin.worker.services.service import Service
from robin.worker.state import ServerState


class Deadlines(Protocol):
    """Where a master can see deadlines, even while a call that holds the GIL silences this process."""

    def post(self, place: int, deadline: float, token: bytes) -> None: ...


class Timeouts(Service):
    def __init__(
        self,
        state: ServerState,
        on_stuck: Callable[[Runner], None],
        deadlines: Deadlines | None,
    ) -> None:
        super().__init__("timeouts", state)
        self._places: dict[Runner, int] = {}  # of the jobs that have a deadline, on the master's board
        self._vacant: list[int] = []
        self._unused = itertools.count()
        self._on_stuck = on_stuck
        self._deadlines = deadlines
        self._next_look = math.inf
        self._final = False

    def begin(self, runner: Runner, field: bytes, timeout: float) -> None:
        runner.deadline = time.monotonic() + timeout
        try:
            place = self._places[runner] = self._vacant.pop()
        except IndexError:
            place = self._places[runner] = next(self._unused)
        if self._deadlines:
            self._deadlines.post(place, runner.deadline, slot_of(field))
        if runner.deadline < self._next_look:
            self.wake()

    def end(self, runner: Runner) -> None:
        if (place := self._places.pop(runner, None)) is None:
            return
        runner.deadline = math.inf
        if self._final and runner.pending_interrupt is Timeout:
            return
        if self._deadlines:
            self._deadlines.post(place, 0.0, b"")
        self._vacant.append(place)

    def make_final(self) -> None:
        """An outcome may no longer reach Redis. So the master must see a timeout even if its job still returns."""
        self._final = True

    def tick(self) -> float:
        self._next_look = math.inf  # so that a job which starts during the round wakes the next
        self._next_look = min(map(self._tend, list(self._places)), default=math.inf)
        return self._next_look - time.monotonic()

    def close(self) -> None:
        """It holds nothing."""

    def _tend(self, runner: Runner) -> float:
        """Act on one seat, and return when to look at it again."""
        run, deadline, now = runner.run, runner.deadline, time.monotonic()
        if now < deadline:
            return deadline
        if run is None or run is not runner.run:
            return now + 0.005  # between `begin` and the job's code, or between that and `end`
        if runner.stuck:
            return math.inf
        if not runner.pending_interrupt:
            runner.interrupt(run, Timeout)
            return now + self._state.config.timeout_grace
        if now < (give_up := deadline + self._state.config.timeout_grace):
            return give_up
        runner.stuck = True
        job = run[0]
        remedy = "This process will be replaced." if self._deadlines else "Another worker takes its place."
        log(
            logging.ERROR,
            f"Job {quoted(job.name)} jid={job.jid} is past its timeout, in a call that can't be interrupted. {remedy}",
        )
        self._on_stuck(runner)
        self._state.hooks.emit(events.JOB_STUCK, job=job.payload)
        return math.inf
