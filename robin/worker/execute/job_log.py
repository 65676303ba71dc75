"""A job's start line and end line."""

import time

from robin.logs import as_text, job_fields, job_logger, log
from robin.model import outcome
from robin.model.outcome import Outcome

_WORDS = {
    outcome.Done: "done",
    outcome.MemberDone: "done",
    outcome.Cancelled: "cancelled",
    outcome.Expired: "expired",
    outcome.RetryLater: "retry",
    outcome.Die: "dead",
    outcome.Drop: "discarded",
    outcome.Reschedule: "rescheduled",
    outcome.PushBack: "interrupted",
}


def start(level: int) -> float:
    """Returns when it started, or 0 if such lines are off."""
    if not job_logger.isEnabledFor(level):
        return 0.0
    _write(level, "start", job_fields())
    return time.perf_counter()


def end(level: int, started: float, result: Outcome) -> None:
    """`started` is 0 for a job that was skipped."""
    fields = job_fields()
    if started:
        fields["elapsed"] = round(time.perf_counter() - started, 4)
    if isinstance(result, outcome.RetryLater | outcome.Reschedule):
        fields["next_in"] = round(result.delay, 1)
    _write(level, _WORDS[type(result)], fields)


def _write(level: int, word: str, fields: dict[str, object]) -> None:
    log(level, f"{word} {as_text(fields)}", fields={"event": word, **fields}, to=job_logger)
