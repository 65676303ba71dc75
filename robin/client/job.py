"""The typed object that a job's decorator returns."""

import copy
import functools
import inspect
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable, Mapping, Sequence
from types import MethodType
from typing import Any, Generic, ParamSpec, Protocol, Self, TypeVar, Unpack, cast, overload

from robin.client.bulk import Bulk
from robin.client.client import Client
from robin.client.handle import BulkResult, Handle, R_co
from robin.client.inline import Inline
from robin.client.prepared import Call
from robin.errors import DefinitionError
from robin.hooks import check_handler
from robin.jobs import naming, options
from robin.jobs.definition import Definition
from robin.jobs.options import PushOptions
from robin.model import validators
from robin.model.payload import Payload
from robin.model.text import quoted
from robin.model.validators import Duration, Moment
from robin.system.threads import off_loop

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
RetryIn = TypeVar("RetryIn", bound=Callable[[int, Any, Payload], Duration | str | None])
Exhausted = TypeVar("Exhausted", bound=Callable[[Payload, Any], str | None])


class JobOwner(Protocol):
    """The app or `Jobs` that a job was defined on."""

    def _client_for(self, job: str) -> Client: ...


class _OfClass(Protocol[Q, R_co]):
    """How a type checker tells a class method's job from a static method's."""

    def __call__(self, cls: Any, *args: Q.args, **kwargs: Q.kwargs) -> R_co: ...


