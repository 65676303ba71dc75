"""Cron entries in Redis. A *tick* is a time at which an entry is due, and one process *claims* each."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

import orjson

from robin.store.push import PushPart, decode_rejected, encode_parts
from robin.store.scripts import LuaFolder
from robin.store.store import Store


class CronKey(StrEnum):
    cron = "cron"  # each version of each entry
    cron_ticks = "cron_ticks"  # each entry's last claimed tick
    cron_paused = "cron_paused"
    cron_history = "cron_history:"  # + an entry's name
    cron_watch = "cron_watch"  # for each set of entries, since when servers have been watching it


_LONGEST_GAP_IN_A_WATCH = 3.0  # a server that lives longer than this has watched for long enough by itself

LUA = LuaFolder("robin.features.cron", CronKey)


@dataclass(frozen=True, slots=True)
class EntrySummary:
    """What Redis stores about an entry, for display. Its arguments may be secret, so they are left out."""

    name: str
    expression: str
    tz: str
    job: str
    queue: str
    description: str

    @property
    def version(self) -> str:
        """Identifies the entry and its schedule. During a deploy, one name may have two versions."""
        return f"{self.name}\n{self.expression}\n{self.tz}"


@dataclass(frozen=True, slots=True)
class CronRun:
    """One time that a cron entry fired.

    Attributes:
        at: When it fired.
        tick: The scheduled time that it fired for, or None for a manual run.
        jid: The job's id, or None if uniqueness or a middleware stopped the push.
    """

    at: datetime
    tick: datetime | None
    jid: str | None


class EntryStates(NamedTuple):
    now: float  # by Redis's clock
    watched_since: float  # by servers with the same entries, even if each of them lived only for a moment
    unclaimed_after: list[float | None]  # for each entry, the time after which no tick is claimed; None if paused


def announce(store: Store, entries: Sequence[EntrySummary], *, first: bool) -> EntryStates:
    """Register a server's entries, and read their states. `first` says that this is the server's first call."""
    args = [part for entry in entries for part in (entry.version, orjson.dumps(entry))]
    digest = hashlib.sha256(orjson.dumps(sorted(entry.version for entry in entries))).hexdigest()[:16]
    now, since, states = store.run("cron_announce", [int(first), digest, _LONGEST_GAP_IN_A_WATCH, *args])
    return EntryStates(float(now), float(since), [None if paused else float(after) for after, paused in states])


def claim(store: Store, name: str, tick: int | None, jid: str, parts: Iterable[PushPart]) -> dict[str, str] | None:
    """Claim a tick and push its job, in one step. `tick` is None for a manual run.

    Returns what the push rejected, as `push` does. Returns None, and pushes nothing, if the tick is already claimed or
    still in the future, or if the entry is paused.
    """
    reply = store.run("cron_claim", [name, tick or "", jid, *encode_parts(parts)])
    return None if reply == 0 else decode_rejected(reply)


def announced(store: Store) -> list[EntrySummary]:
    """Every version that servers have announced, from the oldest."""
    records = sorted(value.split(b" ", 2) for value in store.read([("HVALS", store.keys.of(CronKey.cron))])[0])
    names = [field.name for field in fields(EntrySummary)]
    return [EntrySummary(*map(orjson.loads(description).get, names)) for _, _, description in records]


def set_paused(store: Store, name: str, paused: bool) -> None:
    store.run("cron_pause", [name, int(paused)])


def is_paused(store: Store, name: str) -> bool:
    return bool(store.read([("SISMEMBER", store.keys.of(CronKey.cron_paused), name)])[0])


def history(store: Store, name: str) -> list[CronRun]:
    """An entry's last runs, from the newest."""
    lines = store.read([("LRANGE", store.keys.of(CronKey.cron_history) + name.encode(), 0, -1)])[0]
    return [
        CronRun(_as_datetime(at), _as_datetime(tick) if tick else None, jid or None)
        for at, tick, jid in (line.decode().split(" ", 2) for line in lines)
    ]


def sweep(store: Store, live_versions: Iterable[str]) -> None:
    """Delete the versions that no server had at this sweep or the previous one."""
    store.run("cron_sweep", list(live_versions))


def _as_datetime(seconds: str) -> datetime:
    return datetime.fromtimestamp(float(seconds), UTC)
