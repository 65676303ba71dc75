"""What the data API needs from its app."""

from collections.abc import Callable
from dataclasses import dataclass

from robin.client.registry import Registry
from robin.hooks import Hooks
from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class DataContext:
    store: Callable[[], Store]
    registry: Registry
    hooks: Hooks

    def on(self, store: Store) -> "DataContext":
        return DataContext(lambda: store, self.registry, self.hooks)

    def current(self) -> "DataContext":
        """For the shard that this code is using now, which what is read through it then stays with."""
        return self.on(store) if (store := self.registry.client.via.get()) else self
