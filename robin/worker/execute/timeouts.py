"""Raises `Timeout` in jobs that run for too long, and notices those that do not respond to it."""

import itertools
import logging
import math
import time
from collections.abc import Callable
from typing import Protocol

from robin import events
from robin.errors import Timeout
from robin.logs import log
from robin.model.run import Run
from robin.model.text import quoted
from robin.store.inflight import slot_of
from robin.system.service import Service
from robin.worker.execute.runner import Runner
from robin.worker.state import ServerState


class SharedDeadlines(Protocol):
    """A table in shared memory. The master can read it even while a job holds this process's GIL."""

    def post(self, row: int, deadline: float, token: bytes, /) -> None:
        """Write a job's deadline in one row, or clear the row with a deadline of 0."""


class Timeouts(Service):
    """Watches the deadlines of running jobs. `on_stuck` is called for a job that ignores its timeout."""

    def __init__(
        self, state: ServerState, on_stuck: Callable[[Runner], None], shared_deadlines: SharedDeadlines | None
    ) -> None:
        super().__init__("timeouts", state.report_failure)
        self._state = state
        self._on_stuck = on_stuck
        self._shared_deadlines = shared_deadlines
        self._rows: dict[Runner, int] = {}  # each runner that has a deadline, with its row in the shared table
        self._free_rows: list[int] = []
        self._new_rows = itertools.count()
        self._next_tick_at = math.inf
        self._keep_timed_out = False

    def begin(self, runner: Runner, run: Run, timeout: float) -> None:
        """Start the clock for a run."""
        runner.deadline = time.monotonic() + timeout
        try:
            row = self._rows[runner] = self._free_rows.pop()
        except IndexError:
            row = self._rows[runner] = next(self._new_rows)
        if self._shared_deadlines:
            self._shared_deadlines.post(row, runner.deadline, slot_of(run.inflight_id))
        if runner.deadline < self._next_tick_at:
            self.wake()

    def end(self, runner: Runner) -> None:
        """Stop the clock, because the job's code has ended."""
        row = self._rows.pop(runner)
        runner.deadline = math.inf
        if self._keep_timed_out and runner.pending_interrupt is Timeout:
            return
        if self._shared_deadlines:
            self._shared_deadlines.post(row, 0.0, b"")
        self._free_rows.append(row)

    def keep_timed_out(self) -> None:
        """From now on, leave timed-out jobs in the shared table, because their outcomes may no longer reach Redis."""
        self._keep_timed_out = True

    def tick(self) -> float:
        self._next_tick_at = math.inf  # so that a job which starts during this tick wakes the next
        self._next_tick_at = min(map(self._check, list(self._rows)), default=math.inf)
        return self._next_tick_at - time.monotonic()

    def _check(self, runner: Runner) -> float:
        """Act on one runner's deadline, and return when to check it again."""
        run, deadline, now = runner.run, runner.deadline, time.monotonic()
        if now < deadline:
            return deadline
        if run is None or run is not runner.run:
            return now + 0.005  # it is between `begin` and the job's code, or between that and `end`
        if runner.stuck:
            return math.inf
        grace = self._state.config.timeout_grace
        if not runner.pending_interrupt:
            runner.interrupt(run, Timeout)
            return now + grace
        if now < deadline + grace:
            return deadline + grace
        runner.stuck = True
        remedy = "This process will be replaced." if self._shared_deadlines else "Another worker takes its place."
        log(
            logging.ERROR,
            f"Job {quoted(run.name)} jid={run.jid} is past its timeout, in a call that can't be interrupted. {remedy}",
        )
        self._on_stuck(runner)
        self._state.hooks.emit(events.JOB_STUCK, job=run.payload)
        return math.inf
