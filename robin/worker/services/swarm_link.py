"""What a child does in Redis for its master, which has no connection: it reads backlogs, and passes on commands."""

import math
import time
from collections.abc import Callable, Mapping

from robin.config.pools import check_count
from robin.model.pool_messages import Backlog, PoolStatus, SwarmView
from robin.model.pools import SERVICE_POOL
from robin.model.run import waits_for_limit
from robin.model.validators import moment
from robin.store.backlog import read_all_backlogs
from robin.store.lanes import Lane
from robin.system.service import Service
from robin.worker import pools
from robin.worker.pools import Membership
from robin.worker.state import ServerState

_MAX_INTERVAL = 0.25
_MIN_INTERVAL = 0.05
_READS_PER_TARGET_LATENCY = 10
_INTERVAL_PER_QUEUE = 0.0005  # with thousands of queues a read keeps Redis busy, so it is made less often


class SwarmLink(Service):
    """Reads the pools' backlogs while the master asks this child to. Its thread starts only then.

    Args:
        state: The server's.
        membership: The child's place in the swarm.
        on_change: Called when what the heartbeat should say about the swarm has changed.
    """

    def __init__(self, state: ServerState, membership: Membership, on_change: Callable[[], None]) -> None:
        super().__init__("backlog", state.report_failure)
        self._state = state
        self._membership = membership
        self._on_change = on_change
        self._view = membership.view
        self._connection = state.store.connect()
        self._backlog_report: Mapping[str, object] | None = None
        self._scale_requests: Mapping[str, tuple[float, object]] = {}

    def start(self) -> None:
        if self._view.reads_backlogs and self._thread is None:
            super().start()

    def update(self, view: SwarmView) -> None:
        """Take the master's latest view of the swarm."""
        earlier, self._view = self._view, view
        if view.changed_at != earlier.changed_at:
            self._on_change()
        self.start()
        self.wake()

    def request_scale(self, sent_at: str, count: str, pool: str) -> None:
        """Pass a remote command on to the master. Raises `ConfigError` if it is not valid."""
        request = (moment("Its time", sent_at), check_count("The count", count))
        if any(known.name == pool for known in self._view.pools):
            self._scale_requests = {**self._scale_requests, pool: request}
            self._membership.report_soon()

    def status(self) -> dict[str, object]:
        """What to add to the child's reports to its master."""
        return {
            "pool": self._membership.pool or None,
            "waiting_for_limit": sum(bool(waits_for_limit.get(run)) for run in self._state.active_runs()),
            "refused_by_limit": self._state.refused_by_limit,
            **({"backlog": self._backlog_report} if self._backlog_report else {}),
            **({"scale": self._scale_requests} if self._scale_requests else {}),
        }

    def heartbeat_info(self) -> dict[str, object]:
        """What to add to the child's description of itself.

        The service child also says which queues would make a pool start a child, since such a pool may have none.
        """
        view, pool = self._view, self._membership.pool
        standby = [each.name for each in view.pools if pool == SERVICE_POOL and _starts_on_demand(each)]
        capsules = [capsule for name in standby for capsule in self._membership.capsules.get(name, ())]
        return {
            "pool": pool or None,
            "service": pool == SERVICE_POOL,
            "pools": view.pools,
            "pools_changed_at": view.changed_at,
            "standby": [capsule.selection for capsule in capsules],
        }

    def tick(self) -> float:
        scalable = [pool for pool in self._view.pools if pool.minimum < pool.maximum]
        if not (self._view.reads_backlogs and scalable) or self._state.quiet.is_set():
            return math.inf
        started_at = time.monotonic()
        lanes, queue_count = read_all_backlogs(self._state.store, self._connection)
        backlogs = {pool.name: tuple(self._backlog_of(pool.name, lanes)) for pool in scalable}
        self._backlog_report = {"at": started_at, "pools": backlogs}
        self._membership.report_soon()
        interval = min(_MAX_INTERVAL, *(pool.target_latency / _READS_PER_TARGET_LATENCY for pool in scalable))
        return max(_MIN_INTERVAL, interval, queue_count * _INTERVAL_PER_QUEUE)

    def close(self) -> None:
        self._connection.close()

    def _backlog_of(self, pool: str, lanes: Mapping[Lane, Backlog]) -> Backlog:
        capsules = self._membership.capsules.get(pool, ())
        found = [backlog for lane, backlog in lanes.items() if pools.takes(capsules, lane.queue, lane.priority)]
        return Backlog(sum(each.size for each in found), max((each.latency for each in found), default=0.0))


def _starts_on_demand(pool: PoolStatus) -> bool:
    """Whether a job would find a child, even if none is taking jobs now. Isolated ones may live for one job each."""
    if pool.count > pool.stopped:
        return pool.isolated or pool.minimum == 0
    return pool.count < pool.maximum and not pool.held_back
