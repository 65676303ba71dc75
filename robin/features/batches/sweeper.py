"""The leader's work for batches: it notices those whose creator has died, and unlists those that have expired."""

import logging
import math

from robin import events
from robin.features.batches import storage
from robin.jobs.feature import FeatureService, ServerContext
from robin.logs import log


class BatchSweeper(FeatureService):
    """Runs about once a second, in the leader."""

    for_leader = True

    def __init__(self, server: ServerContext) -> None:
        super().__init__("batches", server)
        self._connection = server.store.connect()

    def tick(self) -> float:
        server = self._server
        if not server.is_leader:
            self._connection.close()
            return math.inf
        if server.can_trust_expiries():
            result = storage.sweep(server.store, self._connection)
            for bid in result.abandoned:
                log(logging.WARNING, f"The process that was adding jobs to batch {bid} is gone, so it can't succeed.")
                server.hooks.emit(events.BATCH_ABANDONED, bid=bid)
            if result.more_to_do:
                return 0
        return min(1.0, server.config.heartbeat_interval)

    def close(self) -> None:
        self._connection.close()
