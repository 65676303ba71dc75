"""The object that `@app.job` returns, with every way to push it."""

import copy
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, Never, ParamSpec, Protocol, Self, TypeVar, Unpack, cast, overload

from robin.client.bulk_items import (
    A,
    ArgumentList,
    AsyncItems,
    B,
    C,
    D,
    Four,
    Items,
    TakesFour,
    TakesMore,
    TakesOne,
    TakesThree,
    TakesTwo,
    Three,
    Two,
)
from robin.client.client import Client
from robin.client.handle import BulkResult, Handle, R_co
from robin.client.prepared import Call
from robin.errors import DefinitionError
from robin.hooks import check_handler
from robin.jobs import naming, options, other_spellings
from robin.jobs.definition import Definition
from robin.jobs.options import PushOptions
from robin.model import validators
from robin.model.payload import Payload
from robin.model.text import quoted
from robin.model.validators import Duration, Moment
from robin.system.threads import off_loop

if TYPE_CHECKING:
    from robin.client.bulk import BulkPush
    from robin.client.inline import InlineRun

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
RetryInHandler = TypeVar("RetryInHandler", bound=Callable[[int, Any, Payload], Duration | str | None])
ExhaustedHandler = TypeVar("ExhaustedHandler", bound=Callable[[Payload, Any], str | None])


class JobOwner(ABC):
    """The app or `Jobs` that a job was defined on. A `Jobs` has no client until an app includes it."""

    _client: Client | None = None

    @abstractmethod
    def _find_client(self, subject: str) -> Client:
        """Return the client, or raise an error that says why `subject` has none."""


class _ClassMethodJob(Protocol[Q, R_co]):
    """Lets a type checker tell a class method's job from a static method's."""

    def __call__(self, cls: Any, *args: Q.args, **kwargs: Q.kwargs) -> R_co: ...


