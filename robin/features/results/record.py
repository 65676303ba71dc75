"""The record of how a job ended: a JSON object with its `status`, and its `result` or its error."""

import json
from typing import Any

from robin.errors import JobCancelled, JobFailed, ResultError
from robin.model import payload
from robin.model.outcome import error_fields
from robin.model.status import Status
from robin.model.text import printable, quoted


def without_result(status: Status, error: BaseException | None = None) -> bytes:
    """Return the record of a job that has no result to give."""
    return payload.encode({"status": status.value, **({} if error is None else error_fields(error))})


def status_in(record: bytes) -> Status:
    """Return how the job ended."""
    return Status(json.loads(record)["status"])


def result_in(record: bytes, jid: str) -> Any:
    """Return the job's result, or raise the error that says why there is none."""
    fields = json.loads(record)
    if "result" in fields:
        return fields["result"]
    status, error_class, message = fields["status"], fields.get("error_class"), fields.get("error_message")
    job, cause = f"Job {quoted(jid)}", printable(f": {error_class}: {message}") if error_class else "."
    if status == Status.CANCELLED:
        raise JobCancelled(f"{job} was cancelled.")
    if status == Status.EXPIRED:
        raise JobFailed(f"{job} expired before it started.")
    if status == Status.DONE:
        raise ResultError(f"{job} is done, but its result could not be kept{cause}")
    raise JobFailed(f"{job} {'died' if status == Status.DEAD else 'was dropped'}{cause}", error_class, message)
