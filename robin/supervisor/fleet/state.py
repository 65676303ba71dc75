"""The state of the whole swarm, and the questions that the rules ask of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from robin.model.pool_messages import PoolStatus
from robin.model.pools import DEFAULT_POOL, SERVICE_POOL
from robin.supervisor import actions
from robin.supervisor.fleet.child_state import ChildState
from robin.supervisor.fleet.pool_state import PoolState
from robin.supervisor.fleet.restarts import RestartRequests
from robin.supervisor.settings import FleetSettings

Actions: TypeAlias = Iterator[actions.Action]


@dataclass(slots=True)
class Slot:
    """A numbered position in the swarm, from 1. It has one child, or two while one replaces the other."""

    number: int
    failures: int = 0  # crashes in a row
    retry_at: float = 0.0  # no child is forked before this time
    stopped_remotely: bool = False  # an operator stopped its child
    pool: str = DEFAULT_POOL
    starting: bool = False  # it is new to its pool, and has not yet had a ready child
    recycling: bool = False  # its child has taken its last job, and the next one is not ready yet

    @property
    def wants_child(self) -> bool:
        """The service child is replaced even if it was stopped, since the other children depend on it."""
        return not self.stopped_remotely or self.pool == SERVICE_POOL


@dataclass(slots=True)
class FleetState:
    """What the master knows about its swarm.

    `code_state` describes the app's code in the master, which is what a newly forked child would run:

    - "loading": the master is importing it, so no child can be forked.
    - "unproven": it was imported, but no child has booted with it yet.
    - "good": a child has booted with it.
    - "bad": the import or a child's boot failed. It must be loaded again before the next fork.
    """

    settings: FleetSettings = field(default_factory=FleetSettings)  # the top-level ones, for what is in no pool
    pools: dict[str, PoolState] = field(default_factory=dict)
    slots: list[Slot] = field(default_factory=list)  # by number
    children: list[ChildState] = field(default_factory=list)  # oldest first
    restarts: RestartRequests = field(default_factory=RestartRequests)
    code_state: Literal["loading", "unproven", "good", "bad"] = "loading"
    generation: int = 0  # goes up by one each time that the app is imported
    last_child_id: int = 0
    booted: bool = False  # the first children have all become ready
    quiet: bool = False
    stopping: bool = False
    stop_deadline: float = 0.0
    preflight_running: bool = False
    failure: str | None = None  # why the swarm is stopping, if not because it was asked to
    load_deadline: float | None = None
    load_failures: int = 0
    reload_at: float = 0.0  # bad code is not loaded again before this time

    @property
    def phase(self) -> Literal["starting", "running", "restarting", "stopping"]:
        """The stage that the swarm is in, as systemd and the health port show it."""
        if self.stopping:
            return "stopping"
        return "starting" if not self.booted else "restarting" if self.restarts.in_progress else "running"

    @property
    def current_pools(self) -> list[PoolState]:
        """The pools that the latest settings have."""
        return [pool for pool in self.pools.values() if not pool.removed]

    @property
    def active(self) -> list[ChildState]:
        """The children that are not on their way out, oldest first."""
        return [child for child in self.children if not child.departing]

    def settings_of(self, pool: str) -> FleetSettings:
        """The settings for the children of a pool."""
        return self.pools[pool].settings if pool in self.pools else self.settings

    def slot_of(self, child: ChildState) -> Slot | None:
        """The child's slot, unless that has been removed."""
        return next((slot for slot in self.slots if slot.number == child.slot), None)

    def slots_in(self, pool: str) -> list[Slot]:
        return [slot for slot in self.slots if slot.pool == pool]

    def is_outdated(self, child: ChildState) -> bool:
        """Whether a rolling restart is waiting to replace the child."""
        return bool(self.restarts.rolling) and child.generation != self.generation

    def pool_statuses(self) -> tuple[PoolStatus, ...]:
        """What the swarm shows of its pools."""
        return tuple(
            PoolStatus(
                name=pool.name,
                count=len(self.slots_in(pool.name)),
                stopped=sum(slot.stopped_remotely for slot in self.slots_in(pool.name)),
                minimum=pool.minimum,
                maximum=pool.maximum,
                scaled_by_hand=pool.scaled_by_hand,
                target_latency=pool.settings.target_latency,
                isolated=pool.settings.isolated,
                held_back=pool.held_back,
                last_command_at=pool.last_command_at,
            )
            for pool in self.current_pools
        )
