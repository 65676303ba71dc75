"""`Entries`: the operations that queues and job sets share, such as searching, clearing and retrying."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeAlias

from robin.client.bulk import spread_fraction
from robin.data.context import DataContext
from robin.data.entries import Entry, jid_text, kill, move_entries
from robin.model import validators
from robin.model.queues import queue_name
from robin.model.status import Status
from robin.model.validators import Duration
from robin.store import listing
from robin.store.listing import JobContainer

OnProgress: TypeAlias = Callable[[int], object] | None
"""A function that is called after each page of a bulk change, with the number of entries in that page."""


class Entries(ABC):
    """The base class of `Queue` and `JobSet`. Jobs are read a page at a time, and deleting while iterating is safe."""

    def __init__(self, context: DataContext, status: Status) -> None:
        self._data = context
        self._status = status

    def __iter__(self) -> Iterator[Entry]:
        return self.scan("")

    @abstractmethod
    def __len__(self) -> int: ...

    def scan(self, text: str) -> Iterator[Entry]:
        """Search for jobs whose JSON contains some text. The search runs inside Redis.

        Args:
            text: The exact text to look for. It is not a pattern.

        Returns:
            An iterator over the matching entries.

        Example:
            >>> send_receipt.perform_async(42)
            >>> [entry.args for entry in app.queues["default"].scan("send_receipt")]
            [[42]]
        """
        return (entry for page in self._pages(text.encode(errors="backslashreplace")) for entry in page)

    def _slice(self, start: int, count: int) -> list[Entry]:
        """Return up to `count` entries from position `start`, for the dashboard's pages. It ignores any filter."""
        entries: list[Entry] = []
        for container in self._containers():
            length, found = listing.window(self._data.store(), container, start, count - len(entries))
            entries += [Entry(self._data, raw, self._status, container, score) for raw, score in found]
            start = max(0, start - length)
            if len(entries) == count:
                break
        return entries

    def find(self, jid: str) -> Entry | None:
        """Find one job in this collection.

        Args:
            jid: The job's ID.

        Returns:
            The job, or `None` if it is not here.

        Example:
            >>> handle = send_receipt.perform_in(60, 42)
            >>> app.scheduled.find(handle.jid).args
            [42]
        """
        return next((entry for page in self._pages(jid_text(jid)) for entry in page if entry.jid == jid), None)

    def clear(self, *, progress: OnProgress = None) -> int:
        """Delete every job in this collection.

        Args:
            progress: Called after each page, with the number of entries in that page.

        Returns:
            The number of jobs that were deleted.

        Example:
            >>> send_receipt.perform_async(42)
            >>> app.queues["default"].clear()
            1
        """
        return self._change_all(lambda page, _: move_entries(page, "delete"), progress)

    def kill_all(self, *, progress: OnProgress = None) -> int:
        """Move every job in this collection to its dead set, and call this app's death handlers for each.

        Args:
            progress: Called after each page, with the number of entries in that page.

        Returns:
            The number of jobs that were moved.
        """
        return self._change_all(lambda page, _: kill(page), progress)

    def retry_all(self, spread_interval: Duration = 0, *, progress: OnProgress = None) -> int:
        """Enqueue every job in this collection again, as `Entry.retry` does. Entries that are not valid jobs stay.

        Args:
            spread_interval: Schedule the jobs evenly over this much time. With 0, they are all enqueued now.
            progress: Called after each page, with the number of entries in that page.

        Returns:
            The number of jobs that were moved.
        """
        return self._retry_spread(spread_interval, Entry._retried, progress)

    def move_to(self, queue: str, *, progress: OnProgress = None) -> int:
        """Move every job in this collection to the back of a queue, now. Each keeps its priority.

        Args:
            queue: The name of the queue.
            progress: Called after each page, with the number of entries in that page.

        Returns:
            The number of jobs that were moved.

        Raises:
            ConfigError: The queue's name is not valid.
        """
        name = queue_name("The queue", queue)
        return self._change_all(
            lambda page, _: move_entries(_jobs_in(page), "queue", lambda entry: entry._moved(name)), progress
        )

    def _retry_spread(
        self, interval: Duration, rewrite: Callable[[Entry], bytes], progress: OnProgress, already_moved: int = 0
    ) -> int:
        """Enqueue each job as `rewrite` encodes it, spread over `interval`. `already_moved` continues a spread."""
        spread = validators.duration("spread_interval", interval)

        def retry(page: list[Entry], moved: int) -> list[Entry]:
            return move_entries(
                _jobs_in(page), "queue", rewrite, lambda index: spread * spread_fraction(already_moved + moved + index)
            )

        return self._change_all(retry, progress)

    def _change_all(self, move: Callable[[list[Entry], int], list[Entry]], progress: OnProgress) -> int:
        """Call `move(page, moved_so_far)` for each page, and return the total number of entries that it moved."""
        moved = 0
        for page in self._pages():
            moved += len(move(page, moved))
            if progress:
                progress(len(page))
        return moved

    @abstractmethod
    def _containers(self) -> list[JobContainer]:
        """Return the Redis lists or sorted sets that hold these jobs, in the order in which to read them."""

    def _pages(self, text: bytes = b"") -> Iterator[list[Entry]]:
        """Yield the entries whose JSON contains `text`, a page at a time."""
        for container in self._containers():
            for page in listing.pages(self._data.store(), container, text):
                yield [Entry(self._data, raw, self._status, container, score) for raw, score in page]


def _jobs_in(page: list[Entry]) -> list[Entry]:
    """Leave out the entries that are not valid jobs."""
    return [entry for entry in page if entry.payload]