@other_spellings.advising(other_spellings.ON_JOB)
class BaseJob(Generic[P, R]):
    """What sync and async jobs have in common: every way to push."""

    def __init__(self, definition: Definition, owner: JobOwner, decorated: object) -> None:
        functools.update_wrapper(self, definition.function, updated=())  # type: ignore[arg-type]
        self._definition = definition
        self._owner = owner
        self._decorated = decorated
        self._overrides: Mapping[str, Any] = {}
        self._bound_class: type | None = None  # for a class method's job, the class that defines it

    @property
    def name(self) -> str:
        """The name under which the job is stored in Redis."""
        return self._definition.name

    @property
    def aio(self) -> "AsyncPushes[P, R]":
        """The same pushes, to await. None of them blocks the event loop.

        Example:
            >>> await send_receipt.aio.perform_async(7)
        """
        return AsyncPushes(self)

    def perform_async(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Push the job, to run as soon as a worker is free.

        Args:
            *args: The job's arguments, checked against its signature. They may be JSON values, or have a type that
                Robin stores, such as `datetime`, `UUID`, or a dataclass that the job's annotations name.
            **kwargs: Its keyword arguments.

        Returns:
            A handle with the job's `jid`.

        Raises:
            ArgumentError: The arguments don't fit the job. Nothing was stored.
            ReplyLost: The connection failed, and the job may or may not have been stored.
            StoreError: Redis is unreachable or refused the push. Nothing was stored.

        Example:
            >>> send_receipt.perform_async(7).pushed
            True
        """
        return self._push(self._overrides, args, kwargs)

    def perform_in(self, wait: Duration, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Schedule the job to run after a delay.

        Args:
            wait: Seconds or a `timedelta`, measured by Redis's clock.
            *args: The job's arguments, checked against its signature.
            **kwargs: Its keyword arguments.

        Returns:
            A handle with the job's `jid`.

        Raises:
            ArgumentError: The arguments don't fit the job. Nothing was stored.

        Example:
            >>> send_receipt.perform_in(timedelta(minutes=5), 7)
        """
        return self._push(options.merged(self._overrides, {"wait": validators.offset("The delay", wait)}), args, kwargs)

    def perform_at(self, moment: Moment, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Schedule the job to run at a given time. If that has passed, it is queued now.

        Args:
            moment: A `datetime` with a time zone, or epoch seconds.
            *args: The job's arguments, checked against its signature.
            **kwargs: Its keyword arguments.

        Returns:
            A handle with the job's `jid`.

        Raises:
            ArgumentError: The arguments don't fit the job. Nothing was stored.

        Example:
            >>> send_receipt.perform_at(datetime(2040, 1, 1, 9, tzinfo=UTC), 7)
        """
        return self._push(options.merged(self._overrides, {"at": validators.moment("The time", moment)}), args, kwargs)

    @overload
    def perform_bulk(
        self: TakesMore, items: Items[ArgumentList[Any], R], *, spread_interval: Duration = 0, keep_jids: bool = False
    ) -> BulkResult: ...
    @overload
    def perform_bulk(
        self: TakesOne[A], items: Items[ArgumentList[A], R], *, spread_interval: Duration = 0, keep_jids: bool = False
    ) -> BulkResult: ...
    @overload
    def perform_bulk(
        self: TakesTwo[A, B], items: Items[Two[A, B], R], *, spread_interval: Duration = 0, keep_jids: bool = False
    ) -> BulkResult: ...
    @overload
    def perform_bulk(
        self: TakesThree[A, B, C],
        items: Items[Three[A, B, C], R],
        *,
        spread_interval: Duration = 0,
        keep_jids: bool = False,
    ) -> BulkResult: ...
    @overload
    def perform_bulk(
        self: TakesFour[A, B, C, D],
        items: Items[Four[A, B, C, D], R],
        *,
        spread_interval: Duration = 0,
        keep_jids: bool = False,
    ) -> BulkResult: ...
    @overload
    def perform_bulk(
        self, items: Items[ArgumentList[Never], R], *, spread_interval: Duration = 0, keep_jids: bool = False
    ) -> BulkResult: ...
    def perform_bulk(
        self, items: Items[Any, R], *, spread_interval: Duration = 0, keep_jids: bool = False
    ) -> BulkResult:
        """Push many jobs, a thousand to a round trip. If an item is refused, those before it are still pushed.

        Args:
            items: For each job, a list of its arguments or a call from `prepare`. A generator of any length will do.
            spread_interval: Schedule the jobs evenly over this long, in place of queueing them all now.
            keep_jids: Whether the result lists the jobs' ids.

        Returns:
            How many jobs were pushed, and how many were held back.

        Raises:
            ArgumentError: An item doesn't fit the job. A note on the error says how many were pushed before it.

        Example:
            >>> send_receipt.perform_bulk([order_id] for order_id in range(5000)).pushed
            5000
        """
        return self._bulk(spread_interval, keep_jids).push(items)

    def perform_inline(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the job now, on this thread, with no Redis. Its arguments pass through JSON and the middleware.

        Args:
            *args: The job's arguments, checked against its signature.
            **kwargs: Its keyword arguments.

        Returns:
            What the job returned. If it raises, so does this: nothing is retried.

        Example:
            >>> send_receipt.perform_inline(7)
            'sent'
        """
        return cast(R, self._inline().run(args, kwargs))

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R]:
        """Check the arguments against the job's signature, and push nothing yet.

        Args:
            *args: The job's arguments.
            **kwargs: Its keyword arguments.

        Returns:
            A call that can be pushed later, alone or with `perform_bulk`.

        Raises:
            ArgumentError: The arguments don't fit the job.

        Example:
            >>> send_receipt.perform_bulk(send_receipt.prepare(order_id=n) for n in range(3)).pushed
            3
        """
        self._definition.check_arguments(len(args), kwargs)
        return Call(args, kwargs, self._overrides, self._definition, self._client())

    def handle(self, jid: str) -> Handle[R]:
        """Return a handle for an earlier push of this job. Unlike `app.handle`'s, its result has the job's type.

        Args:
            jid: The job's id. This does not check that it exists, or is this job's.

        Example:
            >>> jid = send_receipt.perform_in(60, 7).jid
            >>> send_receipt.handle(jid).status() == "scheduled"
            True
        """
        client = self._client()
        template = client.template(self._definition, self._overrides)
        store = client.store_for(template).partitions.for_id(validators.label("A jid", jid))
        return Handle(jid, True, template.tracker.on(store))

    def set(self, **overrides: Unpack[PushOptions]) -> Self:
        """Return a copy of the job whose pushes have other options.

        Args:
            **overrides: Any option of `@app.job` but `name`, `aliases`, `cron` and `tz`; and also `wait` or `at`,
                `shard`, `profile`, `idempotency_key` and `durability`.

        Raises:
            ConfigError: An option is unknown, or its value is wrong.

        Example:
            >>> send_receipt.set(queue="critical", retry=2).perform_async(7)
        """
        other = copy.copy(self)
        other._overrides = options.merged(self._overrides, options.check(overrides, options.PUSH_OPTIONS))
        return other

    def retry_in(self, handler: RetryInHandler) -> RetryInHandler:
        """Decorate a function that decides what happens after each of the job's failures.

        Args:
            handler: Takes `(count, error, payload)`, where `count` is 1 for the first failure. It returns the delay
                before the retry, "kill", "discard", or `None` for the usual backoff.

        Example:
            >>> @send_receipt.retry_in
            ... def wait_for_mail_server(count, error, payload):
            ...     return 60 * count if isinstance(error, ConnectionError) else None
        """
        check_handler("retry_in", handler, ("count", "error", "payload"))
        self._definition.retry_in = handler
        return handler

    def retries_exhausted(self, handler: ExhaustedHandler) -> ExhaustedHandler:
        """Decorate a function that is called after the job's last failure.

        Args:
            handler: Takes `(payload, error)`. If it returns "discard", the job is not kept in the dead set.

        Example:
            >>> @send_receipt.retries_exhausted
            ... def tell_support(payload, error):
            ...     print("No receipt for order", payload["args"][0])
        """
        check_handler("retries_exhausted", handler, ("payload", "error"))
        self._definition.retries_exhausted = handler
        return handler

    def __set_name__(self, owner: type, name: str) -> None:
        if self._bound_class is not None or self._definition.function.__qualname__ != f"{owner.__qualname__}.{name}":
            return  # the class only refers to a job that is defined elsewhere
        if inspect.isfunction(self._decorated):
            raise naming.instance_method_error(f"{owner.__qualname__}.{name}")
        if isinstance(self._decorated, classmethod):
            self._bound_class = owner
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

    def _seen_from(self, owner: type | None) -> Self:
        """A class method's job, as a subclass sees it. It can be called, but a push has no way to name the subclass."""
        bound = self._bound_class
        if bound is None or owner is None or not issubclass(owner, bound) or owner is bound:
            return self
        other = copy.copy(self)
        other._definition = copy.copy(self._definition)
        other._definition.function = cast("classmethod[Any, ..., Any]", self._decorated).__get__(None, owner)
        other._owner = _Subclass(owner)
        return other

    def _client(self) -> Client:
        return self._owner._client or self._owner._find_client(f"Job {quoted(self.name)}")

    def _push(self, overrides: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Handle[R]:
        client = self._client()
        return client.push(client.template(self._definition, overrides), args, kwargs)

    def _function(self) -> Callable[..., Any]:
        if self._definition.remote:
            raise DefinitionError(f"The code of job {quoted(self.name)} is elsewhere, so it can only be pushed.")
        return self._definition.function

    def _bulk(self, spread_interval: Duration, keep_jids: bool) -> "BulkPush":
        from robin.client.bulk import BulkPush

        spread = validators.duration("spread_interval", spread_interval)
        client, kind = self._client(), BulkPush
        if client.store_for(client.template(self._definition, self._overrides)).is_partitioned:
            from robin.client.spread_bulk import SpreadBulkPush

            kind = SpreadBulkPush
        return kind(client, self._definition, self._overrides, spread, keep_jids)

    def _inline(self) -> "InlineRun":
        from robin.client.inline import InlineRun

        self._function()  # refuses a remote job
        return InlineRun(self._client(), self._definition, self._overrides)


class AsyncPushes(Generic[P, R]):
    """A job's `.aio`: each push, to await. None of them blocks the event loop."""

    def __init__(self, job: BaseJob[P, R]) -> None:
        self._job = job

    async def perform_async(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Push the job, to run as soon as a worker is free. See `Job.perform_async`.

        Args:
            *args: The job's arguments.
            **kwargs: Its keyword arguments.
        """
        job = self._job
        client = job._client()
        if client.can_push_on_loop(template := client.template(job._definition, job._overrides)):
            return await client.push_on_loop(template, args, kwargs)
        return await off_loop(lambda: client.push(template, args, kwargs))

    async def perform_in(self, wait: Duration, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Schedule the job to run after a delay. See `Job.perform_in`.

        Args:
            wait: Seconds or a `timedelta`.
            *args: The job's arguments.
            **kwargs: Its keyword arguments.
        """
        return await off_loop(lambda: self._job.perform_in(wait, *args, **kwargs))

    async def perform_at(self, moment: Moment, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Schedule the job to run at a given time. See `Job.perform_at`.

        Args:
            moment: A `datetime` with a time zone, or epoch seconds.
            *args: The job's arguments.
            **kwargs: Its keyword arguments.
        """
        return await off_loop(lambda: self._job.perform_at(moment, *args, **kwargs))

    @overload
    async def perform_bulk(
        self: TakesMore,
        items: AsyncItems[ArgumentList[Any], R],
        *,
        spread_interval: Duration = 0,
        keep_jids: bool = False,
    ) -> BulkResult: ...
    @overload
    async def perform_bulk(
        self: TakesOne[A],
        items: AsyncItems[ArgumentList[A], R],
        *,
        spread_interval: Duration = 0,
        keep_jids: bool = False,
    ) -> BulkResult: ...
    @overload
    async def perform_bulk(
        self: TakesTwo[A, B], items: AsyncItems[Two[A, B], R], *, spread_interval: Duration = 0, keep_jids: bool = False
    ) -> BulkResult: ...
    @overload
    async def perform_bulk(
        self: TakesThree[A, B, C],
        items: AsyncItems[Three[A, B, C], R],
        *,
        spread_interval: Duration = 0,
        keep_jids: bool = False,
    ) -> BulkResult: ...
    @overload
    async def perform_bulk(
        self: TakesFour[A, B, C, D],
        items: AsyncItems[Four[A, B, C, D], R],
        *,
        spread_interval: Duration = 0,
        keep_jids: bool = False,
    ) -> BulkResult: ...
    @overload
    async def perform_bulk(
        self, items: AsyncItems[ArgumentList[Never], R], *, spread_interval: Duration = 0, keep_jids: bool = False
    ) -> BulkResult: ...
    async def perform_bulk(
        self, items: AsyncItems[Any, R], *, spread_interval: Duration = 0, keep_jids: bool = False
    ) -> BulkResult:
        """Push many jobs. See `Job.perform_bulk`.

        Args:
            items: For each job, a list of its arguments or a prepared call. It may be an async iterable.
            spread_interval: Schedule the jobs evenly over this long.
            keep_jids: Whether the result lists the jobs' ids.
        """
        return await self._job._bulk(spread_interval, keep_jids).push_async(items)

    async def perform_inline(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the job now: an async job on the caller's loop, and a sync one on a thread. See `Job.perform_inline`.

        Args:
            *args: The job's arguments.
            **kwargs: Its keyword arguments.
        """
        return cast(R, await self._job._inline().run_async(args, kwargs))


class _Subclass(JobOwner):
    """The owner of a class method's job that was reached through a subclass. It refuses every push."""

    def __init__(self, subclass: type) -> None:
        self._subclass = subclass

    def _find_client(self, subject: str) -> Client:
        raise DefinitionError(
            f"{subject} would run on the class that defines it, not on {self._subclass.__qualname__}. "
            "Push it through that class, or define the job again in this one."
        )


class Job(BaseJob[P, R]):
    """A function under `@app.job`. It can be called as usual, or pushed to run on a server.

    Example:
        >>> @app.job(queue="mail")
        ... def greet(name: str) -> str:
        ...     return f"Hello, {name}"
        >>> greet("Ada")
        'Hello, Ada'
        >>> greet.perform_async("Ada").pushed
        True
    """

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function directly, with no Redis and no middleware.

        Args:
            *args: The function's arguments.
            **kwargs: Its keyword arguments.
        """
        return cast(R, self._function()(*args, **kwargs))

    @overload
    def __get__(self: _ClassMethodJob[Q, R], instance: object, owner: type) -> "Job[Q, R]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._seen_from(owner)


class AsyncJob(BaseJob[P, R]):
    """An `async def` function under `@app.job`. It can be awaited as usual, or pushed to run on a server's loop.

    Example:
        >>> @app.job
        ... async def fetch_rates(currency: str) -> None: ...
        >>> await fetch_rates.aio.perform_async("EUR")
    """

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        """Call the function directly, with no Redis and no middleware, and return its coroutine.

        Args:
            *args: The function's arguments.
            **kwargs: Its keyword arguments.
        """
        return cast(Coroutine[Any, Any, R], self._function()(*args, **kwargs))

    @overload
    def __get__(
        self: _ClassMethodJob[Q, Coroutine[Any, Any, R]], instance: object, owner: type
    ) -> "AsyncJob[Q, R]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._seen_from(owner)
