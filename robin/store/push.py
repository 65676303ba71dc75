"""Storing new jobs, and the operations that go with them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from robin.model.operation import Operation
from robin.store.store import Argument, Store


class JobGroup(NamedTuple):
    """New jobs that go to the same lane at the same time."""

    lane: bytes
    bodies: Sequence[bytes]
    """Each job's JSON without its closing brace. Redis adds the timestamps, by its own clock."""
    wait: float | None = None
    """Seconds from now until they are due."""
    at: float | None = None
    """When they are due, in epoch seconds. It overrides `wait`."""
    has_features: bool = False
    """Whether Redis must decode each job and run the push hooks on it."""


PushPart: TypeAlias = JobGroup | Operation


def push_one(store: Store, lane: bytes, body: bytes) -> None:
    """Enqueue one job that is due now and has no features. This is faster than `push`."""
    store.run("push_one", (lane, body))


def push(store: Store, parts: Iterable[PushPart]) -> dict[str, str]:
    """Store the parts in order, in one atomic step.

    Returns what was rejected. A duplicate's jid maps to the jid of the job that it duplicates, and a name that an
    operation returned maps to "".
    """
    return decode_rejected(store.run("push", encode_parts(parts)))


def encode_parts(parts: Iterable[PushPart]) -> list[Argument]:
    """The parts as a script's arguments, which `lua/include/push_parts.lua` reads."""
    args: list[Argument] = []
    for part in parts:
        if isinstance(part, Operation):
            args += (b"operation", part.name, part.key, len(part.args), *part.args)
        else:
            kind = b"jobs_with_features" if part.has_features else b"jobs"
            args += (kind, part.lane, encode_due_time(part), len(part.bodies), *part.bodies)
    return args


def encode_due_time(group: JobGroup) -> bytes:
    """When the jobs are due, as `due_time` in `lua/include/new_jobs.lua` reads it."""
    if group.at is not None:
        return b"@%r" % group.at
    return b"+%r" % group.wait if group.wait else b""


def decode_rejected(reply: Sequence[bytes]) -> dict[str, str]:
    return {name.decode(): detail.decode() for name, detail in zip(reply[::2], reply[1::2], strict=True)}
