"""The table rows that `robin top` shares with `robin process list` and `robin queue list`."""

from collections.abc import Iterable
from typing import Any

from robin.data.processes import Process
from robin.data.stats import Stats

COLUMNS = ["Process", "Swarm", "Tag", "State", "Busy", "Threads", "RSS, MB", "GIL", "Queues"]


def by_swarm(processes: Iterable[Process]) -> list[Process]:
    return sorted(processes, key=lambda each: (each.hostname, each.swarm or each.pid, each.info.get("child", 0)))


def row_of(each: Process) -> list[Any]:
    swarm = f"{each.swarm}, child {each.info.get('child')}" if each.swarm else ""
    gil = "" if each.gil_contention is None else f"{each.gil_contention:.0f}%"
    load = [each.busy, each.concurrency, each.rss_kb // 1024, gil]
    queues = " ".join(map(str, each.info.get("queues", ()))) or "all"
    return [f"{each.hostname}:{each.pid}", swarm, each.tag, each.state + ", leader" * each.leader, *load, queues]


def state_of(totals: Stats, name: str) -> str:
    return "paused" if name in totals.paused else "no process works it" if name in totals.unworked else ""
