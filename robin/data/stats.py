"""A store's totals."""

from dataclasses import dataclass
from typing import Any

import orjson

from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class Stats:
    """One moment's counts. `processed` counts every run that ended, failures included."""

    processed: int
    failed: int
    enqueued: int
    scheduled: int
    retries: int
    dead: int
    processes: int
    busy: int
    queues: dict[str, int]
    latency: dict[str, float]
    unworked: list[str]
    """The queues that hold jobs which no live process will take."""


def read(store: Store) -> Stats:
    now, processed, failed, scheduled, retries, dead, queues, processes = store.run("stats")
    rows = sorted((name.decode(errors="backslashreplace"), size, oldest) for name, size, oldest in queues)
    sizes = {name: size for name, size, _ in rows}
    takers = [orjson.loads(info) for info, _, quiet in processes if not quiet]
    return Stats(
        processed=processed,
        failed=failed,
        enqueued=sum(sizes.values()),
        scheduled=scheduled,
        retries=retries,
        dead=dead,
        processes=len(processes),
        busy=sum(busy for _, busy, _ in processes),
        queues=sizes,
        latency={name: round(max(0.0, float(now) - float(oldest or now)), 3) for name, _, oldest in rows},
        unworked=[name for name, size in sizes.items() if size and not any(_works(info, name) for info in takers)],
    )


def _works(info: dict[str, Any], queue: str) -> bool:
    return not info.get("queues") or queue in info["queues"]
