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
from robin.supervisor import events
from robin.supervisor.child import ChildProcess, SavedChild
from robin.supervisor.protocol import ServerStatus
from robin.supervisor.redis_tasks import (
    EXTEND_HEARTBEAT,
    RECOVER_AFTER_CRASH,
    RECOVER_AFTER_MEMORY_LIMIT,
    RECOVER_AFTER_STOP,
    RedisTask,
    RedisTaskRunner,
    TaskKind,
)
from robin.supervisor.settings import ChildLimits
from robin.system import prometheus
from robin.system.signals import kill_descendants


@dataclass(frozen=True, slots=True)
class SavedChildren:
    """The child processes in the hand-over."""

    by_id: dict[int, SavedChild]
    limits: ChildLimits
    exited_samples: dict[int, prometheus.Samples]


class ChildProcesses:
    def __init__(
        self, selector: selectors.BaseSelector, redis_tasks: RedisTaskRunner, dispatch: Callable[[events.Event], None]
    ) -> None:
        self.by_id: dict[int, ChildProcess] = {}
        self.limits = ChildLimits()
        self.exited_samples: dict[int, prometheus.Samples] = {}  # what each slot's earlier children counted
        self._selector = selector
        self._redis_tasks = redis_tasks
        self._dispatch = dispatch
        self._warned_of_limit = False
        self._timeout_grace = 0.0

    def add(self, child_id: int, child: ChildProcess) -> None:
        self.by_id[child_id] = child
        self._selector.register(child.channel, selectors.EVENT_READ, partial(self._read_messages, child_id))

    def send_signal(self, child_id: int, signal_number: int) -> None:
        if child := self.by_id.get(child_id):
            if signal_number == signal.SIGKILL:
                kill_descendants(child.pid)
            os.kill(child.pid, signal_number)  # it is not reaped yet, so the PID is still its own
            child.sent_term |= signal_number == signal.SIGTERM

    def extend_heartbeat(self, child_id: int) -> None:
        if (child := self.by_id.get(child_id)) and (identity := child.latest.identity):
            self._redis_tasks.add(RedisTask(EXTEND_HEARTBEAT, identity, []))

    def check_children(self, timeout_grace: float) -> Iterator[events.Event]:
        """Look for deadlines that have passed, and for limits that are broken."""
        self._timeout_grace = timeout_grace
        for child_id, child in list(self.by_id.items()):
            if child.deadlines.overdue(time.monotonic() - timeout_grace):
                yield events.JobOverdue(child_id)
            if reason := self._check_memory(child):
                yield events.LimitExceeded(child_id, reason)

    def on_exit(self, pid: int, wait_status: int) -> None:
        for child_id in [child_id for child_id, child in self.by_id.items() if child.pid == pid]:
            self._read_messages(child_id)
            child = self.by_id.pop(child_id)
            with suppress(KeyError):
                self._selector.unregister(child.channel)
            if stacks := child.deadlines.stacks():
                log(logging.WARNING, f"The stacks of child {child.slot}, PID {pid}:", lines=stacks)
            if identity := child.latest.identity:
                # A deadline that passed only while the child was stuck is another job's fault.
                overdue = child.deadlines.overdue(time.monotonic() - self._timeout_grace)
                self._redis_tasks.add(RedisTask(_recovery_kind(child), identity, overdue))
            prometheus.add(self.exited_samples.setdefault(child.slot, {}), child.latest.samples)
            child.close()
            self._dispatch(events.Exited(child_id, child.exit_reason(wait_status)))

    def save(self) -> SavedChildren:
        by_id = {child_id: child.save() for child_id, child in self.by_id.items()}
        return SavedChildren(by_id, self.limits, self.exited_samples)

    def restore(self, saved: SavedChildren) -> None:
        self.limits = saved.limits
        self.exited_samples = saved.exited_samples
        for child_id, child in saved.by_id.items():
            self.add(child_id, ChildProcess.restore(child))

    def _read_messages(self, child_id: int) -> None:
        child = self.by_id[child_id]
        was_ready = child.latest.ready
        if not child.read_messages():
            with suppress(KeyError):
                self._selector.unregister(child.channel)
        self._dispatch(events.Ready(child_id) if child.latest.ready and not was_ready else events.Pinged(child_id))
        status = child.latest.status or ServerStatus()
        if status.state == "stopping":
            self._dispatch(events.ShuttingDown(child_id, status.stopped_remotely))
        elif self.limits.jobs and status.finished_jobs >= self.limits.jobs:
            reason = f"it has run {status.finished_jobs:,} jobs, and the limit is {self.limits.jobs:,}"
            self._dispatch(events.LimitExceeded(child_id, reason))

    def _check_memory(self, child: ChildProcess) -> str | None:
        limit, status = self.limits.memory_mb, child.latest.status
        if not (limit and status and (used_mb := resident_mb(child.pid))):  # one that has just died measures 0
            return None
        child.over_memory_limit = used_mb > limit
        if not child.over_memory_limit:
            return None
        if status.finished_jobs or status.busy:
            return f"it uses {used_mb:.0f} MB, and the limit is {limit} MB"
        if not self._warned_of_limit:
            self._warned_of_limit = True
            log(
                logging.WARNING,
                f"Child {child.slot} uses {used_mb:.0f} MB before its first job, so replacing it would not bring it "
                f"under memory_limit_mb ({limit}). Raise the limit.",
            )
        return None


def _recovery_kind(child: ChildProcess) -> TaskKind:
    if child.over_memory_limit:
        return RECOVER_AFTER_MEMORY_LIMIT
    return RECOVER_AFTER_STOP if child.sent_term else RECOVER_AFTER_CRASH


def resident_mb(pid: int) -> float:
    """A process's RSS, in MiB. It counts the pages that are shared with the master, and takes microseconds to read."""
    try:
        return float(psutil.Process(pid).memory_info().rss / 2**20)
    except psutil.Error:
        return 0.0
