"""Metrics records: the numbers that are stored for one job name, or one queue, in one period."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

Record: TypeAlias = dict[str, float]
"""Numbers by field name, as they are stored in Redis. The fields `h0`, `h1` and so on are the histogram's buckets."""

# A record is stored under a job's or a queue's name, with one of these prefixes.
JOB_PREFIX, QUEUE_PREFIX = "j:", "q:"
BUCKET_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, math.inf)
"""The upper bound of each bucket in the histogram of durations, in seconds."""


def merge(total: Record, other: Mapping[str, float]) -> None:
    """Add another record to `total`, in place.

    Fields are summed, except that those ending in `_min` or `_max` keep the lower or the higher value. `metrics.lua`
    merges in the same way in Redis.
    """
    for name, value in other.items():
        combine = min if name.endswith("_min") else max if name.endswith("_max") else None
        total[name] = combine(total[name], value) if combine and name in total else total.get(name, 0) + value


def from_durations(seconds: list[float]) -> Record:
    """Build a job's record from the durations of its successful runs. There must be at least one.

    Sorting the durations once takes a fifth of the time of finding each one's bucket separately.
    """
    ordered = sorted(seconds)
    counts = (
        upper - lower for lower, upper in pairwise([0, *(bisect_right(ordered, bound) for bound in BUCKET_BOUNDS)])
    )
    buckets = {f"h{index}": count for index, count in enumerate(counts) if count}
    extremes = {"seconds_min": ordered[0], "seconds_max": ordered[-1]}
    return {"succeeded": len(ordered), "seconds": sum(ordered), **extremes, **buckets}


@dataclass(frozen=True, slots=True)
class JobMetrics:
    """How often the jobs of one name ran in a period, and how long they took.

    Get one from `app.metrics`. Only successful runs are timed.

    Attributes:
        succeeded: The number of runs that succeeded.
        failed: The number of runs that failed. Each failed attempt of a job counts.
        seconds: The total duration of the successful runs.
        shortest: The duration of the shortest successful run, in seconds, or 0 if there was none.
        longest: The duration of the longest successful run, in seconds, or 0 if there was none.
        histogram: The number of successful runs in each bucket, by the bucket's upper bound in seconds. The counts
            are not cumulative. The last bound is `math.inf`.

    Example:
        >>> for name, metrics in app.metrics.recent(60).jobs.items():
        ...     print(name, metrics.succeeded, metrics.mean, metrics.percentile(95))
    """

    succeeded: int
    failed: int
    seconds: float
    shortest: float
    longest: float
    histogram: dict[float, int]

    @classmethod
    def of(cls, record: Mapping[str, float]) -> "JobMetrics":
        """Build the metrics from a record as it is stored in Redis.

        Args:
            record: The stored numbers, by field name. A missing field counts as 0.

        Returns:
            The metrics.
        """
        histogram = {bound: int(record.get(f"h{index}", 0)) for index, bound in enumerate(BUCKET_BOUNDS)}
        counts = int(record.get("succeeded", 0)), int(record.get("failed", 0))
        times = record.get("seconds", 0), record.get("seconds_min", 0), record.get("seconds_max", 0)
        return cls(*counts, *times, histogram)

    @property
    def mean(self) -> float | None:
        """The mean duration of the successful runs, in seconds, or `None` if there were none."""
        return self.seconds / self.succeeded if self.succeeded else None

    def percentile(self, percent: float) -> float | None:
        """Estimate a percentile of the successful runs' durations.

        The estimate is always in the same bucket of `histogram` as the true value.

        Args:
            percent: The percentile, from 0 to 100. For example, 50 gives the median.

        Returns:
            The duration in seconds, or `None` if no run succeeded.
        """
        rank, lower = self.succeeded * percent / 100, self.shortest
        for bound, count in self.histogram.items():
            if count and rank <= count:
                return lower + (min(bound, self.longest) - lower) * rank / count
            rank, lower = rank - count, max(bound, self.shortest)
        return None


@dataclass(frozen=True, slots=True)
class QueueMetrics:
    """What happened to one queue's jobs in a period, and how long they waited.

    Get one from `app.metrics`. A job's wait is the time from when it was enqueued until it started to run.

    Attributes:
        ran: The number of runs, whatever their outcome.
        retried: The number of times that a job was scheduled for a retry.
        died: The number of jobs that failed for the last time.
        discarded: The number of jobs that were discarded, were cancelled or expired.
        wait_min: The shortest wait, in seconds, or `None` if no job ran.
        wait_mean: The mean wait, in seconds, or `None` if no job ran.
        wait_max: The longest wait, in seconds, or `None` if no job ran.
        size: The largest size of the queue. The leader samples it, so a short peak can be missed.
        latency: The highest latency of the queue, in seconds. It is sampled with `size`.

    Example:
        >>> for name, metrics in app.metrics.recent(60).queues.items():
        ...     print(name, metrics.ran, metrics.wait_max)
    """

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
        """Build the metrics from a record as it is stored in Redis.

        Args:
            record: The stored numbers, by field name. Any field may be missing.

        Returns:
            The metrics.
        """
        ran, retried, died, discarded = (int(record.get(name, 0)) for name in ("ran", "retried", "died", "discarded"))
        mean = record["wait"] / record["waits"] if record.get("waits") else None
        waits = record.get("wait_min"), mean, record.get("wait_max")
        return cls(ran, retried, died, discarded, *waits, int(record.get("size_max", 0)), record.get("latency_max", 0))
