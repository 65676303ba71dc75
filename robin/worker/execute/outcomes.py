"""The outcome for each way in which a run can end, or fail to begin, and the reports that go with it."""

import logging
import os
import traceback
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robin import errors, events
from robin.features.encryption import cipher
from robin.jobs import options
from robin.jobs.definition import Definition
from robin.jobs.middleware import NOT_RUN
from robin.jobs.serialization import encode_result
from robin.logs import log
from robin.model import outcome
from robin.model.context import RunEnvironment, RunningJob, running
from robin.model.outcome import Outcome
from robin.model.payload import decode, encode
from robin.model.result import CANCELLED_FOR, ResultRecord, Status
from robin.model.text import quoted
from robin.worker.execute.retry_policy import Failure, RetryPolicy, reread
from robin.worker.state import ServerState

_OWN_CODE = os.path.dirname(errors.__file__) + os.sep


class OutcomeBuilder:
    def __init__(self, state: ServerState, place: RunEnvironment) -> None:
        self._state = state
        self._hooks = state.hooks
        self._place = place
        self._policy = RetryPolicy(state.config, state.hooks)

    def returned(self, definition: Definition, chosen: Mapping[str, Any], job: RunningJob) -> Outcome:
        """A result that can't be kept is reported, and the job is done all the same."""
        if job._saw_cancel:
            return self.cancelled(chosen, job)
        result, seconds, config = job._returned, chosen["keep_result"], self._state.config
        try:
            if result is NOT_RUN:
                return outcome.Done(seconds and ResultRecord.without_result(job.jid, seconds, Status.DISCARDED))
            if chosen["validate"]:
                result = definition.validator.dump_result(result, config.strict_args)
            return outcome.Done(
                seconds and ResultRecord(job.jid, seconds, self._record(definition, chosen, job, result))
            )
        except Exception as error:
            self._hooks.report(error, "result", job=job.payload)
            return outcome.Done(seconds and ResultRecord.without_result(job.jid, seconds, Status.DONE, error))

    def cancelled(self, chosen: Mapping[str, Any], job: RunningJob) -> Outcome:
        self._hooks.emit(events.JOB_CANCELLED, job=job.payload)
        if not (job.jid in self._place.cancelled or chosen.get("keep_result") or job.payload.get("keep_result")):
            return outcome.Cancelled(None)  # with its batch, which may have millions, and nobody waits for it
        return outcome.Cancelled(ResultRecord.without_result(job.jid, CANCELLED_FOR, Status.CANCELLED))

    def expired(self, chosen: Mapping[str, Any], job: RunningJob) -> Outcome:
        self._hooks.emit(events.JOB_EXPIRED, job=job.payload)
        seconds = chosen["keep_result"]
        return outcome.Expired(seconds and ResultRecord.without_result(job.jid, seconds, Status.EXPIRED))

    def unreadable(self, chosen: Mapping[str, Any], job: RunningJob, raw: bytes, error: Exception) -> Outcome:
        self._hooks.report(error, "queue", job=job.payload)
        return self._policy.when_unreadable(chosen, raw, job.queue, error, self._state.now())

    def interrupted(self, job: RunningJob, raw: bytes, *, to_back: bool = False) -> Outcome:
        """`raw` is empty if the job is unchanged. The way to the back of its queue is through the schedule."""
        self._hooks.emit(events.JOB_INTERRUPTED, job=job.payload)
        return outcome.Reschedule(encode(reread(raw, job.queue)), 0.0) if to_back else outcome.PushBack(raw)

    def raised(
        self, definition: Definition, defined: Mapping[str, Any], job: RunningJob, raw: bytes, error: BaseException
    ) -> Outcome:
        stored = decode(raw)
        signature, chosen, now = definition.signature, options.for_run(defined, stored), self._state.now()
        given = job._decrypted or stored
        if isinstance(error, TypeError) and (
            mismatch := signature.mismatch(len(given["args"]), given.get("kwargs", ()))
        ):
            return self.unknown(job, raw, f"Here, job {quoted(job.name)} takes ({signature.shown}): {mismatch}.")
        if (over := _over_limit(error)) and (later := self._policy.when_limited(raw, job.queue, over)):
            release(error)
            self._hooks.emit(events.JOB_RATE_LIMITED, job=stored, limiter=over.limiter, delay=later.delay)
            return later
        _hide_own_frames(error)
        if not isinstance(error, (errors.Retry, errors.Discard)):
            # A handler may change what it is given.
            self._hooks.report(error, "job", job=decode(raw) if self._hooks.has("error") else stored)
        if job.cancelled:
            release(error)
            return self.cancelled(chosen, job)
        if isinstance(error, errors.Discard):
            result: Outcome = outcome.Drop({**stored, "discarded_at": int(now * 1000)}, error, failed=False)
        else:
            result = self._policy.after_failure(Failure(definition, chosen, stored, job.queue, error, now))
        if isinstance(result, outcome.Drop) and (seconds := chosen["keep_result"]):
            return replace(result, ending=ResultRecord.without_result(job.jid, seconds, Status.DISCARDED, error))
        return result

    def unknown(self, job: RunningJob, raw: bytes, reason: str) -> Outcome:
        result = self._policy.when_unknown(raw, job.queue, reason, self._state.now())
        if isinstance(result, outcome.Die):
            self._hooks.report(result.error, "queue", job=result.payload)
        else:
            if "unknown_at" not in job.payload:
                log(logging.WARNING, f"{reason} Rescheduling it, in case a deploy is under way.")
            self._hooks.emit(events.JOB_UNKNOWN, job=job.payload, reason=reason)
        return result

    def corrupt(self, raw: bytes, queue: str, problem: errors.CorruptJob) -> Outcome:
        error = errors.CorruptJob(f"An entry of queue {quoted(queue)} went to the dead set as it was. {problem}")
        self._hooks.report(error, "queue", queue=queue)
        self._hooks.emit(events.JOB_CORRUPT, queue=queue, reason=str(problem))
        return outcome.Die(raw, None, error)

    def announce(self, result: outcome.Die | outcome.Drop) -> None:
        """Tell the handlers of a job that will not run again."""
        if result.payload is None:
            return
        token = running.set(RunningJob(result.payload, str(result.payload.get("queue")), self._place))
        try:
            died = isinstance(result, outcome.Die)
            self._hooks.emit(events.JOB_DIED if died else events.JOB_DISCARDED, job=result.payload)
            if isinstance(result, outcome.Die) or result.failed:
                self._hooks.fire("death", result.payload, result.error)
        finally:
            running.reset(token)

    def _record(self, definition: Definition, chosen: Mapping[str, Any], job: RunningJob, result: object) -> bytes:
        config, secret = self._state.config, chosen["encrypt"] or "encrypted" in job.payload
        record = encode_result(definition.name, result, config, secret=secret)
        keys = cipher.key_of(config.encryption_keys, job.payload)
        return cipher.seal_result(keys, definition.name, job.jid, record) if secret else record


def _over_limit(error: BaseException) -> errors.OverLimit | None:
    """The error, or the first of a task group's, if the job has no fault but a limit."""
    if isinstance(error, BaseExceptionGroup):
        each = list(map(_over_limit, error.exceptions))
        return each[0] if all(each) else None
    return error if isinstance(error, errors.OverLimit) else None


def _hide_own_frames(error: BaseException) -> None:
    """Start the traceback in the app's code."""
    while (first := error.__traceback__) and first.tb_next and first.tb_frame.f_code.co_filename.startswith(_OWN_CODE):
        error.__traceback__ = first.tb_next


def release(error: BaseException) -> None:
    """Free the local variables of a failed job, even if something still refers to its exception."""
    if error.__cause__ is error.__context__ is None and not isinstance(error, BaseExceptionGroup):
        return traceback.clear_frames(error.__traceback__)
    seen, todo = set(), [error]
    while todo:
        if id(each := todo.pop()) not in seen:
            seen.add(id(each))
            traceback.clear_frames(each.__traceback__)
            todo += [linked for linked in (each.__cause__, each.__context__) if linked is not None]
            todo += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
    return None
