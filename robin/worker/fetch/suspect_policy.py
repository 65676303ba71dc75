"""Decides what a process may fetch while there are suspects. It makes no call to Redis, and reads no clock.

A *suspect* is a job that may have crashed a process. Its lane says how many suspects may run at once. Each crash
halves that number (see `lua/include/suspect_lanes.lua`), until the job runs alone and a crash can be blamed on it.
Nothing here holds a process back for longer than a lane's `time_limit`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from robin.store.lanes import Lane

FIRST_TIME_LIMIT = 10.0


@dataclass(frozen=True, slots=True)
class SuspectRun:
    """A suspect that is in flight in this process. It is `alone` if no other job has been since it was fetched."""

    lane: Lane
    started_at: float
    alone: bool


@dataclass(frozen=True, slots=True)
class Permit:
    """What the next fetch may take: one suspect from `suspect_lane` if that is set, and `others` if that is true."""

    suspect_lane: Lane | None = None
    others: bool = True

    @property
    def alone(self) -> bool:
        """Whether it is for a suspect that runs alone."""
        return self.suspect_lane is not None and not self.others


Waited = float | Literal["elsewhere"]
"""For how long this process has taken no jobs, to become empty for a suspect. Or that another process is doing so."""


def time_limit(lane: Lane) -> float:
    """How long a process waits to become empty for a suspect, and then how long the suspect keeps other jobs out.

    It grows whenever it proves too short, so even a job that crashes after hours is alone in the end.
    """
    return FIRST_TIME_LIMIT * 4.0**lane.extensions


def in_turn(lanes: Sequence[Lane]) -> list[Lane]:
    """Sort lanes of suspects. The smallest groups go first, because the sooner a guilty job ends the less it harms."""
    return sorted(lanes, key=lambda lane: (lane.group_size, -lane.extensions, -lane.priority, lane.name))


def decide(lanes: Sequence[Lane], runs: Sequence[SuspectRun], *, empty: bool, waited: Waited, now: float) -> Permit:
    """Return what the next fetch may take.

    Args:
        lanes: The lanes in which suspects wait, as `in_turn` sorts them.
        runs: The suspects that are in flight in this process.
        empty: Whether the process has no job of any kind in flight.
        waited: How long it has waited for the sake of the first lane, if that one's suspects run alone.
        now: The time, by the clock of `runs`.
    """
    recent = [run for run in runs if now < run.started_at + time_limit(run.lane)]
    if any(run.alone for run in recent):
        return Permit(others=False)
    for lane in lanes:
        if lane.group_size == 1:
            if empty:
                return Permit(lane, others=False)
            if waited == "elsewhere" or lane is not lanes[0]:
                continue
            if waited < time_limit(lane):
                return Permit(others=False)
            # Its neighbours are long jobs, so it runs beside them. If it is innocent, it finishes all the same.
        has_room = all(len(recent) < each.group_size for each in (lane, *(run.lane for run in recent)))
        return Permit(lane if has_room else None)
    return Permit()
