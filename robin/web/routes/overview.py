"""The routes for the cluster as a whole: its totals, and the home page."""

import re
from contextlib import suppress
from typing import Any

from werkzeug.exceptions import Forbidden

from robin.errors import RedisRefused
from robin.model import validators
from robin.web.context import RouteContext
from robin.web.routes.queues import queue_row

_REDIS_INFO_FIELDS = (
    "redis_version",
    "uptime_in_seconds",
    "connected_clients",
    "used_memory",
    "maxmemory",
    "maxmemory_policy",
)
_TOTALS = ("processed", "failed", "enqueued", "scheduled", "retries", "dead", "processes", "busy")


def totals(context: RouteContext) -> dict[str, Any]:
    """Return the cluster's totals, or nothing if the user may not see them.

    They are added to every page's data, for the navigation and the live chart. `now` is the time at which they were
    read, by Redis's clock.
    """
    with suppress(Forbidden):
        context.require("read", "overview")
        stats = context.app.stats()
        counts = {name: getattr(stats, name) for name in _TOTALS}
        return {"totals": {**counts, "unworked": len(stats.unworked), "now": vars(stats)["_origin"][1]}}
    return {}


def overview(context: RouteContext) -> dict[str, Any]:
    """Return the home page's data: the daily history, the largest queues, and facts about Redis."""
    context.require("read", "overview")
    stats, info = context.app.stats(), {}
    with suppress(RedisRefused):  # some providers and ACLs don't allow INFO
        info = dict(re.findall(r"^(\w+):(.*?)\r?$", context.store.read([("INFO",)])[0].decode(errors="replace"), re.M))
    largest = sorted(stats.queues, key=lambda name: -stats.queues[name])[:5]
    return {
        "history": stats.history(validators.integer(1, 366)("days", context.request.args.get("days", 30))),
        "queues": [queue_row(stats, name) for name in largest],
        "redis": {
            "address": str(context.store.topology.address),
            **{name: info.get(name) for name in _REDIS_INFO_FIELDS},
        },
    }
