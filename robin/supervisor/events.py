"""The events that the master passes to the fleet. A `child_id` is an id that the fleet chose, not a PID."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from robin.model.pool_messages import Backlog
from robin.supervisor.settings import FleetSettings


@dataclass(frozen=True, slots=True)
class Tick:
    """Time has passed.

    `suspended` means that the master itself was paused, so it is not the fault of the children that it read no message.
    """

    suspended: bool = False


@dataclass(frozen=True, slots=True)
class Loaded:
    """The master has imported the app. With no `pools`, the top-level `settings` are those of the one pool."""

    settings: FleetSettings
    pools: tuple[FleetSettings, ...] = ()


@dataclass(frozen=True, slots=True)
class LoadFailed:
    """The master could not import the app, or could not re-execute itself."""

    reason: str


@dataclass(frozen=True, slots=True)
class PreflightDone:
    """The preflight check of the new code has ended. `failure` is None if it passed."""

    failure: str | None


@dataclass(frozen=True, slots=True)
class Stop:
    """The master got TERM or INT, which asks it to shut down."""


@dataclass(frozen=True, slots=True)
class Quiet:
    """The master got TSTP, which asks the children to take no more jobs."""


@dataclass(frozen=True, slots=True)
class Restart:
    """The master got USR2, which asks for a rolling restart."""


@dataclass(frozen=True, slots=True)
class Scale:
    """An operator has set a pool's range. `sent_at` is by Redis's clock, if that was with a remote command."""

    pool: str
    minimum: int
    maximum: int
    sent_at: float | None = None


@dataclass(frozen=True, slots=True)
class MemoryReading:
    """What the swarm's cgroup has left, and the RSS of the master and of each child, by its id."""

    free_mb: float
    master_mb: float
    child_mb: Mapping[int, float]


@dataclass(frozen=True, slots=True)
class BacklogMeasured:
    """A child has read the backlog of each pool that has a range. `memory` is None if that is not limited."""

    backlogs: Mapping[str, Backlog]
    memory: MemoryReading | None = None


@dataclass(frozen=True, slots=True)
class Ready:
    """A child has booted, and is about to take jobs. One of the first release does not follow orders, only signals."""

    child_id: int
    follows_orders: bool = False


@dataclass(frozen=True, slots=True)
class Pinged:
    """A child sent a message, which shows that it is not stuck."""

    child_id: int


@dataclass(frozen=True, slots=True)
class Worked:
    """A child has reported its work. `finished` and `refused_by_limit` count the jobs of its whole life."""

    child_id: int
    busy: int
    finished: int = 0
    waiting_for_limit: int = 0  # of the `busy` jobs
    refused_by_limit: int = 0  # of the `finished` jobs
    quiet: bool = False


@dataclass(frozen=True, slots=True)
class ShuttingDown:
    """A child has begun to shut down. `stopped_remotely` means that an operator stopped it through Redis."""

    child_id: int
    stopped_remotely: bool = False


@dataclass(frozen=True, slots=True)
class LimitExceeded:
    """A child uses too much memory, or has run its maximum number of jobs."""

    child_id: int
    reason: str
    limit: Literal["memory", "jobs"] = "memory"


@dataclass(frozen=True, slots=True)
class JobRanAway:
    """The one job of an isolated child has taken it far over its memory limit, and is still running."""

    child_id: int
    reason: str


@dataclass(frozen=True, slots=True)
class Drained:
    """A child takes no more jobs, and has finished those that it had."""

    child_id: int


@dataclass(frozen=True, slots=True)
class Hung:
    """A child still sends messages, but its workers have hung outside any job."""

    child_id: int


@dataclass(frozen=True, slots=True)
class JobOverdue:
    """A job in a child is still running more than `timeout_grace` after its timeout."""

    child_id: int


@dataclass(frozen=True, slots=True)
class Exited:
    """A child has exited, or could not be forked."""

    child_id: int
    reason: str


ChildEvent: TypeAlias = (
    Ready | Pinged | Worked | ShuttingDown | LimitExceeded | JobRanAway | Drained | Hung | JobOverdue | Exited
)
Event: TypeAlias = (
    Tick | Loaded | LoadFailed | PreflightDone | Stop | Quiet | Restart | Scale | BacklogMeasured | ChildEvent
)
