"""The leader's duty of removing what nothing needs any longer: empty queues, old dead jobs, marks and entries."""

import math
from collections.abc import Iterable

from robin.data.entries import Entry
from robin.data.sets import JobSet
from robin.model.status import Status
from robin.store import schedule
from robin.system.service import Service
from robin.worker.state import ServerState

_MAX_MARKS = 100_000


class Sweeper(Service):
    def __init__(self, state: ServerState, keep: Iterable[str]) -> None:
        super().__init__("sweeper", state.report_failure)
        self._state = state
        self._keep = {name.encode() for name in keep}
        self._connection = state.store.connect()

    def tick(self) -> float:
        if not self._state.is_leader:
            return math.inf
        store, interval = self._state.store, self._state.config.sweep_interval
        try:
            if (left := schedule.claim_sweep(store, self._connection, interval)) is not None:
                return left
            schedule.sweep_queues(store, self._connection, self._keep)
            self._drop_old_marks()
            for feature in self._state.features.all:
                feature.sweep(store)
            return interval
        finally:
            self._connection.close()

    def _drop_old_marks(self) -> None:
        """A job may be due after its mark's time is up, so any such job goes first."""
        key, before = self._state.store.keys.cancelled_jids, self._state.now() - self._state.config.cancel_keep_for
        old = self._connection.call("ZRANGEBYSCORE", key, 0, int(before * 1e6), "LIMIT", 0, _MAX_MARKS)
        if not (jids := {jid.decode() for jid in old}):
            return

        def marked(entry: Entry) -> bool:
            return entry.jid in jids or self._state.features.parent_id(entry.payload) in jids

        for status in (Status.SCHEDULED, Status.RETRYING):
            JobSet(self._state.app.data, status, predicate=marked).clear()
        self._connection.call("ZREM", key, *old)
