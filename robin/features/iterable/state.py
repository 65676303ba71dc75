"""How far an iterable job has come."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from robin.model.run import RunState


class Checkpoint(NamedTuple):
    """The last finished item's cursor, and the number of finished items. It is replaced whole, as others read it."""

    cursor: Any = None
    done: int = 0


@dataclass(slots=True)
class IterationState:
    """The state of one run of an iterable job.

    Attributes:
        checkpoint: Where it is. `None` until `on_start` has returned, in this run or an earlier one.
        max_runtime: The seconds after which it goes to the back of its queue.
        slow_item_seconds: An item that takes longer than this is logged, because a deploy could interrupt it.
        saved: The checkpoint that Redis has.
        item: The item that is being worked on.
        advanced: Whether this run has finished an item.
        lost: Whether the job was recovered from this process, and may be running elsewhere.
        paused: Why it stopped between two items, if it did.
    """

    checkpoint: Checkpoint | None = None
    max_runtime: float | None = None
    slow_item_seconds: float | None = None
    saved: Checkpoint | None = None
    item: Any = None
    advanced: bool = False
    lost: bool = False
    paused: Literal["stopping", "max_runtime"] | None = None


iteration_state: RunState[IterationState] = RunState()
