"""The table rows that `robin top` shares with `robin process list` and `robin queue list`."""

from collections.abc import Iterable
from typing import Any

from robin.data.processes import Process
from robin.data.stats import Stats

PROCESS_COLUMNS = ["Process", "Swarm", "Tag", "State", "Busy", "Threads", "RSS, MB", "GIL", "Queues"]


def sort_by_swarm(processes: Iterable[Process]) -> list[Process]:
    """Sort processes by host, so that the children of a swarm are together and in order."""
    return sorted(
        processes, key=lambda process: (process.hostname, process.swarm or process.pid, process.info.get("child", 0))
    )


def process_row(process: Process) -> list[Any]:
    """Return a process's cells, in the order of `PROCESS_COLUMNS`."""
    swarm = f"{process.swarm}, child {process.info.get('child')}" if process.swarm else ""
    gil = "" if process.gil_contention is None else f"{process.gil_contention:.0f}%"
    load = [process.busy, process.concurrency, process.rss_kb // 1024, gil]
    queues = " ".join(map(str, process.info.get("queues", ()))) or "all"
    return [
        f"{process.hostname}:{process.pid}",
        swarm,
        process.tag,
        process.state + ", leader" * process.leader,
        *load,
        queues,
    ]


def queue_state(cluster_stats: Stats, name: str) -> str:
    """Return why nothing is fetching from a queue, or an empty string if it is in its normal state."""
    return "paused" if name in cluster_stats.paused else "no process works it" if name in cluster_stats.unworked else ""
