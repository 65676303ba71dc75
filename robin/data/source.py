"""What the data API needs from its app."""

from collections.abc import Callable
from dataclasses import dataclass

from robin.hooks import Hooks
from robin.jobs.registry import Registry
from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class Source:
    store: Callable[[], Store]
    registry: Registry
    hooks: Hooks
