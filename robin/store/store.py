"""One Redis and one set of keys."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from robin.config import Config
from robin.store import address
from robin.store.keys import Keys
from robin.store.link import Command, Endpoint, Link
from robin.store.pool import Pool
from robin.store.scripts import Scripts
from robin.store.waiters import Waiters
from robin.store.watch import Watch


@dataclass(frozen=True, slots=True)
class StoreSettings:
    """The settings that a store needs. They are plain JSON, so a process without the app can be given them."""

    url: str = field(repr=False)
    key_prefix: str
    internal_key_prefix: str | None
    pool_size: int | None
    pool_timeout: float
    connect_timeout: float
    read_timeout: float
    max_recoveries: int

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "StoreSettings":
        """Pick them out of an app's settings. One that an earlier release did not have takes its default."""
        given = {**vars(Config()), **settings}
        return cls(**{each.name: given[each.name] for each in fields(cls)})


OF_STORE = frozenset(each.name for each in fields(StoreSettings))


class Store:
    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self.endpoint = Endpoint(address.parse(settings.url), settings.connect_timeout, settings.read_timeout)
        self.keys = Keys.under(settings.key_prefix, settings.internal_key_prefix)
        self.scripts = Scripts(self.keys)
        self.pool = Pool(self.endpoint, settings.pool_size, settings.pool_timeout)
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
        finally:
            self.pool.give(link)

    def read(self, commands: Sequence[Command]) -> list[Any]:
        """Make one round trip of commands that change nothing, on a pooled connection."""
        link = self.pool.take()
        try:
            return [link.checked(reply) for reply in link.pipeline(commands)] if commands else []
        finally:
            self.pool.give(link)
