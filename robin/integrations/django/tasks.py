"""A backend that runs `django.tasks` on Robin."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, Unpack

from asgiref.sync import sync_to_async
from django.utils import timezone

from robin.app import internals
from robin.app.running_job import current_job
from robin.client.job import BaseJob
from robin.errors import ConfigError, DefinitionError
from robin.integrations.django import task_api, task_results
from robin.integrations.django.project import get_app
from robin.integrations.django.task_api import BaseTaskBackend, Task
from robin.integrations.django.task_results import Attempt
from robin.jobs import options
from robin.jobs.options import JobOptions
from robin.model.payload import Payload
from robin.system import forked_copy
from robin.system.threads import off_loop

__all__ = ["RobinBackend", "robin_options"]

F = TypeVar("F", bound=Callable[..., Any])

_DEFAULTS: dict[str, Any] = {"retry": 0, "keep_result": 86_400}
_jobs: dict[Callable[..., Any], BaseJob[..., Any]] = {}  # shared, because Django makes a backend for each thread
_tasks: dict[str, Any] = {}


def robin_options(**given: Unpack[JobOptions]) -> Callable[[F], F]:
    """Return a decorator that gives a Django task Robin's job options. Put it below `@task`.

    Args:
        **given: The options of `app.job`, such as `retry` or `timeout`. `queue`, `priority` and `validate` are not
            allowed: use the `queue_name` and `priority` of `@task` instead.

    Returns:
        A decorator that returns the same function. It raises `DefinitionError` if it is put above `@task`.

    Raises:
        ConfigError: An option is unknown or not allowed, or `keep_result` is turned off.

    Example:
        >>> from robin.integrations.django.tasks import robin_options
        >>> @robin_options(retry=5, timeout=60)  # below @task
        ... def resize_photo(photo_id): ...
    """
    checked = _check_options(given, options.JOB_OPTIONS)

    def attach(function: F) -> F:
        if not inspect.isfunction(function):
            raise DefinitionError("Put @robin_options under @task, next to the function.")
        vars(function)["robin_options"] = checked
        return function

    return attach


def _check_options(task_options: Mapping[str, Any], allowed: Mapping[str, Any]) -> dict[str, Any]:
    """Check job options for a Django task, which does not allow all of them, and return them."""
    for name in task_options.keys() & {"queue", "priority", "validate"}:
        raise ConfigError(f'A task does not take "{name}" from Robin. Django has queue_name, priority and plain JSON.')
    if not task_options.get("keep_result", True):
        raise ConfigError("A task's result is its status too, so keep_result must be a duration.")
    return options.check(task_options, allowed)


class RobinTask(Task):  # type: ignore[misc]
    """Django's `Task`, with a `_job` attribute so that Robin's API accepts it in place of a job."""

    __slots__ = ()

    @property
    def _job(self) -> BaseJob[..., Any]:
        return _job_for(self)


def _job_for(task: Any) -> BaseJob[..., Any]:
    """Return the task's job, with the queue, the priority and the backend's options that this task object has."""
    job = _jobs[task.func]
    overrides = {"queue": task.queue_name, "priority": int(task.priority)}
    first, chosen = _tasks[job.name].get_backend(), task.get_backend()
    if isinstance(chosen, RobinBackend) and chosen.alias != first.alias:
        # The job was defined with the first backend's options. Those that this one lacks go back to the app's defaults.
        app_defaults = internals(get_app()).client.options_of(None)
        overrides |= {
            name: chosen._defaults.get(name, getattr(app_defaults, name))
            for name in first._defaults.keys() | chosen._defaults.keys()
            if name not in getattr(task.func, "robin_options", {})
        }
    return job.set(**overrides)


class RobinBackend(BaseTaskBackend):  # type: ignore[misc]
    """A backend for `django.tasks` that runs each task as a Robin job.

    To use it, set a `BACKEND` in the `TASKS` setting to "robin.integrations.django.tasks.RobinBackend". Its `OPTIONS`
    are default job options for all its tasks. Without them, a task is not retried, and its result is kept for a day.

    Args:
        alias: The backend's name in `TASKS`.
        params: The backend's entry in `TASKS`.

    Attributes:
        task_class: The class of the objects that `@task` creates.
        supports_defer: True: a task may have `run_after`.
        supports_async_task: True: a task may be an `async def`.
        supports_get_result: True: any process can look up a result.
        supports_priority: True: a task may have a `priority`.
    """

    task_class = RobinTask
    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def __init__(self, alias: str, params: Mapping[str, Any]) -> None:
        super().__init__(alias, params)
        self._defaults = _DEFAULTS | _check_options(
            {str(key).lower(): value for key, value in self.options.items()}, options.COMMON_OPTIONS
        )

    def validate_task(self, task: Any) -> None:
        """Check a task, and register it as a job. Django calls this when the task is defined.

        Args:
            task: The Django task.

        Raises:
            InvalidTask: Django rejects the task, for example because its queue is not in `QUEUES`.
        """
        super().validate_task(task)
        if task.func not in _jobs:
            task_options: Any = {
                "queue": task.queue_name,
                "priority": int(task.priority),
                **getattr(task.func, "robin_options", {}),
            }
            job = _jobs[task.func] = get_app().job(_job_function(task), **{**self._defaults, **task_options})
            job._definition.extra_fields["noted"] = True  # so that get_result can read the job by its id
            _tasks.update(dict.fromkeys((job.name, *job._definition.aliases), task))

    def enqueue(self, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Push a task as a job, and send `task_enqueued`. `Task.enqueue` calls this.

        Args:
            task: The Django task.
            args: The task's positional arguments.
            kwargs: The task's keyword arguments.

        Returns:
            A `TaskResult` whose id is the job's jid. For a duplicate of a unique job, it is the existing job's result,
                and no signal is sent.

        Raises:
            ArgumentError: The arguments don't fit the task's signature, or can't be stored.
            StoreError: Redis could not store the job.
        """
        self.validate_task(task)
        config = get_app().config
        sent_args = [task_results.normalized(value, config) for value in args]
        sent_kwargs = {name: task_results.normalized(value, config) for name, value in kwargs.items()}
        job = _job_for(task)
        if task.run_after is not None:
            job = job.set(
                at=task.run_after if timezone.is_aware(task.run_after) else timezone.make_aware(task.run_after)
            )
        client, enqueued_at = internals(get_app()).client, timezone.now()
        template = client.template(job._definition, job._overrides)
        handle = client.push(template.with_fields(task_results.fields_for(task, enqueued_at)), sent_args, sent_kwargs)
        if handle.duplicate_of and (first := task_results.read(get_app(), handle.duplicate_of, _tasks)):
            return first
        result = task_results.new_result(task, handle.duplicate_of or handle.jid, sent_args, sent_kwargs, enqueued_at)
        if not handle.duplicate_of:
            task_api.signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        """Look up a task's current state.

        Args:
            result_id: The `id` of the result that `enqueue` returned.

        Returns:
            The task's `TaskResult`.

        Raises:
            TaskResultDoesNotExist: The id is unknown, or the result has expired.
        """
        internals(get_app()).registry.load()
        if (result := task_results.read(get_app(), str(result_id), _tasks)) is None:
            raise task_api.exceptions.TaskResultDoesNotExist(result_id)
        return result

    async def aget_result(self, result_id: str) -> Any:
        """Do the same as `get_result`, without blocking the event loop.

        Args:
            result_id: The `id` of the result that `enqueue` returned.

        Returns:
            The task's `TaskResult`.

        Raises:
            TaskResultDoesNotExist: The id is unknown, or the result has expired.
        """
        return await off_loop(lambda: self.get_result(result_id))


