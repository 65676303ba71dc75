"""The routes for batches."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from werkzeug.exceptions import NotFound

from robin.features.batches import storage as stored
from robin.features.batches.status import BatchStatus
from robin.model.text import shorten, without_passwords
from robin.web import paging
from robin.web.request import Request

_MAX_FAILURES = 100
_MAX_ANCESTORS = 50
_MAX_BATCHES_SEARCHED = 2000


def batches(request: Request) -> dict[str, Any]:
    """A parent's children; or those with a tag or some text; or else those with no parent."""
    store, (parent, tag, text) = request._store, (request._text(name, "") for name in ("parent", "tag", "q"))
    request._require("read", f"batch:{parent}" if parent else "batches")
    keys = store.keys
    index = keys.batch_children + parent.encode() if parent else keys.batch_tag + tag.encode() if tag else keys.batches

    def keep(record: Mapping[str, Any] | None) -> bool:
        if record is None or not (parent or tag or text or not record.get("parent")):
            return False
        return paging.holds(text, record["description"], record["bid"], record["tags"])

    return paging.page(
        lambda start, count: stored.window(store, index, start, count, newest_first=not parent),
        store.read([("ZCARD", index)])[0],
        request._offset,
        lambda record: _batch(BatchStatus.of(record or {}, lambda: store)),
        keep,
        _MAX_BATCHES_SEARCHED,
    )


def batch(request: Request) -> dict[str, Any]:
    request._require("read", f"batch:{(bid := request._text('bid'))}")
    store, status, ancestors = request._store, request.app.batches.get(bid).status(), list[dict[str, str]]()
    above = status.parent
    while above and len(ancestors) < _MAX_ANCESTORS and (record := stored.statuses(store, [above])[0]):
        ancestors.insert(0, {"bid": above, "description": shorten(record["description"], 100)})
        above = record.get("parent")
    failures = islice(stored.failures(store, bid, _MAX_FAILURES).items(), _MAX_FAILURES)
    details = [
        {**each, "id": member, "error_message": without_passwords(each.get("error_message", ""))}
        for member, each in failures
    ]
    return {**_batch(status), "description": status.description, "ancestors": ancestors, "details": details}


def change_batch(request: Request, verb: str) -> int:
    request._require("batches", f"batch:{(bid := request._text('bid'))}")
    if verb != "cancel":
        raise NotFound("There is no such route.")
    return request.app.batches.get(bid).cancel()


def _batch(status: BatchStatus) -> dict[str, Any]:
    names = ("bid", "tags", "total", "pending", "skipped", "failures", "children", "created_at", "completed_at")
    states = (name for name in ("success", "cancelled", "abandoned", "dead", "complete") if getattr(status, name))
    shown = {"description": shorten(status.description, 200), "state": next(states, "running")}
    return {**{name: getattr(status, name) for name in names}, **shown}
