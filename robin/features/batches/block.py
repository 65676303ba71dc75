"""One `with` block in which jobs are added to a batch."""

import os
from collections.abc import Mapping
from contextlib import suppress

from robin.client.client import Client
from robin.client.request import Groups, PushRequest, ReplyCallback
from robin.client.scope import Block, open_block
from robin.errors import BatchError, StoreError
from robin.features.batches.leases import BatchLease, LeaseRenewer
from robin.features.batches.storage import hold_operation, release_operation
from robin.model.context import running
from robin.model.text import quoted
from robin.store.store import Store


class BatchBlock:
    """`enter` and `leave` change the caller's context. `begin` and `end` talk to Redis, on any thread.

    A hold keeps the batch from completing meanwhile. One of the batch's own jobs needs none: it is pending itself.
    """

    def __init__(
        self, batch: object, bid: str, client: Client, store: Store, holds: LeaseRenewer, *, held: bool, atomic: bool
    ) -> None:
        self.batch = batch
        self.hold = f"{bid} {os.urandom(6).hex()}" if held else None
        self._release: Groups = [release_operation(bid, self.hold or "", False)]
        self._bid = bid
        self._client = client
        self._store = store
        self._holds = holds
        self._together = client.together() if atomic else None

    def enter(self) -> None:
        if self._together:
            self._together.__enter__()
        self._block = Block(self._client, self._store, self._bid, open_block.get(), self, self._abandon)
        self._via = self._client.via.set(self._store)
        open_block.set(self._block)
        self._keeping = self._holds.keep(self._store, self.hold) if self.hold else None

    def begin(self, first: Groups) -> None:
        """`first` makes the batch, if it is new."""
        if self.hold:
            taking = hold_operation(self._bid, self.hold, self._client.config.heartbeat_ttl)
            self._client.send(self._parcel([*first, taking]))

    def leave(self) -> None:
        self._block.pid = None
        open_block.set(self._block.outer)
        self._client.via.reset(self._via)
        if self._together:
            self._together.close()

    def end(self, *, raised: bool) -> None:
        keeping, self._keeping = self._keeping, None
        if keeping is None:
            return
        try:
            self._close(keeping, raised)
        except BaseException:
            keeping.end()
            raise

    def give_up(self) -> None:
        """For a block that could not begin."""
        self.leave()
        if self._keeping:
            self._keeping.end()

    def _close(self, keeping: BatchLease, raised: bool) -> None:
        release = self._release
        if raised:
            keeping.end()
        if raised and self._together:
            return
        if raised:
            self._abandon()
            if job := running.get():
                job._abandoned += (self._bid,)
            with suppress(StoreError):  # the block's own error matters more, and the hold lapses by itself
                self._client.send(self._parcel(release))
        elif held := self._together:
            held.add(self._parcel(release, keeping))
            held.send()
        else:
            self._client.send(self._parcel(release, keeping, self._check_released))

    def _parcel(self, groups: Groups, *receipts: ReplyCallback) -> PushRequest:
        return PushRequest(self._store, groups, list(receipts), of_batch=True)

    def _abandon(self) -> None:
        """For a block that raised, and for a deferred push that fails after its block has ended."""
        self._release[0] = release_operation(self._bid, self.hold or "", True)

    def _check_released(self, undone: Mapping[str, str]) -> None:
        if self.hold in undone:
            raise BatchError(
                f"The batch {quoted(self._bid)} was taken to be abandoned, as Redis heard nothing from this process "
                f"for heartbeat_ttl ({self._client.config.heartbeat_ttl:g} s). Its jobs run, but it can't succeed."
            )