class BaseJob(Generic[P, R]):
    """What sync and async jobs share: every way to push."""

    def __init__(self, definition: Definition, home: JobOwner, target: object) -> None:
        functools.update_wrapper(self, definition.function, updated=())  # type: ignore[arg-type]
        self._definition = definition
        self._home = home
        self._target = target
        self._overrides: Mapping[str, Any] = {}
        self._owner: type | None = None

    @property
    def name(self) -> str:
        return self._definition.name

    @property
    def aio(self) -> "AsyncPushes[P, R]":
        """The same pushes, to await."""
        return AsyncPushes(self)

    def perform_async(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Push the job, to run as soon as a worker is free."""
        return self._push(self._overrides, args, kwargs)

    def perform_in(self, wait: Duration, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Push the job, to run after `wait`."""
        return self._push(options.merged(self._overrides, {"wait": validators.offset("The delay", wait)}), args, kwargs)

    def perform_at(self, moment: Moment, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Push the job, to run at `moment`."""
        return self._push(options.merged(self._overrides, {"at": validators.moment("The time", moment)}), args, kwargs)

    def perform_bulk(
        self, items: Iterable[Sequence[Any] | Call[R]], *, spread_interval: Duration = 0, keep_jids: bool = False
    ) -> BulkResult:
        """Push a job for each list of arguments or prepared call, a thousand to a round trip."""
        return self._bulk(spread_interval, keep_jids).push(items)

    def perform_inline(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the job now, in this thread, through JSON and the middleware. Nothing is retried."""
        return cast(R, self._inline().run(args, kwargs))

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R]:
        """Check the arguments against the signature, and push nothing yet."""
        self._definition.check(len(args), kwargs)
        return Call(args, kwargs, self._overrides, self._definition, self._client())

    def set(self, **overrides: Unpack[PushOptions]) -> Self:
        """This job with other options, for the pushes made through the result."""
        other = copy.copy(self)
        other._overrides = options.merged(self._overrides, options.check(overrides, options.PUSH_OPTIONS))
        return other

    def retry_in(self, handler: RetryIn) -> RetryIn:
        """Decide each retry: `(count, error, payload)` gives a duration, "kill", "discard" or None."""
        check_handler("retry_in", handler, ("count", "error", "payload"))
        self._definition.retry_in = handler
        return handler

    def retries_exhausted(self, handler: Exhausted) -> Exhausted:
        """Hear of the last failure: `(payload, error)` gives "discard" to keep the job out of the dead set."""
        check_handler("retries_exhausted", handler, ("payload", "error"))
        self._definition.retries_exhausted = handler
        return handler

    def __set_name__(self, owner: type, name: str) -> None:
        if self._owner is not None or self._definition.function.__qualname__ != f"{owner.__qualname__}.{name}":
            return  # a class that only refers to a job defined elsewhere
        if inspect.isfunction(self._target):
            raise naming.instance_method_error(f"{owner.__qualname__}.{name}")
        if isinstance(self._target, classmethod):
            self._owner = owner
            self._definition.function = self.__wrapped__ = MethodType(self._definition.function, owner)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {quoted(self.name)}>"

    def __reduce__(self) -> str:
        """Pickle by name, as the function would, so that a job can be handed to a process pool."""
        return self._definition.function.__qualname__

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other

    def _through(self, owner: type | None) -> Self:
        """The job as a subclass sees it. A call binds to that subclass, which a push has no way to name."""
        if self._owner is None or owner is None or not issubclass(owner, self._owner) or owner is self._owner:
            return self
        other = copy.copy(self)
        other._definition = copy.copy(self._definition)
        other._definition.function = cast("classmethod[Any, ..., Any]", self._target).__get__(None, owner)
        other._home = _Inherited(owner)
        return other

    def _client(self) -> Client:
        return self._home._client_for(self._definition.name)

    def _push(self, overrides: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Handle[R]:
        client = self._home._client_for(self._definition.name)
        return client.push(client.route(self._definition, overrides), args, kwargs)

    def _function(self) -> Callable[..., Any]:
        if self._definition.remote:
            raise DefinitionError(f"The code of job {quoted(self.name)} is elsewhere, so it can only be pushed.")
        return self._definition.function

    def _bulk(self, spread_interval: Duration, keep_jids: bool) -> Bulk:
        spread = validators.duration("spread_interval", spread_interval)
        return Bulk(self._client(), self._definition, self._overrides, spread, keep_jids)

    def _inline(self) -> Inline:
        self._function()
        return Inline(self._client(), self._definition, self._overrides)


class AsyncPushes(Generic[P, R]):
    """A job's `.aio`: each push, to await. None of them blocks the caller's loop."""

    def __init__(self, job: BaseJob[P, R]) -> None:
        self._job = job

    async def perform_async(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        return await off_loop(lambda: self._job.perform_async(*args, **kwargs))

    async def perform_in(self, wait: Duration, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        return await off_loop(lambda: self._job.perform_in(wait, *args, **kwargs))

    async def perform_at(self, moment: Moment, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        return await off_loop(lambda: self._job.perform_at(moment, *args, **kwargs))

    async def perform_bulk(
        self,
        items: Iterable[Sequence[Any] | Call[R]] | AsyncIterable[Sequence[Any] | Call[R]],
        *,
        spread_interval: Duration = 0,
        keep_jids: bool = False,
    ) -> BulkResult:
        return await self._job._bulk(spread_interval, keep_jids).push_async(items)

    async def perform_inline(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run an async job on the caller's loop, and a sync one on a thread."""
        return cast(R, await self._job._inline().run_async(args, kwargs))


class _Inherited:
    def __init__(self, owner: type) -> None:
        self._owner = owner

    def _client_for(self, job: str) -> Client:
        raise DefinitionError(
            f"Job {quoted(job)} would run on the class that defines it, not on {self._owner.__qualname__}. "
            "Push it through that class, or define the job again in this one."
        )


class Job(BaseJob[P, R]):
    """A function that can be called as usual, or pushed to run on a server."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, self._function()(*args, **kwargs))

    @overload
    def __get__(self: _OfClass[Q, R], instance: object, owner: type) -> "Job[Q, R]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._through(owner)


class AsyncJob(BaseJob[P, R]):
    """An `async def` function that can be awaited as usual, or pushed to run on a server."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        return cast(Coroutine[Any, Any, R], self._function()(*args, **kwargs))

    @overload
    def __get__(self: _OfClass[Q, Coroutine[Any, Any, R]], instance: object, owner: type) -> "AsyncJob[Q, R]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._through(owner)
