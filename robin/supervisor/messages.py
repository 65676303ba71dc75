"""What the fleet is told, and what it answers. Children go by the ids that the fleet gave them."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Rules:
    size: int = 0
    exit_within: float = 30.0  # of a TERM
    boot_timeout: float = 300.0
    stall_timeout: float = 300.0
    vouch_interval: float = 5.0
    timeout_grace: float = 2.0


@dataclass(frozen=True, slots=True)
class Tick:
    """Time has passed. `suspended` if the master itself was not running, and so could hear nothing."""

    suspended: bool = False


@dataclass(frozen=True, slots=True)
class Loaded:
    """The master has imported the app."""

    rules: Rules


@dataclass(frozen=True, slots=True)
class LoadFailed:
    reason: str


@dataclass(frozen=True, slots=True)
class Tried:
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
    child: int


@dataclass(frozen=True, slots=True)
class Heard:
    child: int


@dataclass(frozen=True, slots=True)
class Leaving:
    """A child has begun to shut down. `for_good` if an operator stopped it through Redis."""

    child: int
    for_good: bool = False


@dataclass(frozen=True, slots=True)
class Worn:
    """A child is over a limit."""

    child: int
    reason: str


@dataclass(frozen=True, slots=True)
class Overdue:
    """One of a child's deadlines passed more than `timeout_grace` ago."""

    child: int


@dataclass(frozen=True, slots=True)
class Exited:
    child: int
    how: str


Event: TypeAlias = (
    Tick | Loaded | LoadFailed | Tried | Stop | Quiet | Restart | Ready | Heard | Leaving | Worn | Overdue | Exited
)


@dataclass(frozen=True, slots=True)
class Fork:
    """Start a child. A `patient` one waits for Redis, where the swarm's first children give up."""

    child: int
    slot: int
    patient: bool


@dataclass(frozen=True, slots=True)
class Send:
    child: int
    signal: int


@dataclass(frozen=True, slots=True)
class Vouch:
    child: int


@dataclass(frozen=True, slots=True)
class Try:
    """Try the code that is on disk, in a subprocess."""


@dataclass(frozen=True, slots=True)
class Exec:
    """Become a new master, with the same PID and children, and import the app."""


@dataclass(frozen=True, slots=True)
class Say:
    level: int
    text: str
    details: str | None = None


@dataclass(frozen=True, slots=True)
class Exit:
    failure: str | None


Action: TypeAlias = Fork | Send | Vouch | Try | Exec | Say | Exit
