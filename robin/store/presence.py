"""A process's presence in Redis: its registration and heartbeat, and the recovery of its jobs once it is gone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from robin.errors import ConfigError
from robin.store.link import Link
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


def check_format(store: Store, link: Link) -> None:
    stored = link.call("GET", store.keys.format)
    if stored is not None and not (stored.isdigit() and int(stored) <= FORMAT):
        raise ConfigError(
            f"The data at {store.endpoint.address} is in format {stored[:20].decode(errors='replace')!r}, "
            f"and this Robin reads formats up to {FORMAT}. Upgrade Robin."
        )


def beat(
    store: Store,
    link: Link,
    identity: str,
    ttl: float,
    *,
    stopping: bool,
    record: Mapping[str, str | bytes | int],
    work: Mapping[str, bytes],
) -> Beat:
    """Register the process, or renew its registration."""
    pairs = [part for pair in (*record.items(), *work.items()) for part in pair]
    state = "stopping" if stopping else "working"
    arguments = [identity, _milliseconds(ttl), state, FORMAT, len(record), *pairs]
    now, was_alive = store.scripts.run(link, "beat", arguments)
    return Beat(float(now), bool(was_alive))


def vouch(store: Store, link: Link, identity: str, ttl: float) -> None:
    """Extend the heartbeat of a process that is known to be alive, unless it has already expired."""
    store.scripts.run(link, "vouch", [identity, _milliseconds(ttl)])


def recover(
    store: Store,
    link: Link,
    identity: str,
    why: Literal["expired", "died", "stopped"],
    timed_out: Sequence[str | bytes] = (),
) -> tuple[int, int]:
    """Put back a process's jobs, end its lease and unregister it. Returns how many went back, and how many died.

    `why` is "expired" if only its heartbeat says that it is gone, "died" if that is certain, and "stopped" if it
    was told to stop. `timed_out` names the slots of jobs that were past their timeout.
    """
    settings = store.settings
    arguments = [identity, why, settings.max_recoveries, *settings.dead_limits, *timed_out]
    back, dead = store.scripts.run(link, "recover", arguments)
    return back, dead


def survey(store: Store, link: Link) -> tuple[list[str], list[Recovered]]:
    """The registered processes that have no heartbeat, and the next notices of recovered jobs, which this removes."""
    expired, notices = store.scripts.run(link, "survey")
    parts = (notice.split(b" ", 2) for notice in notices)
    return (
        [identity.decode() for identity in expired],
        [Recovered(process.decode(), poison == b"1", job) for poison, process, job in parts],
    )


def _milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))
