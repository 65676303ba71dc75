"""Cron entries in Redis. A *tick* is a time at which an entry is due, and one process *claims* each."""

import hashlib
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

import orjson

from robin.errors import RobinError
from robin.features.cron.redis_keys import CronKey
from robin.model.operation import Operation
from robin.model.status import Status
from robin.store.push import PushPart, decode_rejected, encode_parts
from robin.store.store import Argument, Store

_LONGEST_GAP_IN_A_WATCH = 3.0  # a server that lives longer than this has watched for long enough by itself
_ENTRIES_PER_COMMAND = 500


@dataclass(frozen=True, slots=True)
class EntrySummary:
    """What Redis stores about an entry, for display. Its arguments may be secret, so they are left out."""

    name: str
    expression: str
    tz: str
    job: str
    queue: str
    description: str

    @classmethod
    def from_json(cls, text: bytes) -> "EntrySummary":
        return cls(*map(orjson.loads(text).get, cls.__match_args__))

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
        status: How the job's last run ended: done, retrying, dead, discarded, cancelled or expired. It is None until a
            run has ended.
        seconds: How long that run took, or None if that is not known.
        error_class: The class name of the exception that ended it, if any.
    """

    at: datetime
    tick: datetime | None
    jid: str | None
    status: Status | None = None
    seconds: float | None = None
    error_class: str | None = None


class TickClaim(NamedTuple):
    """What a push asks Redis for: the right to fire one tick of one entry."""

    name: str
    tick: int | None  # None for a manual run, which is always allowed
    state: bytes = b""  # for a saved entry, its state as it was read
    next_tick: int | None = None  # for a saved entry, the tick after this one


class Watch(NamedTuple):
    now: float  # by Redis's clock
    watched_since: float  # by servers with the same entries, even if each of them lived only for a moment
    is_announced: bool  # false if Redis has lost its data


def digest_of(versions: Iterable[str]) -> str:
    """Identifies a set of entries."""
    return hashlib.sha256(orjson.dumps(sorted(versions))).hexdigest()[:16]


def watch(store: Store, digest: str, any_version: str) -> Watch:
    """Record that a server with this set of entries is running."""
    now, since, is_announced = store.run("cron_watch", [digest, _LONGEST_GAP_IN_A_WATCH, any_version])
    return Watch(float(now), float(since), bool(is_announced))


def announce(store: Store, entries: Sequence[EntrySummary], rolled_back: Container[str] = ()) -> list[float | None]:
    """Register a server's entries. The versions in `rolled_back` start again from now.

    Returns, for each entry, the time after which no tick is claimed, or None if it is paused.
    """
    unclaimed_after: list[bytes] = []
    for at in range(0, len(entries), _ENTRIES_PER_COMMAND):
        args: list[Argument] = []
        for entry in entries[at : at + _ENTRIES_PER_COMMAND]:
            args += (entry.version, orjson.dumps(entry), int(entry.version in rolled_back))
        unclaimed_after += store.run("cron_announce", args)
    return [float(after) if after else None for after in unclaimed_after]


def claim(
    store: Store, pushes: Sequence[tuple[TickClaim, str, Iterable[PushPart]]]
) -> list[dict[str, str] | RobinError | None]:
    """Claim ticks, and with each push its job, given as its jid and its parts.

    Returns, for each, what the push rejected, as `push` does, or why it could not be stored. Returns None, and pushes
    nothing, if the tick is already claimed or still in the future, or if the entry is paused or has changed.
    """
    args: list[Argument] = []
    for (name, tick, state, next_tick), jid, parts in pushes:
        encoded = encode_parts(parts)
        args += (name, tick or "", jid, state, next_tick or "", len(encoded), *encoded)
    return [_decode_claim(store, reply) for reply in store.run("cron_claim", args)] if args else []


def is_claimable(store: Store, claim: TickClaim) -> bool:
    """Whether `claim` would succeed now. A manual run always does."""
    name, tick, state, _ = claim
    return tick is None or bool(store.run("cron_is_claimable", [name, tick, state]))


def deliver(partition: Store, tick: TickClaim, jid: str, parts: Iterable[PushPart]) -> tuple[str, dict[str, str]]:
    """Store a tick's job in a partition other than the home, unless that has been done.

    Returns the jid that the tick has there, or "" if its job was rejected, and what this push rejected.
    """
    stored_jid, rejected = partition.run("cron_deliver", [tick.name, tick.tick or "", jid, *encode_parts(parts)])
    return stored_jid.decode(), decode_rejected(rejected)


def announced(store: Store) -> list[EntrySummary]:
    """Every version that servers have announced, from the oldest."""
    return [summary for _, summary in _announcements(store)]


def replaced_versions(store: Store) -> frozenset[str]:
    """The versions after which another version of the same entry was announced."""
    announcements = _announcements(store)
    newest = {summary.name: since for since, summary in announcements}
    return frozenset(summary.version for since, summary in announcements if since < newest[summary.name])


def unclaimed_after(store: Store, entries: Sequence[EntrySummary]) -> list[float | None]:
    """For each entry, the time after which no tick is claimed. None if it is paused, or no server has announced it."""
    slices = (entries[at : at + _ENTRIES_PER_COMMAND] for at in range(0, len(entries), _ENTRIES_PER_COMMAND))
    return [after for some in slices for after in _read_unclaimed_after(store, some)]


def _read_unclaimed_after(store: Store, entries: Sequence[EntrySummary]) -> list[float | None]:
    announcements, ticks, paused = store.read(
        [
            ("HMGET", store.keys.of(CronKey.cron), *(entry.version for entry in entries)),
            ("HMGET", store.keys.of(CronKey.cron_ticks), *(entry.name for entry in entries)),
            ("SMEMBERS", store.keys.of(CronKey.cron_paused)),
        ]
    )
    return [
        max(float(announcement.partition(b" ")[0]), float(tick or 0))
        if announcement and entry.name.encode() not in paused
        else None
        for entry, announcement, tick in zip(entries, announcements, ticks, strict=True)
    ]


def outcome_operation(name: str, jid: str, status: Status, seconds: float | None, error_class: str) -> Operation:
    """Record how a run of an entry's job has ended."""
    took = "-" if seconds is None else f"{seconds:.6f}"
    return Operation("cron.record_outcome", name, (jid, f"{status} {took} {error_class}"))


