"""The schedule, the retry set and the dead sets."""

from collections.abc import Callable, Iterator

from robin.data.collection import Entries, OnProgress
from robin.data.context import DataContext
from robin.data.entries import Entry
from robin.model import validators
from robin.model.payload import seconds_of
from robin.model.result import Status
from robin.model.text import class_name
from robin.model.validators import Duration, Moment
from robin.store.listing import JobContainer


class JobSet(Entries):
    """In the order in which its jobs are due, or died."""

    def __init__(
        self, source: DataContext, status: Status, name: str = "", keep: Callable[[Entry], bool] | None = None
    ) -> None:
        super().__init__(source, status)
        self._name = name
        self._keep = keep

    def __len__(self) -> int:
        if self._keep:
            return sum(map(len, self._pages()))
        return int(self._source.store().read([("ZCARD", self._shelves()[0].key)])[0])

    def filter(
        self,
        *,
        queue: str | None = None,
        name: str | None = None,
        error_class: str | type[BaseException] | None = None,
        since: Moment | None = None,
    ) -> "JobSet":
        """The part of this set that matches all that is given. `since` is compared with each entry's `at`."""
        kind = class_name(error_class) if isinstance(error_class, type) else error_class
        wanted = {"queue": queue, "name": name, "error_class": kind}
        earliest = float("-inf") if since is None else validators.moment("since", since)

        def keep(entry: Entry) -> bool:
            fits = all(value is None or getattr(entry, field) == value for field, value in wanted.items())
            return fits and (entry._score or 0) >= earliest and (self._keep is None or self._keep(entry))

        return JobSet(self._source, self._status, self._name, keep)

    def retry_all(self, spread_interval: Duration = 0, *, progress: OnProgress = None) -> int:
        """Spread jobs go to the schedule. If that is where they are, each is stamped, so that it moves only once."""
        if self._status is not Status.SCHEDULED or not validators.duration("spread_interval", spread_interval):
            return super().retry_all(spread_interval, progress=progress)
        began, total = float(self._source.store().run("time")), 0

        def waits(entry: Entry) -> bool:
            old = entry.payload.get("spread") != began and (seconds_of(entry.payload.get("created_at")) or 0) <= began
            return old and (self._keep is None or self._keep(entry))

        rest = JobSet(self._source, self._status, keep=waits)
        while moved := rest._retry(
            spread_interval, lambda entry: entry._retried(stamps={"spread": began}), progress, total
        ):
            total += moved
        return total

    def __repr__(self) -> str:
        return f"<JobSet {self._status}{f' {self._name!r}' if self._name else ''}>"

    def _shelves(self) -> list[JobContainer]:
        keys = self._source.store().keys
        if self._status is not Status.DEAD:
            return [JobContainer(keys.schedule if self._status is Status.SCHEDULED else keys.retry, "later")]
        return [JobContainer(keys.named_dead + self._name.encode() if self._name else keys.dead, "dead")]

    def _pages(self, text: bytes = b"") -> Iterator[list[Entry]]:
        return (list(filter(self._keep, page)) for page in super()._pages(text))


def dead_sets(source: DataContext) -> dict[str, JobSet]:
    """The named dead sets that Redis knows of."""
    names = source.store().read([("HKEYS", source.store().keys.dead_sets)])[0]
    return {name: JobSet(source, Status.DEAD, name) for name in sorted(map(bytes.decode, filter(None, names)))}
