"""How soon each of the dashboard's pages has its first data, by the backlog."""

import time
from statistics import median

from werkzeug.test import Client

import robin
from bench import backlog, table
from bench.rig import Rig
from robin.web import Dashboard, allow_all

_SIZES = (1000, 1_000_000)
_MAX_GROWTH = 1.5
_PAGES = {
    **{name.capitalize(): name for name in ("overview", "busy", "queues")},
    "A queue": "jobs?in=queue:default",
    "Its history": "queue_metrics?name=default",
    "A job": f"job?in=queue:default&jid={3:024x}&offset=3",
    **{name.capitalize(): f"jobs?in={name}" for name in ("scheduled", "retries", "dead")},
    **{name.capitalize(): name for name in ("batches", "limiters", "cron", "metrics", "profiles")},
}


def run(rig: Rig, rounds: int) -> None:
    """The two backlogs are in one Redis, and take turns."""
    backlog.fill(rig, _SIZES[0])
    for key in rig.redis.keys("*"):
        rig.redis.rename(key, b"small:" + key)
    apps = (robin.Robin(rig.url, key_prefix="small:robin:"), backlog.fill(rig, _SIZES[1]))
    clients, rows = [Client(Dashboard(app, authorize=allow_all)) for app in apps], {}
    for page, route in _PAGES.items():
        turns = [[_milliseconds(client, route) for client in clients] for _ in range(50 * rounds)]
        small, large = map(median, zip(*turns, strict=True))
        rows[page] = {f"{size:,}": f"{value:.2f}" for size, value in zip(_SIZES, (small, large), strict=True)}
        rows[page]["Target"] = f"the same, {table.verdict(large <= _MAX_GROWTH * small)}"
    rig.redis.flushall()
    table.show("The dashboard's first data in ms, by the backlog", rows, list(rows[page]))


def _milliseconds(client: Client, route: str) -> float:
    started = time.perf_counter()
    if (response := client.get(f"/api/{route}")).status_code != 200:
        raise SystemExit(f"{route} gave {response.status}: {response.text}")
    return (time.perf_counter() - started) * 1000
