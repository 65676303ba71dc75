"""Saved cron entries in Redis. `lua/include/saved_entries.lua` describes their keys."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import orjson

from robin.errors import ConfigError
from robin.features.cron.redis_keys import CronKey
from robin.features.cron.schedule import schedule_of
from robin.features.cron.storage import EntrySummary
from robin.model.text import quoted
from robin.store.clock import redis_time
from robin.store.store import Store

_NAMES_PER_COMMAND = 1000
_MAX_DUE_ENTRIES = 500
_MAX_DUE_BYTES = 2**20


class DueEntry(NamedTuple):
    """A saved entry as the scheduler reads it. Its `summary` and its `call` are JSON."""

    name: str
    state: bytes
    summary: bytes
    call: bytes

    @property
    def tick(self) -> int:
        """Its first tick that nobody has claimed."""
        return _tick_in(self.state)


class DueEntries(NamedTuple):
    now: float  # by Redis's clock
    read_again_at: float | None  # None if no entry is waiting
    entries: list[DueEntry]


def save(store: Store, summary: EntrySummary, call: bytes | None, *, replacing: EntrySummary | None = None) -> None:
    """Store an entry. With `replacing`, it must be that entry now, and a `call` of None keeps the one that it has."""
    text, expected = orjson.dumps(summary), orjson.dumps(replacing) if replacing else b""
    _with_next_tick(
        store,
        summary,
        lambda tick, token: store.run("cron_save", [summary.name, text, call or b"", tick, token, expected]),
    )


def delete(store: Store, name: str) -> bool:
    """Delete an entry, and return whether there was one."""
    return bool(store.run("cron_delete", [name]))


def pause(store: Store, name: str) -> None:
    if store.run("cron_pause_saved", [name]) == b"changed":
        raise deleted_error(name)


def resume(store: Store, name: str) -> None:
    if (summary := find(store, name)) is None:
        raise deleted_error(name)
    text = orjson.dumps(summary)
    _with_next_tick(store, summary, lambda tick, token: store.run("cron_pause_saved", [name, text, tick, token]))


def deleted_error(name: str) -> ConfigError:
    """The error for an entry that was deleted after it was looked up."""
    return ConfigError(f"The cron entry {quoted(name)} has been deleted.")


def find(store: Store, name: str) -> EntrySummary | None:
    return next(iter(summaries(store, [name])), None)


def summaries(store: Store, names: Sequence[str]) -> list[EntrySummary]:
    """The summaries of those of the names that are saved."""
    return [EntrySummary.from_json(text) for text in _read_fields(store, CronKey.cron_saved, names) if text]


def read_call(store: Store, name: str) -> bytes:
    call: bytes | None = store.read([("HGET", store.keys.of(CronKey.cron_saved_calls), name)])[0]
    if call is None:
        raise deleted_error(name)
    return call


def size(store: Store) -> int:
    return int(store.read([("ZCARD", store.keys.of(CronKey.cron_saved_names))])[0])


def names_at(store: Store, offset: int, limit: int) -> list[str]:
    """Up to `limit` names, in order, from a position."""
    command = ("ZRANGE", store.keys.of(CronKey.cron_saved_names), offset, offset + limit - 1)
    return [name.decode() for name in store.read([command])[0]] if limit > 0 else []


def scan(store: Store, prefix: str = "") -> Iterator[EntrySummary]:
    """Yield the entries whose names start with `prefix`, in order. Redis is read a page at a time."""
    key, start = store.keys.of(CronKey.cron_saved_names), b"[" + prefix.encode()
    end = b"(" + prefix.encode() + b"\xff"  # no UTF-8 text has that byte
    while names := store.read([("ZRANGEBYLEX", key, start, end, "LIMIT", 0, _NAMES_PER_COMMAND)])[0]:
        yield from summaries(store, names)
        start = b"(" + names[-1]


def next_ticks(store: Store, names: Sequence[str]) -> dict[str, int]:
    """The first unclaimed tick of each of these entries that is saved and not paused."""
    states = _read_fields(store, CronKey.cron_saved_ticks, names)
    return {name: _tick_in(state) for name, state in zip(names, states, strict=True) if state}


def earliest_due(store: Store, limit: int) -> dict[str, float]:
    """When each of the entries that are due first is to be pushed."""
    flat = store.read([("ZRANGE", store.keys.of(CronKey.cron_saved_due), 0, limit - 1, "WITHSCORES")])[0]
    return {name.decode(): float(due) for name, due in zip(flat[::2], flat[1::2], strict=True)}


def read_due(store: Store, reader: str, delay: float) -> DueEntries:
    """Read some of the entries that have been due for `delay` seconds."""
    now, again, flat = store.run("cron_read_due", [reader, delay, _MAX_DUE_ENTRIES, _MAX_DUE_BYTES])
    entries = list(map(DueEntry, map(bytes.decode, flat[::4]), flat[1::4], flat[2::4], flat[3::4]))
    return DueEntries(float(now), float(again) if again else None, entries)


def postpone(store: Store, entries: Sequence[tuple[DueEntry, float]]) -> None:
    """Leave each entry until the time that is given with it."""
    store.run("cron_postpone", [part for entry, until in entries for part in (entry.name, entry.state, until)])


def _read_fields(store: Store, key: CronKey, names: Sequence[str]) -> list[bytes | None]:
    """Return each entry's value in one of the hashes, or `None` if it has none."""
    pages = (names[at : at + _NAMES_PER_COMMAND] for at in range(0, len(names), _NAMES_PER_COMMAND))
    return [value for reply in store.read([("HMGET", store.keys.of(key), *page) for page in pages]) for value in reply]


def _with_next_tick(store: Store, summary: EntrySummary, run_script: Callable[[int, str], bytes | int]) -> None:
    """Call `run_script` with the entry's next tick and a new token. If that tick passes meanwhile, try a later one."""
    schedule, last_pushed = schedule_of(summary.expression, summary.tz), 0
    for attempt in count():
        reply = run_script(schedule.after(max(redis_time(store) + attempt // 2, last_pushed)), os.urandom(4).hex())
        if reply == b"changed":
            raise ConfigError(f"The cron entry {quoted(summary.name)} was changed or deleted meanwhile. Read it again.")
        if isinstance(reply, int):  # Redis's clock has been set back
            last_pushed = reply
        elif reply != b"late":
            return


def _tick_in(state: bytes) -> int:
    return int(state.partition(b" ")[0])
