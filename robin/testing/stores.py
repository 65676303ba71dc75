"""The in-memory stores that take the place of an app's real ones in a test, and the clock that they share."""

import threading
from collections.abc import Callable

from robin.features.cron.table import CronTable
from robin.features.workflows import storage as workflow_storage
from robin.store.store import Store
from robin.testing.cron_ticks import CronTicks
from robin.testing.drainer import promote
from robin.testing.memory import MemoryStore


class MemoryStores:
    """One `MemoryStore` for each shard that a test has used. Each is given `on_push` and `on_wait`."""

    def __init__(self, on_push: Callable[[], None], on_wait: Callable[[], None]) -> None:
        self._on_push = on_push
        self._on_wait = on_wait
        self._stores: dict[Store, MemoryStore] = {}  # The replacement for each real store.
        self._clock_offset = 0.0  # The total number of seconds by which the clock has been moved.
        self._lock = threading.Lock()

    def all(self) -> list[MemoryStore]:
        """Return the stores that exist now. A job may add one, by pushing to another shard."""
        return list(self._stores.values())

    def in_place_of(self, real_store: Store) -> MemoryStore:
        """Return the in-memory replacement for a real store, creating it on first use."""
        with self._lock:
            if real_store not in self._stores:
                self._stores[real_store] = MemoryStore(
                    real_store.settings,
                    real_store.lua_folders,
                    self._on_push,
                    self._on_wait,
                    self._advance_clocks,
                )
                self._stores[real_store].advance_clock(self._clock_offset)
            return self._stores[real_store]

    def advance(self, seconds: float, own_store: MemoryStore, cron_table: CronTable) -> None:
        """Move the clock forward, stopping at each cron tick on the way to enqueue its job."""
        final_offset = self._clock_offset + seconds
        cron = CronTicks(cron_table, self._stores.values(), own_store.now(), seconds)
        while (tick := cron.next_tick()) is not None:
            self._advance_through_timers(tick - own_store.now() + 1e-5)  # so that no rounding leaves it short
            cron.push_due(tick)
        self._advance_through_timers(final_offset - self._clock_offset)

    def _advance_through_timers(self, seconds: float) -> None:
        """Stop at each sleep or timeout of a workflow, since another may start from that moment."""
        final_offset = self._clock_offset + seconds
        while True:
            stores = self.all()
            waits = [due - store.now() for store in stores if (due := workflow_storage.next_timer(store)) is not None]
            if not waits or (wait := min(waits) + 1e-3) >= final_offset - self._clock_offset:
                break
            self._advance_clocks(wait)
        self._advance_clocks(final_offset - self._clock_offset)

    def _advance_clocks(self, seconds: float) -> None:
        """Move every store's clock forward, and enqueue the scheduled jobs and retries that become due."""
        self._clock_offset += (seconds := max(0.0, seconds))
        for store in self.all():
            store.advance_clock(seconds)
            promote(store)
