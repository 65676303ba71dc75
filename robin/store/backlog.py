"""Reading how many jobs wait in each lane, and for how long."""

from robin.model.pool_messages import Backlog
from robin.store.all_partitions import noting_missing, read_all
from robin.store.lanes import Lane
from robin.store.redis.connection import Connection
from robin.store.store import Store

_MAX_WAIT_FOR_A_PARTITION = 0.5  # a pool must keep scaling for the other nodes' jobs while one is slow


def read_backlogs(store: Store, connection: Connection | None) -> tuple[dict[Lane, Backlog], int]:
    """The backlog of each lane that holds jobs and is not paused, and how many queues Redis had to look at."""
    now, queue_count, lanes = store.run("read_backlog", (), connection)
    backlogs = {
        Lane.named(store.keys, name): Backlog(length, max(0.0, float(now) - float(enqueued_at or now)))
        for name, length, enqueued_at in lanes
    }
    return backlogs, queue_count


def read_all_backlogs(store: Store, connection: Connection) -> tuple[dict[Lane, Backlog], int]:
    """The same for every partition. One that does not answer is left out, as no worker can take its jobs."""
    if not store.is_partitioned:
        return read_backlogs(store, connection)
    with noting_missing():
        found = read_all(store, lambda each: read_backlogs(each, None), _MAX_WAIT_FOR_A_PARTITION).values()
    return {lane: backlog for lanes, _ in found for lane, backlog in lanes.items()}, sum(count for _, count in found)
