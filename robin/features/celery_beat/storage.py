"""Celery's beat in Redis: which process runs it for each Celery app, and when each of its entries last ran."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import chain
from typing import Literal, TypeAlias

import orjson

from robin.features.celery_beat.redis_keys import BeatKey
from robin.store.push import PushPart, decode_rejected, encode_parts
from robin.store.store import Argument, Store

LeaseState: TypeAlias = Literal["kept", "taken", "refused"]

_SLICE = 500


@dataclass(frozen=True, slots=True)
class EntryRecord:
    """What Redis keeps of a beat entry. Its arguments may be secret, so they are left out. Times are epoch seconds.

    Attributes:
        task: The name of the task that it sends.
        schedule: Its schedule, as Celery describes it.
        last_run_at: When it last ran. If it has not `run_here`, this is the time from which its first run is counted.
        run_count: How often it has run, as its scheduler counts that.
        run_here: Whether Robin has run it.
        due_at: When it is next due.
        error: Why its last run sent no task, if it did not.
        absent_since: Since when the scheduler has not had it.
    """

    task: str
    schedule: str
    last_run_at: float
    run_count: int = 0
    run_here: bool = False
    due_at: float | None = None
    error: str | None = None
    absent_since: float | None = None

    @classmethod
    def from_json(cls, text: bytes) -> "EntryRecord":
        stored = orjson.loads(text)
        return cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})


@dataclass(frozen=True, slots=True)
class Holder:
    """The process that runs a Celery app's beat.

    Attributes:
        app: The Celery app's name.
        process: The process's identity.
        scheduler: The app's `beat_scheduler`.
        error: Why the scheduler is failing, if it is.
    """

    app: str
    process: str
    scheduler: str
    error: str | None = None


def hold_lease(store: Store, holder: Holder, seconds: float, if_free_for: float | None = None) -> LeaseState:
    """Renew or take the lease on an app's beat. With `if_free_for`, it is taken only after so many seconds free."""
    wait = "" if if_free_for is None else if_free_for
    args: list[Argument] = [holder.app, holder.process, orjson.dumps(holder), seconds, wait]
    state: LeaseState = store.run("celery_beat_lease", args).decode()
    return state


def resign(store: Store, holder: Holder) -> None:
    """Give up the lease, if this process holds it."""
    store.run("celery_beat_resign", [holder.app, holder.process])


def leases(store: Store) -> dict[Holder, float]:
    """The last holder of each app's lease, unless it resigned, and when that lease ends or ended."""
    found = {}
    for value in store.read([("HVALS", store.keys.of(BeatKey.celery_beat_leases))])[0]:
        ends_at, _, holder = value.partition(b" ")
        if described := orjson.loads(holder):
            found[Holder(*map(described.get, Holder.__match_args__))] = float(ends_at)
    return found


def apps(store: Store) -> list[str]:
    """The names of the Celery apps whose entries have records, in order."""
    return sorted(name.decode() for name in store.read([("SMEMBERS", store.keys.of(BeatKey.celery_beat_apps))])[0])


def read_records(store: Store, app: str) -> dict[str, bytes]:
    """The stored record of each of an app's entries, by the entry's name."""
    reply = store.read([("HGETALL", store.keys.of(BeatKey.celery_beat) + app.encode())])[0]
    return {name.decode(): record for name, record in zip(reply[::2], reply[1::2], strict=True)}


def save_records(store: Store, holder: Holder, records: Mapping[str, bytes]) -> bool:
    """Store records, and delete those that are empty. Returns `False` if this process no longer holds the lease."""
    args = list(chain[Argument](*records.items()))
    slices = (args[at : at + 2 * _SLICE] for at in range(0, len(args), 2 * _SLICE))
    return all(store.run("celery_beat_save", [holder.app, holder.process, *some]) for some in slices)


def claim(
    store: Store, holder: Holder, name: str, known: bytes, advanced: bytes, parts: Iterable[PushPart]
) -> dict[str, str] | None:
    """Replace an entry's `known` record and push its task, in one step. Returns what the push rejected.

    Returns `None`, and does neither, if the record has changed or this process no longer holds the lease.
    """
    reply = store.run("celery_beat_claim", [holder.app, holder.process, name, known, advanced, *encode_parts(parts)])
    return decode_rejected(reply) if isinstance(reply, list) else None
