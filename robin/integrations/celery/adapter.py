"""Turns a Celery task into a Robin job, and translates the task's results and exceptions for Robin's worker."""

import functools
import inspect
import logging
import math
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from robin import errors
from robin.app.running_job import current_job
from robin.errors import ConfigError
from robin.features.encryption import cipher
from robin.integrations.celery import codec, exceptions, publishing, routing, signals, states
from robin.integrations.celery.codec import CONTAINERS
from robin.integrations.celery.lifecycle import Lifecycle, to_celery_error
from robin.integrations.celery.request import run_request
from robin.integrations.celery.task import Task
from robin.integrations.celery.unsupported import refuse
from robin.jobs.feature import ServerContext
from robin.model.run import Run, current_run
from robin.model.text import message_of
from robin.system import forked_copy
from robin.worker.execute.runner import ThreadRunner

if TYPE_CHECKING:
    from robin.features.limiters.limiter import Limiter


_OPTION_SETTINGS = {
    "time_limit": "task_time_limit",
    "soft_time_limit": "task_soft_time_limit",
    "rate_limit": "task_default_rate_limit",
    "ignore_result": "task_ignore_result",
    "store_errors_even_if_ignored": "task_store_errors_even_if_ignored",
    "track_started": "task_track_started",
}
_UNSUPPORTED = ("exchange", "routing_key", "pydantic", "Request", "Strategy", "shadow_name", "backend")
_UNLIMITED = 10**9
_NO_FIELDS: dict[str, Any] = {}


def define(task: Task) -> None:
    """Fill in the task's unset options from the app's settings, and register the task as a Robin job.

    Celery retries a task only when the task asks. The empty `retry_on` turns off Robin's automatic retries, and the
    retry limit is out of reach because `Task.retry` applies `max_retries` itself.
    """
    _check_supported(task)
    for name, setting in _OPTION_SETTINGS.items():
        if getattr(task, name) is None:
            setattr(task, name, task.app.conf[setting])
    task._job = _register_job(task, {"name": task.name, **task.robin})


def define_alias(task: Task, alias: str) -> None:
    """Make jobs that have another name run this task too."""
    task._aliases = (*task._aliases, alias)
    _register_job(task, {**task.robin, "name": alias, "aliases": (), "cron": None})


def _register_job(task: Task, overrides: dict[str, Any]) -> Any:
    app, conf = task.app, task.app.conf
    keeps_result = app._backend.enabled and not task.ignore_result
    level = app.robin.config.log_level
    options: dict[str, Any] = {
        "queue": routing.queue_name(task.queue) or conf["task_default_queue"],
        "retry": _UNLIMITED,
        "retry_on": (),
        "timeout": task.time_limit or None,
        "keep_result": app._backend.result_ttl if keeps_result else None,
        "backtrace": True,
        "logging": level is not None and int(level) <= logging.INFO,  # Celery's worker is silent by default too
    }
    return app.robin.job(TaskAdapter(task, keeps_result).as_function(), **{**options, **overrides})


def _check_supported(task: Task) -> None:
    """Refuse a task that uses an option that Robin does not support."""
    for name in _UNSUPPORTED:
        if inspect.getattr_static(task, name, None) and not (
            name == "routing_key" and task.routing_key == routing.queue_name(task.queue)
        ):
            refuse(f"The option {name} of the task {task.name}")
    if (serializer := inspect.getattr_static(task, "serializer", "json")) != "json":
        refuse(f"The serializer {serializer} of the task {task.name}", "Only json is.")
    if inspect.iscoroutinefunction(task.run):
        refuse(f"The async def task {task.name}", "Celery would not await it either. Use @app.robin.job.")


