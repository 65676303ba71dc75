"""`@model_job`: a model's method as a job, which carries the primary key."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, Unpack, cast, overload

from asgiref.sync import sync_to_async
from django.apps import apps
from django.db import router
from django.db.models import Model

from robin.client.handle import Handle
from robin.client.job import AsyncPushes, BaseJob
from robin.client.prepared import Call
from robin.errors import ArgumentError, DefinitionError
from robin.integrations.django.project import get_app
from robin.jobs.options import JobOptions, PushOptions
from robin.model.text import quoted
from robin.model.validators import Duration, Moment

P = ParamSpec("P")
R = TypeVar("R")

_ROW_PARAMETERS = ["_model", "_pk"]


class _ModelJobDecorator(Protocol):
    def __call__(self, method: Callable[Concatenate[Any, P], R], /) -> "ModelJob[P, R]": ...


@overload
def model_job(method: Callable[Concatenate[Any, P], R], /) -> "ModelJob[P, R]": ...
@overload
def model_job(**options: Unpack[JobOptions]) -> _ModelJobDecorator: ...
def model_job(method: Any = None, /, **options: Any) -> Any:
    """Use it bare, or with a job's options. The job loads the row anew, and calls the method on it."""
    return (lambda target: ModelJob(target, options)) if method is None else ModelJob(method, options)


class ModelJob(Generic[P, R]):
    def __init__(self, method: Callable[..., Any], options: dict[str, Any]) -> None:
        if not (inspect.isfunction(method) and inspect.signature(method).parameters):
            raise DefinitionError("@model_job is for a model's instance methods. Use @app.job for anything else.")
        if isinstance(names := options.get("unique_args"), list | tuple | str):
            options = {**options, "unique_args": _ROW_PARAMETERS + ([names] if isinstance(names, str) else list(names))}
        self._method = method
        self._owner: type[Model] = Model
        self._job: BaseJob[..., Any] = get_app().job(self._job_function(), **options)
        self.retry_in, self.retries_exhausted = self._job.retry_in, self._job.retries_exhausted

    def __set_name__(self, owner: type[Model], name: str) -> None:
        self._owner = owner

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> "BoundJob[P, R]": ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else BoundJob(self._job, self._method, instance)

    def __call__(self, instance: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, self._method(instance, *args, **kwargs))

    def _job_function(self) -> Callable[..., Any]:
        method = self._method

        def run(model: str, pk: object, /, *args: Any, **kwargs: Any) -> Any:
            return method(self._load_row(model, pk), *args, **kwargs)

        async def run_async(model: str, pk: object, /, *args: Any, **kwargs: Any) -> Any:
            return await method(await sync_to_async(self._load_row)(model, pk), *args, **kwargs)

        function: Any = functools.wraps(method)(run_async if inspect.iscoroutinefunction(method) else run)
        row = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in _ROW_PARAMETERS]
        function.__signature__ = inspect.Signature([*row, *list(inspect.signature(method).parameters.values())[1:]])
        return cast(Callable[..., Any], function)

    def _load_row(self, model_reference: str, pk: object) -> Model:
        label, _, database = model_reference.partition("@")
        if not issubclass(model := apps.get_model(label), self._owner):
            raise ArgumentError(f"The model {quoted(label)} has no job {quoted(self._job.name)}.")
        # A replica may not have the row yet.
        rows = model._base_manager.using(database or router.db_for_write(model))
        return rows.get(pk=model._meta.pk.to_python(pk))


class BoundJob(Generic[P, R]):
    """One row's method: call it as usual, or push it."""

    def __init__(self, job: BaseJob[..., Any], method: Callable[..., Any], instance: Model) -> None:
        self._job = job
        self._method = method
        self._instance = instance

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, self._method(self._instance, *args, **kwargs))

    @property
    def alters_data(self) -> bool:
        """A template must not call it."""
        return True

    @property
    def aio(self) -> AsyncPushes[P, Any]:
        return AsyncPushes(cast(Any, self))

    def set(self, **overrides: Unpack[PushOptions]) -> "BoundJob[P, R]":
        return BoundJob(self._job.set(**overrides), self._method, self._instance)

    def perform_async(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[Any]:
        return self._job.perform_async(*self._row_arguments(), *args, **kwargs)

    def perform_in(self, wait: Duration, /, *args: P.args, **kwargs: P.kwargs) -> Handle[Any]:
        return self._job.perform_in(wait, *self._row_arguments(), *args, **kwargs)

    def perform_at(self, moment: Moment, /, *args: P.args, **kwargs: P.kwargs) -> Handle[Any]:
        return self._job.perform_at(moment, *self._row_arguments(), *args, **kwargs)

    def perform_inline(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._job.perform_inline(*self._row_arguments(), *args, **kwargs)

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[Any]:
        return self._job.prepare(*self._row_arguments(), *args, **kwargs)

    def _row_arguments(self) -> tuple[str, object]:
        row, meta = self._instance, self._instance._meta
        if row.pk is None or row._state.adding:
            raise ArgumentError(f"Job {quoted(self._job.name)}: this {meta.object_name} is not saved. Save it first.")
        database = router.db_for_write(type(row), instance=row)
        model_reference = meta.label if database == router.db_for_write(type(row)) else f"{meta.label}@{database}"
        return model_reference, row.pk if type(row.pk) in (int, str) else meta.pk.value_to_string(row)
