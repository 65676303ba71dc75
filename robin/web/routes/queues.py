"""The routes for queues."""

from collections.abc import Iterator, Sequence
from typing import Any

from werkzeug.exceptions import NotFound

from robin.data.processes import Process
from robin.data.stats import Stats
from robin.model.queues import Selection
from robin.web import paging
from robin.web.request import Request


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


def queue_row(stats: Stats, name: str) -> dict[str, Any]:
    state = {"paused": name in stats.paused, "unworked": name in stats.unworked}
    return {"name": name, "size": stats.queues.get(name, 0), "latency": stats.latency.get(name, 0), **state}


def _with_workers(stats: Stats, name: str, live: Sequence[Process]) -> dict[str, Any]:
    workers = [each for process in live if process.state == "running" for each in _workers(process, name)]
    return {**queue_row(stats, name), "workers": workers}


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
