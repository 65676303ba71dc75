"""What is recorded of one job name or one queue in one period."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

Record: TypeAlias = dict[str, float]
"""Records merge by adding, other than fields that end in `_min` or `_max`. `metrics.lua` does the same."""

JOB, QUEUE = "j:", "q:"
BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, math.inf)
"""The histogram's upper bounds, in seconds."""


def merge(total: Record, more: Mapping[str, float]) -> None:
    for name, value in more.items():
        combine = min if name.endswith("_min") else max if name.endswith("_max") else None
        total[name] = combine(total[name], value) if combine and name in total else total.get(name, 0) + value


def of_times(seconds: list[float]) -> Record:
    """For successful runs. Sorting them costs a fifth of placing each in turn."""
    ordered = sorted(seconds)
    counts = (upper - lower for lower, upper in pairwise([0, *(bisect_right(ordered, bound) for bound in BOUNDS)]))
    buckets = {f"h{place}": count for place, count in enumerate(counts) if count}
    extremes = {"seconds_min": ordered[0], "seconds_max": ordered[-1]}
    return {"succeeded": len(ordered), "seconds": sum(ordered), **extremes, **buckets}


@dataclass(frozen=True, slots=True)
class JobMetrics:
    """The times are those of successful runs. `histogram` counts them by their bucket's upper bound."""

    succeeded: int
    failed: int
    seconds: float
    shortest: float
    longest: float
    histogram: dict[float, int]

    @classmethod
    def of(cls, record: Mapping[str, float]) -> "JobMetrics":
        histogram = {bound: int(record.get(f"h{place}", 0)) for place, bound in enumerate(BOUNDS)}
        counts = int(record.get("succeeded", 0)), int(record.get("failed", 0))
        times = record.get("seconds", 0), record.get("seconds_min", 0), record.get("seconds_max", 0)
        return cls(*counts, *times, histogram)

    @property
    def mean(self) -> float | None:
        return self.seconds / self.succeeded if self.succeeded else None

    def percentile(self, percent: float) -> float | None:
        """An estimate, which is in the right bucket."""
        wanted, lower = self.succeeded * percent / 100, self.shortest
        for bound, count in self.histogram.items():
            if count and wanted <= count:
                return lower + (min(bound, self.longest) - lower) * wanted / count
            wanted, lower = wanted - count, max(bound, self.shortest)
        return None


@dataclass(frozen=True, slots=True)
class QueueMetrics:
    """`size` and `latency` are the highest that the leader saw. The waits are of the jobs that ran."""

    ran: int
    retried: int
    died: int
    discarded: int
    wait_min: float | None
    wait_mean: float | None
    wait_max: float | None
    size: int
    latency: float

    @classmethod
    def of(cls, record: Mapping[str, float]) -> "QueueMetrics":
        ran, retried, died, discarded = (int(record.get(name, 0)) for name in ("ran", "retried", "died", "discarded"))
        mean = record["wait"] / record["waits"] if record.get("waits") else None
        waits = record.get("wait_min"), mean, record.get("wait_max")
        return cls(ran, retried, died, discarded, *waits, int(record.get("size_max", 0)), record.get("latency_max", 0))
