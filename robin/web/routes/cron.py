"""The routes for cron entries."""

from typing import Any

from werkzeug.exceptions import NotFound

from robin.features.cron.api import CronEntry
from robin.web import paging
from robin.web.request import Request


def cron(request: Request) -> dict[str, Any]:
    request._require("read", "cron")
    text = request._text("q", "")
    entries = [each for each in request.app.cron.values() if paging.holds(text, each.name, each.job, each.description)]
    return paging.of_list(entries, request._offset, _entry)


def change_cron(request: Request, verb: str) -> int:
    request._require("cron", f"cron:{(name := request._text('name'))}")
    if verb not in ("pause", "resume", "run") or (entry := request.app.cron.get(name)) is None:
        raise NotFound("There is no such cron entry.")
    handle = getattr(entry, verb)()
    return handle is None or handle.pushed


def _entry(entry: CronEntry) -> dict[str, Any]:
    names = ("name", "expression", "tz", "job", "queue", "description", "paused")
    return {
        **{name: getattr(entry, name) for name in names},
        "next": entry.next_runs(1)[0],
        "history": entry.history()[:20],
    }
