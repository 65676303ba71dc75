"""The routes for server processes, and the jobs that they are running."""

from typing import Any

from werkzeug.exceptions import NotFound

from robin.data.processes import Process, Work
from robin.web import paging
from robin.web.request import Request
from robin.web.routes import jobs


def busy(request: Request) -> dict[str, Any]:
    request._require("read", "busy")
    text = request._text("q", "")
    running = [each for each in request.app.running if paging.holds(text, each.raw.decode(), each.process)]
    live = sorted(request.app.processes, key=lambda each: (each.hostname, each.swarm or 0, each.info.get("child", 0)))
    return {
        "processes": [_process(each) for each in live],
        "running": paging.of_list(sorted(running, key=lambda each: (each._score, each.jid)), request._offset, _work),
    }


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
