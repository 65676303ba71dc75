"""The fleet's rules for how long a replaced child may finish its jobs, and how many may do so at once.

Like the fleet, these make no system call and read no clock.
"""

from collections.abc import Sequence

from robin.supervisor.child_state import ChildState
from robin.supervisor.settings import FleetSettings


def timeout_for(settings: FleetSettings, child: ChildState, *, outdated: bool) -> float | None:
    """The seconds that a child gets for its jobs, or None for no limit. It is `outdated` if a restart replaces it."""
    if settings.drain_timeout == "auto":
        return None if child.limit == "jobs" and not outdated else settings.shutdown_timeout
    return None if settings.drain_timeout == "none" else settings.drain_timeout


def deadline_for(settings: FleetSettings, child: ChildState, now: float, *, outdated: bool) -> float | None:
    """When a child that is replaced now must interrupt its jobs, if ever.

    The time of a child that is over its memory limit runs from when it got there, since it may still be growing.
    """
    if (timeout := timeout_for(settings, child, outdated=outdated)) is None:
        return None
    return now + timeout if child.over_memory_at is None else max(now, child.over_memory_at + timeout)


def has_room(settings: FleetSettings, children: Sequence[ChildState], timeout: float | None) -> bool:
    """Whether few enough children are finishing jobs that another may begin to, with this timeout."""
    departing = [child for child in children if child.departing]
    if settings.max_draining != "auto":
        return len(departing) < settings.max_draining
    if settings.drain_timeout == "auto" and timeout is not None:
        # The wait is short, so go one by one. A child that has no deadline could hold that up for hours.
        return all(child.drain_until is None and not child.shutting_down for child in departing)
    return len(departing) < settings.size
