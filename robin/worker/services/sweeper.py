"""The leader's duty of removing what nothing needs any longer: empty queues, old dead jobs, marks and entries."""

import math
from collections.abc import Iterable

from robin.data.context import DataContext
from robin.data.entries import Entry
from robin.data.sets import JobSet
from robin.features.cron import storage
from robin.features.cron.api import servers_by_version
from robin.model.result import Status
from robin.store import schedule
from robin.worker.services.election import Election
from robin.worker.services.service import Service
from robin.worker.state import ServerState

_MAX_MARKS = 100_000


class Sweeper(Service):
    def __init__(self, state: ServerState, election: Election, source: DataContext, keep: Iterable[str]) -> None:
        super().__init__("sweeper", state)
        self._election = election
        self._source = source
        self._keep = {name.encode() for name in keep}
        self._connection = state.store.connect()

    def tick(self) -> float:
        if not self._election.leading:
            return math.inf
        store, interval = self._state.store, self._state.config.sweep_interval
        try:
            if (left := schedule.claim_sweep(store, self._connection, interval)) is not None:
                return left
            schedule.sweep_queues(store, self._connection, self._keep)
            self._drop_old_marks()
            storage.sweep(store, servers_by_version(store))
            return interval
        finally:
            self._connection.close()

    def close(self) -> None:
        """It holds its connection only during a round."""

    def _drop_old_marks(self) -> None:
        """A job may be due after its mark's time is up, so any such job goes first."""
        key, before = self._state.store.keys.cancelled_jids, self._state.now() - self._state.config.cancel_keep_for
        old = self._connection.call("ZRANGEBYSCORE", key, 0, int(before * 1e6), "LIMIT", 0, _MAX_MARKS)
        if not (jids := {jid.decode() for jid in old}):
            return

        def marked(entry: Entry) -> bool:
            return entry.jid in jids or (str(entry.payload.get("bid")) in jids and "callback" not in entry.payload)

        for status in (Status.SCHEDULED, Status.RETRYING):
            JobSet(self._source, status, keep=marked).clear()
        self._connection.call("ZREM", key, *old)
