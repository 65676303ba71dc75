"""Transactional push: jobs wait until every open transaction has committed."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakKeyDictionary, WeakValueDictionary

from asgiref.sync import AsyncToSync
from django.db import connections

from robin.client.deferred import Deferred, send_all
from robin.client.request import CommitFlag
from robin.model.payload import Payload
from robin.system import threads

_numbers = itertools.count()
_hooks: "WeakKeyDictionary[Any, WeakValueDictionary[int, _Hook]]" = WeakKeyDictionary()
_waiting: ContextVar[Any] = ContextVar("robin.django.waiting", default=None)


def _waiting_thread() -> Any:
    return getattr(AsyncToSync.executors, "current", None)


threads.before_leaving.append(lambda: _waiting.set(_waiting_thread()))


@dataclass(eq=False)
class _Hook:
    """One push's place among a connection's `on_commit` functions.

    Django lets go of those that a rollback drops. So when the first is called, the later ones that are still alive
    have committed too, and it sends them all.
    """

    number: int
    push: Deferred | CommitFlag
    alias: str
    awaited: set[str]
    siblings: "WeakValueDictionary[int, _Hook]"

    def __call__(self) -> None:
        if self.number not in self.siblings:
            return
        committed = [self.siblings.pop(number) for number, _ in list(self.siblings.items()) if number >= self.number]
        for hook in committed:
            hook.awaited.discard(hook.alias)
        send_all(hook.push for hook in committed if not hook.awaited)


def defer(payloads: list[Payload], send: Callable[[], None]) -> bool:
    """A `push_deferrer`."""
    return _hold(cast(Deferred, send))


def witness() -> CommitFlag | None:
    return made if _hold(made := CommitFlag()) else None


def _hold(push: Deferred | CommitFlag) -> bool:
    """Under `async_to_sync`, any transaction is on the thread that waits for the coroutine, as its queries are."""
    waiting = _waiting.get() or _waiting_thread()
    asked = None
    with suppress(RuntimeError):  # this is that thread, or it waits no longer
        asked = waiting and waiting.submit(_hold_here, push)
    return bool(asked.result()) if asked else _hold_here(push)


def _hold_here(push: Deferred | CommitFlag) -> bool:
    """The transaction that a `TestCase` wraps around each test does not count."""
    open_ones = [
        connection
        for connection in connections.all(initialized_only=True)
        if any(not getattr(block, "_from_testcase", False) for block in connection.atomic_blocks)
    ]
    awaited = {connection.alias for connection in open_ones}
    for connection in open_ones:
        siblings, number = _hooks.setdefault(connection, WeakValueDictionary()), next(_numbers)
        siblings[number] = hook = _Hook(number, push, connection.alias, awaited, siblings)
        connection.on_commit(hook)
    return bool(open_ones)
