"""Pushing: from a job's arguments to one round trip."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from robin.config import Config
from robin.jobs import options
from robin.jobs.arguments import encode
from robin.jobs.definition import Definition
from robin.jobs.handle import Handle
from robin.payload import Payload
from robin.store.store import Store

Groups: TypeAlias = list[bytes | int]
"""The push script's arguments: for each group its queue, when, how many jobs, and the jobs."""


@dataclass(frozen=True, slots=True)
class Route:
    """All of a push but its arguments."""

    definition: Definition | None
    template: Payload
    queue: bytes
    wait: float | None
    at: float | None

    def when(self, later: float = 0.0) -> bytes:
        if self.at is not None:
            return b"@%r" % (self.at + later)
        return b"+%r" % ((self.wait or 0.0) + later) if self.wait or later else b""

    def payload(self, jid: str, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Payload:
        if self.definition is not None:
            self.definition.check(len(args), kwargs or ())
        payload = self.template.copy()
        payload["args"] = args
        payload["jid"] = jid
        if kwargs:
            payload["kwargs"] = kwargs
        return payload


@dataclass(slots=True)
class _Held:
    """The pushes of one `together` block."""

    outer: "_Held | None"
    groups: Groups = field(default_factory=list)
    handles: list[Handle[Any]] = field(default_factory=list)
    pid: int = field(default_factory=os.getpid)
    open: bool = True


class Client:
    def __init__(self, config: Config, store: Callable[[], Store]) -> None:
        self.config = config
        self._store = store
        self._held: ContextVar[_Held | None] = ContextVar("robin.together", default=None)
        self.reset()

    def reset(self) -> None:
        """Read `job_defaults` anew."""
        self._defaults = options.check(self.config.job_defaults, options.SHARED)
        self._routes: dict[Definition, Route] = {}

    def options_of(self, definition: Definition | None) -> dict[str, Any]:
        return {**options.DEFAULTS, **self._defaults, **(definition.options if definition else {})}

    def route(self, job: Definition | str, overrides: Mapping[str, Any]) -> Route:
        """The route for a job, or for the bare name of one that is defined elsewhere."""
        if isinstance(job, str):
            return self._make_route(job, None, overrides)
        if overrides:
            return self._make_route(job.name, job, overrides)
        if (route := self._routes.get(job)) is None:
            route = self._routes[job] = self._make_route(job.name, job, overrides)
        return route

    def push(self, route: Route, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Handle[Any]:
        jid = os.urandom(12).hex()
        body = encode(route.payload(jid, args, kwargs), self.config)
        if route.wait is None and route.at is None and self._held.get() is None:
            self._store().run("push_one", (route.queue, body))
            return Handle(jid, True)
        handle: Handle[Any] = Handle(jid, False)
        self.send([route.queue, route.when(), 1, body], [handle])
        return handle

    def send(self, groups: Groups, handles: Sequence[Handle[Any]] = ()) -> None:
        """Push now, or at the end of the `together` block that this is in."""
        held = self._held.get()
        # A task or a fork that began inside a block may outlive it, and then pushes on its own.
        while held is not None and not (held.open and held.pid == os.getpid()):
            held = held.outer
        if held is not None:
            held.groups += groups
            held.handles += handles
        elif groups:
            self._store().run("push", groups)
            for handle in handles:
                handle.pushed = True

    @contextmanager
    def together(self) -> Iterator[None]:
        held = _Held(self._held.get())
        token = self._held.set(held)
        try:
            yield
        finally:
            held.open = False
            self._held.reset(token)
        self.send(held.groups, held.handles)

    def _make_route(self, name: str, definition: Definition | None, overrides: Mapping[str, Any]) -> Route:
        defined = self.options_of(definition)
        # The worker can't read a remote job's options from its own definition, so they travel too.
        carried = {**definition.options, **overrides} if definition and definition.remote else overrides
        template = {"class": name, "args": (), "queue": defined["queue"], "jid": "", "retry": defined["retry"]}
        if defined["tags"]:
            template["tags"] = defined["tags"]
        template.update(options.as_fields(carried))
        if overrides.get("retry") is True and defined["retry"] is not True:
            template["retry"] = options.DEFAULT_RETRIES  # `true` would leave it to the definition
        return Route(definition, template, template["queue"].encode(), overrides.get("wait"), overrides.get("at"))
