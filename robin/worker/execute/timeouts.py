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
from robin.worker.execute.runner import Seat
from robin.worker.services.service import Service
from robin.worker.state import Shared


class Deadlines(Protocol):
    """Where a master can see deadlines, even while a call that holds the GIL silences this process."""

    def post(self, place: int, deadline: float, token: bytes) -> None: ...


class Timeouts(Service):
    def __init__(
        self,
        shared: Shared,
        on_stuck: Callable[[Seat], None],
        deadlines: Deadlines | None,
    ) -> None:
        super().__init__("timeouts", shared)
        self._places: dict[Seat, int] = {}  # of the jobs that have a deadline, on the master's board
        self._vacant: list[int] = []
        self._unused = itertools.count()
        self._on_stuck = on_stuck
        self._deadlines = deadlines
        self._next_look = math.inf
        self._final = False

    def begin(self, seat: Seat, field: bytes, timeout: float) -> None:
        seat.deadline = time.monotonic() + timeout
        try:
            place = self._places[seat] = self._vacant.pop()
        except IndexError:
            place = self._places[seat] = next(self._unused)
        if self._deadlines:
            self._deadlines.post(place, seat.deadline, slot_of(field))
        if seat.deadline < self._next_look:
            self.wake()

    def end(self, seat: Seat) -> None:
        if (place := self._places.pop(seat, None)) is None:
            return
        seat.deadline = math.inf
        if self._final and seat.aimed is Timeout:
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

    def _tend(self, seat: Seat) -> float:
        """Act on one seat, and return when to look at it again."""
        run, deadline, now = seat.run, seat.deadline, time.monotonic()
        if now < deadline:
            return deadline
        if run is None or run is not seat.run:
            return now + 0.005  # between `begin` and the job's code, or between that and `end`
        if seat.stuck:
            return math.inf
        if not seat.aimed:
            seat.interrupt(run, Timeout)
            return now + self._shared.config.timeout_grace
        if now < (give_up := deadline + self._shared.config.timeout_grace):
            return give_up
        seat.stuck = True
        job = run[0]
        remedy = "This process will be replaced." if self._deadlines else "Another worker takes its place."
        log(
            logging.ERROR,
            f"Job {quoted(job.name)} jid={job.jid} is past its timeout, in a call that can't be interrupted. {remedy}",
        )
        self._on_stuck(seat)
        self._shared.hooks.emit(events.JOB_STUCK, job=job.payload)
        return math.inf
