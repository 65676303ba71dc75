"""Runs one job, and says what is to become of it."""

from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from robin import errors
from robin.client.registry import Registry
from robin.features.batches.storage import JOBS_DONE, fail_parent_operation
from robin.features.iterable import checkpoints
from robin.features.unique.storage import release_operation
from robin.jobs.invoke import call, call_async
from robin.model.context import RunEnvironment, RunningJob, running
from robin.model.operation import Operation
from robin.model.outcome import DONE, Die, Done, MemberDone, Outcome, PushBack, Reschedule, RetryLater
from robin.model.payload import Payload, decode_to_run
from robin.model.text import quoted
from robin.store import cancellations
from robin.store.inflight import clear_recoveries_operation
from robin.store.push import push
from robin.worker.execute import job_log, preparing
from robin.worker.execute.async_pool import AsyncWork
from robin.worker.execute.outcomes import OutcomeBuilder
from robin.worker.execute.plan import UNUSUAL, ExecutionPlan
from robin.worker.execute.runner import Runner, TaskRunner, ThreadRunner
from robin.worker.execute.timeouts import Timeouts
from robin.worker.state import ServerState


class Executor:
    def __init__(
        self,
        state: ServerState,
        registry: Registry,
        timeouts: Timeouts,
        place: RunEnvironment,
        hand: Callable[[AsyncWork], None],
    ) -> None:
        self.verdicts = OutcomeBuilder(state, place)
        self._state = state
        self._registry = registry
        self._middleware = registry.client.server_middleware
        self._timeouts = timeouts
        self._place = place
        self._hand = hand
        self._cancelled = state.cancelled.jids
        self._known: dict[str, ExecutionPlan] = {}

    def run(self, runner: ThreadRunner, field: bytes, raw: bytes, queue: str) -> Outcome | None:
        """Returns None for an async job, which it hands to the loop."""
        # Every job passes through here, and each call or allocation is a few percent of what it costs.
        try:
            payload = decode_to_run(raw)
        except errors.CorruptJob as corrupt:
            self._state.recorder.count("", queue, "died")
            return self.verdicts.corrupt(raw, queue, corrupt)
        job = RunningJob(payload, queue, self._place)
        token = running.set(job)
        try:
            known = self._known.get(payload["class"]) or self._learn(payload["class"])
            if self._cancelled and (job._batch_cancelled() or (job.jid in self._cancelled and self._is_marked(job))):
                return self._skip(known, job, self.verdicts.cancelled(known.options if known else {}, job))
            if known is None:
                reason = f"This process has no job named {quoted(job.name)}."
                return self._skip(known, job, self.verdicts.unknown(job, raw, reason))
            if known.iterable or not UNUSUAL.isdisjoint(payload):
                known = known.given(payload)
                if instead := preparing.prepare(self._state, self.verdicts, known, job, raw):
                    return self._skip(known, job, instead)
            if known.is_async:
                self._hand((known, job, field, raw, monotonic()))
                return None

            began = monotonic()
            if known.bare and not self._middleware.layers:
                started, error = 0.0, runner.call(known.function, job, field, raw)
                if error is None and known.in_bulk and not job._saw_cancel:
                    known.meter.succeeded(queue, payload, began)
                    return DONE if "bid" not in payload else self._own_up(job, _done(payload))
            else:
                started = self._begin(known, runner, field)
                error = runner.call(self._wrapped(known, job), job, field, raw)
                self._timeouts.end(runner)
            return self._end(known, runner, job, raw, error, began, started)
        finally:
            running.reset(token)

    async def run_async(self, runner: TaskRunner, handed: AsyncWork) -> Outcome | Callable[[], Outcome]:
        """If the outcome may need the app's handlers, which can block, returns a function that gives it."""
        known, job, field, raw, _ = handed
        running.set(job)
        began = monotonic()
        if known.bare and not self._middleware.layers:
            started, error = 0.0, await runner.call(known.function, job, field, raw)
            if error is None and known.in_bulk and not (job._saw_cancel or job._abandoned):
                known.meter.succeeded(job.queue, job.payload, began)
                return _done(job.payload)
        else:
            started = self._begin(known, runner, field)
            error = await runner.call(self._wrapped(known, job), job, field, raw)
            self._timeouts.end(runner)
        if error is None and not (job._saw_cancel or job._abandoned or job._sampling or known.iterable):
            return self._end(known, runner, job, raw, None, began, started)
        return lambda: self._end(known, runner, job, raw, error, began, started)

    def _learn(self, name: str) -> ExecutionPlan | None:
        if (definition := self._registry.to_run(name)) is None:
            return None
        chosen, meter = self._registry.client.options_of(definition), self._state.recorder.meter(definition.name)
        known = self._known[name] = ExecutionPlan.of(definition, chosen, meter)
        return known

    def _is_marked(self, job: RunningJob) -> bool:
        """Retrying a dead job takes its mark away."""
        with suppress(errors.StoreError):
            if not cancellations.is_cancelled(self._state.store, job.jid):
                self._cancelled.discard(job.jid)
        return job.jid in self._cancelled

    def _skip(self, known: ExecutionPlan | None, job: RunningJob, result: Outcome) -> Outcome:
        (known.meter if known else self._state.recorder.meter("")).ended(job.queue, job.payload, None, result)
        if known and known.options["logging"]:
            job_log.end(known.options["log_level"], 0.0, result)
        return result

    def _begin(self, known: ExecutionPlan, runner: Runner, field: bytes) -> float:
        chosen = known.options
        started = job_log.start(chosen["log_level"]) if chosen["logging"] else 0.0
        if chosen["timeout"] is not None:
            self._timeouts.begin(runner, field, chosen["timeout"])
        return started

    def _wrapped(self, known: ExecutionPlan, job: RunningJob) -> Callable[..., Any]:
        layers, validate = self._middleware.layers, known.options["validate"]
        if not (layers or validate or job._decrypted or job._batch_status or job._sampling):
            return known.function

        def wrapped(*_: object, **__: object) -> Any:
            """Middleware may change the arguments, so they are read from the job afterwards."""
            return (call_async if known.is_async else call)(known.definition, layers, job, validate=validate)

        return job._sampling.around(wrapped, is_async=known.is_async) if job._sampling else wrapped

    def _end(
        self,
        known: ExecutionPlan,
        runner: Runner,
        job: RunningJob,
        raw: bytes,
        error: BaseException | None,
        began: float,
        started: float,
    ) -> Outcome:
        """`began` is by the monotonic clock, and `started` is what the log's first line gave."""
        paused = None
        if position := job._position:
            raw, paused = checkpoints.with_mark(raw, position.mark, self._state.config), position.paused
        if error is None and paused:
            result = self.verdicts.interrupted(job, raw, to_back=paused == "turn")
        elif error is None:
            plain = known.in_bulk and not job._saw_cancel
            result = _done(job.payload) if plain else self.verdicts.returned(known.definition, known.options, job)
            if not plain and type(result) is Done and (operations := _after_success(job.payload, raw)):
                result = Done(result.ending, operations)
        elif runner.pending_interrupt is errors.Shutdown:
            result = self.verdicts.interrupted(job, raw if position else b"")
        else:
            result = self.verdicts.raised(known.definition, known.options, job, raw, error)
        known.meter.ended(job.queue, job.payload, began, result)
        if job._sampling:
            preparing.keep_profile(self._state, job, job._sampling, failed=error is not None)
        if started:
            job_log.end(known.options["log_level"], started, result)
        return self._own_up(job, result)

    def _own_up(self, job: RunningJob, result: Outcome) -> Outcome:
        """A child batch that a job abandons is excused only if the job runs again, to make another."""
        if job._abandoned and not isinstance(result, RetryLater | Reschedule | PushBack | Die):
            push(self._state.store, map(fail_parent_operation, job._abandoned))
        return result


def _after_success(payload: Payload, raw: bytes) -> tuple[Operation, ...]:
    operations: tuple[Operation, ...] = (clear_recoveries_operation(raw),) if "recovered_at" in payload else ()
    if "unique_key" in payload and type(payload["unique_key"]) is type(payload.get("jid")) is str:
        operations += (release_operation(payload["unique_key"], payload["jid"]),)
    if "bid" in payload and type(payload["bid"]) is type(payload.get("jid")) is str:
        operations += (Operation(JOBS_DONE, payload["bid"], (payload["jid"],)),)
    return operations


def _done(payload: Payload) -> Outcome:
    bid, jid = payload.get("bid"), payload.get("jid")
    # This spares the class's own constructor, a tenth of what the job costs.
    return tuple.__new__(MemberDone, (bid, jid)) if type(bid) is str and type(jid) is str else DONE
