"""Counts, in a job's payload, how often the replacement of its process has interrupted it.

Such a job is not at fault, so the count never leads to the dead set. Instead, a process stops interrupting it.
"""

from robin.model import payload

_FIELD = "interrupted_count"
_MAX_INTERRUPTIONS = 3


def with_one_more(raw: bytes) -> bytes:
    """The job's bytes with the count raised. Raises `CorruptJob` if they are not a job."""
    job = payload.decode(raw)
    job[_FIELD] = _count(job) + 1
    return payload.encode(job)


def must_finish(job: payload.Payload) -> bool:
    """Whether the job has been interrupted so often that a replaced process waits for it, however long it takes."""
    return _count(job) >= _MAX_INTERRUPTIONS


def _count(job: payload.Payload) -> int:
    count = job.get(_FIELD)
    return count if type(count) is int else 0
