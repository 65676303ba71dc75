"""How far an iterable job has come."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Checkpoint(NamedTuple):
    """The last finished item's cursor, and the number of finished items. It is replaced whole, as others read it."""

    cursor: Any = None
    done: int = 0


@dataclass(slots=True)
class IterationState:
    """One run's. `mark` is None until `on_start` has returned, in this run or an earlier one."""

    mark: Checkpoint | None = None
    max_runtime: float | None = None
    slow_after: float | None = None
    item: Any = None
    advanced: bool = False
    saved: Checkpoint | None = None
    lost: bool = False  # it was recovered from this process, and may be running elsewhere
    paused: Literal["stopping", "turn"] | None = None
