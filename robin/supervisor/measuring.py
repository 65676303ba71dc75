"""Measures memory, and turns what a child reports into the events that scaling needs."""

import os
import time
from collections.abc import Iterator, Mapping

from robin.model.pool_messages import Backlog
from robin.supervisor import cpus, events
from robin.supervisor.child import ChildProcess
from robin.supervisor.protocol import ServerStatus
from robin.system.cgroup_memory import read_cgroup_memory
from robin.system.subprocesses import resident_mb

_BACKLOG_STALE_AFTER_SECONDS = 2.0  # a child that was stalled may report what it read long ago


def scaling_events(
    child_id: int, earlier: ServerStatus, status: ServerStatus, children: Mapping[int, ChildProcess]
) -> Iterator[events.Event]:
    """The events in a child's latest status. It repeats its last backlog and commands, so `earlier` is needed too."""
    quiet = status.state == "quiet"
    yield events.Worked(
        child_id, status.busy or 0, status.finished_jobs, status.waiting_for_limit, status.refused_by_limit, quiet
    )
    for pool, request in status.scale_requests.items():
        if request != earlier.scale_requests.get(pool):
            sent_at, count = request
            yield events.Scale(pool, *cpus.size_range(count), sent_at)
    report = status.backlog
    if report and report != earlier.backlog and time.monotonic() - report["at"] < _BACKLOG_STALE_AFTER_SECONDS:
        backlogs = {pool: Backlog(*figures) for pool, figures in report["pools"].items()}
        may_grow = any(backlog.size for backlog in backlogs.values())
        yield events.BacklogMeasured(backlogs, _read_memory(children) if may_grow else None)


def _read_memory(children: Mapping[int, ChildProcess]) -> events.MemoryReading | None:
    if (cgroup := read_cgroup_memory()) is None:
        return None
    child_mb = {child_id: resident_mb(child.pid) for child_id, child in children.items()}
    return events.MemoryReading(cgroup.free_mb, resident_mb(os.getpid()), child_mb)
