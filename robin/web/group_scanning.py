"""Reading all of a group's waiting jobs in short steps, as `robin.web.scanning` does for one list.

They are in many lists, and the order of keys by backlog keeps changing. So this follows Redis's `HSCAN` of the keys,
which visits each key that stays there. A step may end within one batch of that scan, and its cursor then names the
lists of the batch that are left.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from werkzeug.exceptions import BadRequest

from robin.app import internals
from robin.data.entries import Entry
from robin.data.waiting import WaitingJobs
from robin.features.groups import storage
from robin.store.all_partitions import answering
from robin.store.listing import JobContainer
from robin.store.store import Store
from robin.web.context import RouteContext
from robin.web.group_keys import digest
from robin.web.locations import JobLocation
from robin.web.scanning import JobScan
from robin.web.schema.common import ScanStep

_KEYS_PER_BATCH = 50
_COST_OF_A_LIST = 10  # its round trip takes as long as reading this many jobs
_END = -1


def scan_of(context: RouteContext, location: JobLocation) -> "JobScan | GroupScan":
    """Return the step through a location that starts at the request's `cursor`."""
    cursor = context.text_param("cursor", "")
    return (
        GroupScan(context, location.group.name, location.total, cursor) if location.group else JobScan(location, cursor)
    )


@dataclass(frozen=True, slots=True)
class _Cursor:
    searched: int = 0
    batch: int = 0  # the cursor of `_read_batch` that gave `lists`
    next_batch: int = 0
    lists: tuple[str, ...] = ()  # the digests of the lists that are left of that batch
    in_list: str = ""  # the `JobScan` cursor in the first of them

    @classmethod
    def parse(cls, text: str) -> "_Cursor":
        try:
            searched, batch, next_batch, lists, in_list = (text or "0~0~0~~").split("~")
            cursor = cls(int(searched), int(batch), int(next_batch), tuple(filter(None, lists.split("."))), in_list)
        except ValueError:
            raise BadRequest("The cursor is not valid.") from None
        if not (0 <= cursor.batch < 2**64 and _END <= cursor.next_batch < 2**64):
            raise BadRequest("The cursor is not valid.")
        return cursor

    def __str__(self) -> str:
        return f"{self.searched}~{self.batch}~{self.next_batch}~{'.'.join(self.lists)}~{self.in_list}"


@dataclass(slots=True)
class _WaitingList:
    jobs: WaitingJobs
    total: int

    def read_range(self, start: int, count: int) -> list[Entry]:
        return self.jobs._slice(start, count)

    def positions_at(self, score: float) -> range:
        return range(self.total)


class GroupScan:
    """One step through a group's waiting jobs. They have no lasting positions, so each is given with 0."""

    def __init__(self, context: RouteContext, group: str, total: int, cursor: str) -> None:
        self._context = context
        self._answering = answering(context.store)
        self._group = group
        self._total = total
        self._cursor = _Cursor.parse(cursor)
        self._scan: JobScan | None = None

    def read(self, limit: int) -> Iterator[tuple[int, Entry]]:
        """Yield up to `limit` jobs. If the caller stops early, the step ends there."""
        # Keys may have been added since, so a larger batch is read to find these lists again.
        lists = self._read_batch(self._cursor.batch, 8 * _KEYS_PER_BATCH)[1] if self._cursor.lists else {}
        while limit > 0 and (self._cursor.lists or self._cursor.next_batch != _END):
            if not self._cursor.lists:
                following, lists = self._read_batch(batch := self._cursor.next_batch, _KEYS_PER_BATCH)
                self._cursor = _Cursor(self._cursor.searched, batch, following or _END, tuple(lists))
            elif (found := lists.get(self._cursor.lists[0])) is None:
                self._cursor = replace(self._cursor, lists=self._cursor.lists[1:], in_list="")
            else:
                self._scan = JobScan(found, self._cursor.in_list)
                for _, entry in self._scan.read(limit):
                    limit, self._cursor = limit - 1, replace(self._cursor, searched=self._cursor.searched + 1)
                    yield 0, entry
                if self._note_end_of_scan():
                    return
            limit -= _COST_OF_A_LIST

    def progress(self) -> ScanStep:
        """Return where the step has ended."""
        self._note_end_of_scan()
        if not self._cursor.lists and self._cursor.next_batch == _END:
            return {"cursor": None, "searched": self._total, "total": self._total}
        return {"cursor": str(self._cursor), "searched": min(self._cursor.searched, self._total), "total": self._total}

    def _note_end_of_scan(self) -> bool:
        """Move the cursor to where the present list's scan has stopped. Returns whether that list has more."""
        scan, self._scan = self._scan, None
        if scan:
            rest, lists = scan.progress()["cursor"], self._cursor.lists
            self._cursor = replace(self._cursor, lists=lists if rest else lists[1:], in_list=rest or "")
        return bool(self._cursor.in_list)

    def _read_batch(self, cursor: int, size: int) -> tuple[int, dict[str, _WaitingList]]:
        """Return the next cursor, and the lists of some keys by their digests.

        A cursor is that of `HSCAN` times the number of partitions, plus the number of the partition that is scanned.
        """
        count = len(partitions := self._context.store.partitions)
        cursor, number = divmod(cursor, count)
        following, states = 0, dict[str, storage.KeyState]()
        if (store := partitions[number]) in self._answering:
            following, states = storage.scan_step(store, self._group, cursor, size)
        return following * count + number if following else (number + 1) % count, {
            digest(each.key)[:10]: self._waiting_list(store, each, max(state["lists"].values()))
            for key, state in states.items()
            for each in storage.waiting_lists(store, self._group, key, state)
        }

    def _waiting_list(self, partition: Store, container: JobContainer, most_jobs: int) -> _WaitingList:
        data = internals(self._context.app).data.only(partition)
        return _WaitingList(WaitingJobs(data, lambda _: [container]), most_jobs)
