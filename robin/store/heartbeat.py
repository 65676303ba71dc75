"""A process's presence in Redis: its registration and heartbeat, and the recovery of its jobs once it is gone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from robin.errors import ConfigError
from robin.store.redis.connection import Connection
from robin.store.store import Store
from robin.version import FORMAT


@dataclass(frozen=True, slots=True)
class Beat:
    now: float  # by Redis's clock
    was_alive: bool


@dataclass(frozen=True, slots=True)
class Recovered:
    """Notice of one job that was taken from a dead process."""

    process: str
    poison: bool
    job: bytes


def check_format(store: Store, connection: Connection) -> None:
    stored = connection.call("GET", store.keys.format)
    if stored is not None and not (stored.isdigit() and int(stored) <= FORMAT):
        raise ConfigError(
            f"The data at {store.topology.address} is in format {stored[:20].decode(errors='replace')!r}, "
            f"and this Robin reads formats up to {FORMAT}. Upgrade Robin."
        )


def beat(
    store: Store,
    connection: Connection,
    identity: str,
    ttl: float,
    *,
    stopping: bool,
    record: Mapping[str, str | bytes | int],
    work: Mapping[str, bytes],
    dead_limits: Mapping[str, tuple[int | None, float]],
) -> Beat:
    """Register the process, or renew its registration. `dead_limits` has each dead set's most jobs and seconds."""
    limits = {name: f"{most or 0} {seconds}" for name, (most, seconds) in dead_limits.items()}
    pairs = [part for pair in (*record.items(), *limits.items(), *work.items()) for part in pair]
    state = "stopping" if stopping else "working"
    arguments = [identity, _milliseconds(ttl), state, FORMAT, len(record), len(limits), *pairs]
    now, was_alive = store.scripts.run(connection, "beat", arguments)
    return Beat(float(now), bool(was_alive))


def vouch(store: Store, connection: Connection, identity: str, ttl: float) -> None:
    """Extend the heartbeat of a process that is known to be alive, unless its jobs have been recovered."""
    store.scripts.run(connection, "vouch", [identity, _milliseconds(ttl)])


def recover(
    store: Store,
    connection: Connection,
    identity: str,
    why: Literal["expired", "died", "bloated", "stopped"],
    timed_out: Sequence[str | bytes] = (),
) -> tuple[int, int]:
    """Put back a process's jobs, end its lease and unregister it. Returns how many went back, and how many died.

    `why` is "expired" if only its heartbeat says that it is gone, "died" if that is certain, "bloated" if it was
    over its memory limit, and otherwise "stopped" if it was told to stop. `timed_out` names the slots of jobs that
    were past their timeout.
    """
    back, dead = store.scripts.run(connection, "recover", [identity, why, store.settings.max_recoveries, *timed_out])
    return back, dead


def survey(store: Store, connection: Connection) -> tuple[list[str], list[Recovered]]:
    """The registered processes that have no heartbeat, and the next notices of recovered jobs, which this removes."""
    expired, notices = store.scripts.run(connection, "survey")
    parts = (notice.split(b" ", 2) for notice in notices)
    return (
        [identity.decode() for identity in expired],
        [Recovered(process.decode(), poison == b"1", job) for poison, process, job in parts],
    )


def commands_key(store: Store, identity: str) -> bytes:
    return store.keys.process + identity.encode() + b"-signals"


def command(store: Store, identity: str, text: str) -> bool:
    """Leave a command for a process. Returns False if it has no heartbeat."""
    return bool(store.run("command", [identity, text]))


def _milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))
