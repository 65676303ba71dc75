"""The routes for jobs in a *place*: `queue:<name>`, `scheduled`, `retries`, `dead` or `dead:<name>`."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from werkzeug.exceptions import BadRequest, NotFound

from robin import errors
from robin.data import locating, processes
from robin.data.collection import Entries
from robin.data.entries import Entry
from robin.data.sets import JobSet
from robin.model import payload
from robin.model.payload import Payload
from robin.model.result import Status
from robin.model.text import printable, shorten, without_passwords
from robin.web import paging
from robin.web.request import Request, parsed

_MAX_GROUPED = 10_000
_MAX_SHOWN = 200_000
_NEAR = 300
_HIDDEN = ("args", "kwargs", "encrypted", "error_backtrace", "error_message")
_TIMES = ("created_at", "enqueued_at", "failed_at", "retried_at", "expires_at")


class JobLocation:
    """Dead jobs are counted from the newest, and all others from the next to run."""

    def __init__(self, request: Request, action: str) -> None:
        self.name = request._text("in")
        request._require(action, self.name)
        app = request.app
        match self.name.split(":", 1):
            case ["queue", name]:
                self.jobs: Entries = app.queues[name]
            case ["dead", name]:
                self.jobs = app.dead_set(name)
            case ["scheduled" | "retries" | "dead" as name]:
                self.jobs = getattr(app, name)
            case _:
                raise BadRequest('"in" must be queue:<name>, scheduled, retries, dead or dead:<name>.')
        self.total = len(self.jobs)

    def window(self, start: int, count: int) -> list[Entry]:
        if not self.name.startswith("dead"):
            return self.jobs._window(start, count)
        end = self.total - start
        return self.jobs._window(max(0, end - count), min(count, end))[::-1] if end > 0 else []

    def near(self, offset: int, wanted: str) -> Entry | None:
        """Where it was when its page was read, or as near as it is likely to have moved."""
        for start, count in ((offset, 1), (max(0, offset - _NEAR), 2 * _NEAR)):
            if found := next((each for each in self.window(start, count) if id_of(each) == wanted), None):
                return found
        return None

    def find(self, offset: int, wanted: str) -> Entry | None:
        if found := self.near(offset, wanted):
            return found
        return (
            next((each for each in self.jobs if id_of(each) == wanted), None)
            if wanted[0] == "~"
            else self.jobs.find(wanted)
        )


def id_of(entry: Entry) -> str:
    usable = entry.jid.isprintable() and 0 < len(entry.jid) <= 200 and isinstance(entry.payload["jid"], str)
    return entry.jid if usable and entry.jid[0] != "~" else "~" + hashlib.sha256(entry.raw).hexdigest()[:24]


def row(entry: Entry) -> dict[str, Any]:
    job = entry.payload
    values = [json.dumps(each, ensure_ascii=False) for each in entry.args[:20]]
    values += [f"{name}={json.dumps(each, ensure_ascii=False)}" for name, each in list(entry.kwargs.items())[:20]]
    return {
        "id": id_of(entry),
        "name": _brief(entry.name) if job else None,
        "queue": _brief(entry.queue) if job else None,
        "args": None if entry.encrypted else _brief(", ".join(values) if job else _raw(entry)),
        "at": entry.at or _time(job.get("enqueued_at")),
        "priority": job["priority"] if type(job.get("priority")) is int else 0,
        "failures": payload.failures_of(job),
        "tags": [_brief(each) for each in job["tags"][:20]] if isinstance(job.get("tags"), list) else [],
        "errorClass": _brief(entry.error_class) if entry.error_class else None,
        "errorMessage": _brief(entry.error_message or ""),
    }


def listing(request: Request) -> dict[str, Any]:
    place = JobLocation(request, "read")
    return paging.page(place.window, place.total, request._offset, row, _filter(request))


def groups(request: Request) -> dict[str, Any]:
    """The newest dead jobs, by error and name."""
    place, counts, latest = JobLocation(request, "read"), Counter[tuple[str, str]](), dict[object, dict[str, Any]]()
    for start in range(0, min(place.total, _MAX_GROUPED), 500):
        for entry in place.window(start, 500):
            counts[group := (_brief(entry.error_class or ""), _brief(entry.name))] += 1
            latest.setdefault(group, {"message": _brief(entry.error_message or ""), "at": entry.at})
    rows = [{"error": key[0], "job": key[1], "count": count, **latest[key]} for key, count in counts.most_common(50)]
    sets = [{"name": name, "size": len(jobs)} for name, jobs in request.app.dead_sets.items()]
    return {"rows": rows, "counted": counts.total(), "total": place.total, "sets": sets}


def details(request: Request, extra: Mapping[str, Callable[[Payload], object]]) -> dict[str, Any]:
    request._require("read", f"job:{(wanted := request._text('jid'))}")
    entry = None
    if "in" in request.args:
        place = JobLocation(request, "read")
        entry = place.find(request._offset, wanted) if wanted.startswith("~") else place.near(request._offset, wanted)
    if (entry := entry or request.app.locate(wanted)) is None:
        ending = request.app._tracking.on(request._store).ending(wanted)
        if ending is None:
            raise NotFound("No such job is waiting, running or dead.")
        return {"id": wanted, "ended": json.loads(ending)["status"]}
    request._require("read", where := _place_of(request, entry))
    job, source = entry.payload, request.app._source.current()
    held = locating.in_flight(source, wanted) if entry.status is Status.RUNNING else None
    work = next((each for each in processes.running(source, held[0]) if each.jid == wanted), None) if held else None
    shown = {name: _pretty(value) for name, value in (("args", entry.args), ("kwargs", entry.kwargs))}
    return {
        **row(entry),
        "status": entry.status,
        "place": where,
        "due": entry.at,
        "times": {name: _time(job.get(name)) for name in _TIMES},
        "bid": job["bid"] if isinstance(job.get("bid"), str) else None,
        "process": held and held[0],
        "progress": work and work.progress,
        "arguments": None
        if entry.encrypted or not job
        else {name: shorten(text, _MAX_SHOWN) for name, text in shown.items()},
        "editable": bool(job) and not entry.encrypted and max(map(len, shown.values())) <= _MAX_SHOWN,
        "errorMessage": without_passwords(shorten(str(entry.error_message or ""), _MAX_SHOWN)),
        "backtrace": without_passwords("\n".join(entry.error_backtrace or ())),
        "payload": shorten(
            _pretty({name: job[name] for name in job if name not in _HIDDEN}) if job else _raw(entry), _MAX_SHOWN
        ),
        "info": [each for label, function in extra.items() if job and (each := _info(request, label, function, entry))],
    }


def change(request: Request, verb: str) -> int:
    """Either the chosen `rows`, or with `all`, every job that the filter keeps."""
    if verb == "cancel":
        request._require("jobs", f"job:{(jid := request._text('jid'))}")
        request.app.cancel(jid)
        return 1
    place, target = JobLocation(request, "jobs"), request._text("target") if verb == "move" else ""
    if verb not in ("retry", "delete", "kill", "move"):
        raise NotFound("There is no such route.")
    if verb == "move":
        request._require("jobs", f"queue:{target}")
    if request._given("all", bool, False):
        jobs, keep = place.jobs, _filter(request)
        if keep and not isinstance(jobs, JobSet):
            raise BadRequest("In a queue, choose jobs one by one, or by their name.")
        jobs = JobSet(jobs._source, jobs._status, jobs._name, keep) if isinstance(jobs, JobSet) else jobs
        return {
            "retry": jobs.retry_all,
            "delete": jobs.clear,
            "kill": jobs.kill_all,
            "move": lambda: jobs.move_to(target),
        }[verb]()
    arguments = {name: parsed(request._text(name), name) for name in ("args", "kwargs") if name in request.body}

    def one(entry: Entry) -> bool:
        if arguments and entry.encrypted:
            raise BadRequest("Encrypted arguments can't be edited here.")
        with suppress(errors.CorruptJob):  # it can only be deleted
            acts = {"retry": lambda: entry.retry(**arguments), "delete": entry.delete, "kill": entry.kill}
            return acts.get(verb, lambda: entry.move_to(target))()
        return False

    return sum(map(one, filter(None, [place.find(offset, wanted) for wanted, offset in _chosen(request)])))


def _chosen(request: Request) -> Sequence[tuple[str, int]]:
    rows = request._given("rows", list)
    if len(rows) > 4 * paging.SIZE or not all(
        isinstance(each, list) and list(map(type, each)) == [str, int] and each[0] for each in rows
    ):
        raise BadRequest(f'"rows" must be up to {4 * paging.SIZE} pairs of a job\'s id and its offset.')
    return [(wanted, min(max(offset, 0), 10**12)) for wanted, offset in rows]


def _filter(request: Request) -> Callable[[Entry], bool] | None:
    """`q` is text to search for. `error` and `job` name a group, in which either may be empty."""
    text = request._text("q", "").strip()
    forms = {text.casefold(), json.dumps(text, ensure_ascii=False)[1:-1].casefold(), json.dumps(text)[1:-1].casefold()}
    given = request.body if request.method == "POST" else request.args
    group = (request._text("error", ""), request._text("job", "")) if "error" in given else None

    def keep(entry: Entry) -> bool:
        raw = entry.raw.decode(errors="replace").casefold()
        return any(form in raw for form in forms) and (
            group is None or group == (_brief(entry.error_class or ""), _brief(entry.name))
        )

    return keep if text or group else None


def _place_of(request: Request, entry: Entry) -> str:
    keys, key = request._store.keys, entry._shelf.key if entry._shelf else b""
    if entry.status is Status.RUNNING:
        return "busy"
    if entry.status is Status.QUEUED:
        name = (
            key.removeprefix(keys.queue)
            if key.startswith(keys.queue)
            else key.removeprefix(keys.lane).partition(b":")[2]
        )
        return f"queue:{name.decode(errors='backslashreplace')}"
    plain = {keys.schedule: "scheduled", keys.retry: "retries", keys.dead: "dead"}
    return plain.get(key) or f"dead:{key.removeprefix(keys.named_dead).decode()}"


def _info(request: Request, label: str, function: Callable[[Payload], object], entry: Entry) -> dict[str, Any] | None:
    given = request.app._hooks.guard("job_info", function, payload.decode(entry.raw))
    if given is None:
        return None
    text, href = (given.get("text", ""), str(given.get("href"))) if isinstance(given, Mapping) else (given, "")
    safe = (
        href.isprintable()
        and "\\" not in href
        and (href.startswith(("http://", "https://")) or (href[:1] == "/" and href[:2] != "//"))
    )
    return {"label": label, "text": str(text), "href": href if safe else None}


def _time(stamp: object) -> float | None:
    seconds = payload.seconds_of(stamp)
    return seconds if seconds is not None and 0 <= seconds < 2.5e11 else None


def _brief(value: object) -> str:
    return shorten(printable(str(value)[:1500]), 300)


def _raw(entry: Entry) -> str:
    return entry.raw[:_MAX_SHOWN].decode(errors="backslashreplace")


def _pretty(value: object) -> str:
    """As text, since a browser would round a large integer."""
    return json.dumps(value, indent=2, ensure_ascii=False)
