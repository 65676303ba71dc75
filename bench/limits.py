"""What limiters grant to four processes that press on them."""

import multiprocessing
import time
from bisect import bisect_left
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate

import robin
from bench import table
from bench.rig import Rig

_PROCESSES, _THREADS, _SECONDS = 4, 4, 10
_SLOTS, _HOLD = 5, 0.1
_LATE = 0.02  # a grant is timed by its process, which may be this slow to wake

Use = tuple[float, float]


def run(rig: Rig, rounds: int) -> None:
    rows = {}
    for kind in ("bucket", "window", "leaky", "points"):
        for limit in (5, 500):
            start, uses = _race(rig, kind, limit)
            times = sorted(began for began, _ in uses if began < start + _SECONDS)
            burst = limit - 1 if kind in ("leaky", "points") else 0
            rows[f"{kind}, {limit} a second"] = _row(len(times) / (limit * _SECONDS + burst), _peak(kind, times, limit))
    start, uses = _race(rig, "concurrent", _SLOTS)
    busy = sum(max(0, min(ended, start + _SECONDS) - began) for began, ended in uses)
    changes = sorted(change for began, ended in uses for change in ((began, 1), (ended, -1)))
    peak = max(accumulate(step for _, step in changes))
    rows[f"concurrent, {_SLOTS} slots of {_HOLD * 1000:.0f} ms"] = _row(busy / _SLOTS / _SECONDS, peak / _SLOTS)
    table.show("Limiters", rows, ["Granted, of what the rule allows", "Peak, against the rule", "Target"])


def _row(share: float, peak: float) -> dict[str, str]:
    return {
        "Granted, of what the rule allows": f"{share:.1%}",
        "Peak, against the rule": f"{peak:.0%}",
        "Target": f"95% and 100%, {table.verdict(share >= 0.95 and peak <= 1)}",
    }


def _peak(kind: str, times: list[float], limit: int) -> float:
    if kind == "bucket":
        return max(Counter(int(at) for at in times).values()) / limit
    if kind == "window":
        return max(bisect_left(times, at + 1 - _LATE) - first for first, at in enumerate(times)) / limit
    level = peak = 0.0
    for earlier, at in zip([times[0], *times], times, strict=False):
        level = max(0.0, level - (at - earlier) * limit) + 1
        peak = max(peak, level)
    return peak / (limit + _LATE * limit)


def _race(rig: Rig, kind: str, limit: int) -> tuple[float, list[Use]]:
    start = int(time.time()) + 2  # on a bucket's edge
    with multiprocessing.get_context("fork").Pool(_PROCESSES) as pool:
        found = pool.starmap(_press, [(rig.url, kind, limit, start)] * _PROCESSES, 1)
    rig.redis.flushall()
    return start, [use for uses in found for use in uses]


def _press(url: str, kind: str, limit: int, start: float) -> list[Use]:
    limiter = getattr(robin.Robin(url).limiter, kind)("api", limit, *([] if kind == "concurrent" else [1]))
    uses = []

    def press(_: int) -> None:
        time.sleep(start - time.time())
        while time.time() < start + _SECONDS:
            with suppress(robin.OverLimit), limiter.within_limit():
                began = time.time()
                time.sleep(_HOLD if kind == "concurrent" else 0)
                uses.append((began, time.time()))

    with ThreadPoolExecutor(_THREADS) as threads:
        list(threads.map(press, range(_THREADS)))
    return uses
