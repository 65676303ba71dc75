"""What can be done to any collection of jobs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeAlias

from robin.client.bulk import spread_share
from robin.data.context import DataContext
from robin.data.entries import Entry, jid_text, kill, shift
from robin.model import validators
from robin.model.queues import queue_name
from robin.model.result import Status
from robin.model.validators import Duration
from robin.store import listing
from robin.store.listing import JobContainer

OnProgress: TypeAlias = Callable[[int], object] | None
"""Called after each page of a long change, with how many entries that page had."""


class Entries(ABC):
    """Jobs in Redis, read a page at a time. Deleting while iterating skips nothing."""

    def __init__(self, source: DataContext, status: Status) -> None:
        self._source = source
        self._status = status

    def __iter__(self) -> Iterator[Entry]:
        return self.scan("")

    @abstractmethod
    def __len__(self) -> int: ...

    def scan(self, text: str) -> Iterator[Entry]:
        """The entries whose JSON holds `text`, which is not a pattern. Redis does the searching."""
        return (entry for page in self._pages(text.encode(errors="backslashreplace")) for entry in page)

    def _window(self, start: int, count: int) -> list[Entry]:
        """By position, for a page that someone is looking at. It knows nothing of a filter."""
        entries: list[Entry] = []
        for shelf in self._shelves():
            length, found = listing.window(self._source.store(), shelf, start, count - len(entries))
            entries += [Entry(self._source, raw, self._status, shelf, score) for raw, score in found]
            start = max(0, start - length)
            if len(entries) == count:
                break
        return entries

    def find(self, jid: str) -> Entry | None:
        return next((entry for page in self._pages(jid_text(jid)) for entry in page if entry.jid == jid), None)

    def clear(self, *, progress: OnProgress = None) -> int:
        """Delete them all, and return how many."""
        return self._change(lambda page, _: shift(page, "away"), progress)

    def kill_all(self, *, progress: OnProgress = None) -> int:
        return self._change(lambda page, _: kill(page), progress)

    def retry_all(self, spread_interval: Duration = 0, *, progress: OnProgress = None) -> int:
        """Queue them all, at once or evenly over `spread_interval`. Entries that are not jobs stay."""
        return self._retry(spread_interval, Entry._retried, progress)

    def move_to(self, queue: str, *, progress: OnProgress = None) -> int:
        """Put them all at the back of another queue, now, each at its own priority."""
        name = queue_name("The queue", queue)
        return self._change(lambda page, _: shift(_jobs_in(page), "queue", lambda each: each._moved(name)), progress)

    def _retry(
        self, interval: Duration, rewrite: Callable[[Entry], bytes], progress: OnProgress, before: int = 0
    ) -> int:
        spread = validators.duration("spread_interval", interval)

        def retry(page: list[Entry], done: int) -> list[Entry]:
            return shift(_jobs_in(page), "queue", rewrite, lambda n: spread * spread_share(before + done + n))

        return self._change(retry, progress)

    def _change(self, move: Callable[[list[Entry], int], list[Entry]], progress: OnProgress) -> int:
        moved = 0
        for page in self._pages():
            moved += len(move(page, moved))
            if progress:
                progress(len(page))
        return moved

    @abstractmethod
    def _shelves(self) -> list[JobContainer]: ...

    def _pages(self, text: bytes = b"") -> Iterator[list[Entry]]:
        for shelf in self._shelves():
            for page in listing.pages(self._source.store(), shelf, text):
                yield [Entry(self._source, raw, self._status, shelf, score) for raw, score in page]


def _jobs_in(page: list[Entry]) -> list[Entry]:
    return [entry for entry in page if entry.payload]
