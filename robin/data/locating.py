"""Finding a job by its jid, wherever it is."""

from collections.abc import Iterator

from robin.data import sets
from robin.data.collection import Entries
from robin.data.context import DataContext
from robin.data.entries import Entry, jid_text
from robin.data.queues import Queue, QueueState
from robin.data.sets import JobSet
from robin.model.result import Status
from robin.store.listing import JobContainer


class _AllQueues(Entries):
    def __len__(self) -> int:
        return sum(queue.size for queue in self._states())

    def _shelves(self) -> list[JobContainer]:
        return [JobContainer(lane.key, "lane") for queue in self._states() for lane in queue.lanes]

    def _states(self) -> list[QueueState]:
        store = self._source.store()
        now, *_, described = store.run("stats")
        return [QueueState.of(store.keys, now, each) for each in described]


def locate(source: DataContext, jid: str) -> Entry | None:
    """A search is many steps, and the job may move between them. So it goes the way that jobs do, and twice round."""
    return next(filter(None, (found for _ in range(2) for found in _search(source, jid))), None)


def in_flight(source: DataContext, jid: str) -> tuple[str, Entry] | None:
    """The identity of the process that holds the job, and the job."""
    for identity, _, raw in source.store().run("holder", [jid_text(jid)]):
        if (entry := Entry(source, raw, Status.RUNNING, None)).jid == jid:
            return identity.decode(), entry
    return None


def _search(source: DataContext, jid: str) -> Iterator[Entry | None]:
    yield held[1] if (held := in_flight(source, jid)) else None
    store = source.store()
    if indexed := store.read([("GET", store.keys.jid + jid.encode())])[0]:
        yield Queue(source, indexed.decode()).find(jid)
    yield JobSet(source, Status.RETRYING).find(jid)
    yield JobSet(source, Status.SCHEDULED).find(jid)
    yield _AllQueues(source, Status.QUEUED).find(jid)
    yield held[1] if (held := in_flight(source, jid)) else None
    for dead in (JobSet(source, Status.DEAD), *sets.dead_sets(source).values()):
        yield dead.find(jid)
