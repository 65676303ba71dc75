"""Decides what becomes of a job that raised, or that this process can't run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from robin import backoff, errors
from robin.config import Config
from robin.hooks import Hooks
from robin.jobs.definition import Definition
from robin.jobs.options import DEFAULT_RETRIES
from robin.logs import format_error
from robin.model import payload, validators
from robin.model.outcome import Die, Drop, Outcome, Reschedule, RetryLater
from robin.model.payload import Payload
from robin.model.result import failure_fields
from robin.model.text import class_name, shorten

_MAX_BACKTRACE_LINES = 1000
_OF_ONE_RUN = ("recovered_at", "timed_out_at", "profile")


class Failure(NamedTuple):
    definition: Definition
    options: Mapping[str, Any]
    job: Payload  # freshly decoded, and the policy's to change
    queue: str
    error: BaseException
    now: float


class RetryPolicy:
    def __init__(self, config: Config, hooks: Hooks) -> None:
        self._config = config
        self._hooks = hooks

    def after_failure(self, failure: Failure) -> Outcome:
        error, options = failure.error, failure.options
        job = _with_error(_as_fetched(failure.job, failure.queue), error, failure.now)
        job.pop("unknown_at", None)
        if options["backtrace"]:
            job["error_backtrace"] = payload.pack_backtrace(self._backtrace(error, options["backtrace"]))
        _add_for_redis(job, options)
        if asked := isinstance(error, errors.Retry):
            job |= error._changes
        stored = payload.encode(job)  # from here on handlers see `job`, and what they do to it is not kept
        count = payload.failures_of(job)
        failed_at = job["failed_at"]

        if isinstance(error, errors.Kill):
            return self._end(failure, job, stored, keep=True)
        if options["retry"] is False and not asked:
            return _discard(job, failure)
        if not (asked or _retried_on(error, options["retry_on"])):
            return self._end(failure, job, stored, keep=options["dead"])
        answer = self._ask(failure, count, job)
        if answer == "discard":
            return _discard(job, failure)
        if isinstance(answer, str) or count > _most_retries(options):
            return self._end(failure, job, stored, keep=answer == "kill" or options["dead"])
        delay = self._delay(failure, count, job, answer)
        most = options["retry_for"]
        if most is not None and failure.now + delay > (payload.seconds_of(failed_at) or failure.now) + most:
            return self._end(failure, job, stored, keep=options["dead"])
        if options["retry_queue"]:
            stored = payload.encode({**payload.decode(stored), "queue": options["retry_queue"]})
        return RetryLater(stored, delay, error)

    def when_unknown(self, raw: bytes, queue: str, reason: str, now: float) -> Outcome:
        """During a deploy, newer code may be about to take over. So wait for it, whatever the job's options say."""
        job = reread(raw, queue)
        grace = self._config.unknown_job_grace
        waited = max(0.0, now - (payload.seconds_of(job.get("unknown_at")) or now))
        if waited < grace:
            job.setdefault("unknown_at", int(now * 1000))
            return Reschedule(payload.encode(job), min(backoff.scatter(min(max(waited / 2, 1), 60)), grace - waited))
        job.pop("unknown_at", None)
        error = errors.UnknownJob(f"{reason} No process took it within unknown_job_grace ({grace:g} s).")
        _with_error(job, error, now)
        return Die(payload.encode(job), job, error)

    def when_unreadable(
        self, options: Mapping[str, Any], raw: bytes, queue: str, error: Exception, now: float
    ) -> Outcome:
        """The job is kept, whatever its options say. A missing key may be about to arrive, so that earns retries."""
        job = _with_error(reread(raw, queue), error, now)
        _add_for_redis(job, options)
        count = payload.failures_of(job)
        if isinstance(error, errors.MissingKey) and count <= DEFAULT_RETRIES:
            return RetryLater(payload.encode(job), backoff.exponential().delay(count), error)
        return Die(payload.encode(job), job, error)

    def when_limited(self, raw: bytes, queue: str, error: errors.OverLimit) -> Reschedule | None:
        """None once the job has been rescheduled as often as it may be."""
        job = reread(raw, queue)
        count = job["limited_count"] = 1 + (earlier if type(earlier := job.get("limited_count")) is int else 0)
        if count > (error.reschedule if type(error.reschedule) is int else self._config.max_rate_limit_retries):
            return None
        if error.retry_after is not None:  # a job may raise it with an HTTP header's text
            error.retry_after = self._seconds("OverLimit's retry_after", error.retry_after)
        stored, chooser = payload.encode(job), error.backoff or self._config.rate_limit_backoff
        answer = self._hooks.guard("rate limit backoff", chooser, count, error, job) if chooser else None
        delay = None if answer is None else self._seconds("A rate limit backoff's answer", answer)
        return Reschedule(stored, backoff.after_limit(count, error.retry_after) if delay is None else delay)

    def _ask(self, failure: Failure, count: int, job: Payload) -> float | str | None:
        """The job's own wish: a delay, "kill", "discard", or None if it has none."""
        error, handler = failure.error, failure.definition.retry_in
        if isinstance(error, errors.Retry):
            return None if error.wait is None else self._seconds("Retry's wait", error.wait)
        answer = self._hooks.guard("retry_in handler", handler, count, error, job) if handler else None
        if answer is None or (isinstance(answer, str) and answer in ("kill", "discard")):
            return answer
        return self._seconds('retry_in\'s answer, if not "kill", "discard" or None,', answer)

    def _delay(self, failure: Failure, count: int, job: Payload, wish: float | None) -> float:
        if wish is not None and isinstance(failure.error, errors.Retry):
            return wish
        if replacement := self._config.retry_backoff:
            answer = self._hooks.guard("retry_backoff", replacement, count, failure.error, job, wish)
            if answer is not None and (seconds := self._seconds("retry_backoff's answer", answer)) is not None:
                return seconds
        return float(failure.options["backoff"].delay(count)) if wish is None else backoff.scatter(wish)

    def _seconds(self, what: str, answer: object) -> float | None:
        seconds: float | None = self._hooks.guard("retry delay", validators.offset, what, answer)
        return None if seconds is None else max(0.0, seconds)

    def _end(self, failure: Failure, job: Payload, stored: bytes, *, keep: bool) -> Outcome:
        handler = failure.definition.retries_exhausted
        answer = self._hooks.guard("retries_exhausted handler", handler, job, failure.error) if handler else None
        if not keep or (isinstance(answer, str) and answer == "discard"):
            return _discard(job, failure)
        return Die(stored, job, failure.error)

    def _backtrace(self, error: BaseException, most: bool | int) -> list[str]:
        """The traceback's last lines, which are those nearest to the error."""
        lines = format_error(error).splitlines()
        if cleaner := self._config.backtrace_cleaner:
            cleaned = self._hooks.guard("backtrace_cleaner", lambda: [str(line) for line in cleaner(list(lines))])
            lines = lines if cleaned is None else cleaned
        keep = _MAX_BACKTRACE_LINES if most is True else min(most, _MAX_BACKTRACE_LINES)
        return [shorten(line, 1000) for line in lines[-keep:]]


