"""A store's totals."""

from dataclasses import dataclass

from robin.data.processes import processes
from robin.data.queues import QueueState
from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class Stats:
    """One moment's counts. `processed` counts every run that ended, failures included, and `dead` every dead set."""

    processed: int
    failed: int
    enqueued: int
    scheduled: int
    retries: int
    dead: int
    processes: int
    busy: int
    queues: dict[str, int]
    latency: dict[str, float]
    paused: list[str]
    unworked: list[str]
    """The queues that hold jobs which no live process will take."""


def read(store: Store) -> Stats:
    now, processed, failed, scheduled, retries, dead, described = store.run("stats")
    queues = [QueueState.of(store.keys, now, each) for each in sorted(described, key=lambda each: each[0])]
    live = processes(store)
    return Stats(
        processed=processed,
        failed=failed,
        enqueued=sum(queue.size for queue in queues),
        scheduled=scheduled,
        retries=retries,
        dead=dead,
        processes=len(live),
        busy=sum(process.busy for process in live),
        queues={queue.name: queue.size for queue in queues},
        latency={queue.name: queue.latency for queue in queues},
        paused=[queue.name for queue in queues if queue.paused],
        unworked=[
            queue.name
            for queue in queues
            if not all(any(process.takes(lane.queue, lane.priority) for process in live) for lane in queue.lanes)
        ],
    )
