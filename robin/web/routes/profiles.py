"""The routes for profiles."""

from collections.abc import Sequence
from typing import Any

from werkzeug.exceptions import NotFound

from robin.data.profiles import Profile
from robin.web import paging
from robin.web.request import Request

_MIN_SHARE = 0.001  # of a profile: a narrower frame could not be seen


def profiles(request: Request) -> dict[str, Any]:
    request._require("read", "profiles")
    text = request._text("q", "")
    found = [each for each in request.app.profiles.values() if paging.holds(text, each.name, each.label, each.jid)]
    return paging.of_list(found, request._offset, lambda each: {"profile": each})


def profile(request: Request) -> dict[str, Any]:
    stacks = (found := _profile(request)).stacks()
    least = _MIN_SHARE * sum(seconds for _, seconds in stacks)
    return {"profile": found, "frames": _frames(stacks, 0, least)}


def firefox(request: Request) -> dict[str, Any]:
    return _profile(request).firefox()


def _profile(request: Request) -> Profile:
    request._require("read", "profiles")
    if (found := request.app.profiles.get(request._text("jid"))) is None:
        raise NotFound("There is no such profile.")
    return found


def _frames(stacks: Sequence[tuple[Sequence[Any], float]], depth: int, least: float) -> list[dict[str, Any]]:
    by_frame: dict[Any, list[tuple[Sequence[Any], float]]] = {}
    for stack, seconds in stacks:
        if len(stack) > depth:
            by_frame.setdefault(stack[depth], []).append((stack, seconds))
    totals = {frame: sum(seconds for _, seconds in inside) for frame, inside in by_frame.items()}
    return [
        {**frame._asdict(), "seconds": totals[frame], "children": _frames(by_frame[frame], depth + 1, least)}
        for frame in sorted(totals, key=lambda frame: -totals[frame])
        if totals[frame] >= least
    ]
