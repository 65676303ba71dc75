"""The routes for the cluster as a whole: its totals, and the home page."""

import re
from contextlib import suppress
from typing import Any

from werkzeug.exceptions import Forbidden

from robin.errors import RedisRefused
from robin.model import validators
from robin.web.request import Request
from robin.web.routes.queues import queue_row

_OF_REDIS = ("redis_version", "uptime_in_seconds", "connected_clients", "used_memory", "maxmemory", "maxmemory_policy")
_TOTALS = ("processed", "failed", "enqueued", "scheduled", "retries", "dead", "processes", "busy")


def totals(request: Request) -> dict[str, Any]:
    """Every answer carries these, for the navigation and the live chart."""
    with suppress(Forbidden):
        request._require("read", "overview")
        stats = request.app.stats()
        counts = {name: getattr(stats, name) for name in _TOTALS}
        return {"totals": {**counts, "unworked": len(stats.unworked), "now": vars(stats)["_origin"][1]}}
    return {}


def overview(request: Request) -> dict[str, Any]:
    request._require("read", "overview")
    stats, info = request.app.stats(), {}
    with suppress(RedisRefused):  # some providers and ACLs hide it
        info = dict(re.findall(r"^(\w+):(.*?)\r?$", request._store.read([("INFO",)])[0].decode(errors="replace"), re.M))
    largest = sorted(stats.queues, key=lambda name: -stats.queues[name])[:5]
    return {
        "history": stats.history(validators.whole(1, 366)("days", request.args.get("days", 30))),
        "queues": [queue_row(stats, name) for name in largest],
        "redis": {"address": str(request._store.topology.address), **{name: info.get(name) for name in _OF_REDIS}},
    }
