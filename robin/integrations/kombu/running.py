"""Runs one task with Celery's own tracer, and decides what becomes of its job."""

import functools
import inspect
import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from billiard.einfo import ExceptionInfo
from celery import Task, signals
from celery import exceptions as celery_errors
from celery.app import trace
from celery.worker import state as worker_state
from celery.worker import strategy
from celery.worker.request import Request
from kombu.exceptions import ContentDisallowed, DecodeError, OperationalError
from kombu.utils.imports import symbol_by_name

from robin import backoff, errors
from robin.app import internals
from robin.integrations.kombu import admission, receiving, revoking
from robin.integrations.kombu.receiving import Received
from robin.integrations.kombu.redis_errors import as_store_error
from robin.jobs.definition import Definition
from robin.jobs.feature import ServerContext, is_lasting_refusal
from robin.model import payload
from robin.model.outcome import DONE, Cancelled, Drop, Outcome, Reschedule
from robin.model.payload import Payload
from robin.model.run import Run, RunState, current_run
from robin.system import forked_copy
from robin.worker.execute.retry_policy import Failure, RetryPolicy

if TYPE_CHECKING:
    from robin.integrations.kombu.worker import Worker

MAX_REJECTIONS = 1000
_REJECTION_BACKOFF = backoff.exponential(0.01, 1.5, cap=60)
_MAX_OUTAGES = 20
_OUTAGE_BACKOFF = backoff.exponential(1, 2, cap=600)
_DELAY_WITHOUT_REDIS = 1.0
_UNREADABLE = (ContentDisallowed, DecodeError, celery_errors.InvalidTaskError)

_request: RunState[Request] = RunState()