class TaskAdapter:
    """Builds the job function that runs one Celery task on a Robin worker.

    In its methods, `fields` is the payload's `celery` field: the Celery options of this call that Robin has no option
    for, such as `link` and `expires`.
    """

    def __init__(self, task: Task, keeps_result: bool) -> None:
        self._task = task
        self._keeps_result = keeps_result
        self._lifecycle = Lifecycle(task)
        self._limiter = None if task.app.conf["worker_disable_rate_limits"] else _limiter(task)
        self._needs_prepare = bool(self._limiter or (task.track_started and keeps_result))

    def as_function(self) -> Callable[..., Any]:
        """Return the job function. It has the task's signature, so that a push can check its arguments."""
        task, lifecycle = self._task, self._lifecycle

        def run(*args: Any, **kwargs: Any) -> Any:
            job: Any = current_run.get()
            fields = job.payload.get("celery", _NO_FIELDS)
            forks = forked_copy.forks
            if fields or self._needs_prepare:
                self._prepare(job, fields)
            try:
                if kwargs or not CONTAINERS.isdisjoint(map(type, args)):
                    args, kwargs = codec.decode([list(args), kwargs])
                soft_limit = fields.get("soft_time_limit", task.soft_time_limit)
                value = lifecycle.run(
                    args, kwargs, functools.partial(_call_with_soft_limit, soft_limit, job) if soft_limit else None
                )
                if forked_copy.forks != forks:
                    forked_copy.leave()
                if job.feature_state and (retry := _requested_retry(job)):
                    raise retry
                return (
                    self._handle_success(job, fields, value)
                    if fields or self._keeps_result or "keep_result" in job.payload
                    else None
                )
            except (Exception, errors.Timeout) as error:
                if forked_copy.forks != forks:
                    forked_copy.leave(error)
                if (replacement := self._handle_failure(job, error)) is error:
                    raise
                raise replacement from None

        function: Any = functools.wraps(task.run)(run)
        function.__signature__ = inspect.signature(task.run)
        function.__qualname__ = task.name.rpartition(".")[2]
        return function  # type: ignore[no-any-return]

    def _prepare(self, job: Run, fields: dict[str, Any]) -> None:
        """Before the task runs: discard it if it has expired, apply its rate limit, and record the STARTED state."""
        task = self._task
        if "expires" in fields and _now(job) > fields["expires"]:
            with suppress(errors.StoreError):
                task.app._backend.write(job.jid, states.REVOKED, exceptions.TaskRevokedError("expired"))
            revoked(task, job.payload, expired=True)
            raise errors.Discard("It has expired.")
        if self._limiter:
            self._limiter.call(bool)
        if task.track_started and self._keeps_result:
            with suppress(errors.StoreError):
                task.app._backend.write(job.jid, states.STARTED, {"hostname": task.request.hostname})

    def _handle_success(self, job: Run, fields: dict[str, Any], value: Any) -> Any:
        """Send the task's callbacks and the next step of its chain. Return the result to store, if it is kept."""
        if fields.get("link") or fields.get("chain"):
            try:
                self._task.app._workflows.send_followers(current_job(), self._task.request, value)
            except errors.StoreError as error:
                raise exceptions.Reject(error, requeue=True) from None  # run again, or the next tasks are lost
        return codec.encode(value) if job.payload.get("keep_result", self._keeps_result) else None

    def _handle_failure(self, job: Run, error: BaseException) -> BaseException:
        """Return the exception that tells Robin's worker what to do with the job.

        For a retry or a failure, record the state first. For a failure, also fail the rest of the chain and call the
        error callbacks.
        """
        task, error = self._task, _requested_retry(job) or error
        keeps_result = job.payload.get("keep_result", self._keeps_result) or task.store_errors_even_if_ignored
        if isinstance(error, exceptions.Reject) and error.requeue:
            return errors.OverLimit(reschedule=_UNLIMITED, backoff=lambda *_: 0)  # requeues without counting a retry
        if isinstance(error, exceptions.Ignore):
            return errors.Discard(type(error).__name__)
        if isinstance(error, errors.OverLimit | errors.Retry | errors.Discard):
            return error
        retrying = isinstance(error, exceptions.Retry)
        with suppress(errors.StoreError):
            reported_error = (
                (error.exc or error) if isinstance(error, exceptions.Retry) else to_celery_error(error, task)
            )
            if keeps_result:
                task.app._backend.write(job.jid, states.RETRY if retrying else states.FAILURE, reported_error)
            if not retrying:
                task.app._workflows.fail(job.payload, task.request, reported_error)
                vars(error)["_failure_reported"] = True
        return (
            _to_robin_retry(error, job, task.app.robin.config.encryption_keys)
            if isinstance(error, exceptions.Retry)
            else error
        )


