"""`app.cron`: declares entries, and reads and steers them, with or without the code that declared them."""

import time
from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from datetime import datetime, tzinfo
from typing import Any, Protocol, Unpack

from robin.client.handle import Handle
from robin.client.job import BaseJob
from robin.client.job_class import JobClass
from robin.client.prepared import Call
from robin.data.context import DataContext
from robin.data.processes import Process, processes
from robin.errors import ConfigError
from robin.features.cron import storage
from robin.features.cron.schedule import Schedule, zone_of
from robin.features.cron.storage import CronRun, EntrySummary
from robin.features.cron.table import CheckedEntry, CronTable, EntryDeclaration
from robin.jobs.options import CommonOptions
from robin.model import validators
from robin.model.text import quoted
from robin.store import heartbeat
from robin.store.shards import Shard
from robin.store.store import Store


class DjangoTask(Protocol):
    """One of `django.tasks`."""

    @property
    def module_path(self) -> str: ...


def servers_by_version(store: Store) -> dict[str, Process]:
    """A live server for each version of an entry that one has."""
    live = sorted(processes(store), key=lambda process: process.state == "running")
    return {version: process for process in live for version in process.info.get("cron", ())}


class CronEntry:
    def __init__(self, table: CronTable, store: Store, summary: EntrySummary, planned: CheckedEntry | None) -> None:
        self.name = summary.name
        self.expression = summary.expression
        self.tz = summary.tz
        self.job = summary.job
        self.queue = summary.queue
        self.description = summary.description
        self._version = summary.version
        self._planned = planned
        self._table = table
        self._store = store

    @property
    def paused(self) -> bool:
        return storage.is_paused(self._store, self.name)

    def next_runs(self, count: int = 5) -> list[datetime]:
        """In its own time zone, whether or not it is paused."""
        schedule, runs, moment = Schedule(self.expression, zone_of(self.tz)[1]), [], time.time()
        for _ in range(validators.integer(0, 10_000)("count", count)):
            moment = schedule.after(moment)
            runs.append(datetime.fromtimestamp(moment, schedule.zone))
        return runs

    def history(self) -> list[CronRun]:
        """Its last 100 pushes, from the newest."""
        return storage.history(self._store, self.name)

    def pause(self) -> None:
        """Skip its ticks, through deploys too, until it is resumed."""
        storage.set_paused(self._store, self.name, True)

    def resume(self) -> None:
        storage.set_paused(self._store, self.name, False)

    def run(self) -> Handle[Any] | None:
        """Push its job now, even if it is paused. Without its code, this asks a server to, and returns None."""
        if self._planned:
            return self._table.fire(self._planned, None, self._store)
        server = servers_by_version(self._store).get(self._version)
        if not (server and heartbeat.send_command(self._store, server.identity, f"CRON {self.name}")):
            raise ConfigError(f"No running server has the cron entry {quoted(self.name)}. Start one, or load its app.")
        return None

    def __repr__(self) -> str:
        return f"<CronEntry {self.name!r} {self.expression!r}>"


class Cron(Mapping[str, CronEntry]):
    """By name: this app's entries, and those of the live servers or, if there is none, of the last."""

    def __init__(self, data: DataContext, table: CronTable) -> None:
        self._data = data
        self._table = table

    def register(
        self,
        expression: str,
        job: BaseJob[..., Any] | Call[Any] | type[JobClass] | DjangoTask | str,
        /,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        tz: str | tzinfo | None = None,
        name: str | None = None,
        description: str = "",
        shard: Shard | str | None = None,
        **options: Unpack[CommonOptions],
    ) -> None:
        """Declare an entry, before a server starts. Nothing is checked until `verify`, which a server's boot calls."""
        given = {**options, "shard": shard} if shard else options
        self._table.declared.append(EntryDeclaration(expression, job, tz, name, description, args, kwargs, given))

    def verify(self) -> None:
        """Raise one `ConfigError` that lists every problem with this app's entries. It needs no Redis."""
        self._table.check()

    def __getitem__(self, name: str) -> CronEntry:
        return self._entries()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    def values(self) -> ValuesView[CronEntry]:
        return self._entries().values()

    def items(self) -> ItemsView[str, CronEntry]:
        return self._entries().items()

    def _entries(self) -> dict[str, CronEntry]:
        store = self._data.current().store()
        live = servers_by_version(store)
        any_server = bool(live or processes(store))
        found = {
            each.name: CronEntry(self._table, store, each, None)
            for each in storage.announced(store)
            if each.version in live or not any_server
        }
        found |= {
            name: CronEntry(self._table, store, each.summary, each) for name, each in self._table.on(store).items()
        }
        return dict(sorted(found.items()))
