"""A task as a Robin job."""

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
from typing import Any

from robin import errors
from robin.errors import ConfigError
from robin.features.encryption import cipher
from robin.features.limiters.limiter import Limiter
from robin.integrations.celery import codec, exceptions, routing, signals, states
from robin.integrations.celery.codec import CONTAINERS
from robin.integrations.celery.lifecycle import Lifecycle, as_celerys
from robin.integrations.celery.refusals import refuse
from robin.integrations.celery.task import Task
from robin.model.context import RunningJob, running
from robin.model.text import message_of
from robin.worker.execute.runner import ThreadRunner

_FROM_SETTINGS = {
    "time_limit": "task_time_limit",
    "soft_time_limit": "task_soft_time_limit",
    "rate_limit": "task_default_rate_limit",
    "ignore_result": "task_ignore_result",
    "store_errors_even_if_ignored": "task_store_errors_even_if_ignored",
    "track_started": "task_track_started",
}
_UNSUPPORTED = ("exchange", "routing_key", "pydantic", "Request", "Strategy", "shadow_name", "backend")
_NEVER = 10**9
_NOTHING: dict[str, Any] = {}


def define(task: Task) -> None:
    """Settle its options, and make it a job. Robin retries it only when it asks, which `retry_on` sees to."""
    app, conf = task.app, task.app.conf
    _check(task)
    for name, setting in _FROM_SETTINGS.items():
        if getattr(task, name) is None:
            setattr(task, name, conf[setting])
    keeps = app._backend.enabled and not task.ignore_result
    level = app.robin.config.log_level
    options: dict[str, Any] = {
        "name": task.name,
        "queue": routing.queue_name(task.queue) or conf["task_default_queue"],
        "retry": _NEVER,
        "retry_on": (),
        "timeout": task.time_limit or None,
        "keep_result": app._backend.keep_for if keeps else None,
        "backtrace": True,
        "logging": level is not None and int(level) <= logging.INFO,  # Celery's worker is silent by default too
    }
    task._job = app.robin.job(Runner(task, keeps).as_function(), **{**options, **task.robin})


def _check(task: Task) -> None:
    for name in _UNSUPPORTED:
        if inspect.getattr_static(task, name, None) and not (
            name == "routing_key" and task.routing_key == routing.queue_name(task.queue)
        ):
            refuse(f"The option {name} of the task {task.name}")
    if (serializer := inspect.getattr_static(task, "serializer", "json")) != "json":
        refuse(f"The serializer {serializer} of the task {task.name}", "Only json is.")
    if inspect.iscoroutinefunction(task.run):
        refuse(f"The async def task {task.name}", "Celery would not await it either. Use @app.robin.job.")


