"""Converts a profile to the Gecko format (version 24), which the Firefox Profiler reads."""

from collections.abc import Iterable, Sequence
from typing import Any

from robin.features.profiling.sampler import Frame

_MAX_SAMPLES = 50_000
_FRAME_COLUMNS = "location relevantForJS innerWindowID implementation optimizations line column category subcategory"


def to_gecko_format(name: str, started_at: float, stacks: Sequence[tuple[Sequence[Frame], float]]) -> dict[str, Any]:
    """Convert call stacks, each with the seconds that were spent in it, to a Gecko profile.

    A sample in this format has no weight, so each stack is repeated in proportion to its time. The order of the samples
    does not show the order in which the code ran.
    """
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
        "frameTable": _table(
            _FRAME_COLUMNS, ([index, False, 0, None, None, None, None, 0, 0] for index in frames.values())
        ),
        "stringTable": [
            f"{frame.function} ({frame.file}:{frame.line})" if frame.line else frame.function for frame in frames
        ],
    }
    meta = {
        "version": 24,
        "product": name,
        "interval": interval,
        "startTime": started_at * 1000,
        "shutdownTime": None,
        "presymbolicated": True,
        "categories": [{"name": "Python", "color": "grey", "subcategories": ["Other"]}],
        "markerSchema": [],
        **dict.fromkeys(("processType", "stackwalk", "debug", "gcpoison", "asyncstack"), 0),
    }
    return {"meta": meta, "libs": [], "threads": [thread], "processes": [], "pausedRanges": []}


def _table(columns: str, rows: Iterable[Sequence[Any]]) -> dict[str, Any]:
    """Build a Gecko table. `columns` is the column names, separated by spaces."""
    return {"schema": {name: index for index, name in enumerate(columns.split())}, "data": list(map(list, rows))}
