"""The routes for the cluster as a whole: its totals, processes and queues."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from werkzeug.exceptions import Forbidden, NotFound

from robin.data.processes import Process, Work
from robin.data.stats import Stats
from robin.errors import RedisRefused
from robin.model import validators
from robin.model.queues import Selection
from robin.web import jobs, paging
from robin.web.request import Request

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
        "queues": [_queue(stats, name) for name in largest],
        "redis": {"address": str(request._store.topology.address), **{name: info.get(name) for name in _OF_REDIS}},
    }


def busy(request: Request) -> dict[str, Any]:
    request._require("read", "busy")
    text = request._text("q", "")
    running = [each for each in request.app.running if paging.holds(text, each.raw.decode(), each.process)]
    live = sorted(request.app.processes, key=lambda each: (each.hostname, each.swarm or 0, each.info.get("child", 0)))
    return {
        "processes": [_process(each) for each in live],
        "running": paging.of_list(sorted(running, key=lambda each: (each._score, each.jid)), request._offset, _work),
    }


def queues(request: Request) -> dict[str, Any]:
    request._require("read", "queues")
    stats, live, text = request.app.stats(), request.app.processes, request._text("q", "")
    names = [name for name in stats.queues if paging.holds(text, name)]
    return paging.of_list(names, request._offset, lambda name: _with_workers(stats, name, live))


def queue(request: Request) -> dict[str, Any]:
    request._require("read", f"queue:{(name := request._text('name'))}")
    return _with_workers(request.app.stats(), request.app.queues[name].name, request.app.processes)


def change_queue(request: Request, verb: str) -> int:
    request._require("queues", f"queue:{(name := request._text('name'))}")
    chosen = request.app.queues[name]
    match verb:
        case "pause" | "resume":
            getattr(chosen, verb)()
            return 1
        case "clear":
            return chosen.clear()
        case "delete_by_class":
            return chosen.delete_by_class(request._text("job"))
        case "move":
            request._require("queues", f"queue:{(target := request._text('target'))}")
            return chosen.move_to(target)
    raise NotFound("There is no such route.")


def change_processes(request: Request, verb: str, identity: str | None = None) -> int:
    if verb not in ("quiet", "stop", "resize"):
        raise NotFound("There is no such route.")
    wanted = {identity} if identity else {str(each) for each in request._given("identities", list)}
    for each in wanted:
        request._require("process_control", f"process:{each}")
    given = (
        (str(request._given("concurrency", object)), request._text("capsule", "default")) if verb == "resize" else ()
    )
    return sum(getattr(live, verb)(*given) for live in request.app.processes if live.identity in wanted)


def _queue(stats: Stats, name: str) -> dict[str, Any]:
    state = {"paused": name in stats.paused, "unworked": name in stats.unworked}
    return {"name": name, "size": stats.queues.get(name, 0), "latency": stats.latency.get(name, 0), **state}


def _with_workers(stats: Stats, name: str, live: Sequence[Process]) -> dict[str, Any]:
    workers = [each for process in live if process.state == "running" for each in _workers(process, name)]
    return {**_queue(stats, name), "workers": workers}


def _workers(process: Process, queue: str) -> Iterator[dict[str, Any]]:
    """The capsules that take any of the queue's jobs. `rank` is its place in a strict order."""
    selections: Sequence[Selection] = process._selections
    for (capsule, threads), chosen in zip(
        process.capsules.items() or [("", process.concurrency)], selections, strict=False
    ):
        places = (chosen.place(queue, priority) for priority in (0, chosen.lowest, chosen.highest))
        if (place := next((each for each in places if each is not None), None)) is not None:
            weighted = any(each.weight for each in chosen.queues)
            yield {
                "process": f"{process.hostname}:{process.pid}",
                "capsule": capsule,
                "concurrency": str(threads),
                "weight": (chosen.queues[place].weight or 1) if weighted else None,
                "rank": place + 1 if chosen.queues and not weighted else None,
            }


def _process(each: Process) -> dict[str, Any]:
    names = ("identity", "hostname", "pid", "swarm", "tag", "state", "leader", "busy", "concurrency", "capsules")
    return {
        **{name: getattr(each, name) for name in names},
        "rss": each.rss_kb * 1024,
        "gil": each.gil_contention,
        "started": each.info.get("started_at"),
        "queues": each.info.get("queues", []),
    }


def _work(each: Work) -> dict[str, Any]:
    return {**jobs.row(each), "process": each.process.rpartition(":")[0], "progress": each.progress}
