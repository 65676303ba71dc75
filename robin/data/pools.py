"""The pools of the running swarms, as their children's heartbeats describe them."""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from robin.config.pools import check_count
from robin.data import heartbeats
from robin.data.processes import Process, processes
from robin.model import validators
from robin.model.pool_messages import HeldBack
from robin.model.validators import Duration
from robin.store import heartbeat
from robin.store.clock import redis_time
from robin.store.store import Store
from robin.system.threads import off_loop

_RELAYS = 4  # a command goes through this many children, in case one is stalled or about to exit
_POLL_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Pool:
    """One pool of one running swarm. A swarm that has no `pools` has the one pool `"default"`.

    Attributes:
        name: The pool's name.
        hostname: The name of the swarm's host.
        swarm: The PID of the swarm's master.
        count: The number of children that it is meant to have now.
        stopped: How many of those were stopped remotely. They stay away until it is scaled by hand, or restarted.
        minimum: The fewest children that it may have.
        maximum: The most children that it may have. If that is above `minimum`, `count` follows the backlog.
        scaled_by_hand: Whether that range was set with `scale` or `robin scale`, and so lasts until the next restart.
        target_latency: The seconds for which its jobs may wait before it grows.
        isolated: Whether each of its children runs one job at a time.
        held_back: `"memory"` or `"rate limit"` if its jobs are late and that keeps it from growing, or else `None`.
        processes: Its children, including any that are draining.

    Example:
        >>> for pool in app.pools:
        ...     if pool.name == "video":
        ...         pool.scale("2-8")
    """

    name: str
    hostname: str
    swarm: int
    count: int
    stopped: int
    minimum: int
    maximum: int
    scaled_by_hand: bool
    target_latency: float
    isolated: bool
    held_back: HeldBack | None
    processes: tuple[Process, ...] = field(repr=False)
    _last_command_at: float = field(repr=False)
    _store: Store = field(repr=False, compare=False)

    @property
    def aio(self) -> "AsyncSwarmPool":
        """A version of `scale` to await."""
        return AsyncSwarmPool(self)

    def scale(self, count: int | float | str, *, timeout: Duration = 5.0) -> bool:
        """Set the number of children, until the swarm's next restart. A child that is dropped finishes its jobs first.

        Args:
            count: A number from 0 to 1,000, a float for so many on each core, or a range such as `"2-8"`.
            timeout: How long to wait for the swarm to confirm.

        Returns:
            `True` once the swarm's master has taken the new count. `False` if the swarm is gone, or did not confirm in
            time: it may still do so. Read `app.pools` again to see the result.

        Raises:
            ConfigError: The count or the timeout is not valid.
        """
        checked = check_count("The count", count)
        deadline = time.monotonic() + validators.duration("timeout", timeout)
        sent_at = redis_time(self._store)
        relays = sorted(self._swarm_children(), key=lambda child: (child.state != "running", child.busy))[:_RELAYS]
        command = f"SCALE {sent_at!r} {checked} {self.name}"
        if not sum(heartbeat.send_command(self._store, child.identity, command) for child in relays):
            return False
        while not self._has_taken(sent_at):
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def _swarm_children(self) -> list[Process]:
        return _by_swarm(processes(self._store)).get((self.hostname, self.swarm), [])

    def _has_taken(self, sent_at: float) -> bool:
        latest = pools_of(self._store, self._swarm_children())
        return any(pool.name == self.name and pool._last_command_at >= sent_at for pool in latest)


class AsyncSwarmPool:
    """`pool.aio`: a version of a pool's method that does not block the event loop."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def scale(self, count: int | float | str, *, timeout: Duration = 5.0) -> bool:
        """Set the number of children. See `Pool.scale`.

        Args:
            count: A number, a float for so many on each core, or a range such as `"2-8"`.
            timeout: How long to wait for the swarm to confirm.
        """
        return await off_loop(lambda: self._pool.scale(count, timeout=timeout))


def pools_of(store: Store, live: Iterable[Process]) -> list[Pool]:
    """Return the pools of these processes' swarms, by host and then by swarm."""
    found = []
    for (hostname, master), children in sorted(_by_swarm(live).items()):
        best_informed = max(children, key=lambda child: child.info.get("pools_changed_at", 0))
        for status in heartbeats.read_pools(best_informed.info):
            figures, members = asdict(status), tuple(child for child in children if child.pool == status.name)
            figures["_last_command_at"] = figures.pop("last_command_at")
            found.append(Pool(hostname=hostname, swarm=master, processes=members, _store=store, **figures))
    return found


def _by_swarm(live: Iterable[Process]) -> dict[tuple[str, int], list[Process]]:
    """The children that know of pools, by their host and master. Those of the first release do not."""
    swarms: dict[tuple[str, int], list[Process]] = {}
    for process in live:
        if process.swarm and "pools" in process.info:
            swarms.setdefault((process.hostname, process.swarm), []).append(process)
    return swarms
