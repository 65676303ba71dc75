"""Memory through 20 minutes of mixed load."""

import importlib
import time
from statistics import median

from bench import table
from bench.rig import Rig

_MINUTES, _TURNS_A_MINUTE = (5, 10, 15, 20), 600
_FLAT = 1.05
_JUDGED = ("The master", "Its two children", "Redis")


def run(rig: Rig, rounds: int) -> None:
    mixed, columns = importlib.import_module("bench.apps.mixed"), {}
    with rig.worker("robin swarm -n 2 -r bench.apps.mixed") as worker:
        started, samples = time.monotonic(), []
        for turn in range(1, _MINUTES[-1] * _TURNS_A_MINUTE + 1):
            mixed.push_some(turn)
            time.sleep(max(0.0, started + turn * 60 / _TURNS_A_MINUTE - time.monotonic()))
            if turn % 50 == 0:
                master, *children = (each.memory_info().rss for each in worker.family())
                metrics = sum(rig.redis.memory_usage(key, samples=0) or 0 for key in rig.redis.keys("robin:metrics:*"))
                samples.append((master, sum(children), rig.redis.info("memory")["used_memory"], metrics))
            if turn / _TURNS_A_MINUTE in _MINUTES:
                sizes = [median(each) / 2**20 for each in zip(*samples[-12:], strict=True)]
                columns[f"Minute {turn // _TURNS_A_MINUTE}"] = sizes
        done = mixed.app.stats().processed
    rows = {}
    for name, sizes in zip((*_JUDGED, "Of that, metrics"), zip(*columns.values(), strict=True), strict=True):
        rows[name] = {column: f"{size:.2f}" for column, size in zip(columns, sizes, strict=True)}
        if name in _JUDGED:
            rows[name]["Target"] = f"flat, {table.verdict(sizes[-1] <= _FLAT * sizes[0])}"
    table.show(f"MB in use through {done:,} mixed jobs", rows, [*columns, "Target"])
