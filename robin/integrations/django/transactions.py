"""Transactional push for Django: a job is sent only after every open database transaction has committed."""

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
    """Return the executor of the thread that called `async_to_sync`, or None outside such a call."""
    return getattr(AsyncToSync.executors, "current", None)


# An async push continues on a helper thread, where asgiref can't find the executor. Save it before the switch.
threads.before_off_loop.append(lambda: _sync_executor.set(_current_sync_executor()))


@dataclass(eq=False)
class _CommitHook:
    """The `on_commit` callback for one push on one database connection.

    A commit sends all its pushes in one round trip. `connection_hooks` holds weak references, and Django drops the
    callbacks of a savepoint that rolls back. So when the first hook is called, every later hook that still exists has
    committed too, and the first hook sends them all.

    Attributes:
        number: Increases with each new hook, and so gives their order.
        push: What to send, or the flag to set, after the commit.
        alias: The name of this hook's database connection.
        uncommitted_aliases: The connections that the push still waits for. All hooks of one push share this set.
        connection_hooks: This connection's hooks that have not been handled yet, by number.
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
    """Hold a push until the open transactions commit. Return False if none is open. This is a `push_deferrer`."""
    return _hold_until_commit(cast(Deferred, send))


def new_commit_flag() -> CommitFlag | None:
    """Return a flag that is set when the open transactions commit, or None if none is open."""
    return made if _hold_until_commit(made := CommitFlag()) else None


def _hold_until_commit(push: Deferred | CommitFlag) -> bool:
    """Hold a push until the open transactions commit. Return False if none is open.

    Django's connections belong to a thread. Under `async_to_sync`, a coroutine's queries run on the thread that waits
    for the coroutine, so that is the thread whose transactions count.
    """
    executor = _sync_executor.get() or _current_sync_executor()
    future = None
    with suppress(RuntimeError):  # we are already on that thread, or it has stopped waiting
        future = executor and executor.submit(_hold_on_this_thread, push)
    return bool(future.result()) if future else _hold_on_this_thread(push)


def _hold_on_this_thread(push: Deferred | CommitFlag) -> bool:
    """Register a hook on each connection of this thread that is in a transaction. Return whether there was one.

    The transaction that Django's `TestCase` wraps around each test is ignored, because it never commits.
    """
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
