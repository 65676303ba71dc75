"""Keeps Robin's descriptors out of the processes that it, or a job, forks."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)

_private: "weakref.WeakSet[Closable]" = weakref.WeakSet()
_opening: set[object] = set()
_gate = threading.Condition()
_MAX_WAIT = 0.5


def private(resource: C) -> C:
    """Have `resource` closed in any process that is forked from this one."""
    _private.add(resource)
    return resource


@contextmanager
def opening() -> Iterator[None]:
    """A descriptor that is being opened has no owner to close it yet, so a fork waits a moment for this block."""
    token = object()
    with _gate:
        _opening.add(token)
    try:
        yield
    finally:
        with _gate:
            _opening.discard(token)
            _gate.notify_all()


def _before_fork() -> None:
    _gate.acquire()
    _gate.wait_for(lambda: not _opening, _MAX_WAIT)


def _in_child() -> None:
    global _gate
    _gate = threading.Condition()
    _opening.clear()
    for resource in list(_private):
        resource.close()


os.register_at_fork(before=_before_fork, after_in_parent=lambda: _gate.release(), after_in_child=_in_child)
