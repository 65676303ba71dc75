"""Saving an iterable job's cursor in Redis. It is part of the job's own bytes, so this feature has no keys."""

from robin.store.redis.connection import Connection
from robin.store.store import Store


def save_checkpoint(
    store: Store, connection: Connection | None, identity: str, inflight_id: bytes, job: bytes, *, advanced: bool
) -> bool:
    """Replace a running job's in-flight bytes. Returns False if the job is no longer in flight in this process.

    `advanced` says that it has finished an item in this run, which resets its count of recoveries.
    """
    return bool(store.run("iterable_checkpoint", [identity, inflight_id, job, int(advanced)], connection))
