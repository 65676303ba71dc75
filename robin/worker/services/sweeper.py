"""The leader's duty of removing what nothing needs any longer: empty queues, old dead jobs, marks and entries."""

import math
from collections.abc import Iterable

from robin.data.context import Source
from robin.data.entries import Entry
from robin.data.sets import JobSet
from robin.features.cron import storage
from robin.features.cron.api import servers_by_version
from robin.model.result import Status
from robin.store import leader
from robin.worker.services.election import Election
from robin.worker.services.service import Service
from robin.worker.state import Shared

_MOST_MARKS = 100_000


class Sweeper(Service):
    def __init__(self, shared: Shared, election: Election, source: Source, keep: Iterable[str]) -> None:
        super().__init__("sweeper", shared)
        self._election = election
        self._source = source
        self._keep = {name.encode() for name in keep}
        self._link = shared.store.link()

    def tick(self) -> float:
        if not self._election.leading:
            return math.inf
        store, interval = self._shared.store, self._shared.config.sweep_interval
        try:
            if (left := leader.claim_sweep(store, self._link, interval)) is not None:
                return left
            leader.sweep_queues(store, self._link, self._keep)
            self._drop_old_marks()
            storage.sweep(store, servers_by_version(store))
            return interval
        finally:
            self._link.close()

    def close(self) -> None:
        """It holds its connection only during a round."""

    def _drop_old_marks(self) -> None:
        """A job may be due after its mark's time is up, so any such job goes first."""
        key, before = self._shared.store.keys.cancelled, self._shared.now() - self._shared.config.cancel_keep_for
        old = self._link.call("ZRANGEBYSCORE", key, 0, int(before * 1e6), "LIMIT", 0, _MOST_MARKS)
        if not (jids := {jid.decode() for jid in old}):
            return

        def marked(entry: Entry) -> bool:
            return entry.jid in jids or (str(entry.payload.get("bid")) in jids and "callback" not in entry.payload)

        for status in (Status.SCHEDULED, Status.RETRYING):
            JobSet(self._source, status, keep=marked).clear()
        self._link.call("ZREM", key, *old)
