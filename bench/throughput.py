"""Jobs drained and pushed each second, and what they cost Redis."""

import time
from collections import defaultdict
from collections.abc import Callable
from statistics import median

from bench import table
from bench.rig import ROBIN, Rig

# Enough for each system to take a second or more.
_JOBS = {ROBIN: 200_000, "RQ": 1000}
_USUAL_JOBS = 5000
_PUSHES = 300
_PUSH_TURNS = 10

DRAIN, DISTANT, CPU = "No-op jobs drained, /s", "The same, Redis 1 ms away", "Redis CPU for each job, µs"
PUSH, BULK, LOGGING = "Pushes, one at a time, /s", "`perform_bulk`, /s", "Drained with job logging on, /s"
_TARGETS = {DRAIN: 20, DISTANT: 15, CPU: 8, PUSH: 1.2, BULK: 20, LOGGING: None}
_COMPARED_WITH = {BULK: PUSH, LOGGING: DRAIN}


def run(rig: Rig, rounds: int) -> None:
    samples: dict[str, dict[str, list[float]]] = {row: defaultdict(list) for row in _TARGETS}
    for _ in range(rounds):
        for system in rig.systems:
            count = _JOBS.get(system, _USUAL_JOBS)
            rate, cpu = fill_and_drain(rig, system, count)
            samples[DRAIN][system].append(rate)
            samples[CPU][system].append(cpu)
            samples[DISTANT][system].append(fill_and_drain(rig, system, count // 2, BENCH_URL=rig.distant_url)[0])
        samples[LOGGING][ROBIN].append(fill_and_drain(rig, ROBIN, 30_000, BENCH_LOGGING=1)[0])
        # Short turns, so that the machine's drift falls on every system alike.
        for _ in range(_PUSH_TURNS):
            for system in rig.systems:
                samples[PUSH][system].append(_rate(rig.app(system).push_noops, _PUSHES))
            samples[BULK][ROBIN].append(_rate(rig.app(ROBIN).push_bulk, 20_000))
            rig.redis.flushall()
    medians = {row: {system: median(each) for system, each in found.items()} for row, found in samples.items()}
    rows = {row: _cells(row, medians) for row in medians}
    table.show("Throughput", rows, [*rig.systems, "Against the best peer", "Target"])


def fill_and_drain(rig: Rig, system: str, count: int, **env: object) -> tuple[float, float]:
    app = rig.app(system)
    getattr(app, "push_bulk", app.push_noops)(count)
    return drain(rig, system, count, **env)


def drain(rig: Rig, system: str, count: int, **env: object) -> tuple[float, float]:
    """The rate from the first job's start to the last one's, and Redis's microseconds for each."""
    cpu = rig.redis_cpu()
    with rig.worker(rig.app(system).ONE, BENCH_NOOPS=count, **env) as worker:
        worker.expect(lambda: len(worker.reports("start")) == 2)
        first, last = worker.reports("start")
        return (count - 1) / (last.at - first.at), (rig.redis_cpu() - cpu) / count * 1e6


def _rate(push: Callable[[int], None], count: int) -> float:
    push(1)
    started = time.perf_counter()
    push(count)
    return count / (time.perf_counter() - started)


def _cells(row: str, medians: dict[str, dict[str, float]]) -> dict[str, str]:
    cells = {
        system: f"{value:.1f}" if row == CPU else f"{round(value, -1):,.0f}" for system, value in medians[row].items()
    }
    if peers := [value for system, value in medians[_COMPARED_WITH.get(row, row)].items() if system != ROBIN]:
        own, form = medians[row][ROBIN], "1/{}" if row == CPU else "{}\N{MULTIPLICATION SIGN}"
        ratio = min(peers) / own if row == CPU else own / max(peers)
        cells["Against the best peer"] = form.format(f"{ratio:.3g}")
        if target := _TARGETS[row]:
            cells["Target"] = f"{form.format(target)}, {table.verdict(ratio >= target)}"
    return cells
