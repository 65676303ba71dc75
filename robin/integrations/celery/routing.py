"""Checks the options of a call, applies `task_routes`, and translates the options to Robin's."""

import pkgutil
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

from robin.integrations.celery.unsupported import refuse

_SUPPORTED_OPTIONS = (
    "queue priority countdown eta expires task_id link link_error headers time_limit soft_time_limit ignore_result"
)
_IGNORED_OPTIONS = "retry retry_policy add_to_parent argsrepr kwargsrepr delivery_mode compression reply_to"
ACCEPTED_OPTIONS = frozenset(f"{_SUPPORTED_OPTIONS} {_IGNORED_OPTIONS} serializer".split())


def check_options(options: Mapping[str, Any], source: str) -> None:
    """Refuse any option that Robin does not support. `source` says where it was given, for the message."""
    for name in options.keys() - ACCEPTED_OPTIONS:
        if options[name] is not None and not (
            name == "routing_key" and options[name] == queue_name(options.get("queue"))
        ):
            refuse(f"The option {name} of {source}", "Route by queue." if name in ("exchange", "routing_key") else "")
    if options.get("serializer") not in (None, "json"):
        refuse(f"The serializer {options['serializer']}", "Only json is.")


def check_routes(routes: Any) -> None:
    """Refuse any unsupported option in `task_routes`. Router functions can be checked only when they are called."""
    for router in _routers(routes):
        for pattern, route in router if isinstance(router, list) else ():
            check_options(_as_options(route), f"the route {getattr(pattern, 'pattern', pattern)}")


def route_for(
    routes: Any, name: str, args: Any, kwargs: Any, options: Mapping[str, Any], task: object
) -> Mapping[str, Any]:
    """Return the options of the first route that matches a task. In one table, an exact name wins over a pattern."""
    for router in _routers(routes):
        if isinstance(router, list):
            matching = (
                route for pattern, route in sorted(router, key=lambda pair: pair[0] != name) if _matches(pattern, name)
            )
            matched_route = next(matching, None)
        else:
            matched_route = router(name, args, kwargs, dict(options), task=task)
        if matched_route is not None:
            check_options(matched_route := _as_options(matched_route), "a route")
            return matched_route
    return {}


def to_push_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Translate Celery's call options to Robin's push options.

    The priority is negated: Celery on Redis runs 0 first and 9 last, and Robin runs the highest number first.
    """
    push_options = {
        "queue": queue_name(options["queue"]),
        "priority": -min(max(int(options.get("priority") or 0), 0), 9),
    }
    if options.get("countdown"):
        push_options["wait"] = options["countdown"]
    elif options.get("eta"):
        push_options["at"] = to_timestamp(options["eta"])
    return push_options | ({"timeout": options["time_limit"]} if options.get("time_limit") else {})


def to_timestamp(value: datetime | str) -> float:
    """Convert a `datetime` or an ISO string to a Unix time. Without a time zone it is UTC, as in Celery."""
    when = datetime.fromisoformat(value) if isinstance(value, str) else value
    return when.timestamp() if when.tzinfo else (when - datetime.fromisoformat("1970-01-01")).total_seconds()


def queue_name(queue: Any) -> Any:
    """Return the name of a queue that is given as a string or as an object such as `kombu.Queue`."""
    return getattr(queue, "name", queue)


def _as_options(route: Any) -> Mapping[str, Any]:
    return {"queue": route} if isinstance(route, str) else dict(route)


def _matches(pattern: Any, name: str) -> bool:
    return bool(pattern.match(name)) if isinstance(pattern, re.Pattern) else fnmatchcase(name, pattern)


def _routers(routes: Any) -> Iterator[Any]:
    """Yield each router in `task_routes`, as a list of `(pattern, route)` pairs or as a function."""
    for router in routes if isinstance(routes, list | tuple) else [routes] if routes else ():
        router = pkgutil.resolve_name(router) if isinstance(router, str) else router
        if isinstance(router, Mapping | list | tuple):
            yield list(router.items() if isinstance(router, Mapping) else router)
        elif callable(router) and not isinstance(router, type):
            yield router
        else:
            refuse(f"The router {router!r}", "Write it as a function.")
