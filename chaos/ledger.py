"""What was pushed, what was broken and what ran, none of which is kept in Redis.

The suite's own process fills in a `Ledger`. The swarms append to two files, `runs` and `events`, which it then reads.
All times are on the monotonic clock, which the processes share.
"""

import json
import os
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Run(NamedTuple):
    """A job, or an iterable job's item, that ran to its end."""

    pid: int
    started_at: float
    ended_at: float

    def began_with(self, start: "Event") -> bool:
        return start.pid == self.pid and self.started_at <= start.at <= self.ended_at


class Event(NamedTuple):
    """Something else that happened in a swarm's child. `subject` is a job's number, or a resource's name."""

    subject: str
    pid: int
    at: float


class Fault(NamedTuple):
    name: str
    started_at: float
    ended_at: float
    victims: frozenset[int]
    """The processes that it killed, or froze with their master. Their jobs may run again."""
    frozen: frozenset[int] = frozenset()
    """The processes that it froze, with or without their master."""


@dataclass
class Ledger:
    accepted: dict[int, str] = field(default_factory=dict)
    """Each job's number and kind."""
    in_doubt: dict[int, str] = field(default_factory=dict)
    """Those whose push may have stored them or not, as after `ReplyLost`. Any other number must not run."""
    pushed_at: dict[int, float] = field(default_factory=dict)
    batches: dict[str, str] = field(default_factory=dict)
    """Each bid, and whether its block was "closed", "broken" or "in doubt"."""
    faults: list[Fault] = field(default_factory=list)
    pauses: list[float] = field(default_factory=list)
    """The seconds from each return of Redis until a job ran."""
    runs: dict[str, list[Run]] = field(default_factory=dict)
    events: defaultdict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    """By name, such as "start" or "crash"."""

    def kind_of(self, number: int) -> str | None:
        return self.accepted.get(number) or self.in_doubt.get(number)

    def read(self, folder: Path) -> None:
        """Add what the swarms wrote, including the jobs that other jobs pushed."""
        with (folder / "runs").open() as lines:
            for label, pid, started_at, ended_at in map(str.split, lines):
                self.runs.setdefault(label, []).append(Run(int(pid), float(started_at), float(ended_at)))
        with (folder / "events").open() as lines:
            for name, subject, pid, at in map(str.split, lines):
                self.events[name].append(Event(subject, int(pid), float(at)))
        accepted, refused = ({event.subject for event in self.events[name]} for name in ("pushed", "push_refused"))
        for event in self.events["pushing"]:
            if event.subject not in refused:
                (self.accepted if event.subject in accepted else self.in_doubt)[int(event.subject)] = "pushed"
                self.pushed_at[int(event.subject)] = event.at

    def save(self, folder: Path) -> None:
        """Write the part that is not in the swarms' files to `ledger.json`."""
        saved = {name: value for name, value in vars(self).items() if name not in ("runs", "events")}
        saved["faults"] = [fault._asdict() for fault in self.faults]
        (folder / "ledger.json").write_text(json.dumps(saved, default=sorted))


class Writer:
    """Appends to the ledger's files. A line is one write with no lock, so a job can be killed or forked at any time."""

    def __init__(self, folder: Path) -> None:
        self._runs, self._events = (os.open(folder / name, os.O_WRONLY | os.O_APPEND) for name in ("runs", "events"))

    def run(self, label: object, started_at: float) -> None:
        os.write(self._runs, f"{label} {os.getpid()} {started_at:.4f} {time.monotonic():.4f}\n".encode())

    def event(self, name: str, subject: object = "-") -> None:
        os.write(self._events, f"{name} {subject} {os.getpid()} {time.monotonic():.4f}\n".encode())