def _job_function(task: Any) -> Callable[..., Any]:
    """Return the job's function, which runs the task and records the attempt."""

    def run(*args: Any, **kwargs: Any) -> Any:
        attempt = Attempt(get_app(), task, current_job())
        try:
            return attempt.succeed(forked_copy.call(task.func, *attempt.begin(), *args, **kwargs))
        except BaseException as error:
            attempt.fail(error)
            raise

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        attempt = Attempt(get_app(), task, current_job())
        try:
            context = await sync_to_async(attempt.begin)()
            returned = await forked_copy.wait_for(task.func(*context, *args, **kwargs))
            return await sync_to_async(attempt.succeed)(returned)
        except BaseException as error:
            await off_loop(functools.partial(attempt.fail, error))
            raise

    function: Any = functools.wraps(task.func)(run_async if inspect.iscoroutinefunction(task.func) else run)
    signature = inspect.signature(task.func)
    function.__signature__ = signature.replace(
        parameters=list(signature.parameters.values())[int(task.takes_context) :]
    )
    return function  # type: ignore[no-any-return]


@get_app().on_death
def _announce_failure(payload: Payload, error: BaseException) -> None:
    """Send `task_finished` for a failed task. This waits for the job's death, since a retry could follow before it."""
    if payload.get("class") in _tasks and (result := task_results.read(get_app(), str(payload.get("jid")), _tasks)):
        try:
            raise error  # Django's own receiver logs the exception that is being handled
        except BaseException:
            task_api.signals.task_finished.send(type(result.task.get_backend()), task_result=result)
