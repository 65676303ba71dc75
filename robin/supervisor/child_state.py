"""The fleet's record of one child. It is in the hand-over, so a new field needs a stored name in `handover`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True)
class ChildState:
    """What the fleet knows about one child process."""

    id: int
    slot: int
    generation: int  # which import of the app it was forked from
    forked_at: float
    last_ping_at: float
    heartbeat_extended_at: float = 0.0
    ready_at: float | None = None  # None while it boots
    replace_reason: str | None = None  # set once it must be replaced although it still works
    shutting_down: bool = False  # it was told to exit, or said that it will
    kill_at: float | None = None  # when to send KILL, if it has not exited by then
    follows_orders: bool = False  # false for a child of the first release, which knows only signals
    limit: Literal["memory", "jobs"] | None = None  # the limit that it has reached
    over_memory_at: float | None = None
    draining: bool = False  # it is replaced, and is finishing its jobs
    drain_until: float | None = None  # when it is to interrupt them, if ever
    deadline_waived: bool = False  # it chose to wait for a job that has been interrupted too often
    drained: bool = False  # it takes no more jobs, and has none left
    holds_slot: bool = False  # its replacement is forked only once it has exited
    jobs_taken_back_at: float = 0.0

    @property
    def departing(self) -> bool:
        """Whether it is on its way out, so that it no longer fills its slot."""
        return self.draining or self.shutting_down