def reread(raw: bytes, queue: str) -> Payload:
    """The job as it was fetched, whatever its code has done to its arguments since."""
    return _as_fetched(payload.decode(raw), queue)


def _as_fetched(job: Payload, queue: str) -> Payload:
    for name in _OF_ONE_RUN:
        job.pop(name, None)
    job["queue"] = queue
    return job


def _add_for_redis(job: Payload, options: Mapping[str, Any]) -> None:
    """The options that Redis reads when it moves a job to a dead set."""
    if options["keep_result"]:
        job["keep_result"] = options["keep_result"]
    if isinstance(options["dead"], str):
        job["dead"] = options["dead"]


def _with_error(job: Payload, error: BaseException, now: float) -> Payload:
    earlier = payload.failures_of(job)
    job |= failure_fields(error)
    job["retry_count"] = earlier
    job.pop("error_backtrace", None)
    job["retried_at" if earlier else "failed_at"] = int(now * 1000)
    job.setdefault("failed_at", int(now * 1000))
    return job


def _discard(job: Payload, failure: Failure) -> Drop:
    job["discarded_at"] = int(failure.now * 1000)
    return Drop(job, failure.error)


def _most_retries(options: Mapping[str, Any]) -> float:
    if options["retry"] is True:
        return DEFAULT_RETRIES if options["retry_for"] is None else float("inf")
    return int(options["retry"])


def _retried_on(error: BaseException, wanted: Any) -> bool:
    """`wanted` is None for any error, a tuple of classes from the definition, or a list of names from the payload."""
    if isinstance(wanted, list):
        return any(class_name(kind) in wanted for kind in type(error).__mro__)
    return wanted is None or isinstance(error, wanted)
