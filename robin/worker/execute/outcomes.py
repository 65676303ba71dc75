"""Builds the outcome for each way in which a run can fail or be skipped, and tells the app's handlers."""

import logging
import os
import re
import time
import traceback

from robin import errors, events
from robin.jobs.feature import CannotRun, Lifetime
from robin.logs import log
from robin.model import interruptions
from robin.model.outcome import Cancelled, Die, Drop, Expired, Outcome, PushBack, Reschedule
from robin.model.payload import decode
from robin.model.run import Run, RunEnvironment, current_run
from robin.model.text import printable, quoted
from robin.worker.execute.plan import ExecutionPlan
from robin.worker.execute.retry_policy import Failure, RetryPolicy
from robin.worker.state import ServerState

_OWN_CODE = os.path.dirname(errors.__file__) + os.sep
_DELAY_AFTER_OWN_FAULT = 60.0
_MAX_OWN_FAULTS = 25  # they take over five hours, which outlasts a shortage of memory that another job has caused
_FAULT_COUNT = re.compile(rb'\{"fault_count":(\d{1,9}),')


class OutcomeBuilder:
    """One method for each thing that can happen to a job, other than success."""

    def __init__(self, state: ServerState, environment: RunEnvironment) -> None:
        self._state = state
        self._hooks = state.hooks
        self._features = state.features
        self._environment = environment
        self._policy = RetryPolicy(state.config, state.hooks)

    def raised(self, plan: ExecutionPlan, run: Run, error: BaseException) -> Outcome:
        """The job's code raised `error`."""
        raw, now = run.updated_raw or run.raw, self._state.now()
        job = decode(raw)  # afresh, because the job's code may have changed its arguments
        if isinstance(error, TypeError):
            signature, given = plan.definition.signature, run.arguments or job
            if mismatch := signature.mismatch(len(given["args"]), given.get("kwargs", ())):
                return self.unknown(run, f"Here, job {quoted(run.name)} takes ({signature.text}): {mismatch}.")
        if outcome := self._features.on_error(self._state, run, error) or self._wait_for_memory(run, error):
            clear_frames(error)
            return outcome
        _hide_own_frames(error)
        options = plan.options.overridden_by(job)
        if not isinstance(error, (errors.Retry, errors.Discard)):
            # A handler may change what it is given, so it gets a copy of its own.
            shown = self._state.app.registry.with_rebuilt_arguments(decode(raw)) if self._hooks.has("error") else job
            self._hooks.report(error, "job", job=shown)
        if run.check_cancelled():
            clear_frames(error)
            return self.cancelled(run)
        if isinstance(error, errors.Discard):
            return Drop({**job, "discarded_at": int(now * 1000)}, error, failed=False)
        self._features.remove_fields(job, Lifetime.ONE_RUN)["queue"] = run.queue
        return self._policy.after_failure(Failure(plan.definition, options, job, error, now))

    def cancelled(self, run: Run) -> Outcome:
        """The job was cancelled before it started, or learned of that as it ran."""
        self._hooks.emit(events.JOB_CANCELLED, job=run.payload)
        return Cancelled()

    def expired(self, run: Run) -> Outcome:
        """The job did not start in time."""
        self._hooks.emit(events.JOB_EXPIRED, job=run.payload)
        return Expired()

    def interrupted(self, run: Run) -> Outcome:
        """The shutdown timeout ended the run.

        After an ordinary shutdown the job goes back unchanged, as apps rely on. Robin can't make that wait for a job
        that is too long, so the remedy is a person's, and the warning names the job.
        """
        if run.started_at is not None:
            setting = "drain_timeout" if self._state.drain_timed_out else "shutdown_timeout"
            log(
                logging.WARNING,
                f"Job {quoted(run.name)} jid={printable(run.jid)} was interrupted after "
                f"{time.monotonic() - run.started_at:.0f} s, and will run again. If it never has the time to finish, "
                f"raise {setting} or divide the job into shorter steps.",
            )
        self._hooks.emit(events.JOB_INTERRUPTED, job=run.payload)
        if self._state.drain_timed_out:
            return PushBack(interruptions.with_one_more(run.updated_raw or run.raw))
        return PushBack(run.updated_raw)

    def unreadable(self, plan: ExecutionPlan, run: Run, problem: CannotRun) -> Outcome:
        """A feature could not read what the job needs."""
        self._hooks.report(problem.error, "queue", job=run.payload)
        job = self._features.payload_for_next_run(run)
        failure = Failure(plan.definition, plan.options, job, problem.error, self._state.now())
        return self._policy.when_unreadable(failure, temporary=problem.temporary)

    def unknown(self, run: Run, reason: str) -> Outcome:
        """This process has no job of that name, or its job does not take those arguments."""
        outcome = self._policy.when_unknown(self._features.payload_for_next_run(run), reason, self._state.now())
        if isinstance(outcome, Die):
            self._hooks.report(outcome.error, "queue", job=outcome.payload)
        else:
            if "unknown_at" not in run.payload:
                log(logging.WARNING, f"{reason} Rescheduling it, in case a deploy is under way.")
            self._hooks.emit(events.JOB_UNKNOWN, job=run.payload, reason=reason)
        return outcome

    def corrupt(self, raw: bytes, queue: str, problem: errors.CorruptJob) -> Outcome:
        """What was fetched is not a job."""
        self._state.recorder.count("", queue, "died")
        error = errors.CorruptJob(f"An entry of queue {quoted(queue)} went to the dead set as it was. {problem}")
        self._hooks.report(error, "queue", queue=queue)
        self._hooks.emit(events.JOB_CORRUPT, queue=queue, reason=str(problem))
        return Die(raw, None, error)

    def after_own_fault(self, raw: bytes, fault: BaseException) -> Outcome:
        """Robin's own code raised, as it may with `MemoryError`. The job is tried again later, with no retry used.

        The fault may be in reading this very job, so its count is kept at the front of its bytes, with no decoding.
        """
        self._hooks.report(fault, "robin")
        counted = _FAULT_COUNT.match(raw)
        count, rest = (int(counted[1]) + 1, raw[counted.end() :]) if counted else (1, raw.lstrip()[1:])
        if count > _MAX_OWN_FAULTS or not raw.lstrip().startswith(b"{"):
            return Die(b"{" + rest if counted else raw, None, fault)
        return Reschedule(b'{"fault_count":%d,%b' % (count, rest), _DELAY_AFTER_OWN_FAULT * count)

    def announce_last_run(self, outcome: Die | Drop) -> None:
        """Tell the event and death handlers of a job that will not run again, unless it has pushed its next try."""
        if outcome.payload is None or (isinstance(outcome, Drop) and outcome.retried):
            return
        token = current_run.set(Run(outcome.payload, str(outcome.payload.get("queue")), self._environment))
        try:
            self._hooks.emit(events.JOB_DIED if isinstance(outcome, Die) else events.JOB_DISCARDED, job=outcome.payload)
            if isinstance(outcome, Die) or outcome.failed:
                self._hooks.fire("death", outcome.payload, outcome.error)
        finally:
            current_run.reset(token)

    def _wait_for_memory(self, run: Run, error: BaseException) -> Outcome | None:
        """If the job failed only because Redis is full, return when it should try again."""
        if not _is_redis_full(error):
            return None
        outcome = self._policy.when_redis_is_full(self._features.payload_for_next_run(run))
        if outcome and "full_count" not in run.payload:
            log(logging.WARNING, "Redis is full, and refused this job's push. Rescheduling the job.")
        return outcome


def _is_redis_full(error: BaseException) -> bool:
    """Whether the error is a `RedisFull`, or is a task group's errors and they all are."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_redis_full, error.exceptions))
    return isinstance(error, errors.RedisFull)


def clear_frames(error: BaseException) -> None:
    """Free the local variables of a failed job, even if something still refers to its exception."""
    if error.__cause__ is error.__context__ is None and not isinstance(error, BaseExceptionGroup):
        traceback.clear_frames(error.__traceback__)
        return
    seen, todo = set(), [error]
    while todo:
        if id(each := todo.pop()) not in seen:
            seen.add(id(each))
            traceback.clear_frames(each.__traceback__)
            todo += [linked for linked in (each.__cause__, each.__context__) if linked is not None]
            todo += each.exceptions if isinstance(each, BaseExceptionGroup) else ()


def _hide_own_frames(error: BaseException) -> None:
    """Make the traceback start in the app's code."""
    while (first := error.__traceback__) and first.tb_next and first.tb_frame.f_code.co_filename.startswith(_OWN_CODE):
        error.__traceback__ = first.tb_next
