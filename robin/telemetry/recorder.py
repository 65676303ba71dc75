"""Where workers note each run. They only append to lists, with no lock, and another thread does the sums."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import TypeVar

from robin.model import outcome
from robin.model.outcome import Outcome
from robin.model.payload import Payload, seconds_of

T = TypeVar("T")

_WORDS = {
    outcome.RetryLater: "retried",
    outcome.Die: "died",
    outcome.Drop: "discarded",
    outcome.Cancelled: "discarded",
    outcome.Expired: "discarded",
    outcome.Reschedule: "rescheduled",
    outcome.PushBack: "interrupted",
}


@dataclass(slots=True)
class RunSamples:
    times: list[float] = field(default_factory=list)  # of successful runs
    waits: list[float] = field(default_factory=list)  # a start by this host's clock, less the queueing by Redis's
    words: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """What one job name did on one queue."""

    job: str
    queue: str
    times: list[float]
    waits: list[float]
    counts: Counter[str]


class Meter(dict[str, RunSamples]):
    """One job name's tallies, by queue."""

    def __missing__(self, queue: str) -> RunSamples:
        return self.setdefault(queue, RunSamples())

    def succeeded(self, queue: str, payload: Payload, began: float) -> None:
        tally = self[queue]
        tally.times.append(monotonic() - began)
        if type(queued := payload.get("enqueued_at")) is int and queued < 1e15:
            tally.waits.append(began - queued / 1000)
        elif (seconds := seconds_of(queued)) is not None:
            tally.waits.append(began - seconds)

    def ended(self, queue: str, payload: Payload, began: float | None, result: Outcome) -> None:
        """`began` is None if it did not run."""
        if began is not None and isinstance(result, (outcome.Done, outcome.MemberDone)):
            return self.succeeded(queue, payload, began)
        tally = self[queue]
        tally.words.append(_WORDS[type(result)])
        if isinstance(result, (outcome.RetryLater, outcome.Die)) or getattr(result, "failed", False):
            tally.words.append("failed")
        if began is not None:
            tally.words.append("ran")
            if (seconds := seconds_of(payload.get("enqueued_at"))) is not None:
                tally.waits.append(began - seconds)
        return None


class _NoMeter(Meter):
    def succeeded(self, *_: object) -> None:
        pass

    def ended(self, *_: object) -> None:
        pass


class Recorder:
    def __init__(self, *, on: bool = False) -> None:
        self._on = on
        self._meters: dict[str, Meter] = {}
        self._retiring: list[tuple[str, str, RunSamples]] = []

    def meter(self, job: str) -> Meter:
        """The name is "" for jobs that this process does not know, since anyone can make such names up."""
        return self._meters.setdefault(job, Meter()) if self._on else _NoMeter()

    def count(self, job: str, queue: str, *words: str) -> None:
        if self._on:
            self.meter(job)[queue].words += words

    def harvest(self) -> Iterator[Snapshot]:
        """For one thread at a time. An idle tally is read once more after it is dropped, as a worker may hold it."""
        tallies, self._retiring = self._retiring, []
        for job, meter in list(self._meters.items()):
            for queue, tally in list(meter.items()):
                if tally.times or tally.words:
                    tallies.append((job, queue, tally))
                else:
                    self._retiring.append((job, queue, meter.pop(queue)))
        for job, queue, tally in tallies:
            if tally.times or tally.words or tally.waits:
                yield Snapshot(job, queue, _taken(tally.times), _taken(tally.waits), Counter(_taken(tally.words)))


def _taken(items: list[T]) -> list[T]:
    some = items[:]
    del items[: len(some)]
    return some
