"""The master's set of child processes. It reads their messages, measures them, and reports events for the fleet."""

import logging
import math
import os
import selectors
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from robin.logs import log
from robin.model.orders import Order
from robin.model.pool_messages import SwarmView
from robin.model.pools import child_name
from robin.model.wording import counted
from robin.supervisor import events
from robin.supervisor.child import ChildProcess, SavedChild
from robin.supervisor.deadlines import DeadlineEntry
from robin.supervisor.measuring import scaling_events
from robin.supervisor.overdue import ThreadSample, sample_thread
from robin.supervisor.protocol import JsonObject, ServerStatus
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
from robin.system import prometheus, subprocesses

_RUNAWAY_FACTOR = 1.25  # a job that only adds a little to an earlier leak is given time to finish
_MARKS_SETTLE_SECONDS = 0.01  # far longer than one core takes to see what another has written


@dataclass(frozen=True, slots=True)
class SavedChildren:
    """The child processes in the hand-over."""

    by_id: dict[int, SavedChild]
    limits: ChildLimits
    exited_samples: dict[int, prometheus.Samples]
    pool_limits: dict[str, ChildLimits]


class ChildProcesses:
    """Every child that has been forked and not yet reaped, by the id that the fleet gave it.

    Args:
        selector: The main loop's.
        redis_tasks: Runs what must be done in Redis for a child.
        dispatch: Passes an event to the fleet.
        view_of: Returns what the child with that id should know about the swarm.
        grace_of: Returns the `timeout_grace` of the pool with that name.
    """

    def __init__(
        self,
        selector: selectors.BaseSelector,
        redis_tasks: RedisTaskRunner,
        dispatch: Callable[[events.Event], None],
        view_of: Callable[[int], SwarmView],
        grace_of: Callable[[str], float],
    ) -> None:
        self.by_id: dict[int, ChildProcess] = {}
        self.limits = ChildLimits()  # the top-level ones, for a child whose pool is not known
        self.pool_limits: dict[str, ChildLimits] = {}
        self.exited_samples: dict[int, prometheus.Samples] = {}  # by slot: the counters of its exited children
        self.cluster = prometheus.ClusterReading()  # the newest that any child has sent
        self._selector = selector
        self._redis_tasks = redis_tasks
        self._dispatch = dispatch
        self._warned_of_limit = False
        self._view_of = view_of
        self._grace_of = grace_of
        self._starts_forbidden_at: dict[int, float] = {}  # by the id of each child whose jobs are being taken back

    def add(self, child_id: int, child: ChildProcess) -> None:
        """Start to track a child, and to read its messages."""
        self.by_id[child_id] = child
        self._keep_newest_reading(child)
        self._selector.register(child.channel, selectors.EVENT_READ, partial(self._read_messages, child_id))

    def limits_of(self, child: ChildProcess) -> ChildLimits:
        return self.pool_limits.get(child.pool, self.limits)

    def send_signal(self, child_id: int, signal_number: int) -> None:
        """Signal a child if it still exists. KILL also ends the subprocesses that its jobs started."""
        if child := self.by_id.get(child_id):
            if signal_number == signal.SIGKILL:
                subprocesses.kill_with_descendants(child.pid)
                return
            if signal_number == signal.SIGTERM and child.latest.follows_orders:
                # Two TERMs in quick succession may arrive as one, and a job on the main thread may ignore TERM.
                child.send_order(Order("shut_down"))
            os.kill(child.pid, signal_number)  # safe: a PID is not reused until the master reaps it
            child.sent_term |= signal_number == signal.SIGTERM

    def stop_fetching(self, child_id: int) -> None:
        """Tell a child to take no more jobs."""
        if child := self.by_id.get(child_id):
            child.send_order(Order("stop_fetching"))

    def drain(self, child_id: int, timeout: float | None, *, unhurried: bool) -> None:
        """Tell a child that it is replaced, or that it now has less time."""
        if child := self.by_id.get(child_id):
            child.send_order(Order("drain", timeout, unhurried))
            if not child.sent_drain:
                child.sent_drain = True
                os.kill(child.pid, signal.SIGTERM)

    def take_back_jobs(self, child_id: int) -> None:
        """Forbid a child to start the jobs that it has fetched. The next check queues a task that puts them back."""
        if (child := self.by_id.get(child_id)) and child.marks:
            child.marks.forbid_starts()
            self._starts_forbidden_at[child_id] = time.monotonic()

    def extend_heartbeat(self, child_id: int) -> None:
        """Queue a task that extends the child's heartbeat in Redis."""
        if (child := self.by_id.get(child_id)) and (identity := child.latest.identity):
            self._redis_tasks.add(RedisTask(EXTEND_HEARTBEAT, identity, []))

    def check_children(self) -> Iterator[events.Event]:
        """Yield an event for each child that has a job past its timeout, or that uses too much memory."""
        limited = [child.pid for child in self.by_id.values() if self.limits_of(child).memory_mb]
        subprocess_pids = subprocesses.find(limited) if limited else {}
        for child_id, child in list(self.by_id.items()):
            self._finish_taking_back(child_id, child)
            overdue = child.overdue_jobs
            overdue.check(self._overdue_entries(child), partial(_sample_row, child))
            if overdue.guilty or overdue.doubtful:
                yield events.JobOverdue(child_id)
            if event := self._check_memory(child_id, child, subprocess_pids.get(child.pid, [])):
                yield event

    def on_exit(self, pid: int, wait_status: int) -> None:
        """If `pid` was a child, log any stacks that it dumped, queue its jobs' recovery, and report its exit."""
        for child_id in [child_id for child_id, child in self.by_id.items() if child.pid == pid]:
            self._read_messages(child_id)
            child = self.by_id.pop(child_id)
            subprocesses.kill_all(pid)  # before its jobs are put back, so that they don't overlap the next runs
            with suppress(KeyError):
                self._selector.unregister(child.channel)
            if stacks := child.deadlines.stacks():
                log(logging.WARNING, f"The stacks of {child_name(child.slot, child.pool)}, PID {pid}:", lines=stacks)
            if identity := child.latest.identity:
                self._redis_tasks.add(self._recovery_task(child, identity))
            self._starts_forbidden_at.pop(child_id, None)
            prometheus.add(self.exited_samples.setdefault(child.slot, {}), child.latest.samples)
            child.close()
            self._dispatch(events.Exited(child_id, child.exit_reason(wait_status)))

    def save(self) -> SavedChildren:
        by_id = {child_id: child.save() for child_id, child in self.by_id.items()}
        return SavedChildren(by_id, self.limits, self.exited_samples, self.pool_limits)

    def restore(self, saved: SavedChildren) -> None:
        """Take over the previous master's children."""
        self.limits, self.pool_limits = saved.limits, saved.pool_limits
        self.exited_samples = saved.exited_samples
        for child_id, child in saved.by_id.items():
            self.add(child_id, ChildProcess.restore(child))

    def _overdue_entries(self, child: ChildProcess) -> list[DeadlineEntry]:
        return child.deadlines.overdue(time.monotonic() - self._grace_of(child.pool))

    def _finish_taking_back(self, child_id: int, child: ChildProcess) -> None:
        if self._starts_forbidden_at.get(child_id, math.inf) + _MARKS_SETTLE_SECONDS <= time.monotonic():
            del self._starts_forbidden_at[child_id]
            if child.marks and (identity := child.latest.identity):
                unstarted = child.marks.unstarted(forbidden_only=True)
                self._redis_tasks.add(RedisTask(EXTEND_HEARTBEAT, identity, [], unstarted=unstarted))

    def _recovery_task(self, child: ChildProcess, identity: JsonObject) -> RedisTask:
        """The task for a child that has exited. If it was silent, a job may be overdue through no fault of its own."""
        judged, kind = child.overdue_jobs, _recovery_kind(child)
        overdue = self._overdue_entries(child)
        return RedisTask(
            kind,
            identity,
            overdue_tokens=[entry.token for entry in overdue if entry in judged.guilty or not judged.silent],
            doubtful_tokens=[entry.token for entry in overdue if entry in judged.doubtful],
            unstarted=child.marks.unstarted(forbidden_only=False) if child.marks else [],
            replaced=kind == RECOVER_AFTER_STOP and child.sent_drain and not child.sent_term,
            succeeded=child.marks.succeeded() if child.marks else [],
        )

    def _read_messages(self, child_id: int) -> None:
        """Read what a child has sent, and turn it into events."""
        child = self.by_id[child_id]
        was_ready, earlier = child.latest.ready, child.latest.status or ServerStatus()
        if not child.read_messages():
            with suppress(KeyError):
                self._selector.unregister(child.channel)
        elif child.latest.ready:
            child.overdue_jobs.on_message()
        self._keep_newest_reading(child)
        is_newly_ready = child.latest.ready and not was_ready
        self._dispatch(
            events.Ready(child_id, child.latest.follows_orders) if is_newly_ready else events.Pinged(child_id)
        )
        status = child.latest.status or ServerStatus()
        if status.state == "stopping":
            self._dispatch(events.ShuttingDown(child_id, status.stopped_remotely))
            return
        for event in scaling_events(child_id, earlier, status, self.by_id):
            self._dispatch(event)
        self._update_view(child_id, child)
        max_jobs = self.limits_of(child).jobs
        if status.hung:
            self._dispatch(events.Hung(child_id))
        if status.out_of_memory:
            self._dispatch(events.LimitExceeded(child_id, "a job has left it over its memory limit"))
        if status.at_job_limit:
            limit = f", and the limit is {max_jobs:,}" if max_jobs else ""
            self._dispatch(events.LimitExceeded(child_id, f"it has taken its last job{limit}", "jobs"))
        elif max_jobs and status.finished_jobs >= max_jobs:
            reason = f"it has run {counted(status.finished_jobs, 'job')}, and the limit is {max_jobs:,}"
            self._dispatch(events.LimitExceeded(child_id, reason, "jobs"))
        if status.drained or (not child.latest.follows_orders and status.state == "quiet" and status.busy == 0):
            self._dispatch(events.Drained(child_id))

    def _keep_newest_reading(self, child: ChildProcess) -> None:
        self.cluster = max(self.cluster, child.latest.cluster, key=lambda reading: reading.expires_at)

    def _update_view(self, child_id: int, child: ChildProcess) -> None:
        """Tell a child what has changed in the swarm. That is done only as it reports, so orders never pile up."""
        if child.latest.follows_orders and (view := self._view_of(child_id)) != child.view and view.pools:
            child.view = view
            child.send_order(Order("update_view", view=view))

    def _check_memory(self, child_id: int, child: ChildProcess, subprocess_pids: list[int]) -> events.Event | None:
        """Measure a child. Returns None if it is within its limit, or if replacing it would not help."""
        limit, status = self.limits_of(child).memory_mb, child.latest.status
        if not (limit and status and (used_mb := subprocesses.memory_mb(child.pid, subprocess_pids, limit_mb=limit))):
            return None
        child.over_memory_limit = used_mb > limit
        if not child.over_memory_limit:
            return None
        reason = f"it uses {used_mb:.0f} MB, and the limit is {limit} MB"
        has_job = bool(child.marks and child.marks.has_unfinished_job())  # a job that holds the GIL is not in `status`
        if status.isolated and has_job and used_mb > limit * _RUNAWAY_FACTOR:
            return events.JobRanAway(child_id, reason)
        if has_job or status.finished_jobs or status.busy:
            return events.LimitExceeded(child_id, reason)
        if not self._warned_of_limit:
            self._warned_of_limit = True
            log(
                logging.WARNING,
                f"Child {child.slot} uses {used_mb:.0f} MB before its first job, so replacing it would not bring it "
                f"under memory_limit_mb ({limit}). Raise the limit.",
            )
        return None


def _recovery_kind(child: ChildProcess) -> TaskKind:
    """Say why a child exited. That decides whether the exit counts against the jobs that it was running."""
    if child.over_memory_limit:
        return RECOVER_AFTER_MEMORY_LIMIT
    stopped_draining = child.sent_drain and (child.latest.status or ServerStatus()).state == "stopping"
    return RECOVER_AFTER_STOP if child.sent_term or stopped_draining else RECOVER_AFTER_CRASH


def _sample_row(child: ChildProcess, row: int) -> ThreadSample | None:
    """Look at the thread of the job in a row of the child's deadlines."""
    thread_id, shared = child.marks.thread_of(row) if child.marks else (0, False)
    return sample_thread(child.pid, thread_id, shared=shared) if thread_id else None
