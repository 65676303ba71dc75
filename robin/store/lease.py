"""The leader's lease, and the promotion of jobs that are due."""

from dataclasses import dataclass

from robin.store.link import Link
from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class Lease:
    held: bool
    term: int
    seconds_left: float


def campaign(store: Store, link: Link, identity: str, ttl: float) -> Lease:
    """Take the lease if it is free, or renew it if this process has it."""
    held, term, left = store.scripts.run(link, "campaign", [identity, ttl])
    return Lease(bool(held), term, float(left))


def resign(store: Store, link: Link, identity: str) -> None:
    store.scripts.run(link, "resign", [identity])


def promote(store: Store, link: Link) -> tuple[int, float | None]:
    """Move due jobs onto their queues. Returns how many could not be and died, and the seconds until the next."""
    died, wait = store.scripts.run(link, "promote", store.settings.dead_limits)
    return died, float(wait) if wait else None
