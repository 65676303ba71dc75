"""Async jobs, weights, and a great many queues."""

import time
from collections import Counter
from statistics import median

import psutil

from bench import table
from bench.rig import ROBIN, Rig
from bench.throughput import drain, fill_and_drain

_WEIGHTS = {"a": 6, "b": 4, "c": 2}
_IDLE_SECONDS = 20


def run(rig: Rig, rounds: int) -> None:
    def row(figure: str, target: str, met: bool) -> dict[str, str]:
        return {"Robin": figure, "Target": f"{target}, {table.verdict(met)}"}

    naps = median(_naps(rig) for _ in range(rounds))
    pairs = [(_async_rate(rig), fill_and_drain(rig, "Taskiq", 5000)[0]) for _ in range(rounds)]
    own, peer = map(median, zip(*pairs, strict=True))
    quick, slow = _weight_error(rig, 60_000, 0), _weight_error(rig, 600, 0.05)
    kept = median(_with_queues(rig, 1000) / _with_queues(rig, 0) for _ in range(3 * rounds))
    idle = _idle_load(rig)
    rows = {
        "10,000 async jobs of 100 ms, 1,000 at once": row(f"{naps:.2f} s", "2 s", naps <= 2),
        "Async no-op jobs drained": row(
            f"{round(own, -1):,.0f}/s, {own / peer:.1f}{table.TIMES} Taskiq", f"8{table.TIMES}", own >= 8 * peer
        ),
        "Weights 6:4:2, worst error with no-op jobs": row(f"{quick:.1%}", "5%", quick <= 0.05),
        "The same with 50 ms jobs": row(f"{slow:.1%}", "5%", slow <= 0.05),
        "Drain rate kept with 1,000 empty queues": row(f"{kept:.0%}", "80%", kept >= 0.8),
        "Share of a core when idle with 1,000 queues": row(f"{idle:.2%}", "1%", idle < 0.01),
    }
    table.show("Async jobs and queues", rows, ["Robin", "Target"])


def _naps(rig: Rig) -> float:
    """From the first job's start to the last one's end."""
    rig.app(ROBIN).async_nap.perform_bulk([number] for number in range(10_000))
    return 10_000 / drain(rig, ROBIN, 10_001, ROBIN_ASYNC_CONCURRENCY=1000)[0]


def _async_rate(rig: Rig) -> float:
    rig.app(ROBIN).async_noop.perform_bulk([number] for number in range(100_000))
    return drain(rig, ROBIN, 100_000)[0]


def _weight_error(rig: Rig, count: int, seconds: float) -> float:
    app, listed = rig.app(ROBIN), ",".join(f"{queue},{weight}" for queue, weight in _WEIGHTS.items())
    for queue in _WEIGHTS:
        app.weighed.set(queue=queue).perform_bulk([[queue, seconds]] * count)
    with rig.worker(app.ONE, BENCH_NOOPS=count, ROBIN_QUEUES=listed) as worker:
        worker.expect(lambda: worker.reports("start"))
        ran = Counter(worker.reports("start")[0].label.split(","))
    return max(abs(ran[queue] / count * sum(_WEIGHTS.values()) / weight - 1) for queue, weight in _WEIGHTS.items())


def _add_queues(rig: Rig, count: int) -> None:
    """Empty ones, as between two of the leader's sweeps."""
    for number in range(count):
        rig.redis.sadd("robin:queues", f"tenant.{number}")
    rig.redis.hset("robin:leader", "swept", time.time())


def _with_queues(rig: Rig, count: int) -> float:
    _add_queues(rig, count)
    return fill_and_drain(rig, ROBIN, 200_000)[0]


def _idle_load(rig: Rig) -> float:
    _add_queues(rig, 1000)
    with rig.worker(rig.app(ROBIN).ONE) as worker:
        rig.warm_up(ROBIN, worker)
        process = psutil.Process(worker.process.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(_IDLE_SECONDS)
        if rig.redis.scard("robin:queues") < 1000:
            raise SystemExit("The empty queues were swept before they were measured.")
        return (sum(process.cpu_times()[:2]) - before) / _IDLE_SECONDS
