"""`@app.resource`: something that jobs share, made on first use and closed at shutdown."""

import asyncio
import contextvars
import inspect
import os
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeVar, cast, overload

from robin.errors import DefinitionError
from robin.hooks import Hooks
from robin.model import validators
from robin.system.threads import off_loop

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Scope: TypeAlias = Literal["process", "thread", "loop"]
Maker: TypeAlias = Callable[[], Iterator[T]] | Callable[[], AsyncIterator[T]]

# What a parent process had open. Letting go of it would run its generator's clean-up on the parent's connections.
_inherited: list[ExitStack] = []


class ResourceDecorator(Protocol):
    def __call__(self, maker: Maker[T], /) -> "Resource[T]": ...


class _Cache:
    """The resources of one process or thread. They are closed with it at the latest, the newest first."""

    def __init__(self) -> None:
        self.made: dict[object, Any] = {}
        self.locks: dict[object, threading.RLock] = {}
        self.pid = os.getpid()
        self.stack = ExitStack()
        weakref.finalize(self, _close, self.stack, self.pid)

    def close(self) -> None:
        _close(self.stack, self.pid)
        self.made.clear()


def _close(stack: ExitStack, pid: int) -> None:
    if pid == os.getpid():
        stack.close()
    else:
        _inherited.append(stack)


class Resources:
    """The decorator, and all that an app's resources have made."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._of_process: dict[int, _Cache] = {}
        self._of_thread = threading.local()
        self._of_loop: dict[tuple[asyncio.AbstractEventLoop, object], asyncio.Future[Any]] = {}
        self._keepers: list[asyncio.Task[None]] = []  # in the order in which their resources were ready
        self._tasks: set[asyncio.Task[None]] = set()
        self._overrides: Callable[[], Mapping[object, Any]] = dict  # `robin.testing` replaces this

    @overload
    def __call__(self, maker: Maker[T], /, *, scope: Scope | None = None) -> "Resource[T]": ...

    @overload
    def __call__(self, /, *, scope: Scope | None = None) -> ResourceDecorator: ...

    def __call__(self, maker: Any = None, /, *, scope: Scope | None = None) -> Any:
        """Make a generator that yields once a resource. By default a sync one is for each process."""
        if maker is None:
            return lambda target: self(target, scope=scope)
        is_async = inspect.isasyncgenfunction(maker)
        if not (is_async or inspect.isgeneratorfunction(maker)):
            raise DefinitionError("A resource must be a generator that makes something, yields it, and closes it.")
        chosen = validators.one_of("process", "thread", "loop")("scope", scope or ("loop" if is_async else "process"))
        if is_async and chosen != "loop":
            raise DefinitionError(f'{maker.__qualname__} is async, so it belongs to one event loop. Use scope="loop".')
        return Resource(self, maker, chosen)

    def close_thread(self) -> None:
        if shelf := getattr(self._of_thread, "shelf", None):
            shelf.close()

    def close_process(self) -> None:
        self._shelf("process").close()

    async def close_loop(self) -> None:
        for keeper in [each for each in reversed(self._keepers) if each.get_loop() is asyncio.get_running_loop()]:
            keeper.cancel()
            await asyncio.wait([keeper])

    def _shelf(self, scope: Scope) -> _Cache:
        pid = os.getpid()
        if scope == "process":
            return self._of_process.get(pid) or self._of_process.setdefault(pid, _Cache())
        shelf = getattr(self._of_thread, "shelf", None)
        if shelf is None or shelf.pid != pid:
            shelf = self._of_thread.shelf = _Cache()
        return shelf

    def _get(self, maker: Any, scope: Scope) -> Any:
        shelf = self._shelf(scope)
        if maker not in shelf.made:
            with shelf.locks.setdefault(maker, threading.RLock()):
                if maker not in shelf.made:
                    manager = contextmanager(maker)()
                    shelf.made[maker] = manager.__enter__()
                    shelf.stack.callback(self._hooks.guard, "resource", manager.__exit__, None, None, None)
        return shelf.made[maker]

    async def _get_on_loop(self, maker: Any) -> Any:
        loop = asyncio.get_running_loop()
        if (made := self._of_loop.get((loop, maker))) is None:
            made = self._of_loop[loop, maker] = loop.create_future()
            self._tasks.add(task := loop.create_task(self._keep(maker, made), context=contextvars.Context()))
            task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(made)

    async def _keep(self, maker: Any, made: "asyncio.Future[Any]") -> None:
        """Hold a resource open on a task of its own, which the end of any loop, `asyncio.run`'s too, cancels."""
        loop, task = asyncio.get_running_loop(), cast("asyncio.Task[None]", asyncio.current_task())
        try:
            async with AsyncExitStack() as stack:
                if inspect.isasyncgenfunction(maker):
                    made.set_result(await stack.enter_async_context(asynccontextmanager(maker)()))
                else:
                    made.set_result(stack.enter_context(contextmanager(maker)()))
                self._keepers.append(task)
                stack.callback(self._keepers.remove, task)
                with suppress(asyncio.CancelledError):
                    await loop.create_future()
                task.uncancel()
        except Exception as error:
            if made.done():
                self._hooks.report(error, "resource")
            else:
                made.set_exception(error)
        finally:
            made.cancel()
            del self._of_loop[loop, maker]


class Resource(Generic[T_co]):
    """If making it fails, the caller gets the error, and the next use tries again."""

    def __init__(self, resources: Resources, maker: Callable[[], Any], scope: Scope) -> None:
        self._resources = resources
        self._maker = maker
        self._scope = scope

    def get(self) -> T_co:
        if self in (overrides := self._resources._overrides()):
            return cast(T_co, overrides[self])
        if self._scope == "loop":
            name = self._maker.__name__
            raise DefinitionError(
                f"The resource {name} belongs to an event loop. In an async job, await {name}.aget()."
            )
        return cast(T_co, self._resources._get(self._maker, self._scope))

    async def aget(self) -> T_co:
        if self in self._resources._overrides():
            return self.get()
        if self._scope == "loop":
            return cast(T_co, await self._resources._get_on_loop(self._maker))
        if self._scope == "process" and self._maker not in self._resources._shelf("process").made:
            return await off_loop(self.get, "resource")  # loading a model must not hold up the other jobs
        return self.get()
