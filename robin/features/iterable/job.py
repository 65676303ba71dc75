"""A long job that works through items, and can stop between any two."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, Unpack

from robin.client.handle import BulkResult, Handle
from robin.client.job import AsyncPushes, BaseJob, Exhausted, RetryIn
from robin.client.prepared import Call
from robin.errors import DefinitionError
from robin.jobs.options import PushOptions
from robin.model.context import running
from robin.model.validators import Duration, Moment

P = ParamSpec("P")

_METHODS = ("build_iterator", "around_iteration", "on_start", "on_resume", "on_stop", "on_cancel", "on_complete")


def job_of(kind: Callable[P, Any]) -> BaseJob[P, Any]:
    """The job that stands for the class. A subclass does not inherit it."""
    job: BaseJob[P, Any] | None = vars(kind).get("_job")
    if job is None:
        raise DefinitionError(f"{kind.__qualname__} is not a job yet. Put @app.job above its class.")
    return job


def job_behind(target: object) -> object:
    """The job that an iterable class, a model's method or another framework's task stands for, or else `target`."""
    if isinstance(target, type) and issubclass(target, IterableJob):
        return job_of(target)
    return getattr(target, "_job", target)


def check_class(kind: type["IterableJob"]) -> None:
    name = kind.__qualname__
    for method in ("build_iterator", "each_iteration"):
        if getattr(kind, method) is getattr(IterableJob, method):
            raise DefinitionError(f"The iterable job {name} needs a method {method}.")
    try:
        inspect.signature(kind.build_iterator).bind_partial(cursor=None)
    except TypeError:
        raise DefinitionError(f"{name}.build_iterator must have a parameter named cursor.") from None
    if hasattr(kind, "perform"):
        raise DefinitionError(f"{name} has a method perform, which would never be called. Use each_iteration.")
    if not (inspect.isgeneratorfunction(kind.around_iteration) or inspect.isasyncgenfunction(kind.around_iteration)):
        raise DefinitionError(f"{name}.around_iteration must be a generator that yields once, to have the item done.")
    for method in () if inspect.iscoroutinefunction(kind.each_iteration) else _METHODS:
        if inspect.iscoroutinefunction(getattr(kind, method)) or inspect.isasyncgenfunction(getattr(kind, method)):
            raise DefinitionError(f"{name}.{method} is async, so its each_iteration must be async def too.")


class _Aio:
    def __get__(self, instance: object, owner: Any) -> AsyncPushes[..., Any]:
        return job_of(owner).aio


class IterableJob:
    """Its constructor takes the job's arguments, and is called anew for each run.

    If `each_iteration` is `async def`, the job runs on the event loop, and any other method may be async too.
    """

    __slots__ = ()
    aio = _Aio()

    def build_iterator(self, cursor: Any) -> Any:
        """Give `(item, cursor)` pairs for the items after `cursor`, or for all if it is None."""
        raise NotImplementedError

    def each_iteration(self, item: Any, /) -> Any:
        raise NotImplementedError

    def around_iteration(self) -> Any:
        """Yield to have the item done."""
        yield

    def on_start(self) -> Any:
        """As its first run begins."""

    def on_resume(self) -> Any:
        """As each later run begins."""

    def on_stop(self) -> Any:
        """As a run ends early: to be resumed, or because it was cancelled."""

    def on_cancel(self) -> Any:
        """When a run finds that it has been cancelled, before `on_stop`."""

    def on_complete(self) -> Any:
        """After the last item. What this returns is the job's result."""

    @property
    def cursor(self) -> Any:
        """The last finished item's."""
        job = running.get()
        return job._position.mark.cursor if job and job._position and job._position.mark else None

    @property
    def current_object(self) -> Any:
        """The item that is being worked on."""
        job = running.get()
        return job._position.item if job and job._position else None

    @classmethod
    def perform_async(cls: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Handle[Any]:
        return job_of(cls).perform_async(*args, **kwargs)

    @classmethod
    def perform_in(cls: Callable[P, Any], wait: Duration, /, *args: P.args, **kwargs: P.kwargs) -> Handle[Any]:
        return job_of(cls).perform_in(wait, *args, **kwargs)

    @classmethod
    def perform_at(cls: Callable[P, Any], moment: Moment, /, *args: P.args, **kwargs: P.kwargs) -> Handle[Any]:
        return job_of(cls).perform_at(moment, *args, **kwargs)

    @classmethod
    def perform_inline(cls: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return job_of(cls).perform_inline(*args, **kwargs)

    @classmethod
    def prepare(cls: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Call[Any]:
        return job_of(cls).prepare(*args, **kwargs)

    @classmethod
    def perform_bulk(
        cls, items: Iterable[Sequence[Any] | Call[Any]], *, spread_interval: Duration = 0, keep_jids: bool = False
    ) -> BulkResult:
        return job_of(cls).perform_bulk(items, spread_interval=spread_interval, keep_jids=keep_jids)

    @classmethod
    def set(cls: Callable[P, Any], **overrides: Unpack[PushOptions]) -> BaseJob[P, Any]:
        return job_of(cls).set(**overrides)

    @classmethod
    def retry_in(cls, handler: RetryIn) -> RetryIn:
        return job_of(cls).retry_in(handler)

    @classmethod
    def retries_exhausted(cls, handler: Exhausted) -> Exhausted:
        return job_of(cls).retries_exhausted(handler)
