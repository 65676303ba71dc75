"""The queues."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from robin.data.collection import Entries, OnProgress
from robin.data.context import DataContext
from robin.errors import ConfigError
from robin.model import validators
from robin.model.queues import queue_name
from robin.model.result import Status
from robin.model.text import quoted
from robin.store import listing
from robin.store.keys import Keys
from robin.store.lanes import Lane
from robin.store.listing import JobContainer


@dataclass(frozen=True, slots=True)
class QueueState:
    name: str
    paused: bool
    latency: float
    size: int
    lanes: list[Lane]  # those that hold jobs, in the order in which they are served

    @classmethod
    def of(cls, keys: Keys, now: bytes, described: list[Any]) -> "QueueState":
        name, paused, oldest, lengths = described
        lanes = [Lane.named(keys, tag + b":" + name) for tag, _ in lengths]
        return cls(
            name.decode(errors="backslashreplace"),
            bool(paused),
            round(max(0.0, float(now) - float(oldest or now)), 3),
            sum(length for _, length in lengths),
            sorted(lanes, key=lambda lane: (not lane.suspect, -lane.priority)),
        )


class Queue(Entries):
    """One queue with all its priorities, in the order in which its jobs will run."""

    def __init__(self, source: DataContext, name: str) -> None:
        super().__init__(source, Status.QUEUED)
        self.name = name

    def __len__(self) -> int:
        return self.size

    @property
    def size(self) -> int:
        return self._state().size

    @property
    def latency(self) -> float:
        """The seconds for which its oldest job has waited."""
        return self._state().latency

    @property
    def paused(self) -> bool:
        return self._state().paused

    def pause(self) -> None:
        """From now on no process fetches from it. It still takes pushes."""
        self._source.store().run("pause", [self.name, 1])

    def resume(self) -> None:
        self._source.store().run("pause", [self.name, 0])

    def move_to(self, queue: str, *, progress: OnProgress = None) -> int:
        if queue == self.name:
            raise ConfigError(f"The jobs are in the queue {quoted(queue)} already.")
        return super().move_to(queue, progress=progress)

    def delete_by_class(self, name: str, *, progress: OnProgress = None) -> int:
        """Delete the jobs of that name, inside Redis, and return how many. The others keep their order."""
        store, name, total = self._source.store(), validators.label("A job's name", name), 0
        for shelf in self._shelves():
            for deleted, read in listing.sift(store, shelf, name):
                total += deleted
                if progress:
                    progress(read)
        return total

    def __repr__(self) -> str:
        return f"<Queue {self.name!r}>"

    def _state(self) -> QueueState:
        store = self._source.store()
        return QueueState.of(store.keys, *store.run("queue", [self.name]))

    def _shelves(self) -> list[JobContainer]:
        return [JobContainer(lane.key, "lane") for lane in self._state().lanes]


class Queues(Mapping[str, Queue]):
    """The known queues, by name. Any valid name can be looked up, as to pause a queue before its first job."""

    def __init__(self, source: DataContext) -> None:
        self._source = source

    def __getitem__(self, name: str) -> Queue:
        try:
            return Queue(self._source, queue_name("A queue", name))
        except ConfigError:
            if name in self:  # another program's, by other rules
                return Queue(self._source, name)
            raise

    def __contains__(self, name: object) -> bool:
        return name in self._names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def _names(self) -> list[str]:
        store = self._source.store()
        names = store.read([("SUNION", store.keys.queues, store.keys.paused)])[0]
        return sorted(name.decode(errors="backslashreplace") for name in names)
