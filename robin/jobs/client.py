"""Pushing: from a job's arguments to one round trip."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

from robin.config import Config
from robin.context import RunningJob
from robin.jobs import options
from robin.jobs.arguments import encode
from robin.jobs.blocks import innermost, open_block
from robin.jobs.definition import Definition
from robin.jobs.handle import Handle, Tracker
from robin.jobs.middleware import Chain, around
from robin.jobs.route import Route
from robin.payload import Payload
from robin.store.batches import step
from robin.store.store import Store
from robin.threads import off_loop

Groups: TypeAlias = list[Any]
"""The push script's arguments: for each group its route's head, how many jobs, and the jobs."""

Receipt: TypeAlias = Callable[[Mapping[str, str]], None]
"""Called once a push is in Redis, with what was not done: such as each duplicate's jid, and its lock's holder."""

OnTerms: TypeAlias = Callable[[Route, Payload, Config], bytes]
"""Encodes a job that is unique, debounced or encrypted."""


class Client:
    def __init__(self, config: Config, store: Callable[[], Store], tracker: Tracker, on_terms: OnTerms) -> None:
        self.config = config
        self.client_middleware: Chain[Payload] = Chain("client", "payload")
        self.server_middleware: Chain[RunningJob] = Chain("server", "job")
        self.store = store
        self._tracker = tracker
        self._on_terms = on_terms
        self._held: ContextVar[Together | None] = ContextVar("robin.together", default=None)
        self.reset()

    def reset(self) -> None:
        """Read `job_defaults` anew."""
        self._defaults = options.check(self.config.job_defaults, options.SHARED)
        self._routes: dict[Definition, Route] = {}

    def options_of(self, definition: Definition | None) -> dict[str, Any]:
        return {**options.DEFAULTS, **self._defaults, **(definition.options if definition else {})}

    def route(self, job: Definition | str, overrides: Mapping[str, Any]) -> Route:
        """The route for a job, or for the bare name of one that is defined elsewhere."""
        if overrides or isinstance(job, str):
            return Route.of(job, self.options_of(None if isinstance(job, str) else job), overrides, self._tracker)
        if (route := self._routes.get(job)) is None:
            route = self._routes[job] = Route.of(job, self.options_of(job), overrides, self._tracker)
        return route

    def push(self, route: Route, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Handle[Any]:
        payload = route.payload(os.urandom(12).hex(), args, kwargs, self.config)
        handle: Handle[Any] = Handle(payload["jid"], False, route.origin)
        if open_block.get() and (block := innermost(self)):
            payload["bid"] = block.bid
        if self.client_middleware.layers:
            self.intercept(route, payload, lambda final: self._deliver(final, payload, handle))
        else:
            self._deliver(route, payload, handle)
        return handle

    def encode(self, route: Route, payload: Payload) -> bytes:
        return self._on_terms(route, payload, self.config) if route.terms else encode(payload, self.config)

    def intercept(self, route: Route, payload: Payload, deliver: Callable[[Route], object]) -> None:
        """Run the client middleware around `deliver`, which is given the final route."""
        payload["args"] = list(payload["args"])
        for name in {"kwargs", "tags", "backoff", "retry_on"} & payload.keys():
            payload[name] = payload[name] and payload[name].copy()  # the next push shares these
        around(self.client_middleware.layers, payload, lambda: deliver(route.following(payload)))

    def send(self, groups: Groups, receipts: Sequence[Receipt]) -> None:
        """Push now, or at the end of the `together` block that this is in."""
        held = self._held.get()
        # A task or a fork that began inside a block may outlive it, and then pushes on its own.
        while held is not None and held.pid != os.getpid():
            held = held.outer
        if held is not None:
            held.groups += groups
            held.receipts += receipts
        elif groups:
            acknowledge(receipts, self.store().run("push", groups))

    def collect(self, push: Callable[[], Handle[Any]]) -> tuple[Handle[Any], "Together"]:
        """Make a push and send nothing, for a script that does more in the same step."""
        held = Together(self)
        held.__enter__()
        try:
            return push(), held
        finally:
            held._close()

    def _deliver(self, route: Route, payload: Payload, handle: Handle[Any]) -> None:
        body, handle.jid = self.encode(route, payload), payload["jid"]
        if "bid" in payload and not route.terms:
            self.send([*route.head(), 1, body, *step("join", payload["bid"], handle.jid)], [handle._receive])
        elif route.wait is None and route.at is None and not route.terms and self._held.get() is None:
            self.store().run("push_one", (route.lane, body))
            handle.pushed = True
        else:
            self.send([*route.head(), 1, body], [handle._receive])


def acknowledge(receipts: Sequence[Receipt], reply: Sequence[bytes]) -> None:
    duplicates = {jid.decode(): holder.decode() for jid, holder in zip(reply[::2], reply[1::2], strict=True)}
    for receipt in receipts:
        receipt(duplicates)


class Together:
    """The pushes of one `with app.together()` or `async with app.together()` block."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def __enter__(self) -> None:
        self.groups: Groups = []
        self.receipts: list[Receipt] = []
        self.pid: int | None = os.getpid()  # None once the block has ended
        self.outer = self._client._held.get()
        self._token = self._client._held.set(self)

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._close()
        if kind is None:
            self._send()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._close()
        if kind is None:
            await off_loop(self._send)

    def _send(self) -> None:
        self._client.send(self.groups, self.receipts)

    def _close(self) -> None:
        self.pid = None
        self._client._held.reset(self._token)