class TaskEnded(Exception):
    """Carries the outcome of a task that did not succeed, past Robin's own handling of a job's errors.

    Celery has already logged the error and sent its signals, and only the task decides whether it is retried.
    """

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class TaskRunner:
    """Runs the messages of one task.

    Celery's worker wraps each message in a `Request`, which costs more than all the rest of a short task. So one is
    made only if something watches it, or for the rare endings that it announces, such as a revocation.

    Attributes:
        task: The task.
        definition: Its job.
        started: How many of its messages this process has started.
    """

    def __init__(self, worker: "Worker", name: str, task: Task) -> None:
        self.task = task
        self.started = 0
        self._worker = worker
        self._request_class = symbol_by_name(task.Request)
        self._has_own_request = self._request_class is not Request
        self._tracer: Callable[..., Any] | None = None
        self._rate_limit = admission.RateLimit.of(task, worker.hostname)
        self._runs_once = not getattr(task, "rerun_if_lost", True)
        queue = getattr(task, "queue", None) or worker.app.conf.task_default_queue
        options = {
            "name": name,
            "queue": getattr(queue, "name", queue),
            "retry": 0,
            "timeout": task.time_limit or None,
            "logging": worker.robin.config.job_defaults.get("logging", False),  # Celery has lines of its own
            **getattr(task, "robin", {}),
        }
        self.definition: Definition = worker.robin.job(self._job_function(), **options)._definition

    def run(self, run: Run) -> None:
        """Run the task. Raises `TaskEnded` unless its job is done."""
        worker, task = self._worker, self.task
        try:
            received = worker.decoder.decode(run)
        except _UNREADABLE as error:
            raise TaskEnded(self._refuse(run, error)) from None
        headers = received.headers
        if headers["stamped_headers"] and revoking.has_revoked_stamp(headers, run.environment.cancelled_ids):
            self.announce_revoked(run)
            raise TaskEnded(Cancelled())
        if (self._rate_limit or self._runs_once) and (outcome := self._admit(run)):
            raise TaskEnded(outcome)
        self.started += 1
        is_watched = (
            self._has_own_request
            or signals.task_received.receivers
            or worker.sends_events
            or strategy.logger.isEnabledFor(logging.INFO)
        )
        request = self._accept(run, received) if is_watched else None

        tracer, forks = self._tracer or self._build_tracer(), forked_copy.forks
        request_dict = received.request_dict(worker.hostname)
        if request:  # a receiver of `task_received` may have changed it
            request_dict |= request.request_dict
        seconds = (headers["timelimit"] or (None, None))[1] or task.soft_time_limit
        soft_limit = worker.soft_limits.get().begin(run, seconds) if seconds else None
        try:
            result, problem, runtime, result_text = tracer(headers["id"], received.args, received.kwargs, request_dict)
        except celery_errors.Reject as rejection:  # from one of the task's handlers
            result, problem, runtime, result_text = ExceptionInfo(), trace.TraceInfo("REJECTED", rejection), None, None
        finally:
            if soft_limit:
                worker.soft_limits.get().end(soft_limit)
            if request:
                worker_state.task_ready(request)
        if forked_copy.forks != forks:
            forked_copy.leave(problem and problem.retval)

        if problem:
            raise TaskEnded(self._after_problem(run, request, problem.retval, result))
        if self._runs_once:
            admission.record_success(run)
        if request:
            self._call_safely(request.on_success, (0, result_text, runtime))

    def after_error(self, run: Run, error: BaseException) -> Outcome:
        """Return the outcome for what has passed Celery's tracer: the hard time limit, or such as `SystemExit`."""
        if isinstance(error, errors.Timeout):
            seconds = run.payload.get("timeout") or self.task.time_limit
            self._call_safely(self.request(run).on_timeout, False, seconds)
            return self._die(run, celery_errors.TimeLimitExceeded(seconds).with_traceback(error.__traceback__))
        if isinstance(as_store_error(error), errors.RedisUnavailable) and (later := self._after_outage(run)):
            return later
        self._server(run).hooks.report(error, "job", job=run.payload)
        self.announce_failure(run, error if isinstance(error, Exception) else _worker_lost(f"It raised {error!r}."))
        return self._die(run, error)

    def announce_revoked(self, run: Run, *, signum: int | None = None, expired: bool = False) -> None:
        """Store the state REVOKED, and send the signal and the event for it. `signum` says that it was terminated."""
        reason = "terminated" if signum else "expired" if expired else "revoked"
        self._call_safely(self.request(run)._announce_revoked, reason, bool(signum), signum, expired)

    def announce_failure(self, run: Run, error: Exception) -> None:
        """Store a failure that the tracer never saw, call the error callbacks, and send the signal and the event."""
        self._call_safely(self._announce_failure, self.request(run), error)

    def request(self, run: Run) -> Request:
        """Return Celery's `Request` for a run."""
        if request := _request.get(run):
            return request
        try:
            return self._new_request(run, self._worker.decoder.decode(run))
        except _UNREADABLE:
            return self._new_request(run, receiving.undecoded(run))

    def _job_function(self) -> Callable[..., None]:
        """Return the function that Robin calls. It has the task's signature, by which searches name the arguments."""

        def run_task(*args: object, **kwargs: object) -> None:
            self.run(cast(Run, current_run.get()))

        function: Any = functools.wraps(self.task.run, updated=())(run_task)
        del function.__wrapped__
        function.__annotations__ = {}
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(self.task.run).parameters.values()
            function.__signature__ = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        return run_task

    def _admit(self, run: Run) -> Outcome | None:
        """Return the outcome of a task that must not start now."""
        try:
            if self._rate_limit and (later := self._rate_limit.wait_for_turn(run)):
                return later
            earlier = admission.record_start(run) if self._runs_once else None
        except errors.StoreError as problem:
            if is_lasting_refusal(problem):
                self._server(run).hooks.report(problem, "queue", job=run.payload)
                return self._after_outage(run) or self._give_up(run, problem)
            return Reschedule(run.raw, _DELAY_WITHOUT_REDIS)
        if earlier != "started":
            return DONE if earlier else None
        error = _worker_lost("Its process died or was stopped, and it has rerun_if_lost=False.")
        self._server(run).hooks.report(error, "recovery", job=run.payload)
        return self._give_up(run, error)

    def _give_up(self, run: Run, error: Exception) -> Outcome:
        """Return the outcome of a last failure that the tracer has not seen, and tell Celery of it."""
        self.announce_failure(run, error)
        return self._die(run, error)

    def _build_tracer(self) -> Callable[..., Any]:
        """Done at the first run: a tracer holds the PID, and add-ons replace `build_tracer` as a child starts."""
        task, celery = self.task, self._worker.app
        tracer: Callable[..., Any] = trace.build_tracer(
            task.name, task, celery.loader, self._worker.hostname, app=celery
        )
        self._tracer = task.__trace__ = tracer
        return tracer

    def _new_request(self, run: Run, received: Received) -> Request:
        worker, message = self._worker, received.as_kombu_message()
        request = self._request_class(
            message,
            app=worker.app,
            hostname=worker.hostname,
            eventer=worker.event_dispatcher,
            task=self.task,
            body=message.body,
            headers=received.headers,
            decoded=True,
        )
        return _request.set(run, request)

    def _accept(self, run: Run, received: Received) -> Request:
        """Do what Celery's worker does from receiving a message to starting its task."""
        request = self._new_request(run, received)
        shown = {"id": request.id, "name": request.name, "args": request.argsrepr, "kwargs": request.kwargsrepr}
        strategy.logger.info(trace.LOG_RECEIVED, {**shown, "eta": request.eta}, extra={"data": shown})
        signals.task_received.send(sender=self._worker, request=request)
        headers = request.request_dict
        request.send_event(
            "task-received",
            name=request.name,
            args=request.argsrepr,
            kwargs=request.kwargsrepr,
            **{name: headers.get(name) for name in ("root_id", "parent_id", "retries", "eta", "expires")},
        )
        request.on_accepted(os.getpid(), time.monotonic())
        return request

    def _after_problem(self, run: Run, request: Request | None, error: BaseException, info: Any) -> Outcome:
        """Return the outcome of a task that raised `error`, which the tracer has dealt with."""
        # This is how `retry()` says that it could not send the next try.
        is_unsent = isinstance(error, celery_errors.Reject) and isinstance(error.reason, OperationalError)
        if is_unsent and (later := self._after_outage(run)):
            return later
        if request or isinstance(error, celery_errors.Reject):
            self._call_safely((request or self.request(run)).on_success, (1, info, None))
        if isinstance(error, celery_errors.Ignore):  # as after `replace`
            return DONE
        if isinstance(error, celery_errors.Reject) and error.requeue:
            return self._requeue(run, error)
        if isinstance(error, celery_errors.Retry):  # the task has sent its next try, which is another job
            job = {**run.payload, "discarded_at": int(self._server(run).now() * 1000)}
            return Drop(job, error, failed=False, retried=True)
        return self._die(run, error, keep=not isinstance(error, tuple(self.task.throws)))

    def _requeue(self, run: Run, error: Exception) -> Outcome:
        job = self._payload_for_next_run(run)
        if (count := _count_one_more(job, "rejected_count")) <= MAX_REJECTIONS:
            return Reschedule(payload.encode(job), _REJECTION_BACKOFF.delay(count))
        return self._give_up(run, error)

    def _after_outage(self, run: Run) -> Reschedule | None:
        """Celery could not store a result, a failure or a retry. The task runs again, or its caller would hang."""
        job = self._server(run).features.payload_for_next_run(run)
        count = _count_one_more(job, "outage_count")
        return Reschedule(payload.encode(job), _OUTAGE_BACKOFF.delay(count)) if count <= _MAX_OUTAGES else None

    def _refuse(self, run: Run, error: Exception) -> Outcome:
        """Keep a message that can't be decoded in the dead set, from which it can be retried once the app can."""
        self._server(run).hooks.report(error, "queue", job=run.payload)
        signals.task_rejected.send(sender=self._worker, message=self.request(run).message, exc=error)
        return self._give_up(run, error)

    def _die(self, run: Run, error: BaseException, *, keep: bool = True) -> Outcome:
        """Return the outcome of a last failure, whatever the job's options say of retries."""
        server = self._server(run)
        job = self._payload_for_next_run(run)
        options = internals(self._worker.robin).client.options_of(self.definition)
        options = options.overridden_by({**job, "retry": 0, **({} if keep else {"dead": False})})
        failure = Failure(self.definition, options, job, error, server.now())
        return RetryPolicy(server.config, server.hooks).after_failure(failure)

    def _payload_for_next_run(self, run: Run) -> Payload:
        job = self._server(run).features.payload_for_next_run(run)
        if self._runs_once:  # a next run that a person or the task asks for is not a repeat of this one
            _count_one_more(job, admission.ENDED_RUNS)
        return job

    def _announce_failure(self, request: Request, error: Exception) -> None:
        try:
            raise error
        except Exception:
            info, traceback = ExceptionInfo(), sys.exc_info()[2]
        task = self.task
        task.backend.mark_as_failure(request.id, error, request=request._context, store_result=request.store_errors)
        arguments = {"args": request.args, "kwargs": request.kwargs}
        signals.task_failure.send(
            task, task_id=request.id, exception=error, traceback=traceback, einfo=info, **arguments
        )
        request.send_event("task-failed", exception=repr(error), traceback=info.traceback)

    def _call_safely(self, function: Callable[..., object], *arguments: object) -> None:
        """Call what tells Celery of an ending. If the result backend is down, the job's outcome must not change."""
        internals(self._worker.robin).hooks.call_safely("Celery's request", function, *arguments)

    @staticmethod
    def _server(run: Run) -> ServerContext:
        return cast(ServerContext, run.environment.server)


def _count_one_more(job: Payload, field: str) -> int:
    count = job[field] = 1 + (earlier if type(earlier := job.get(field)) is int else 0)
    return count


def _worker_lost(reason: str) -> Exception:
    error: Exception = celery_errors.WorkerLostError(f"The task did not finish. {reason}")
    return error
