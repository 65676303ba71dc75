"""Keeps what the master tells its children about the swarm up to date."""

import time

from robin.model.pool_messages import PoolStatus, SwarmView
from robin.supervisor.fleet import Fleet, scaling


class SwarmViews:
    """Makes each child's `SwarmView` from the state of the fleet."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._pools: tuple[PoolStatus, ...] = ()
        self._changed_at = 0.0

    def of_child(self, child_id: int) -> SwarmView:
        """What the child should know now."""
        if (pools := self._fleet.pool_statuses()) != self._pools:
            self._pools, self._changed_at = pools, time.time()
        is_reporter = child_id == scaling.backlog_reporter(self._fleet, time.monotonic())
        return SwarmView(self._pools, self._changed_at, reads_backlogs=is_reporter)
