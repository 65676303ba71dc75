"""Pushing: from a job's arguments to one round trip."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeAlias

from robin.client.buffer import USUAL_SIZE, PushBuffer
from robin.client.deferred import Deferred
from robin.client.handle import Handle, Tracker
from robin.client.request import CommitFlag, PushRequest
from robin.client.scope import innermost, open_block
from robin.client.template import PushTemplate
from robin.client.together import Together
from robin.config import Config
from robin.errors import BatchError
from robin.features.batches.storage import join_operation
from robin.hooks import Hooks
from robin.jobs import options
from robin.jobs.definition import Definition
from robin.jobs.middleware import Chain, around
from robin.jobs.serialization import encode
from robin.model.context import RunningJob, running
from robin.model.payload import Payload
from robin.store.push import push_one
from robin.store.scripts import LuaFolder
from robin.store.shards import Stores
from robin.store.store import Store

OnTerms: TypeAlias = Callable[[PushTemplate, Payload, Config], bytes]
"""Encodes a job that is unique, debounced or encrypted."""


class Client:
    def __init__(
        self, config: Config, hooks: Hooks, tracker: Tracker, on_terms: OnTerms, lua_folders: Sequence[LuaFolder]
    ) -> None:
        self.config = config
        self.stores = Stores(config, lua_folders)
        self.client_middleware: Chain[Payload] = Chain("client", "payload")
        self.server_middleware: Chain[RunningJob] = Chain("server", "job")
        self.via: ContextVar[Store | None] = ContextVar("robin.via", default=None)
        self.witness: Callable[[], CommitFlag | None] = lambda: None
        self._hooks = hooks
        self._tracker = tracker
        self._on_terms = on_terms
        self._held: ContextVar[Together | None] = ContextVar("robin.together", default=None)
        self._outboxes: dict[tuple[int, Store], PushBuffer] = {}  # by process, so that a fork starts with none
        self.reset()

    def reset(self) -> None:
        """Read `job_defaults` and `jid_index` anew."""
        self._defaults = options.check(self.config.job_defaults, options.COMMON_OPTIONS)
        self._routes: dict[Definition, PushTemplate] = {}

    def options_of(self, definition: Definition | None) -> dict[str, Any]:
        return {**options.DEFAULTS, **self._defaults, **(definition.options if definition else {})}

    def route(self, job: Definition | str, overrides: Mapping[str, Any]) -> PushTemplate:
        """The route for a job, or for the bare name of one that is defined elsewhere."""
        if overrides or isinstance(job, str):
            return PushTemplate.of(
                job, self.options_of(None if isinstance(job, str) else job), overrides, self._tracker, self.config
            )
        if (route := self._routes.get(job)) is None:
            route = self._routes[job] = PushTemplate.of(
                job, self.options_of(job), overrides, self._tracker, self.config
            )
        return route

    def store(self) -> Store:
        """The one that this code is using now."""
        return self.via.get() or self.stores.own()

    @contextmanager
    def using(self, store: Store) -> Iterator[None]:
        token = self.via.set(store)
        try:
            yield
        finally:
            self.via.reset(token)

    def store_for(self, route: PushTemplate) -> Store:
        return self.store() if route.shard is None else self.stores.store_of(route.shard)

    def bid_for(self, store: Store) -> str:
        """The batch that a push joins, or ""."""
        if (block := innermost(self)) and block.store is not store:
            raise BatchError("A batch and its jobs must be on one shard. Make the batch inside app.via(shard).")
        return block.bid if block else ""

    def push(
        self, route: PushTemplate, args: Sequence[Any], kwargs: Mapping[str, Any] | None, jid: str = ""
    ) -> Handle[Any]:
        payload, origin = route.payload(jid or os.urandom(12).hex(), args, kwargs, self.config), route.origin
        if route.shard is None and self.via.get() is None and not self.stores.test_override:
            store = self.stores.own()
        else:
            store = self.store_for(route)
            origin = replace(origin, tracker=origin.tracker.on(store))
        handle: Handle[Any] = Handle(payload["jid"], False, origin)
        if open_block.get() and (bid := self.bid_for(store)):
            payload["bid"] = bid
        if self.client_middleware.layers:
            self.intercept(route, payload, lambda final: self._deliver(store, final, payload, handle))
        else:
            self._deliver(store, route, payload, handle)
        return handle

    def encode(self, route: PushTemplate, payload: Payload) -> bytes:
        return self._on_terms(route, payload, self.config) if route.terms else encode(payload, self.config)

    def intercept(self, route: PushTemplate, payload: Payload, deliver: Callable[[PushTemplate], object]) -> None:
        """Run the client middleware around `deliver`, which is given the final route."""
        payload["args"] = list(payload["args"])
        for name in {"kwargs", "tags", "backoff", "retry_on"} & payload.keys():
            payload[name] = payload[name] and payload[name].copy()  # the next push shares these
        around(self.client_middleware.layers, payload, lambda: deliver(route.following(payload)))

    def together(self) -> Together:
        return Together(self._held, self.send, self.witness)

    def send(self, parcel: PushRequest) -> None:
        """Push now, or at the end of the `together` block that this is in, or when the deferrer says."""
        held = self._held.get()
        # A task or a fork that began inside a block may outlive it, and then pushes on its own.
        while held is not None and held.pid != os.getpid():
            held = held.outer
        if held is not None:
            held.add(parcel)
        elif parcel.groups:
            deferrer = self.config.push_deferrer
            if not (deferrer and deferrer(parcel.payloads(), self.deferred(parcel))):
                self._dispatch(parcel)

    def collect(self, push: Callable[[], Handle[Any]]) -> tuple[Handle[Any], Together]:
        """Make a push and send nothing, for a script that does more in the same step."""
        held = self.together()
        held.__enter__()
        try:
            return push(), held
        finally:
            held.close()

    def deferred(self, parcel: PushRequest) -> Deferred:
        return Deferred(parcel, innermost(self), self._dispatch)

    def _dispatch(self, parcel: PushRequest) -> None:
        if parcel.doubts:
            parcel.drop_rolled_back()
        if not parcel.groups:
            return None
        # Memory is no place for a job's pushes, as it would be acknowledged without them, or for a part of a batch.
        if not (size := self.config.reliable_push) or parcel.of_batch or running.get():
            return parcel.send()
        owner = os.getpid(), parcel.store
        outbox = self._outboxes.get(owner) or self._outboxes.setdefault(owner, PushBuffer(self._hooks))
        return outbox.send(parcel, USUAL_SIZE if size is True else size)

    def _deliver(self, store: Store, route: PushTemplate, payload: Payload, handle: Handle[Any]) -> None:
        body, handle.jid, config = self.encode(route, payload), payload["jid"], self.config
        plain = route.wait is None and route.at is None and not route.terms and "bid" not in payload
        if plain and self._held.get() is None and not (config.reliable_push or config.push_deferrer):
            push_one(store, route.lane, body)
            handle.pushed = True
            return
        joining = (join_operation(payload["bid"], [handle.jid]),) if "bid" in payload and not route.terms else ()
        self.send(PushRequest(store, [route.group([body]), *joining], [handle._receive], "bid" in payload))
