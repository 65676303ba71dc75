"""What the data API needs from its app."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from robin.client.registry import Registry
from robin.hooks import Hooks
from robin.store.store import Store

T = TypeVar("T")


class DataContext(NamedTuple):
    """The parts of an app that the data API uses.

    Attributes:
        store: Returns the store to read. It is a function because the app's Redis settings can change.
        registry: The app's jobs, for checking new arguments in `Entry.retry`.
        hooks: The app's handlers, which are called when a job is killed.
        is_one_partition: Whether `store` stands for that partition alone, and not for all of its store's.
    """

    store: Callable[[], Store]
    registry: Registry
    hooks: Hooks
    is_one_partition: bool = False

    def on(self, store: Store) -> "DataContext":
        """Return a context that always uses `store`."""
        return DataContext(lambda: store, self.registry, self.hooks)

    def only(self, partition: Store) -> "DataContext":
        """Return a context that reads and changes one partition, and none of the others."""
        return DataContext(lambda: partition, self.registry, self.hooks, is_one_partition=True)

    @property
    def is_spread(self) -> bool:
        """Whether it stands for several partitions."""
        return not self.is_one_partition and self.store().is_partitioned

    def for_id(self, id: str) -> "DataContext":
        """Return the context of the partition that has a job."""
        return self.only(self.store().partitions.for_id(id)) if self.is_spread else self

    def within(self, partition: Store) -> "DataContext":
        """Return the context of one of the partitions that this one stands for."""
        return self.only(partition) if self.is_spread else self

    def read_all(self, read: Callable[[Store], T]) -> dict[Store, T]:
        """Call `read`, which must be brief, with each partition that answers. See `robin.store.all_partitions`."""
        from robin.store.all_partitions import read_all

        store = self.store()
        return {store: read(store)} if self.is_one_partition else read_all(store, read)

    def answering(self) -> "list[DataContext]":
        """Return the context of each partition that answers now, for a long read."""
        from robin.store.all_partitions import answering

        return list(map(self.only, answering(self.store()))) if self.is_spread else [self]

    def current(self) -> "DataContext":
        """Return a context for the shard of the enclosing `app.via` block, which it keeps after the block ends."""
        return self.on(store) if (store := self.registry.client.via.get()) else self
