"""Renews this process's holds on batches.

A *hold* keeps a batch from completing while jobs are being added to it. If its process dies, the hold expires
after `heartbeat_ttl`, and the batch counts as abandoned.
"""

import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress

from robin.config import Config
from robin.errors import StoreError
from robin.features.batches import storage
from robin.store.store import Store
from robin.system.fork_safety import PerProcess
from robin.system.service import start_thread


class _RenewerState:
    """The holds of one process in one store."""

    def __init__(self) -> None:
        self.holds: set[str] = set()
        self.thread_running = False
        self.changed = threading.Condition()


class HoldKeepAlive:
    """Keeps one hold renewed until `end` is called, or until nothing refers to this object.

    It is also the reply callback of the request that releases the hold. That request may wait for a commit, so the
    hold is renewed until the request has been sent, or has been dropped by a rollback.
    """

    def __init__(self, stop_renewing: Callable[[], None]) -> None:
        self.end = weakref.finalize(self, stop_renewing)

    def __call__(self, rejected: Mapping[str, str]) -> None:
        """Stop renewing, because the release has reached Redis."""
        self.end()


class HoldRenewer:
    """One thread for each store renews all the holds there. It lives only while there are any."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._states = PerProcess(dict[Store, _RenewerState])

    def keep(self, store: Store, hold: str) -> HoldKeepAlive:
        """Start to renew a hold."""
        state = self._states.get().setdefault(store, _RenewerState())
        with state.changed:
            if not state.thread_running:
                start_thread("batch-leases", lambda: self._renew(store, state))
                state.thread_running = True
            state.holds.add(hold)
        return HoldKeepAlive(lambda: self._stop_renewing(store, hold))

    def _stop_renewing(self, store: Store, hold: str) -> None:
        if state := self._states.get().get(store):
            with state.changed:
                state.holds.discard(hold)
                state.changed.notify()

    def _renew(self, store: Store, state: _RenewerState) -> None:
        config, connection = self._config, store.connect()
        while True:
            with state.changed:
                if state.changed.wait_for(lambda: not state.holds, config.heartbeat_interval):
                    state.thread_running = False
                    return connection.close()
                holds = list(state.holds)
            with suppress(StoreError):  # after an outage, the leader allows a few intervals for this
                storage.renew(store, connection, holds, config.heartbeat_ttl)
