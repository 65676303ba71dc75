"""Middleware: generator functions that wrap each push or each run of a job, which happens at their single `yield`."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, overload

from robin.errors import ConfigError, DefinitionError

S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., Any])

NOT_RUN: Any = object()
"""Returned in place of a result when a middleware did not yield, or caught the error and did not raise it again."""


class Layer(NamedTuple):
    """One middleware in a chain. `applies` is its optional condition."""

    function: Callable[[Any], Any]
    applies: Callable[[Any], object] | None
    is_async: bool


class Chain(Generic[S]):
    """`app.client_middleware` or `app.server_middleware`: a decorator that adds middleware, and the list of it.

    A middleware is a generator function that yields once. Client middleware receives the payload, and the push happens
    at its `yield`. Server middleware receives the `RunningJob`, and the job runs at its `yield`. Returning without
    yielding skips the push or the job. Iterating over the chain gives the functions, outermost first.

    Attributes:
        layers: The middleware and their conditions, outermost first.
    """

    def __init__(self, kind: str, parameter: str) -> None:
        self.layers: Sequence[Layer] = ()  # replaced, never changed, so a running job keeps the chain it started with
        self._kind = kind
        self._parameter = parameter

    @overload
    def __call__(
        self, function: F, /, *, applies: Callable[[S], object] | None = ..., before: object = ..., after: object = ...
    ) -> F: ...

    @overload
    def __call__(
        self, /, *, applies: Callable[[S], object] | None = ..., before: object = ..., after: object = ...
    ) -> Callable[[F], F]: ...

    def __call__(
        self, function: Any = None, /, *, applies: Any = None, before: object = None, after: object = None
    ) -> Any:
        """Add a middleware, by default as the innermost. Adding one that is already in the chain moves it.

        Args:
            function: A generator function that takes one argument and yields once. Server middleware may be an async
                generator, which then applies only to async jobs.
            applies: A function that takes the same argument, and returns whether to use the middleware this time.
            before: Another middleware. This one is placed just outside it.
            after: Another middleware. This one is placed just inside it.

        Returns:
            The function, unchanged. If no function is given, a decorator.

        Raises:
            DefinitionError: The function is not a generator function of a kind that this chain can run.
            ConfigError: Both `before` and `after` are given, or the other middleware is not in the chain.

        Example:
            >>> @app.client_middleware
            ... def add_tenant(payload):
            ...     payload["tenant"] = "acme"
            ...     yield
            >>> @app.server_middleware(applies=lambda job: "tenant" in job.payload)
            ... def log_tenant(job):
            ...     print("Running for", job.payload["tenant"])
            ...     yield
        """
        if function is None:
            return lambda target: self(target, applies=applies, before=before, after=after)
        is_async = inspect.isasyncgenfunction(function)
        if not (inspect.isgeneratorfunction(function) or (is_async and self._kind == "server")):
            kind = "a generator" if self._kind == "server" else "a plain generator (not async)"
            raise DefinitionError(
                f"A {self._kind} middleware must be {kind} that takes ({self._parameter}) and yields once."
            )
        if before and after:
            raise ConfigError('Give a middleware "before" or "after", not both.')
        if not (applies is None or callable(applies)):
            raise ConfigError(f"applies must be a function that takes ({self._parameter}).")
        others = [layer for layer in self.layers if layer.function != function]
        index = self._index_of(others, before or after) + bool(after) if before or after else len(others)
        self.layers = (*others[:index], Layer(function, applies, is_async), *others[index:])
        return function

    def __iter__(self) -> Iterator[Callable[[S], Any]]:
        return (layer.function for layer in self.layers)

    def remove(self, function: object) -> None:
        """Remove a middleware. Jobs that are already running keep it.

        Args:
            function: The middleware's function.

        Raises:
            ConfigError: It is not in the chain.
        """
        index = self._index_of(self.layers, function)
        self.layers = (*self.layers[:index], *self.layers[index + 1 :])

    def _index_of(self, layers: Sequence[Layer], function: object) -> int:
        for index, layer in enumerate(layers):
            if layer.function == function:
                return index
        raise ConfigError(f"{_name_of(function)} is not one of this app's {self._kind} middleware.")


def around(layers: Sequence[Layer], subject: object, inner: Callable[[], Any]) -> Any:
    """Call `inner` inside the sync middleware that applies, passing `subject` to each. Return its result or `NOT_RUN`.

    A layer's `applies` is called after the outer layers have reached their `yield`, so it sees their changes.
    """
    for index, (function, applies, is_async) in enumerate(layers):
        if is_async or (applies and not applies(subject)):
            continue
        if next(generator := function(subject), NOT_RUN) is NOT_RUN:
            return NOT_RUN
        try:
            result = around(layers[index + 1 :], subject, inner)
        except BaseException as error:
            return _resume(generator, NOT_RUN, error)
        return _resume(generator, result, None)
    return inner()


async def around_async(layers: Sequence[Layer], subject: object, inner: Callable[[], Awaitable[Any]]) -> Any:
    """Do what `around` does, for an async job. Both sync and async middleware apply."""
    for index, (function, applies, is_async) in enumerate(layers):
        if applies and not applies(subject):
            continue
        generator = function(subject)
        if (await anext(generator, NOT_RUN) if is_async else next(generator, NOT_RUN)) is NOT_RUN:
            return NOT_RUN
        try:
            result = await around_async(layers[index + 1 :], subject, inner)
        except BaseException as error:
            return await _resume_async(generator, NOT_RUN, error) if is_async else _resume(generator, NOT_RUN, error)
        return await _resume_async(generator, result, None) if is_async else _resume(generator, result, None)
    return await inner()


def _resume(generator: Generator[Any, Any, Any], result: Any, error: BaseException | None) -> Any:
    """Resume a middleware at its `yield`, with the result or the error, and check that it then finishes."""
    try:
        if error is None:
            generator.send(None if result is NOT_RUN else result)
        else:
            generator.throw(error)
    except StopIteration:
        return result
    generator.close()
    raise _yielded_twice(generator)


async def _resume_async(generator: AsyncGenerator[Any, Any], result: Any, error: BaseException | None) -> Any:
    """Do what `_resume` does, for an async generator."""
    try:
        await (generator.asend(None if result is NOT_RUN else result) if error is None else generator.athrow(error))
    except StopAsyncIteration:
        return result
    await generator.aclose()
    raise _yielded_twice(generator)


def _yielded_twice(generator: object) -> DefinitionError:
    return DefinitionError(f"The middleware {_name_of(generator)} yielded twice. It must yield once at most.")


def _name_of(function: object) -> str:
    return str(getattr(function, "__qualname__", function))