def set_paused(store: Store, name: str, paused: bool) -> None:
    store.run("cron_pause", [name, int(paused)])


def is_paused(store: Store, name: str) -> bool:
    return bool(store.read([("SISMEMBER", store.keys.of(CronKey.cron_paused), name)])[0])


def history(store: Store, name: str) -> list[CronRun]:
    """An entry's last runs, from the newest."""
    lines, flat = store.read(
        [
            ("LRANGE", store.keys.of(CronKey.cron_history) + name.encode(), 0, -1),
            ("HGETALL", store.keys.of(CronKey.cron_outcomes) + name.encode()),
        ]
    )
    for other in {store.partitions.for_id(line.rpartition(b" ")[2].decode()) for line in lines} - {store}:
        flat += other.read([("HGETALL", other.keys.of(CronKey.cron_outcomes) + name.encode())])[0]
    outcomes = dict(zip(flat[::2], flat[1::2], strict=True))
    return [_parse_run(line, outcomes) for line in lines]


def sweep(store: Store, live_versions: Iterable[str]) -> None:
    """Delete the versions that no server had at this sweep or the previous one."""
    store.run("cron_sweep", list(live_versions))


def _announcements(store: Store) -> list[tuple[float, EntrySummary]]:
    """Each announced version, with when it was first announced, from the oldest."""
    records = sorted(value.split(b" ", 2) for value in store.read([("HVALS", store.keys.of(CronKey.cron))])[0])
    return [(float(since), EntrySummary.from_json(summary)) for since, _, summary in records]


def _decode_claim(store: Store, reply: list[bytes] | bytes | int) -> dict[str, str] | RobinError | None:
    if isinstance(reply, bytes):
        return store.topology.error_for_reply(reply.decode(errors="replace"))
    return None if isinstance(reply, int) else decode_rejected(reply)


def _parse_run(line: bytes, outcomes: Mapping[bytes, bytes]) -> CronRun:
    at, tick, jid = line.decode().split(" ", 2)
    run = CronRun(_as_datetime(at), _as_datetime(tick) if tick else None, jid or None)
    if (outcome := outcomes.get(jid.encode())) is None:
        return run
    status, seconds, error_class = outcome.decode(errors="replace").split(" ", 2)
    took = None if seconds == "-" else float(seconds)
    return replace(run, status=Status(status), seconds=took, error_class=error_class or None)


def _as_datetime(seconds: str) -> datetime:
    return datetime.fromtimestamp(float(seconds), UTC)
