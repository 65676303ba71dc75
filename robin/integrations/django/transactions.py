"""Transactional push: jobs wait until every open transaction has committed."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakKeyDictionary, WeakValueDictionary

from django.db import connections

from robin.jobs.deferred import Deferred, send_all
from robin.payload import Payload

_numbers = itertools.count()
_hooks: "WeakKeyDictionary[Any, WeakValueDictionary[int, _Hook]]" = WeakKeyDictionary()


@dataclass(eq=False)
class _Hook:
    """One push's place among a connection's `on_commit` functions.

    Django lets go of those that a rollback drops. So when the first is called, those that are still alive are the
    ones that committed, and it sends them all.
    """

    push: Deferred
    alias: str
    awaited: set[str]
    siblings: "WeakValueDictionary[int, _Hook]"

    def __call__(self) -> None:
        committed = list(self.siblings.values())
        self.siblings.clear()
        for hook in committed:
            hook.awaited.discard(hook.alias)
        send_all(hook.push for hook in committed if not hook.awaited)


def defer(payloads: list[Payload], send: Callable[[], None]) -> bool:
    """A `push_deferrer`. The transaction that a `TestCase` wraps around each test does not count."""
    open_ones = [
        connection
        for connection in connections.all(initialized_only=True)
        if any(not getattr(block, "_from_testcase", False) for block in connection.atomic_blocks)
    ]
    awaited = {connection.alias for connection in open_ones}
    for connection in open_ones:
        siblings = _hooks.setdefault(connection, WeakValueDictionary())
        siblings[next(_numbers)] = hook = _Hook(cast(Deferred, send), connection.alias, awaited, siblings)
        connection.on_commit(hook)
    return bool(open_ones)
