"""Keeps Robin's descriptors out of the processes that it, or a job, forks."""

import os
import weakref
from typing import Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)

_private: "weakref.WeakSet[Closable]" = weakref.WeakSet()


def private(resource: C) -> C:
    """Have `resource` closed in any process that is forked from this one."""
    _private.add(resource)
    return resource


def _close_all() -> None:
    for resource in list(_private):
        resource.close()


os.register_at_fork(after_in_child=_close_all)
