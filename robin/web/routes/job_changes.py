"""The routes that change jobs. Each returns how many really changed."""

from collections import Counter
from collections.abc import Sequence

from werkzeug.exceptions import BadRequest, NotFound

from robin.app import internals
from robin.data import locating
from robin.data.collection import Entries, Matches
from robin.data.entries import Entry
from robin.data.given import GivenEntries
from robin.data.sets import JobSet
from robin.jobs.typed.reader import read_written
from robin.model.payload import TYPED_ARGS
from robin.model.status import Status
from robin.web import job_json, paging, scanning
from robin.web.context import RouteContext
from robin.web.group_scanning import scan_of
from robin.web.locations import JobLocation
from robin.web.routes.searches import read_search

_MAX_ROWS = 4 * paging.PAGE_SIZE


def change_jobs(context: RouteContext, verb: str) -> int:
    """Cancel one job, or retry, delete, kill or move several.

    The parameter `rows` selects the jobs. If `all` is true, every job that matches the search is changed instead.
    """
    if verb == "cancel":
        return _cancel(context)
    location = JobLocation(context, "jobs")
    target = _target(context, verb, "jobs", location)
    if context.param("all", bool, False):
        if (search := read_search(context)).terms and not isinstance(location.jobs, JobSet):
            raise BadRequest("In a queue, choose jobs one by one, or by their name.")
        return _change(Matches(location.jobs, search), verb, target)
    entries = location.find_all(_selected_rows(context))
    if verb == "retry" and context.request.body.keys() & {"args", "kwargs"}:
        return sum(_retry_edited(context, entry) for entry in entries if entry.payload)
    return _change(GivenEntries(location.jobs, entries), verb, target)


def change_counted_jobs(context: RouteContext, verb: str) -> int:
    """Do one step of a bulk change: retry, delete, kill or move the jobs with these `fingerprints`, and no others.

    They are looked for from `cursor`, which is that of the step in which they were found.
    """
    action = "queues" if context.text_param("in").startswith("queue:") and verb in ("delete", "move") else "jobs"
    location = JobLocation(context, action, oldest_first=True)
    target = _target(context, verb, action, location)
    wanted, entries = Counter(map(str, context.param("fingerprints", list))), list[Entry]()
    count = wanted.total()
    for _, entry in scan_of(context, location).read(2 * scanning.MAX_STEP):
        if wanted[fingerprint := entry._fingerprint]:
            wanted[fingerprint] -= 1
            entries.append(entry)
        if len(entries) == count:
            break
    return _change(GivenEntries(location.jobs, entries), verb, target)


def _target(context: RouteContext, verb: str, action: str, location: JobLocation) -> str:
    """Check the verb. For a move, return the queue to which the jobs go."""
    if verb not in ("retry", "delete", "kill", "move"):
        raise NotFound("There is no such route.")
    if verb != "move":
        return ""
    context.require(action, resource := f"queue:{context.text_param('target')}")
    if resource == location.name and "rows" not in context.params:
        raise BadRequest("The jobs are in that queue already.")
    return context.text_param("target")


def _change(jobs: Entries, verb: str, target: str) -> int:
    if verb == "move":
        return jobs.move_to(target)
    return jobs.retry_all() if verb == "retry" else jobs.kill_all() if verb == "kill" else jobs.clear()


def _cancel(context: RouteContext) -> bool:
    """Cancel a job that has not ended. With the parameter `running`, only if a process still has it.

    With `interrupt`, a running job is interrupted.
    """
    context.require("jobs", f"job:{(jid := context.text_param('jid'))}")
    if context.param("running", bool, False):
        is_live = locating.in_flight(internals(context.app).data.current(), jid) is not None
    else:
        is_live = (entry := context.app.locate(jid)) is not None and entry.status is not Status.DEAD
    if is_live:
        context.app.cancel(jid, interrupt=context.param("interrupt", bool, False))
    return is_live


def _retry_edited(context: RouteContext, entry: Entry) -> bool:
    if entry.encrypted:
        raise BadRequest("Encrypted arguments can't be edited here.")
    stored = {"args": entry.payload["args"], "kwargs": entry.payload.get("kwargs", {})}
    edits = {
        name: job_json.from_edit(context.text_param(name), name, stored[name])
        for name in stored
        if name in context.request.body
    }
    if TYPED_ARGS in entry.payload:
        definition = internals(context.app).registry.to_push(entry.name)
        values = read_written(entry.name, {"args": [], **edits}, definition.classes if definition else None)
        edits = {name: values[name] for name in edits}
    return entry.retry(**edits)


def _selected_rows(context: RouteContext) -> Sequence[tuple[str, int]]:
    """Validate the parameter `rows`, and return each selected job's row id and last known position."""
    rows = context.param("rows", list)
    if len(rows) > _MAX_ROWS or not all(
        isinstance(pair, list) and list(map(type, pair)) == [str, int] and pair[0] for pair in rows
    ):
        raise BadRequest(f'"rows" must be up to {_MAX_ROWS} pairs of a job\'s id and its offset.')
    return [(row_id, min(max(offset, 0), 10**12)) for row_id, offset in rows]
