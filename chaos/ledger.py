"""What was pushed, what was broken and what ran, none of which is kept in Redis."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

ITEMS = 5
"""The items of each iterable job. A run of one is recorded as `<number>.<item>`."""


class Run(NamedTuple):
    pid: int
    at: float


class Fault(NamedTuple):
    name: str
    began: float
    ended: float
    victims: frozenset[int]
    """The processes that it killed or froze. No other fault is an excuse for a job to run twice."""


@dataclass
class Ledger:
    file: Path
    accepted: dict[int, str] = field(default_factory=dict)
    """Each job's number and kind."""
    in_doubt: dict[int, str] = field(default_factory=dict)
    """Those whose push raised `ReplyLost`, which may run or not. Any other number must not."""
    batches: dict[str, str] = field(default_factory=dict)
    """Each bid, and whether its block was "closed", "broken" or "in doubt"."""
    faults: list[Fault] = field(default_factory=list)
    pauses: list[float] = field(default_factory=list)
    """The seconds from each return of Redis until a job ran."""

    def runs(self) -> dict[str, list[Run]]:
        found = defaultdict(list)
        with self.file.open() as lines:
            for label, pid, at in map(str.split, lines):
                found[label].append(Run(int(pid), float(at)))
        return found
