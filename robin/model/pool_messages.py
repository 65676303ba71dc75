"""What a swarm's master and its children tell each other about pools. It is sent as JSON between releases."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Self, TypeAlias

HeldBack: TypeAlias = Literal["memory", "rate limit"]
"""Why a pool whose jobs are late does not grow."""


class Backlog(NamedTuple):
    """The jobs that a pool could take now: how many, and the seconds for which the oldest has waited."""

    size: int
    latency: float


@dataclass(frozen=True, slots=True)
class PoolStatus:
    """One pool, as its master sees it. `count` is the number of children that it is meant to have now."""

    name: str
    count: int
    stopped: int  # of that count, how many an operator has stopped
    minimum: int
    maximum: int
    scaled_by_hand: bool
    target_latency: float
    isolated: bool
    held_back: HeldBack | None
    last_command_at: float  # by Redis's clock, when the last remote command that it took was sent

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> Self:
        return cls(**{field.name: sent[field.name] for field in fields(cls)})


@dataclass(frozen=True, slots=True)
class SwarmView:
    """What a master tells one child about the swarm.

    Attributes:
        pools: The pools, which the child shows in its heartbeat.
        changed_at: When they last changed, in epoch seconds. Of several children's views, the latest is right.
        reads_backlogs: Whether this child is to read the pools' backlogs, and report them.
    """

    pools: tuple[PoolStatus, ...] = ()
    changed_at: float = 0.0
    reads_backlogs: bool = False

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> Self:
        return cls(tuple(map(PoolStatus.from_json, sent["pools"])), sent["changed_at"], sent["reads_backlogs"])
