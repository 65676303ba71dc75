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

_hook_numbers = itertools.count()
_hooks: "WeakKeyDictionary[Any, WeakValueDictionary[int, _CommitHook]]" = WeakKeyDictionary()
_sync_executor: ContextVar[Any] = ContextVar("robin.django.waiting", default=None)


def _current_sync_executor() -> Any:
    return getattr(AsyncToSync.executors, "current", None)


threads.before_leaving.append(lambda: _sync_executor.set(_current_sync_executor()))


@dataclass(eq=False)
class _CommitHook:
    """One push's place among a connection's `on_commit` functions.

    Django lets go of those that a rollback drops. So when the first is called, the later ones that are still alive
    have committed too, and it sends them all.
    """

    number: int
    push: Deferred | CommitFlag
    alias: str
    uncommitted_aliases: set[str]
    connection_hooks: "WeakValueDictionary[int, _CommitHook]"

    def __call__(self) -> None:
        if self.number not in self.connection_hooks:
            return
        committed = [
            self.connection_hooks.pop(number)
            for number, _ in list(self.connection_hooks.items())
            if number >= self.number
        ]
        for hook in committed:
            hook.uncommitted_aliases.discard(hook.alias)
        send_all(hook.push for hook in committed if not hook.uncommitted_aliases)


def defer(payloads: list[Payload], send: Callable[[], None]) -> bool:
    """A `push_deferrer`."""
    return _hold_until_commit(cast(Deferred, send))


def witness() -> CommitFlag | None:
    return made if _hold_until_commit(made := CommitFlag()) else None


def _hold_until_commit(push: Deferred | CommitFlag) -> bool:
    """Under `async_to_sync`, any transaction is on the thread that waits for the coroutine, as its queries are."""
    executor = _sync_executor.get() or _current_sync_executor()
    future = None
    with suppress(RuntimeError):  # this is that thread, or it waits no longer
        future = executor and executor.submit(_hold_on_this_thread, push)
    return bool(future.result()) if future else _hold_on_this_thread(push)


def _hold_on_this_thread(push: Deferred | CommitFlag) -> bool:
    """The transaction that a `TestCase` wraps around each test does not count."""
    in_transaction = [
        connection
        for connection in connections.all(initialized_only=True)
        if any(not getattr(block, "_from_testcase", False) for block in connection.atomic_blocks)
    ]
    uncommitted_aliases = {connection.alias for connection in in_transaction}
    for connection in in_transaction:
        connection_hooks, number = _hooks.setdefault(connection, WeakValueDictionary()), next(_hook_numbers)
        connection_hooks[number] = hook = _CommitHook(
            number, push, connection.alias, uncommitted_aliases, connection_hooks
        )
        connection.on_commit(hook)
    return bool(in_transaction)
