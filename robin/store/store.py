"""One Redis and one set of keys."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from robin.errors import KeysMoved
from robin.store.keys import Keys
from robin.store.redis.connection import Command, Connection
from robin.store.redis.key_waiters import KeyWaiters
from robin.store.redis.key_watcher import KeyWatcher
from robin.store.redis.pool import Pool
from robin.store.redis.settings import StoreSettings
from robin.store.redis.topology import Topology
from robin.store.scripts import Scripts

T = TypeVar("T")
_FOLLOW_GAP = 0.05


class Store:
    takes_servers = True

    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self.topology = Topology(settings)
        self.keys = Keys.under(settings.key_prefix, settings.internal_key_prefix)
        self.scripts = Scripts(self.keys)
        self.pool = Pool(self.topology, settings.pool_size, settings.pool_timeout, settings.idle_timeout)
        self._waiters: dict[int, KeyWaiters] = {}  # by process, as a fork leaves the thread behind

    def connect(self) -> Connection:
        """A connection outside the pool, which no job can keep from its owner."""
        return Connection(self.topology)

    def watch(self) -> KeyWatcher:
        return KeyWatcher(self.topology)

    def waiters(self) -> KeyWaiters:
        return self._waiters.setdefault(os.getpid(), KeyWaiters(self.topology))

    def run(self, script: str, arguments: Sequence[str | bytes | int | float] = ()) -> Any:
        """Run a script on a pooled connection."""
        connection = self.pool.take()
        try:
            return self.scripts.run(connection, script, arguments)
        except KeysMoved as moved:
            return self._follow(moved, lambda: self.scripts.run(connection, script, arguments))
        finally:
            self.pool.give(connection)

    def read(self, commands: Sequence[Command]) -> list[Any]:
        """Make one round trip of commands that change nothing, on a pooled connection."""
        connection = self.pool.take()

        def attempt() -> list[Any]:
            return [connection.checked(reply) for reply in connection.pipeline(commands)] if commands else []

        try:
            return attempt()
        except KeysMoved as moved:
            return self._follow(moved, attempt)
        finally:
            self.pool.give(connection)

    def _follow(self, moved: KeysMoved, attempt: Callable[[], T]) -> T:
        """Redis said that it did nothing, so trying again is harmless. A slot takes a while to move."""
        give_up = time.monotonic() + self.settings.connect_timeout
        while self.topology.moves and time.monotonic() < give_up:
            try:
                return attempt()
            except KeysMoved as again:
                moved = again
                time.sleep(_FOLLOW_GAP)
        raise moved
