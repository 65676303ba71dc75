"""The leader's lease, and the moves of its duties."""

from collections.abc import Container
from dataclasses import dataclass

from robin.store.redis.connection import Connection
from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class Lease:
    held: bool
    term: int
    seconds_left: float


def campaign(store: Store, connection: Connection, identity: str, ttl: float) -> Lease:
    """Take the lease if it is free, or renew it if this process has it."""
    held, term, left = store.scripts.run(connection, "campaign", [identity, ttl])
    return Lease(bool(held), term, float(left))


def resign(store: Store, connection: Connection, identity: str) -> None:
    store.scripts.run(connection, "resign", [identity])


def promote(store: Store, connection: Connection) -> tuple[int, float | None]:
    """Move due jobs onto their queues. Returns how many could not be and died, and the seconds until the next."""
    died, wait = store.scripts.run(connection, "promote")
    return died, float(wait) if wait else None


def claim_sweep(store: Store, connection: Connection, interval: float) -> float | None:
    """Claim the next sweep and return None, or return the seconds until it is due."""
    left = store.scripts.run(connection, "claim_sweep", [interval])
    return float(left) if left else None


def sweep_queues(store: Store, connection: Connection, keep: Container[bytes]) -> None:
    """Forget the lanes that are empty, and the empty queues other than those in `keep`."""
    cursor = None
    while cursor != b"0":
        cursor, names = connection.call("SSCAN", store.keys.queues, cursor or 0, "COUNT", 500)
        store.scripts.run(connection, "sweep", [part for name in names for part in (name, int(name in keep))])
