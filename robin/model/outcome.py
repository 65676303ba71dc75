"""The ways out of a job. The executor decides on one, and the exchange stores it."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from robin.model.operation import Operation
from robin.model.payload import Payload
from robin.model.result import ResultRecord


@dataclass(frozen=True, slots=True)
class Done:
    """The job returned."""

    ending: ResultRecord | None = None
    operations: tuple[Operation, ...] = ()


class MemberDone(NamedTuple):
    """A batch's job returned, and leaves nothing else to tidy. A tuple is the quickest frozen value to make."""

    bid: str
    jid: str


@dataclass(frozen=True, slots=True)
class Cancelled:
    """The job was skipped, or ended early, because it was cancelled."""

    ending: ResultRecord | None


@dataclass(frozen=True, slots=True)
class Expired:
    """The job was skipped, because its time had passed."""

    ending: ResultRecord | None = None


class RetryLater(NamedTuple):
    """The job failed, and goes to the retry set as `job`."""

    job: bytes
    delay: float
    error: BaseException


@dataclass(frozen=True, slots=True)
class Die:
    """The job goes to the dead set as `job`. A corrupt entry has no payload."""

    job: bytes
    payload: Payload | None
    error: BaseException


@dataclass(frozen=True, slots=True)
class Drop:
    """The job is dropped: because it `failed` for the last time, or because it asked to be."""

    payload: Payload
    error: BaseException
    failed: bool = True
    ending: ResultRecord | None = None


@dataclass(frozen=True, slots=True)
class Reschedule:
    """The job goes to the schedule as `job`, without using up a retry."""

    job: bytes
    delay: float


@dataclass(frozen=True, slots=True)
class PushBack:
    """The job goes back to the front of the list that it came from: as `job`, or unchanged."""

    job: bytes = b""


Outcome: TypeAlias = Done | MemberDone | Cancelled | Expired | RetryLater | Die | Drop | Reschedule | PushBack

DONE = Done()
"""A job that returned and leaves nothing to tidy, so that it can be acknowledged in bulk."""
