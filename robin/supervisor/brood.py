"""The master's child processes: starting, hearing, measuring and reaping them, as events for the fleet."""

import logging
import os
import selectors
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import psutil

from robin.logs import log
from robin.supervisor import messages as m
from robin.supervisor.child import ChildProcess, SavedChild
from robin.supervisor.errands import (
    EXTEND_HEARTBEAT,
    RECOVER_AFTER_CRASH,
    RECOVER_AFTER_MEMORY_LIMIT,
    RECOVER_AFTER_STOP,
    Errand,
    Errands,
    TaskKind,
)
from robin.supervisor.protocol import ServerStatus
from robin.system import prometheus
from robin.system.signals import kill_descendants


@dataclass(frozen=True, slots=True)
class Limits:
    memory_mb: int | None = None
    jobs: int | None = None


@dataclass(frozen=True, slots=True)
class SavedChildren:
    """The child processes in the hand-over."""

    by_id: dict[int, SavedChild]
    limits: Limits
    exited_samples: dict[int, prometheus.Samples]


class Brood:
    def __init__(self, selector: selectors.BaseSelector, errands: Errands, tell: Callable[[m.Event], None]) -> None:
        self.children: dict[int, ChildProcess] = {}
        self.limits = Limits()
        self.retired: dict[int, prometheus.Samples] = {}  # what each slot's earlier children counted
        self._selector = selector
        self._errands = errands
        self._tell = tell
        self._warned_of_limit = False
        self._timeout_grace = 0.0

    def add(self, child_id: int, child: ChildProcess) -> None:
        self.children[child_id] = child
        self._selector.register(child.channel, selectors.EVENT_READ, partial(self._hear, child_id))

    def send(self, child_id: int, number: int) -> None:
        if child := self.children.get(child_id):
            if number == signal.SIGKILL:
                kill_descendants(child.pid)
            os.kill(child.pid, number)  # it is not reaped yet, so the PID is still its own
            child.dismissed |= number == signal.SIGTERM

    def vouch(self, child_id: int) -> None:
        if (child := self.children.get(child_id)) and (ticket := child.said.identity):
            self._errands.add(Errand(EXTEND_HEARTBEAT, ticket, []))

    def inspect(self, timeout_grace: float) -> Iterator[m.Event]:
        """Look for deadlines that have passed, and for limits that are broken."""
        self._timeout_grace = timeout_grace
        for child_id, child in list(self.children.items()):
            if child.board.overdue(time.monotonic() - timeout_grace):
                yield m.Overdue(child_id)
            if reason := self._wear(child):
                yield m.Worn(child_id, reason)

    def reaped(self, pid: int, wait_status: int) -> None:
        for child_id in [child_id for child_id, child in self.children.items() if child.pid == pid]:
            self._hear(child_id)
            child = self.children.pop(child_id)
            with suppress(KeyError):
                self._selector.unregister(child.channel)
            if stacks := child.board.stacks():
                log(logging.WARNING, f"The stacks of child {child.slot}, PID {pid}:", lines=stacks)
            if ticket := child.said.identity:
                # A deadline that passed only while the child was stuck is another job's fault.
                overdue = child.board.overdue(time.monotonic() - self._timeout_grace)
                self._errands.add(Errand(_recovery_kind(child), ticket, overdue))
            prometheus.add(self.retired.setdefault(child.slot, {}), child.said.samples)
            child.close()
            self._tell(m.Exited(child_id, child.how_it_ended(wait_status)))

    def save(self) -> SavedChildren:
        by_id = {child_id: child.save() for child_id, child in self.children.items()}
        return SavedChildren(by_id, self.limits, self.retired)

    def restore(self, saved: SavedChildren) -> None:
        self.limits = saved.limits
        self.retired = saved.exited_samples
        for child_id, child in saved.by_id.items():
            self.add(child_id, ChildProcess.restore(child))

    def _hear(self, child_id: int) -> None:
        child = self.children[child_id]
        was_ready = child.said.ready
        if not child.listen():
            with suppress(KeyError):
                self._selector.unregister(child.channel)
        self._tell(m.Ready(child_id) if child.said.ready and not was_ready else m.Heard(child_id))
        status = child.said.status or ServerStatus()
        if status.state == "stopping":
            self._tell(m.Leaving(child_id, status.stopped_remotely))
        elif self.limits.jobs and status.finished_jobs >= self.limits.jobs:
            reason = f"it has run {status.finished_jobs:,} jobs, and the limit is {self.limits.jobs:,}"
            self._tell(m.Worn(child_id, reason))

    def _wear(self, child: ChildProcess) -> str | None:
        limit, status = self.limits.memory_mb, child.said.status
        if not (limit and status and (used := resident_mb(child.pid))):  # one that has just died measures 0
            return None
        child.bloated = used > limit
        if not child.bloated:
            return None
        if status.finished_jobs or status.busy:
            return f"it uses {used:.0f} MB, and the limit is {limit} MB"
        if not self._warned_of_limit:
            self._warned_of_limit = True
            log(
                logging.WARNING,
                f"Child {child.slot} uses {used:.0f} MB before its first job, so replacing it would not bring it "
                f"under memory_limit_mb ({limit}). Raise the limit.",
            )
        return None


def _recovery_kind(child: ChildProcess) -> TaskKind:
    if child.bloated:
        return RECOVER_AFTER_MEMORY_LIMIT
    return RECOVER_AFTER_STOP if child.dismissed else RECOVER_AFTER_CRASH


def resident_mb(pid: int) -> float:
    """A process's RSS, in MiB. It counts the pages that are shared with the master, and takes microseconds to read."""
    try:
        return float(psutil.Process(pid).memory_info().rss / 2**20)
    except psutil.Error:
        return 0.0
