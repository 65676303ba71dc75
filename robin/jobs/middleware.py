"""Middleware: generators that run around a push or a job, which happens at their one `yield`."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, overload

from robin.errors import ConfigError, DefinitionError

S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., Any])

NOT_RUN: Any = object()
"""In place of a result, when a middleware did not yield, or swallowed an error."""


class Layer(NamedTuple):
    function: Callable[[Any], Any]
    applies: Callable[[Any], object] | None
    is_async: bool


class Chain(Generic[S]):
    """A decorator that adds middleware, which is given an `S`. The first added is the outermost."""

    def __init__(self, kind: str, parameter: str) -> None:
        self.layers: Sequence[Layer] = ()  # replaced whole, so that a running job keeps the chain that it began with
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
        """Add it last, or just `before` (outside) or `after` (inside) another. Adding it again moves it."""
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
        place = self._find(others, before or after) + bool(after) if before or after else len(others)
        self.layers = (*others[:place], Layer(function, applies, is_async), *others[place:])
        return function

    def __iter__(self) -> Iterator[Callable[[S], Any]]:
        return (layer.function for layer in self.layers)

    def remove(self, function: object) -> None:
        place = self._find(self.layers, function)
        self.layers = (*self.layers[:place], *self.layers[place + 1 :])

    def _find(self, layers: Sequence[Layer], function: object) -> int:
        for place, layer in enumerate(layers):
            if layer.function == function:
                return place
        raise ConfigError(f"{_name(function)} is not one of this app's {self._kind} middleware.")


def around(layers: Sequence[Layer], subject: object, inner: Callable[[], Any]) -> Any:
    """Call `inner` inside the sync layers that apply. Each is asked once those outside it have begun."""
    for place, (function, applies, is_async) in enumerate(layers):
        if is_async or (applies and not applies(subject)):
            continue
        if next(generator := function(subject), NOT_RUN) is NOT_RUN:
            return NOT_RUN
        try:
            result = around(layers[place + 1 :], subject, inner)
        except BaseException as error:
            return _resume(generator, NOT_RUN, error)
        return _resume(generator, result, None)
    return inner()


async def around_async(layers: Sequence[Layer], subject: object, inner: Callable[[], Awaitable[Any]]) -> Any:
    for place, (function, applies, is_async) in enumerate(layers):
        if applies and not applies(subject):
            continue
        generator = function(subject)
        if (await anext(generator, NOT_RUN) if is_async else next(generator, NOT_RUN)) is NOT_RUN:
            return NOT_RUN
        try:
            result = await around_async(layers[place + 1 :], subject, inner)
        except BaseException as error:
            return await _resume_async(generator, NOT_RUN, error) if is_async else _resume(generator, NOT_RUN, error)
        return await _resume_async(generator, result, None) if is_async else _resume(generator, result, None)
    return await inner()


def _resume(generator: Generator[Any, Any, Any], result: Any, error: BaseException | None) -> Any:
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
    try:
        await (generator.asend(None if result is NOT_RUN else result) if error is None else generator.athrow(error))
    except StopAsyncIteration:
        return result
    await generator.aclose()
    raise _yielded_twice(generator)


def _yielded_twice(generator: object) -> DefinitionError:
    return DefinitionError(f"The middleware {_name(generator)} yielded twice. It must yield once at most.")


def _name(function: object) -> str:
    return str(getattr(function, "__qualname__", function))