def revoked(task: Task, payload: dict[str, Any], *, expired: bool) -> None:
    """Send the `task_revoked` signal, and mark the rest of the task's chain as revoked."""
    signals.task_revoked.send(task, request=task.request, terminated=False, signum=None, expired=expired)
    task.app._workflows.abandon_chain(
        payload, states.REVOKED, exceptions.TaskRevokedError("expired" if expired else "revoked")
    )


def _now(job: Run) -> float:
    """Return the time by Redis's clock, or by this host's for a job that runs with no server."""
    server = cast("ServerContext | None", job.environment.server)
    return server.now() if server else time.time()


def _to_robin_retry(retry: exceptions.Retry, job: Run, keys: cipher.Keys) -> errors.Retry:
    """Convert Celery's `Retry` to Robin's, with its delay and any new queue, priority or arguments."""
    wait = routing.to_timestamp(retry.when) - _now(job) if isinstance(retry.when, datetime) else retry.when
    robin_retry, options = errors.Retry(message_of(retry), wait=max(0.0, wait or 0.0)), retry._options
    push_options = routing.to_push_options({"queue": None, **options})
    robin_retry._changes = {name: push_options[name] for name in options.keys() & push_options.keys()}
    arguments: dict[str, Any] = {name: codec.encode(options[name]) for name in ("args", "kwargs") if name in options}
    next_run = {**job.payload, "class": job.name, "queue": job.queue, **robin_retry._changes, **arguments}
    changed_fields, signal_arguments = publishing.announce(next_run)
    signals.after_task_publish.send(job.name, **signal_arguments)
    if arguments and "encrypted" in job.payload:
        arguments = cipher.encrypt_arguments(keys, {"class": job.name, "jid": job.jid, **arguments})
    robin_retry._changes |= arguments | changed_fields
    return robin_retry


def _requested_retry(job: Run) -> BaseException | None:
    """Return the `Retry` that the task's `retry()` made, which counts even if the task caught it."""
    request = run_request.get(job)
    return request._retry if request else None


def _call_with_soft_limit(seconds: float, job: Run, call: Callable[[], Any]) -> Any:
    """Return `call()`, and raise `SoftTimeLimitExceeded` inside it if it runs for longer than `seconds`.

    The call gets its own `ThreadRunner`, which makes sure that the exception is raised only in the task's code.
    """
    runner, returned = ThreadRunner("soft limit"), list[Any]()
    runner.use_this_thread()

    def interrupt() -> None:
        if run := runner.run:
            runner.interrupt(run, exceptions.SoftTimeLimitExceeded)

    def timed(*_: object, **__: object) -> None:
        timer.start()
        returned.append(call())

    timer = threading.Timer(seconds, interrupt)
    timer.daemon = True
    try:
        error = runner.call(timed, job)
    finally:
        timer.cancel()
    if error is not None:
        raise error
    return returned[0]


def _limiter(task: Task) -> "Limiter | None":
    """Return the limiter for the task's `rate_limit`, or None if it has no limit.

    Runs are evenly spaced, as in Celery. Unlike in Celery, the limit is shared by all workers.
    """
    match = re.fullmatch(r"(\d+(?:\.\d*)?)(?:/([smh]))?", str(task.rate_limit or 0).strip().lower())
    if not match:
        raise ConfigError(f'The rate_limit of the task {task.name} must be such as "10/s", "10/m" or "10/h".')
    if not float(match[1]):
        return None
    interval = {"m": 60, "h": 3600}.get(match[2], 1) / float(match[1])
    burst = math.ceil(0.01 / interval)
    return task.app.robin.limiter.leaky(
        f"celery:{task.name}", burst, burst * interval, wait_timeout=2, reschedule=_UNLIMITED
    )
