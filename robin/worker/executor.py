"""Runs one job, and says what is to become of it."""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from robin import errors, events, outcome
from robin.context import RunningJob, running
from robin.jobs import options
from robin.jobs.definition import Definition
from robin.jobs.registry import Registry
from robin.logs import as_text, job_fields, job_logger, log
from robin.outcome import DONE, PUSH_BACK, Outcome
from robin.payload import decode, decode_to_run
from robin.text import quoted
from robin.worker.failures import Failure, Policy
from robin.worker.seat import Seat
from robin.worker.shared import Shared
from robin.worker.timeouts import Timeouts

# The fields that change how a job runs. The other options in a payload matter only once it has failed.
_UNUSUAL = frozenset({"timeout", "logging", "log_level", "recovered_at", "timed_out_at"})


@dataclass(frozen=True, slots=True)
class _Known:
    definition: Definition
    function: Callable[..., Any]
    options: Mapping[str, Any]


class Executor:
    def __init__(self, shared: Shared, registry: Registry, timeouts: Timeouts) -> None:
        self._shared = shared
        self._hooks = shared.hooks
        self._registry = registry
        self._timeouts = timeouts
        self._policy = Policy(shared.config, shared.hooks)
        self._stopping = shared.quiet.is_set
        self._known: dict[str, _Known] = {}

    def run(self, seat: Seat, field: bytes, raw: bytes, queue: str) -> Outcome:
        # Every job passes through here, and each call or allocation is a few percent of what it costs.
        try:
            payload = decode_to_run(raw)
        except errors.CorruptJob as corrupt:
            return self._corrupt(raw, queue, corrupt)
        job = RunningJob(payload, queue, self._stopping)
        token = running.set(job)
        try:
            known = self._known.get(payload["class"]) or self._learn(payload["class"])
            if known is None:
                return self._unknown(job, raw, f"This process has no job named {quoted(job.name)}.")
            chosen, done = known.options, DONE
            if not _UNUSUAL.isdisjoint(payload):
                chosen = options.for_run(chosen, payload)
                if "timed_out_at" in payload:
                    ended = errors.Timeout("The job ran past its timeout, and its process was replaced to end it.")
                    return self._raised(known, job, raw, ended)
                if "recovered_at" in payload:
                    done = outcome.Done()  # its count of recoveries must go with it

            started = self._log_start(chosen["log_level"]) if chosen["logging"] else 0.0
            if (timeout := chosen["timeout"]) is not None:
                self._timeouts.begin(seat, field, timeout)
            error = seat.call(known.function, job, field, raw)
            if timeout is not None:
                self._timeouts.end(seat)
            if error is None:
                result: Outcome = done
            elif seat.aimed is errors.Shutdown:
                self._hooks.emit(events.JOB_INTERRUPTED, job=payload)
                result = PUSH_BACK
            else:
                result = self._raised(known, job, raw, error)
            if started:
                self._log_end(chosen["log_level"], started, result)
            return result
        finally:
            running.reset(token)

    def announce(self, result: outcome.Die | outcome.Discard) -> None:
        """Tell the handlers of a job that will not run again."""
        if result.payload is None:
            return
        token = running.set(RunningJob(result.payload, str(result.payload.get("queue")), self._stopping))
        try:
            died = isinstance(result, outcome.Die)
            self._hooks.emit(events.JOB_DIED if died else events.JOB_DISCARDED, job=result.payload)
            if isinstance(result, outcome.Die) or result.failed:
                self._hooks.fire("death", result.payload, result.error)
        finally:
            running.reset(token)

    def _learn(self, name: str) -> _Known | None:
        if (definition := self._registry.to_run(name)) is None:
            return None
        function = _on_own_loop(definition.function) if definition.is_async else definition.function
        known = self._known[name] = _Known(definition, function, self._registry.client.options_of(definition))
        return known

    def _raised(self, known: _Known, job: RunningJob, raw: bytes, error: BaseException) -> Outcome:
        stored = decode(raw)
        if isinstance(error, errors.Discard):
            stored["discarded_at"] = int(self._shared.now() * 1000)
            return outcome.Discard(stored, error, failed=False)
        signature = known.definition.signature
        if isinstance(error, TypeError) and (misfit := signature.misfit(len(stored["args"]), stored.get("kwargs", ()))):
            return self._unknown(job, raw, f"Here, job {quoted(job.name)} takes ({signature.shown}): {misfit}.")
        chosen = options.for_run(known.options, stored)
        _hide_own_frames(error)
        if not isinstance(error, errors.Retry):
            self._hooks.report(error, "job", job=stored)
        return self._policy.after_failure(Failure(known.definition, chosen, raw, job.queue, error, self._shared.now()))

    def _unknown(self, job: RunningJob, raw: bytes, reason: str) -> Outcome:
        result = self._policy.when_unknown(raw, job.queue, reason, self._shared.now())
        if isinstance(result, outcome.Die):
            self._hooks.report(result.error, "queue", job=result.payload)
        else:
            if "unknown_at" not in job.payload:
                log(logging.WARNING, f"{reason} Rescheduling it, in case a deploy is under way.")
            self._hooks.emit(events.JOB_UNKNOWN, job=job.payload, reason=reason)
        return result

    def _corrupt(self, raw: bytes, queue: str, problem: errors.CorruptJob) -> Outcome:
        error = errors.CorruptJob(f"An entry of queue {quoted(queue)} went to the dead set as it was. {problem}")
        self._hooks.report(error, "queue", queue=queue)
        self._hooks.emit(events.JOB_CORRUPT, queue=queue, reason=str(problem))
        return outcome.Die(raw, None, error)

    def _log_start(self, level: int) -> float:
        if not job_logger.isEnabledFor(level):
            return 0.0
        _log_job(level, "start", job_fields())
        return time.perf_counter()

    def _log_end(self, level: int, started: float, result: Outcome) -> None:
        fields = job_fields()
        fields["elapsed"] = round(time.perf_counter() - started, 4)
        if isinstance(result, outcome.Retry | outcome.Reschedule):
            fields["next_in"] = round(result.delay, 1)
        _log_job(level, _ENDINGS[type(result)], fields)


_ENDINGS = {
    outcome.Done: "done",
    outcome.Retry: "retry",
    outcome.Die: "dead",
    outcome.Discard: "discarded",
    outcome.Reschedule: "rescheduled",
    outcome.PushBack: "interrupted",
}


def _log_job(level: int, word: str, fields: dict[str, object]) -> None:
    log(level, f"{word} {as_text(fields)}", fields={"event": word, **fields}, to=job_logger)


def _on_own_loop(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: asyncio.run(function(*args, **kwargs))


def _hide_own_frames(error: BaseException) -> None:
    """Start the traceback in the job's code."""
    if (first := error.__traceback__) is not None and first.tb_next is not None:
        error.__traceback__ = first.tb_next


def release(error: BaseException) -> None:
    """Free the local variables of a failed job, even if something still refers to its exception."""
    seen, todo = set(), [error]
    while todo:
        if id(each := todo.pop()) not in seen:
            seen.add(id(each))
            traceback.clear_frames(each.__traceback__)
            todo += [linked for linked in (each.__cause__, each.__context__) if linked is not None]
            todo += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