class Runner:
    def __init__(self, task: Task, keeps: bool) -> None:
        self._task = task
        self._keeps = keeps
        self._lifecycle = Lifecycle(task)
        self._limiter = None if task.app.conf["worker_disable_rate_limits"] else _limiter(task)
        self._prepares = bool(self._limiter or (task.track_started and keeps))

    def as_function(self) -> Callable[..., Any]:
        task, lifecycle = self._task, self._lifecycle

        def run(*args: Any, **kwargs: Any) -> Any:
            job: Any = running.get()
            own = job.payload.get("celery", _NOTHING)
            if own or self._prepares:
                self._prepare(job, own)
            try:
                if kwargs or not CONTAINERS.isdisjoint(map(type, args)):
                    args, kwargs = codec.decode([list(args), kwargs])
                soft = own.get("soft_time_limit", task.soft_time_limit)
                value = lifecycle.run(args, kwargs, functools.partial(_within, soft, job) if soft else None)
                if job._request and job._request._retry:
                    raise job._request._retry
                return self._succeeded(job, own, value) if own or self._keeps or "keep_result" in job.payload else None
            except (Exception, errors.Timeout) as error:
                if (instead := self._failed(job, error)) is error:
                    raise
                raise instead from None

        function: Any = functools.wraps(task.run)(run)
        function.__signature__ = inspect.signature(task.run)
        function.__qualname__ = task.name.rpartition(".")[2]
        return function  # type: ignore[no-any-return]

    def _prepare(self, job: RunningJob, own: dict[str, Any]) -> None:
        task = self._task
        if time.time() > own.get("expires", math.inf):
            with suppress(errors.StoreError):
                task.app._backend.write(job.jid, states.REVOKED, exceptions.TaskRevokedError("expired"))
            revoked(task, job.payload, expired=True)
            raise errors.Discard("It has expired.")
        if self._limiter:
            self._limiter.call(bool)
        if task.track_started and self._keeps:
            with suppress(errors.StoreError):
                task.app._backend.write(job.jid, states.STARTED, {"hostname": task.request.hostname})

    def _succeeded(self, job: RunningJob, own: dict[str, Any], value: Any) -> Any:
        if own.get("link") or own.get("chain"):
            try:
                self._task.app._flows.go_on(job, self._task.request, value)
            except errors.StoreError as error:
                raise exceptions.Reject(error, requeue=True) from None  # or what follows it would never be sent
        return codec.encode(value) if job.payload.get("keep_result", self._keeps) else None

    def _failed(self, job: RunningJob, error: BaseException) -> BaseException:
        """What to raise for Robin."""
        task, error = self._task, (job._request and job._request._retry) or error
        keeps = job.payload.get("keep_result", self._keeps) or task.store_errors_even_if_ignored
        if isinstance(error, exceptions.Reject) and error.requeue:
            return errors.OverLimit(reschedule=_NEVER, backoff=lambda *_: 0)  # this uses no retry
        if isinstance(error, exceptions.Ignore):
            return errors.Discard(type(error).__name__)
        if isinstance(error, errors.OverLimit | errors.Retry | errors.Discard):
            return error
        retrying = isinstance(error, exceptions.Retry)
        with suppress(errors.StoreError):
            shown = (error.exc or error) if isinstance(error, exceptions.Retry) else as_celerys(error, task)
            if keeps:
                task.app._backend.write(job.jid, states.RETRY if retrying else states.FAILURE, shown)
            if not retrying:
                task.app._flows.fail(job.payload, task.request, shown)
                vars(error)["_told"] = True
        return (
            _as_robins(error, job, task.app.robin.config.encryption_keys)
            if isinstance(error, exceptions.Retry)
            else error
        )


def revoked(task: Task, payload: dict[str, Any], *, expired: bool) -> None:
    signals.task_revoked.send(task, request=task.request, terminated=False, signum=None, expired=expired)
    task.app._flows.abandon(payload, states.REVOKED, exceptions.TaskRevokedError("expired" if expired else "revoked"))


def _as_robins(retry: exceptions.Retry, job: RunningJob, keys: cipher.Keys) -> errors.Retry:
    wait = routing.moment(retry.when) - time.time() if isinstance(retry.when, datetime) else retry.when
    own, given = errors.Retry(message_of(retry), wait=max(0.0, wait or 0.0)), retry._options
    routed = routing.for_robin({"queue": None, **given})
    own._changes = {name: routed[name] for name in given.keys() & routed.keys()}
    called: dict[str, Any] = {name: codec.encode(given[name]) for name in ("args", "kwargs") if name in given}
    if called and "encrypted" in job.payload:
        called = cipher.seal_arguments(keys, {"class": job.name, "jid": job.jid, **called})
    own._changes |= called
    return own


def _within(seconds: float, job: RunningJob, call: Callable[[], Any]) -> Any:
    """A runner of its own sees that the exception lands only in the task's code."""
    runner, returned = ThreadRunner("soft limit"), list[Any]()
    runner.thread = threading.get_ident()

    def interrupt() -> None:
        if run := runner.run:
            runner.interrupt(run, exceptions.SoftTimeLimitExceeded)

    def timed(*_: object, **__: object) -> None:
        timer.start()
        returned.append(call())

    timer = threading.Timer(seconds, interrupt)
    timer.daemon = True
    try:
        error = runner.call(timed, job, b"", b"")
    finally:
        timer.cancel()
    if error is not None:
        raise error
    return returned[0]


def _limiter(task: Task) -> Limiter | None:
    """Evenly spaced, as in Celery, but for the whole cluster."""
    found = re.fullmatch(r"(\d+(?:\.\d*)?)(?:/([smh]))?", str(task.rate_limit or 0).strip().lower())
    if not found:
        raise ConfigError(f'The rate_limit of the task {task.name} must be such as "10/s", "10/m" or "10/h".')
    if not float(found[1]):
        return None
    gap = {"m": 60, "h": 3600}.get(found[2], 1) / float(found[1])
    burst = math.ceil(0.01 / gap)
    return task.app.robin.limiter.leaky(f"celery:{task.name}", burst, burst * gap, wait_timeout=2, reschedule=_NEVER)
