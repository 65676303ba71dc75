"""A store's totals."""

from dataclasses import InitVar, dataclass
from datetime import UTC, date, datetime, timedelta

from robin.data.processes import processes
from robin.data.queues import QueueState
from robin.model import validators
from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class Day:
    date: date
    processed: int
    failed: int


@dataclass(frozen=True)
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
    origin: InitVar[tuple[Store, float]]

    def __post_init__(self, origin: tuple[Store, float]) -> None:
        vars(self)["_origin"] = origin

    def history(self, days: int = 7) -> list[Day]:
        """The counts of each day in UTC, from the oldest to today."""
        store, now = vars(self)["_origin"]
        today, count = datetime.fromtimestamp(now, UTC).date(), validators.whole(1, 5 * 366)("days", days)
        dates = [today - timedelta(back) for back in reversed(range(count))]
        totals = (store.keys.processed, store.keys.failed)
        counts = store.read([("MGET", *(total + f":{day}".encode() for day in dates)) for total in totals])
        return [
            Day(day, int(processed or 0), int(failed or 0))
            for day, processed, failed in zip(dates, *counts, strict=True)
        ]


def read(store: Store) -> Stats:
    now, processed, failed, scheduled, retries, dead, described = store.run("stats")
    queues = [QueueState.of(store.keys, now, each) for each in sorted(described, key=lambda each: each[0])]
    live = processes(store)
    return Stats(
        origin=(store, float(now)),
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
