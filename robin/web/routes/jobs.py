"""The route for a job's own page."""

import json
from collections.abc import Callable, Mapping

from werkzeug.exceptions import NotFound

from robin.app import internals
from robin.data import locating, processes
from robin.data.entries import displayed
from robin.features.history.entry import HistoryEntry
from robin.features.results import record
from robin.features.results import storage as results
from robin.model import payload
from robin.model.payload import Payload
from robin.model.status import Status
from robin.model.text import shorten, without_passwords
from robin.store import cancellations
from robin.web import job_events, job_json
from robin.web.context import RouteContext
from robin.web.job_rows import attempt_rows, ended_job_row, job_row, timestamp, workflow_link
from robin.web.locations import JobLocation, location_name, resource_of
from robin.web.schema.jobs import ArgumentsText, EndedJob, InfoRow, JobDetails

_MAX_TEXT_LENGTH = 200_000
# The job's page leaves these out of the raw payload. It shows them separately, or not at all.
_HIDDEN_FIELDS = ("args", "kwargs", "encrypted", "error_backtrace", "error_message")
_TIME_FIELDS = ("created_at", "enqueued_at", "failed_at", "retried_at", "expires_at")


def job_details(context: RouteContext) -> JobDetails | EndedJob:
    """Return everything that a job's page shows.

    For a job that has ended, is not in history, and whose result was kept, it returns only the final status.
    """
    context.require("read", f"job:{(row_id := context.text_param('jid'))}")
    entry, store = None, context.store.partitions.for_id(row_id)
    if "in" in context.request.args:
        location = JobLocation(context, "read")
        entry = (
            next(iter(location.find_all([(row_id, context.offset)])), None)
            if row_id.startswith("~")
            else location.find_near(context.offset, row_id)
        )
    if (entry := entry or context.app.locate(row_id)) is None:
        ending = results.read_record(store, row_id)
        has_result = ending is not None and not record.is_presumed(ending)
        if (ended := context.app.history.find(row_id)) and (not has_result or context.may("read", "history")):
            return _details_from_history(context, ended)
        if ending is None or not has_result:
            raise NotFound("No such job is waiting, running, dead or in history.")
        return {"id": row_id, "ended": json.loads(ending)["status"], "events": job_events.latest(context, row_id)}
    context.require("read", resource_of(place := location_name(entry)))
    job, data = entry.payload, internals(context.app).data.current()
    in_flight = locating.in_flight(data, row_id) if entry.status is Status.RUNNING else None
    work = (
        next((run for run in processes.running(data, in_flight[0]) if run.jid == row_id), None) if in_flight else None
    )
    shown = displayed(entry)
    args, kwargs = job_json.to_display(shown.args), job_json.to_display(shown.kwargs or {})
    fields = {name: job[name] for name in job if name not in _HIDDEN_FIELDS}
    return {
        **job_row(entry),
        "status": entry.status,
        "place": place,
        "due": entry.at,
        "times": {name: timestamp(job.get(name)) for name in _TIME_FIELDS},
        "bid": job["bid"] if isinstance(job.get("bid"), str) else None,
        "workflow": workflow_link(job),
        "process": in_flight[0] if in_flight else None,
        "progress": work.progress if work else None,
        "arguments": None
        if entry.encrypted or not job
        else {"args": shorten(args, _MAX_TEXT_LENGTH), "kwargs": shorten(kwargs, _MAX_TEXT_LENGTH)},
        "editable": bool(job) and not entry.encrypted and max(len(args), len(kwargs)) <= _MAX_TEXT_LENGTH,
        "errorMessage": without_passwords(shorten(str(entry.error_message or ""), _MAX_TEXT_LENGTH)),
        "backtrace": without_passwords("\n".join(entry.error_backtrace or ())),
        "payload": shorten(
            job_json.to_display(fields) if job else without_passwords(shown.other_text), _MAX_TEXT_LENGTH
        ),
        "cancelRequested": entry.status is not Status.DEAD and cancellations.is_cancelled(store, row_id),
        "events": job_events.latest(context, row_id),
        "info": _info_rows(context, entry.raw) if job else [],
        "attempts": attempt_rows(context.app.handle(row_id).attempts())
        if job and context.may("read", "history")
        else [],
        "pushedBy": job["pushed_by"] if isinstance(job.get("pushed_by"), str) else None,
        "argsKept": "encrypted" if entry.encrypted else "whole",
        "reason": None,
    }


def _details_from_history(context: RouteContext, entry: HistoryEntry) -> JobDetails:
    context.require("read", "history")
    job = entry.payload
    arguments: ArgumentsText = {
        "args": job_json.to_display(job["args"]),
        "kwargs": job_json.to_display(job.get("kwargs", {})),
    }
    return {
        **ended_job_row(entry),
        "status": entry.status,
        "place": "history",
        "due": entry.ended_at,
        "times": {name: timestamp(job.get(name)) for name in _TIME_FIELDS},
        "bid": entry.bid,
        "workflow": workflow_link(job),
        "process": entry.process,
        "progress": None,
        "arguments": arguments if entry.args_kept in ("whole", "shortened") else None,
        "editable": False,
        "errorMessage": without_passwords(entry.error_message or ""),
        "backtrace": "",  # each attempt has its own
        "payload": job_json.to_display({name: job[name] for name in job if name not in _HIDDEN_FIELDS}),
        "info": _info_rows(context, payload.encode(job)) if entry.args_kept == "whole" else [],
        "attempts": attempt_rows(entry.attempts()),
        "pushedBy": entry.pushed_by,
        "argsKept": entry.args_kept,
        "reason": entry.reason,
        "cancelRequested": False,
        "events": job_events.latest(context, entry.jid),
    }


def _info_rows(context: RouteContext, raw: bytes) -> list[InfoRow]:
    return list(
        filter(None, (_info_row(context, label, function, raw) for label, function in context.job_info.items()))
    )


def _info_row(context: RouteContext, label: str, function: Callable[[Payload], object], raw: bytes) -> InfoRow | None:
    """Call a `Dashboard.job_info` function, and return its row. A link that is not http(s) or a path is dropped."""
    job = internals(context.app).registry.with_rebuilt_arguments(payload.decode(raw))
    result = internals(context.app).hooks.call_safely("job_info", function, job)
    if result is None:
        return None
    text, href = (result.get("text", ""), str(result.get("href"))) if isinstance(result, Mapping) else (result, "")
    is_safe_link = (
        href.isprintable()
        and "\\" not in href
        and (href.startswith(("http://", "https://")) or (href[:1] == "/" and href[:2] != "//"))
    )
    return {"label": label, "text": str(text), "href": href if is_safe_link else None}
