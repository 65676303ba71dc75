"""Builds the swarm's health reports, its Prometheus samples, its process title, and its status line for systemd."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from robin.model.pools import DEFAULT_POOL, SERVICE_POOL
from robin.supervisor.child import ChildProcess
from robin.supervisor.child_processes import ChildProcesses
from robin.supervisor.fleet import Fleet
from robin.supervisor.fleet.child_state import ChildState
from robin.supervisor.health import HealthReport
from robin.supervisor.protocol import ServerStatus
from robin.system import prometheus
from robin.system.subprocesses import resident_mb


def health_report(fleet: Fleet, processes: Mapping[int, ChildProcess], slot: int) -> HealthReport:
    """The health of one slot, or of the whole swarm if `slot` is 0.

    During a replacement a slot has two children. It is healthy if either of them is.
    """
    reports = [
        _child_health(fleet, child, processes[child.id])
        for child in fleet.children
        if child.id in processes and slot in (0, child.slot)
    ]
    return HealthReport(
        live=slot == 0 or any(report.live for report in reports),
        ready=not fleet.stopping and any(report.ready for report in reports),
        details={
            "pid": os.getpid(),
            "state": _state(fleet),
            "pools": [{**asdict(pool), "ready": _ready_in(fleet, pool.name)} for pool in fleet.pool_statuses()],
            "children": [report.details for report in reports],
        },
    )


def metric_samples(fleet: Fleet, children: ChildProcesses, slot: int) -> prometheus.Samples:
    """The Prometheus samples of one slot, or of the whole swarm if `slot` is 0.

    The counters include the children that have exited, so they never go down.
    """
    total = prometheus.output_samples() | _pool_gauges(fleet) if slot == 0 else prometheus.Samples()
    running = [child for child in children.by_id.values() if slot in (0, child.slot)]
    for exited_slot, samples in children.exited_samples.items():
        if slot in (0, exited_slot):
            prometheus.add(total, samples)
    for child in running:
        prometheus.add(total, child.latest.samples)
    for child in running:  # during a replacement, the newer child's gauges overwrite the older one's
        total |= process_gauges(child.pid, child.latest.status or ServerStatus(), **_labels_of(child))
    for child in running:
        is_draining = (child.latest.status or ServerStatus()).state == "draining"
        prometheus.add(total, {prometheus.key("robin_process_draining", **_labels_of(child)): int(is_draining)})
    if slot == 0:  # only here, so that nothing is counted twice by scraping the children's ports too
        total |= cluster_gauges((child.latest.status or ServerStatus() for child in running), children.cluster)
    return total


def cluster_gauges(statuses: Iterable[ServerStatus], reading: prometheus.ClusterReading) -> prometheus.Samples:
    """Whether any of these servers reaches Redis, and the whole cluster's samples if this port is the one with them."""
    return {prometheus.key("robin_up"): any(status.redis_reachable for status in statuses), **reading.current()}


def process_gauges(pid: int, status: ServerStatus, **labels: str) -> prometheus.Samples:
    """The Prometheus gauges of one server process. A value that is not known yet is left out."""
    values = {
        "busy": status.busy,
        "concurrency": status.concurrency,
        "gil_contention_percent": status.gil_contention_percent,
        "rss_bytes": resident_mb(pid) * 2**20,
    }
    return {
        prometheus.key(f"robin_process_{name}", **labels): value for name, value in values.items() if value is not None
    }


def status_line(fleet: Fleet) -> str:
    """The line that `systemctl status` shows."""
    counts = {pool.name: (_ready_in(fleet, pool.name), pool.count) for pool in fleet.pool_statuses()}
    counts = counts or {DEFAULT_POOL: (_ready_in(fleet, DEFAULT_POOL), len(fleet.slots))}  # no settings are loaded yet
    ready, wanted = map(sum, zip(*counts.values(), strict=True))
    line = f"{_state(fleet)}, {ready} of {wanted} children ready"
    if counts.keys() != {DEFAULT_POOL}:
        line += f" ({', '.join(f'{name} {ready} of {wanted}' for name, (ready, wanted) in counts.items())})"
    results = fleet.restarts.results
    if fleet.phase == "running" and results and (failure := results[max(results, key=int)]):
        line += f"; the last restart failed: {failure.strip().splitlines()[-1]}"
    return line


def title(fleet: Fleet) -> str:
    """The end of the master's process title, such as "master of 5: quick 3, video 2"."""
    counts = {pool.name: pool.count for pool in fleet.pool_statuses()}
    pools = ", ".join(f"{name} {count}" for name, count in counts.items())
    return f"master of {sum(counts.values())}" + ("" if counts.keys() == {DEFAULT_POOL} else f": {pools}")


def _ready_in(fleet: Fleet, pool: str) -> int:
    """How many of a pool's slots have a ready child."""
    return len({child.slot for child in fleet.active if child.pool == pool and child.ready_at is not None})


def _pool_gauges(fleet: Fleet) -> prometheus.Samples:
    return {
        prometheus.key(f"robin_pool_{name}", pool=pool.name): value
        for pool in fleet.pool_statuses()
        for name, value in (
            ("children", pool.count),
            ("ready_children", _ready_in(fleet, pool.name)),
            ("min_children", pool.minimum),
            ("max_children", pool.maximum),
            ("held_back", int(pool.held_back is not None)),
        )
    }


def _labels_of(child: ChildProcess) -> dict[str, str]:
    """A child of the pool `default` has no label for that, so a swarm with no pools keeps the series that it had."""
    if child.pool == SERVICE_POOL:
        return {"child": "service"}
    return {"child": str(child.slot)} | ({} if child.pool == DEFAULT_POOL else {"pool": child.pool})


def _state(fleet: Fleet) -> str:
    return "quiet" if fleet.quiet and fleet.phase == "running" else fleet.phase


def _child_health(fleet: Fleet, child: ChildState, process: ChildProcess) -> HealthReport:
    """A child is live unless it has stalled or hung. It is ready if it is also working and can reach Redis."""
    status = process.latest.status or ServerStatus()
    silence = time.monotonic() - child.last_ping_at
    live = child.ready_at is None or (silence < fleet.settings_of(child.pool).stall_timeout and not status.hung)
    ready = live and child.ready_at is not None and not child.shutting_down and status.redis_reachable
    if child.pool == SERVICE_POOL:  # it stands in for children that can be forked when they are needed
        ready = ready and fleet.code_state != "bad"
    number = None if child.pool == SERVICE_POOL else child.slot
    details = {"number": number, "pid": process.pid, "silent_for": round(silence, 1), **status.details}
    return HealthReport(live, ready, details)
