"""What a swarm says about itself, on the health port and to systemd."""

import os
import time
from collections.abc import Mapping

from robin.supervisor.brood import Brood, resident_mb
from robin.supervisor.child import ChildProcess
from robin.supervisor.fleet import Child, Fleet
from robin.supervisor.health import Report
from robin.supervisor.protocol import ServerStatus
from robin.system import prometheus


def health_report(fleet: Fleet, processes: Mapping[int, ChildProcess], slot: int) -> Report:
    """On the whole swarm for slot 0. During a replacement a slot has two children, and either will do."""
    reports = [
        _of_child(fleet, child, processes[child.id])
        for child in fleet.children
        if child.id in processes and slot in (0, child.slot)
    ]
    return Report(
        live=slot == 0 or any(each.live for each in reports),
        ready=not fleet.stopping and any(each.ready for each in reports),
        details={"pid": os.getpid(), "state": _state(fleet), "children": [each.details for each in reports]},
    )


def samples_of(brood: Brood, slot: int) -> prometheus.Samples:
    """A counter covers the children that are gone too, so it never goes backwards."""
    total = prometheus.Samples()
    children = [child for child in brood.children.values() if slot in (0, child.slot)]
    for samples in (each for number, each in brood.retired.items() if slot in (0, number)):
        prometheus.add(total, samples)
    for child in children:
        prometheus.add(total, child.said.samples)
    for child in children:  # during a replacement, the newer stands for its slot
        total |= gauges(child.pid, child.said.status or ServerStatus(), child=str(child.slot))
    return total


def gauges(pid: int, status: ServerStatus, **labels: str) -> prometheus.Samples:
    found = {
        "busy": status.busy,
        "concurrency": status.concurrency,
        "gil_contention_percent": status.gil_contention_percent,
        "rss_bytes": resident_mb(pid) * 2**20,
    }
    return {prometheus.key(f"robin_process_{name}", **labels): each for name, each in found.items() if each is not None}


def status_line(fleet: Fleet) -> str:
    working = {child.slot for child in fleet.children if child.ready_at is not None and not child.leaving}
    line = f"{_state(fleet)}, {len(working)} of {fleet.rules.size} children ready"
    results = fleet.restarts.results
    if fleet.phase == "running" and results and (failure := results[max(results, key=int)]):
        line += f"; the last restart failed: {failure.strip().splitlines()[-1]}"
    return line


def _state(fleet: Fleet) -> str:
    return "quiet" if fleet.quiet and fleet.phase == "running" else fleet.phase


def _of_child(fleet: Fleet, child: Child, process: ChildProcess) -> Report:
    status = process.said.status or ServerStatus()
    silence = time.monotonic() - child.heard
    live = child.ready_at is None or silence < fleet.rules.stall_timeout
    ready = live and child.ready_at is not None and not child.leaving and status.redis_reachable
    details = {"number": child.slot, "pid": process.pid, "silent_for": round(silence, 1), **status.details}
    return Report(live, ready, details)
