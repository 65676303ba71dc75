"""One Redis and one set of keys."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from robin.errors import KeysMoved
from robin.store.keys import Keys
from robin.store.redis.connection import Command, Link
from robin.store.redis.key_waiters import Waiters
from robin.store.redis.key_watcher import Watch
from robin.store.redis.pool import Pool
from robin.store.redis.settings import StoreSettings
from robin.store.redis.topology import Endpoint
from robin.store.scripts import Scripts

T = TypeVar("T")
_FOLLOW_GAP = 0.05


class Store:
    takes_servers = True

    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self.endpoint = Endpoint(settings)
        self.keys = Keys.under(settings.key_prefix, settings.internal_key_prefix)
        self.scripts = Scripts(self.keys)
        self.pool = Pool(self.endpoint, settings.pool_size, settings.pool_timeout, settings.idle_timeout)
        self._waiters: dict[int, Waiters] = {}  # by process, as a fork leaves the thread behind

    def link(self) -> Link:
        """A connection outside the pool, which no job can keep from its owner."""
        return Link(self.endpoint)

    def watch(self) -> Watch:
        return Watch(self.endpoint)

    def waiters(self) -> Waiters:
        return self._waiters.setdefault(os.getpid(), Waiters(self.endpoint))

    def run(self, script: str, arguments: Sequence[str | bytes | int | float] = ()) -> Any:
        """Run a script on a pooled connection."""
        link = self.pool.take()
        try:
            return self.scripts.run(link, script, arguments)
        except KeysMoved as moved:
            return self._follow(moved, lambda: self.scripts.run(link, script, arguments))
        finally:
            self.pool.give(link)

    def read(self, commands: Sequence[Command]) -> list[Any]:
        """Make one round trip of commands that change nothing, on a pooled connection."""
        link = self.pool.take()

        def attempt() -> list[Any]:
            return [link.checked(reply) for reply in link.pipeline(commands)] if commands else []

        try:
            return attempt()
        except KeysMoved as moved:
            return self._follow(moved, attempt)
        finally:
            self.pool.give(link)

    def _follow(self, moved: KeysMoved, attempt: Callable[[], T]) -> T:
        """Redis said that it did nothing, so trying again is harmless. A slot takes a while to move."""
        give_up = time.monotonic() + self.settings.connect_timeout
        while self.endpoint.moves and time.monotonic() < give_up:
            try:
                return attempt()
            except KeysMoved as again:
                moved = again
                time.sleep(_FOLLOW_GAP)
        raise moved
