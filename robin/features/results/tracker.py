"""What a handle asks about its job."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any

from robin.data import locating, processes
from robin.data.context import DataContext
from robin.features.encryption import cipher
from robin.features.results import storage
from robin.model import result
from robin.model.context import Progress
from robin.model.result import Status
from robin.store import cancellations
from robin.store.store import Store


class JobTracker:
    def __init__(self, source: Callable[[], DataContext]) -> None:
        self._source = source

    def on(self, store: Store) -> "JobTracker":
        return JobTracker(lambda: self._source().on(store))

    def status(self, jid: str) -> Status:
        if (record := self.ending(jid)) is None:
            if cancellations.is_cancelled(self._source().store(), jid):
                return Status.CANCELLED
            if entry := locating.locate(self._source(), jid):
                return entry.status
            record = self.ending(jid)  # it may have ended during the search
        return Status.UNKNOWN if record is None else result.status_in(record)

    def progress(self, jid: str) -> Progress | None:
        held = locating.in_flight(self._source(), jid)
        running = processes.running(self._source(), held[0]) if held else []
        return next((work.progress for work in running if work.jid == jid), None)

    def cancel(self, jids: Sequence[str]) -> None:
        cancellations.cancel(self._source().store(), jids)

    def ending(self, jid: str) -> bytes | None:
        return storage.read_record(self._source().store(), jid)

    def result_in(self, record: bytes, jid: str) -> Any:
        keys = self._source().registry.client.config.encryption_keys
        return result.result_in(cipher.open_result(keys, jid, record), jid)

    def expect_ending(self, jid: str) -> AbstractContextManager[Future[bytes]]:
        store = self._source().store()
        return store.waiters().expect(storage.record_key(store, jid))
