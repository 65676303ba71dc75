"""Calls a task with its hooks, signals and automatic retries, both on a worker and in eager mode."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from robin import errors
from robin.app import internals
from robin.integrations.celery import exceptions, signals, states
from robin.integrations.celery.task import Task
from robin.logs import format_error

_HOOKS = ("before_start", "on_success", "after_return")
_random = random.SystemRandom()


@dataclass(frozen=True)
class ExceptionInfo:
    """The `einfo` that hooks and signals receive: an exception, its type, and its traceback as object and text."""

    exception: BaseException

    type = property(lambda self: type(self.exception))
    tb = property(lambda self: self.exception.__traceback__)
    traceback = property(lambda self: format_error(self.exception))

    def __str__(self) -> str:
        return format_error(self.exception)


class Lifecycle:
    """Runs one task's function, and calls the task's hooks and signals before and after it."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._overrides_call = type(task).__call__ is not Task.__call__
        self._has_hooks = self._overrides_call or any(
            getattr(getattr(task, name), "__func__", None) is not getattr(Task, name) for name in _HOOKS
        )

    def run(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], wrapper: Callable[[Callable[[], Any]], Any] | None = None
    ) -> Any:
        """Run one attempt, and return its value. If `wrapper` is given, the task's function is called through it."""
        task = self._task
        # Building `task.request` costs as much as the rest of a run, so skip it unless a hook or a receiver needs it.
        has_observers = (
            self._has_hooks
            or signals.task_prerun.receivers
            or signals.task_success.receivers
            or signals.task_postrun.receivers
        )
        try:
            if has_observers:
                signals.task_prerun.send(task, task_id=task.request.id, task=task, args=args, kwargs=kwargs)
                task.before_start(str(task.request.id), args, kwargs)
                task.request._called_by_lifecycle = self._overrides_call
            function = task if self._overrides_call else task.run
            try:
                value = wrapper(lambda: function(*args, **kwargs)) if wrapper else function(*args, **kwargs)
            except tuple(task.autoretry_for) as error:
                if isinstance(
                    error, (exceptions.TaskPredicate, errors.OverLimit, *task.dont_autoretry_for)
                ) or not isinstance(error, Exception):
                    raise
                raise task.retry(exc=error, **{**task.retry_kwargs, **self._backoff_options()}) from error
        except (Exception, errors.Timeout) as error:
            self._report_exception(error, args, kwargs)
            raise
        if has_observers:
            self._call_hook(task.on_success, value, str(task.request.id), args, kwargs)
            signals.task_success.send(task, result=value)
            self._report_end(states.SUCCESS, value, args, kwargs, None)
        return value

    def _call_hook(self, method: Callable[..., None], *args: Any) -> None:
        """Call a hook. If it raises, report the error, and leave the task's outcome unchanged."""
        try:
            method(*args)
        except Exception as error:
            internals(self._task.app.robin).hooks.report(error, "task hook")

    def _backoff_options(self) -> dict[str, float]:
        """Return the `countdown` for an automatic retry, or no options if `retry_backoff` is off."""
        task = self._task
        if not task.retry_backoff:
            return {}
        max_delay = int(
            min(task.retry_backoff_max, int(max(1, task.retry_backoff)) * 2 ** min(task.request.retries, 64))
        )
        return {"countdown": _random.randint(0, max_delay) if task.retry_jitter else max_delay}

    def _report_exception(self, error: BaseException, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Call the hooks and send the signals for an attempt that raised."""
        task, request = self._task, self._task.request
        if isinstance(error, exceptions.Retry):
            info = ExceptionInfo(error)
            self._call_hook(task.on_retry, error.exc, str(request.id), args, kwargs, info)
            signals.task_retry.send(task, request=request, reason=error, einfo=info)
            self._report_end(states.RETRY, error, args, kwargs, info)
        elif isinstance(error, exceptions.TaskPredicate | errors.OverLimit):
            self._report_end(
                states.REJECTED if isinstance(error, exceptions.Reject) else states.IGNORED, error, args, kwargs, None
            )
        else:
            info = ExceptionInfo(error := to_celery_error(error, task))
            self._call_hook(task.on_failure, error, str(request.id), args, kwargs, info)
            signals.task_failure.send(
                task, task_id=request.id, exception=error, args=args, kwargs=kwargs, traceback=info.tb, einfo=info
            )
            self._report_end(states.FAILURE, error, args, kwargs, info)

    def _report_end(
        self, state: str, value: Any, args: Sequence[Any], kwargs: Mapping[str, Any], info: ExceptionInfo | None
    ) -> None:
        """Call `after_return` if the state is final, and send `task_postrun` in every case."""
        task = self._task
        if state in states.READY_STATES:
            self._call_hook(task.after_return, state, value, str(task.request.id), args, kwargs, info)
        signals.task_postrun.send(
            task, task_id=task.request.id, task=task, args=args, kwargs=kwargs, retval=value, state=state
        )


def to_celery_error(error: BaseException, task: Task) -> BaseException:
    """Turn Robin's `Timeout` into Celery's `TimeLimitExceeded`. Any other error is returned unchanged."""
    return (
        exceptions.TimeLimitExceeded((task.request.timelimit or [task.time_limit])[0])
        if isinstance(error, errors.Timeout)
        else error
    )
