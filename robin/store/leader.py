"""The leader's lease, which at most one process holds at a time."""

from dataclasses import dataclass

from robin.store.redis.connection import Connection
from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class Lease:
    held: bool  # by this process
    term: int  # rises with each new leader
    seconds_left: float


def acquire_lease(store: Store, connection: Connection, identity: str, ttl: float) -> Lease:
    """Take the lease if it is free, or renew it if this process holds it."""
    held, term, seconds_left = store.run("acquire_lease", [identity, ttl], connection)
    return Lease(bool(held), term, float(seconds_left))


def resign(store: Store, connection: Connection, identity: str) -> None:
    """Give up the lease, if this process holds it."""
    store.run("resign", [identity], connection)
