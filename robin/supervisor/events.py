"""What the fleet is told, and what it answers. Children go by the ids that the fleet gave them."""

from dataclasses import dataclass
from typing import TypeAlias

from robin.supervisor.settings import FleetSettings


@dataclass(frozen=True, slots=True)
class Tick:
    """Time has passed. `suspended` if the master itself was not running, and so could hear nothing."""

    suspended: bool = False


@dataclass(frozen=True, slots=True)
class Loaded:
    """The master has imported the app."""

    settings: FleetSettings


@dataclass(frozen=True, slots=True)
class LoadFailed:
    reason: str


@dataclass(frozen=True, slots=True)
class PreflightDone:
    """The trial of new code has ended."""

    failure: str | None


@dataclass(frozen=True, slots=True)
class Stop:
    """TERM or INT."""


@dataclass(frozen=True, slots=True)
class Quiet:
    """TSTP."""


@dataclass(frozen=True, slots=True)
class Restart:
    """USR2."""


@dataclass(frozen=True, slots=True)
class Ready:
    child_id: int


@dataclass(frozen=True, slots=True)
class Pinged:
    child_id: int


@dataclass(frozen=True, slots=True)
class ShuttingDown:
    """A child has begun to shut down. `for_good` if an operator stopped it through Redis."""

    child_id: int
    stopped_remotely: bool = False


@dataclass(frozen=True, slots=True)
class LimitExceeded:
    """A child is over a limit."""

    child_id: int
    reason: str


@dataclass(frozen=True, slots=True)
class JobOverdue:
    """One of a child's deadlines passed more than `timeout_grace` ago."""

    child_id: int


@dataclass(frozen=True, slots=True)
class Exited:
    child_id: int
    reason: str


Event: TypeAlias = (
    Tick
    | Loaded
    | LoadFailed
    | PreflightDone
    | Stop
    | Quiet
    | Restart
    | Ready
    | Pinged
    | ShuttingDown
    | LimitExceeded
    | JobOverdue
    | Exited
)
