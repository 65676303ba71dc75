"""Runs one job and returns its outcome, in four steps: plan, check, call, finish."""

import math
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from time import monotonic
from typing import Any, NamedTuple, final

from robin import errors
from robin.jobs import invoke
from robin.jobs.feature import CannotRun
from robin.logs import log_job_event
from robin.model.outcome import DONE, Outcome
from robin.model.payload import decode_to_run, seconds_of
from robin.model.run import Run, RunEnvironment, current_run, has_timeout
from robin.model.text import quoted
from robin.store import cancellations
from robin.worker.execute.outcomes import OutcomeBuilder, clear_frames
from robin.worker.execute.plan import ExecutionPlan, Plans
from robin.worker.execute.runner import Runner, TaskRunner, ThreadRunner
from robin.worker.execute.timeouts import Timeouts
from robin.worker.state import ServerState


@final
class AsyncWork(NamedTuple):
    """An async job that has passed its checks, and must now run on the event loop."""

    plan: ExecutionPlan
    run: Run
    ready_at: float
    context: Context


class Executor:
    """Turns a fetched job into an outcome. It never stores that outcome: the fetcher does.

    Every job passes through `run`, where each call or allocation is a few percent of a small job's cost. So the steps
    that most jobs don't need are behind flags that the plan has worked out in advance.
    """

    def __init__(self, state: ServerState, environment: RunEnvironment, timeouts: Timeouts) -> None:
        self.outcomes = OutcomeBuilder(state, environment)
        self._state = state
        self._environment = environment
        self._timeouts = timeouts
        self._plans = Plans(state)
        self._middleware = state.app.client.server_middleware
        self._cancelled_ids = state.cancellations.jids

    def run(self, runner: ThreadRunner, inflight_id: bytes, raw: bytes, queue: str) -> Outcome | AsyncWork:
        """Run a sync job on this thread. An async job is only planned and checked here, and is then returned."""
        try:
            payload = decode_to_run(raw)
        except errors.CorruptJob as problem:
            return self.outcomes.corrupt(raw, queue, problem)
        run = Run(payload, queue, self._environment, inflight_id, raw)
        current_run.set(run)  # the caller gives each job a context of its own, so nothing resets this
        latest = self._plans.latest.get(payload["class"])
        plan = latest[1] if latest and [*payload] == latest[0] else self._plans.for_payload(payload)
        if plan is None:
            return self._skip_unknown(run)

        if (plan.needs_checks or self._cancelled_ids) and (skipped := self._check(plan, run)):
            return self._finish(plan, run, skipped)
        if plan.is_async:
            return AsyncWork(plan, run, monotonic(), copy_context())

        function = plan.definition.function
        if plan.needs_setup or self._middleware.layers:
            function = self._set_up(plan, run, runner)
        run.started_at = monotonic()
        error = runner.call(function, run)
        if plan.options.timeout:
            self._timeouts.end(runner)

        may_not_be_success = error is not None or plan.after or run.saw_cancel
        return self._finish(plan, run, self._decide(plan, run, runner, error) if may_not_be_success else DONE)

    async def run_async(self, runner: TaskRunner, work: AsyncWork) -> Outcome | Callable[[], Outcome]:
        """Run an async job on this task.

        Deciding any outcome but a plain success may call the app's handlers, which can block. In that case this
        returns a function that gives the outcome, for the caller to call on a thread.
        """
        plan, run = work.plan, work.run
        current_run.set(run)
        function = self._set_up(plan, run, runner)
        run.started_at = monotonic()
        error = await runner.call(function, run)
        if plan.options.timeout:
            self._timeouts.end(runner)
        if error is not None or plan.after or run.saw_cancel:
            return lambda: self._finish(plan, run, self._decide(plan, run, runner, error))
        return self._finish(plan, run, DONE)

    def _check(self, plan: ExecutionPlan, run: Run) -> Outcome | None:
        """Prepare the run. Returns an outcome if the job's code must not be called."""
        if self._is_cancelled(run):
            return self.outcomes.cancelled(run)
        if "timed_out_at" in run.payload:
            timeout = errors.Timeout("The job ran past its timeout, and its process was replaced to end it.")
            return self.outcomes.raised(plan, run, timeout)
        if "expires_at" in run.payload and self._state.now() > (seconds_of(run.payload["expires_at"]) or math.inf):
            return self.outcomes.expired(run)
        try:
            for step in plan.before:
                if outcome := step(run):
                    return outcome
        except CannotRun as problem:
            return self.outcomes.unreadable(plan, run, problem)
        return None

    def _set_up(self, plan: ExecutionPlan, run: Run, runner: Runner) -> Callable[..., Any]:
        """Write the start line and set the timeout. Returns the function to call with the payload's arguments."""
        if plan.options.logging:
            log_job_event(plan.options.log_level, run)
        if plan.options.timeout:
            has_timeout.set(run, True)
            self._timeouts.begin(runner, run, plan.options.timeout)
        if plan.needs_wrapping or self._middleware.layers or run.arguments:
            return self._wrap(plan, run)
        return plan.definition.function

    def _wrap(self, plan: ExecutionPlan, run: Run) -> Callable[..., Any]:
        function = plan.definition.function
        for wrap in plan.wrap_function:
            function = wrap(run, function)
        validator = plan.definition.validator if plan.options.validate else None
        call, layers = invoke.call_async if plan.is_async else invoke.call, self._middleware.layers
        if not (layers or plan.wrap_middleware):  # then the runner does all the rest of what `call` would
            return lambda *_, **__: invoke.call_function(function, run, validator)

        def with_middleware(*_: object, **__: object) -> Any:
            """It ignores the arguments that the runner passes, because middleware may still change them."""
            return call(function, run, layers, validator)

        wrapped: Callable[..., Any] = with_middleware
        for wrap in plan.wrap_middleware:
            wrapped = wrap(run, wrapped)
        return wrapped

    def _decide(self, plan: ExecutionPlan, run: Run, runner: Runner, error: BaseException | None) -> Outcome:
        """Return the outcome of a job whose code has returned, or has raised `error`."""
        decided = [outcome for step in plan.after if (outcome := step(run, error))]
        if decided:
            return decided[0]
        if error is None:
            return self.outcomes.cancelled(run) if run.saw_cancel else DONE
        if isinstance(error, errors.Cancellation) and runner.pending_interrupt is errors.Cancellation:
            clear_frames(error)
            return self.outcomes.cancelled(run)
        if runner.pending_interrupt is errors.Shutdown:
            return self.outcomes.interrupted(run)
        return self.outcomes.raised(plan, run, error)

    def _finish(self, plan: ExecutionPlan, run: Run, outcome: Outcome) -> Outcome:
        """Count and log the outcome, and add the features' operations to it. Every known job ends here."""
        if plan.operations and (operations := plan.operations(run, outcome)):
            # tuple.__new__ skips the class's own constructor, a twentieth of a small job's cost.
            outcome = tuple.__new__(type(outcome), (operations,) if outcome is DONE else (*outcome[:-1], operations))
        if run.extra_operations:
            outcome = outcome._replace(operations=outcome.operations + run.extra_operations(outcome))
        plan.meter.record(run, outcome)
        if plan.options.logging:
            log_job_event(plan.options.log_level, run, outcome)
        return outcome

    def _skip_unknown(self, run: Run) -> Outcome:
        if self._is_cancelled(run):
            outcome = self.outcomes.cancelled(run)
        else:
            outcome = self.outcomes.unknown(run, f"This process has no job named {quoted(run.name)}.")
        self._state.recorder.meter("").record(run, outcome)
        return outcome

    def _is_cancelled(self, run: Run) -> bool:
        if not self._cancelled_ids:
            return False
        if run.is_parent_cancelled():
            return True
        if run.jid in self._cancelled_ids:
            # This process's copy may be out of date, because retrying a dead job undoes its cancellation.
            with suppress(errors.StoreError):
                if not cancellations.is_cancelled(self._state.store, run.jid):
                    self._cancelled_ids.discard(run.jid)
        return run.jid in self._cancelled_ids
