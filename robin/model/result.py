"""Where a job is in its life, and the record of how it ended."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from robin.errors import JobCancelled, JobFailed, ResultError
from robin.model import payload
from robin.model.text import class_name, message_of, printable, quoted, shorten

CANCELLED_FOR = 86_400.0
"""How long the record of a cancellation is kept."""


class Status(StrEnum):
    SCHEDULED = "scheduled"
    QUEUED = "queued"
    RUNNING = "running"
    RETRYING = "retrying"
    DONE = "done"
    DEAD = "dead"
    DISCARDED = "discarded"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class ResultRecord:
    """A record to keep for `seconds`: a JSON object with a `status`, and a `result` or the error."""

    jid: str
    seconds: float
    record: bytes

    @classmethod
    def without_result(
        cls, jid: str, seconds: float, status: Status, error: BaseException | None = None
    ) -> "ResultRecord":
        failure = {} if error is None else failure_fields(error)
        return cls(jid, seconds, payload.encode({"status": status.value, **failure}))


def failure_fields(error: BaseException) -> dict[str, str]:
    return {"error_class": shorten(class_name(type(error)), 500), "error_message": message_of(error)}


def status_in(record: bytes) -> Status:
    return Status(json.loads(record)["status"])


def result_in(record: bytes, jid: str) -> Any:
    """The job's result, or the error that says why there is none."""
    fields = json.loads(record)
    if "result" in fields:
        return fields["result"]
    status, kind, message = fields["status"], fields.get("error_class"), fields.get("error_message")
    job, cause = f"Job {quoted(jid)}", printable(f": {kind}: {message}") if kind else "."
    if status == Status.CANCELLED:
        raise JobCancelled(f"{job} was cancelled.")
    if status == Status.EXPIRED:
        raise JobFailed(f"{job} expired before it started.")
    if status == Status.DONE:
        raise ResultError(f"{job} is done, but its result could not be kept{cause}")
    raise JobFailed(f"{job} {'died' if status == Status.DEAD else 'was dropped'}{cause}", kind, message)
