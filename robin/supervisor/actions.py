"""What the fleet is told, and what it answers. Children go by the ids that the fleet gave them."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Fork:
    """Start a child. A `patient` one waits for Redis, where the swarm's first children give up."""

    child_id: int
    slot: int
    wait_for_redis: bool


@dataclass(frozen=True, slots=True)
class SendSignal:
    child_id: int
    signal: int


@dataclass(frozen=True, slots=True)
class ExtendHeartbeat:
    child_id: int


@dataclass(frozen=True, slots=True)
class Preflight:
    """Try the code that is on disk, in a subprocess."""


@dataclass(frozen=True, slots=True)
class Exec:
    """Become a new master, with the same PID and children, and import the app."""


@dataclass(frozen=True, slots=True)
class Log:
    level: int
    text: str
    details: str | None = None


@dataclass(frozen=True, slots=True)
class Exit:
    failure: str | None


Action: TypeAlias = Fork | SendSignal | ExtendHeartbeat | Preflight | Exec | Log | Exit
