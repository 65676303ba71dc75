"""What Redis knows of cron entries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime

import orjson

from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class Described:
    """An entry as it is shown. Its arguments may be secret, so they stay in the code."""

    name: str
    expression: str
    tz: str
    job: str
    queue: str
    description: str

    @property
    def version(self) -> str:
        return f"{self.name}\n{self.expression}\n{self.tz}"


@dataclass(frozen=True, slots=True)
class CronRun:
    """`tick` is None for a run at someone's wish, and `jid` if uniqueness or a middleware held the job back."""

    at: datetime
    tick: datetime | None
    jid: str | None


def announce(store: Store, entries: Sequence[Described], *, first: bool) -> tuple[float, list[float | None]]:
    """Redis's time, and for each entry the moment after which its ticks are unclaimed, or None if it is paused."""
    parts = [part for each in entries for part in (each.version, orjson.dumps(each))]
    now, states = store.run("cron_announce", [int(first), *parts])
    return float(now), [None if paused else float(after) for after, paused in states]


def claim(
    store: Store, name: str, tick: int | None, jid: str, groups: Sequence[str | bytes | int | float]
) -> list[bytes] | None:
    """The push's reply, or None if nothing was pushed."""
    reply = store.run("cron_claim", [name, tick or "", jid, *groups])
    return None if reply == 0 else list(reply)


def announced(store: Store) -> list[Described]:
    """From the oldest version to the newest."""
    records = sorted(value.split(b" ", 2) for value in store.read([("HVALS", store.keys.cron)])[0])
    known = [each.name for each in fields(Described)]
    return [Described(*map(orjson.loads(record[2]).get, known)) for record in records]


def set_paused(store: Store, name: str, paused: bool) -> None:
    store.run("cron_pause", [name, int(paused)])


def is_paused(store: Store, name: str) -> bool:
    return bool(store.read([("SISMEMBER", store.keys.cron_paused, name)])[0])


def history(store: Store, name: str) -> list[CronRun]:
    lines = store.read([("LRANGE", store.keys.cron_history + name.encode(), 0, -1)])[0]
    return [
        CronRun(_moment(at), _moment(tick) if tick else None, jid or None)
        for at, tick, jid in (line.decode().split(" ", 2) for line in lines)
    ]


def sweep(store: Store, live: Iterable[str]) -> None:
    store.run("cron_sweep", list(live))


def _moment(seconds: str) -> datetime:
    return datetime.fromtimestamp(float(seconds), UTC)
