"""Keeps alive a process's holds on the batches that it is adding to. Those of a dead process lapse."""

import os
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress

from robin.config import Config
from robin.errors import StoreError
from robin.features.batches import storage
from robin.store.store import Store


class LeaseRenewer:
    """One thread serves them all, and lives only while there are any."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._by_process: dict[
            tuple[int, Store], _RenewerState
        ] = {}  # a fork leaves the thread, and the blocks, behind

    def keep(self, store: Store, hold: str) -> "BatchLease":
        keeper = self._by_process.setdefault((os.getpid(), store), _RenewerState())
        with keeper.changed:
            if not keeper.running:
                threading.Thread(target=self._renew, args=[store, keeper], name="robin-batches", daemon=True).start()
                keeper.running = True
            keeper.holds.add(hold)
        return BatchLease(lambda: self._discard(store, hold))

    def _discard(self, store: Store, hold: str) -> None:
        if keeper := self._by_process.get((os.getpid(), store)):
            with keeper.changed:
                keeper.holds.discard(hold)
                keeper.changed.notify()

    def _renew(self, store: Store, keeper: "_RenewerState") -> None:
        config, connection = self._config, store.connect()
        while True:
            with keeper.changed:
                if keeper.changed.wait_for(lambda: not keeper.holds, config.heartbeat_interval):
                    keeper.running = False
                    return connection.close()
                holds = list(keeper.holds)
            with suppress(StoreError):  # after an outage, the leader allows a few intervals for this
                storage.renew(store, connection, holds, config.heartbeat_ttl)


class BatchLease:
    """The receipt of a batch's closing. That may wait for a commit, so the hold is kept until it is sent or dropped."""

    def __init__(self, discard: Callable[[], None]) -> None:
        self.end = weakref.finalize(self, discard)

    def __call__(self, undone: Mapping[str, str]) -> None:
        self.end()


class _RenewerState:
    def __init__(self) -> None:
        self.holds: set[str] = set()
        self.running = False
        self.changed = threading.Condition()
