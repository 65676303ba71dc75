"""The object through which a batch is filled, read and cancelled."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Concatenate, Literal, ParamSpec, Self, TypeAlias

from robin.client.client import Client
from robin.client.job import BaseJob
from robin.client.request import Groups, PushRequest
from robin.client.scope import innermost, open_block
from robin.client.template import PushTemplate
from robin.errors import BatchError, BatchNotFound, ConfigError, NotInBatch, PoolTimeout, RedisRefused, RedisUnavailable
from robin.features.batches import storage
from robin.features.batches.block import BatchBlock
from robin.features.batches.leases import LeaseRenewer
from robin.features.batches.status import BatchStatus
from robin.model import validators
from robin.model.context import running
from robin.model.text import quoted
from robin.store.store import Store
from robin.system.threads import off_loop

P = ParamSpec("P")
Event: TypeAlias = Literal["success", "complete", "death"]

_event = validators.one_of("success", "complete", "death")


@dataclass(frozen=True, slots=True)
class UnsavedBatch:
    """A batch that is not in Redis yet."""

    description: str
    tags: Sequence[str]
    atomic: bool
    standalone: bool
    callbacks: Groups


class Batch:
    """Jobs that are pushed in its `with` or `async with` block join it."""

    def __init__(
        self, client: Client, store: Store, holds: LeaseRenewer, bid: str, draft: UnsavedBatch | None = None
    ) -> None:
        self.bid = bid
        self._client = client
        self._store = store
        self._holds = holds
        self._draft = draft

    @property
    def aio(self) -> "AsyncBatch":
        """The methods that wait for Redis, to await."""
        return AsyncBatch(self)

    def on(
        self, event: Event, job: BaseJob[Concatenate[BatchStatus, P], Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Have `job(status, *args, **kwargs)` enqueued, once, when the event happens, or now if it has."""
        event = _event("A batch's event", event)
        if not isinstance(job, BaseJob):
            raise ConfigError(
                "A batch's callback must be a job that is a function, and takes the batch's status first."
            )
        client = self._client
        # Nothing may hold a callback back or replace it.
        route = client.route(job._definition, {**job._overrides, "unique_for": None, "debounce": None})
        if route.shard is not None and client.store_for(route) is not self._store:
            raise BatchError("A batch and its callbacks must be on one shard.")
        payload = route.payload(os.urandom(12).hex(), [None, *args], kwargs, client.config)

        def deliver(final: PushTemplate) -> None:
            callback = storage.callback_operation(self.bid, event, final.group([client.encode(final, payload)]))
            if self._draft:
                self._draft.callbacks.append(callback)
            else:
                client.send(PushRequest(self._store, [callback], of_batch=True))

        client.intercept(route, payload, deliver)

    def status(self) -> BatchStatus:
        if (record := storage.statuses(self._store, [self.bid])[0]) is None:
            raise self._not_found()
        return BatchStatus.of(record, lambda: self._store)

    def children(self) -> list["Batch"]:
        """Those that have not expired, from the oldest."""
        store = self._store
        records = storage.listed(store, storage.index_key(store, parent=self.bid), newest_first=False)
        return [Batch(self._client, store, self._holds, record["bid"]) for record in records]

    def cancel(self) -> bool:
        """Have its jobs, and its children's, skipped. Returns False if it had succeeded or been cancelled."""
        if (changed := storage.cancel(self._store, self.bid)) is None:
            raise self._not_found()
        return changed

    def __enter__(self) -> Self:
        filling, begin = self._enter()
        try:
            begin()
        except BaseException:
            filling.give_up()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._leave().end(raised=kind is not None)

    async def __aenter__(self) -> Self:
        filling, begin = self._enter()
        try:
            await off_loop(begin)
        except BaseException:
            filling.give_up()
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        await off_loop(partial(self._leave().end, raised=kind is not None))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Batch) and other.bid == self.bid

    def __hash__(self) -> int:
        return hash(self.bid)

    def __repr__(self) -> str:
        return f"<Batch {self.bid!r}>"

    def _enter(self) -> tuple[BatchBlock, Callable[[], None]]:
        draft, self._draft = self._draft, None
        first = self._creation(draft) if draft else []
        held, atomic = self._of_running_job() != self.bid, bool(draft and draft.atomic)
        filling = BatchBlock(self, self.bid, self._client, self._store, self._holds, held=held, atomic=atomic)
        filling.enter()

        def begin() -> None:
            try:
                filling.begin(first)
            except (RedisUnavailable, RedisRefused, PoolTimeout):
                self._draft = draft  # nothing was stored, so the block can be tried again
                raise

        return filling, begin

    def _leave(self) -> BatchBlock:
        filling = block.owner if (block := open_block.get()) else None
        if not (isinstance(filling, BatchBlock) and filling.batch is self):
            raise BatchError("A batch's block must end in the thread or task that began it, after those inside it.")
        filling.leave()
        return filling

    def _creation(self, draft: UnsavedBatch) -> Groups:
        config, block, own = self._client.config, innermost(self._client), self._of_running_job()
        if block and block.store is not self._store and not draft.standalone:
            raise BatchError("A batch and its children must be on one shard. Give this one standalone=True.")
        parent = None if draft.standalone else block.bid if block else own
        kept = (config.batch_keep_for, max(config.batch_keep_for, config.dead_keep_for))
        creation = storage.create_operation(self.bid, draft.description, draft.tags, parent, parent == own, *kept)
        return [creation, *draft.callbacks]

    def _of_running_job(self) -> str | None:
        batch = job.batch if (job := running.get()) else None
        return batch.bid if batch and batch._store is self._store else None

    def _not_found(self) -> BatchNotFound:
        return BatchNotFound(f"There is no batch {quoted(self.bid)}. It has expired, or its block has not stored it.")


class AsyncBatch:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    async def on(
        self, event: Event, job: BaseJob[Concatenate[BatchStatus, P], Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        await off_loop(lambda: self._batch.on(event, job, *args, **kwargs))

    async def status(self) -> BatchStatus:
        return await off_loop(self._batch.status)

    async def cancel(self) -> bool:
        return await off_loop(self._batch.cancel)


def current_batch() -> Batch:
    """The batch whose block this is in, or else the running job's. Raises `NotInBatch` if there is neither."""
    filling = block.owner if (block := innermost()) else None
    if isinstance(filling, BatchBlock) and isinstance(filling.batch, Batch):
        return filling.batch
    if (job := running.get()) and (batch := job.batch):
        return batch
    raise NotInBatch("This is neither a batch's job nor its with block. In a job, current_job().batch may be None.")
