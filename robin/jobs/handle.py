"""What a push returns."""

from dataclasses import dataclass
from typing import Generic, TypeVar

R_co = TypeVar("R_co", covariant=True)


class Handle(Generic[R_co]):
    """One pushed job. Inside `together`, `pushed` is false until the block has ended and the job is sent."""

    __slots__ = ("jid", "pushed")

    def __init__(self, jid: str, pushed: bool) -> None:
        self.jid = jid
        self.pushed = pushed

    def __repr__(self) -> str:
        return f"Handle(jid={self.jid!r}, pushed={self.pushed})"


@dataclass(frozen=True, slots=True)
class BulkResult:
    """What `perform_bulk` did. `jids` is None unless it was asked to keep them."""

    pushed: int
    skipped: int
    jids: list[str] | None
