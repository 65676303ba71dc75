"""A profile in the Gecko format, version 24, which the Firefox Profiler reads."""

from collections.abc import Iterable, Sequence
from typing import Any

from robin.telemetry.profiling import Frame

_MAX_SAMPLES = 50_000
_OF_FRAME = "location relevantForJS innerWindowID implementation optimizations line column category subcategory"


def profile_of(name: str, began: float, stacks: Sequence[tuple[Sequence[Frame], float]]) -> dict[str, Any]:
    """Its samples have no weights, so each stack gets as many as its time is worth. Their order means nothing."""
    interval = max(1.0, sum(seconds for _, seconds in stacks) * 1000 / _MAX_SAMPLES)
    frames: dict[Frame, int] = {}
    nodes: dict[tuple[int | None, int], int] = {}
    samples: list[list[Any]] = []
    elapsed = 0.0
    for stack, seconds in stacks:
        node = None
        for frame in stack:
            node = nodes.setdefault((node, frames.setdefault(frame, len(frames))), len(nodes))
        elapsed += seconds * 1000
        samples += [[node, number * interval, 0] for number in range(len(samples), round(elapsed / interval))]
    thread = {
        "name": name,
        "processType": "default",
        "pid": 1,
        "tid": 1,
        "registerTime": 0,
        "unregisterTime": None,
        "markers": _table("name startTime endTime phase category data", ()),
        "samples": _table("stack time responsiveness", samples),
        "stackTable": _table("prefix frame", nodes),
        "frameTable": _table(_OF_FRAME, ([n, False, 0, None, None, None, None, 0, 0] for n in frames.values())),
        "stringTable": [
            f"{each.function} ({each.file}:{each.line})" if each.line else each.function for each in frames
        ],
    }
    meta = {
        "version": 24,
        "product": name,
        "interval": interval,
        "startTime": began * 1000,
        "shutdownTime": None,
        "presymbolicated": True,
        "categories": [{"name": "Python", "color": "grey", "subcategories": ["Other"]}],
        "markerSchema": [],
        **dict.fromkeys(("processType", "stackwalk", "debug", "gcpoison", "asyncstack"), 0),
    }
    return {"meta": meta, "libs": [], "threads": [thread], "processes": [], "pausedRanges": []}


def _table(columns: str, rows: Iterable[Sequence[Any]]) -> dict[str, Any]:
    return {"schema": {name: place for place, name in enumerate(columns.split())}, "data": list(map(list, rows))}
