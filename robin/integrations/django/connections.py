"""Database connections: none crosses a fork, and each job finds them as a request would."""

from collections.abc import AsyncIterator, Iterator

from asgiref.sync import SyncToAsync, ThreadSensitiveContext, sync_to_async
from django.core.cache import caches
from django.db import connections

from robin.model.context import RunningJob
from robin.system.threads import on_loop


def close_all() -> None:
    """Whatever the import opened. A pool has threads too, which a fork would leave behind."""
    connections.close_all()
    for connection in connections.all(initialized_only=True):
        if hasattr(connection, "close_pool"):
            connection.close_pool()
    caches.close_all()


def on_server(job: RunningJob) -> bool:
    """A job that runs inline, or in a test, has its caller's connections."""
    return job.capsule is not None


def on_thread(job: RunningJob) -> bool:
    return on_server(job) and not on_loop()


def refresh_connections(job: RunningJob) -> Iterator[None]:
    _close_old()
    try:
        yield
    finally:
        _close_old()


async def isolate_async_connections(job: RunningJob) -> AsyncIterator[None]:
    """As under ASGI, each job's queries have a thread of their own, whose connections end with it."""
    async with ThreadSensitiveContext() as context:
        try:
            yield
        finally:
            if context in SyncToAsync.context_to_thread_executor:  # otherwise it made no query, and has no thread
                await sync_to_async(connections.close_all)()


def _close_old() -> None:
    for connection in connections.all(initialized_only=True):
        connection.queries_log.clear()
        connection.close_if_unusable_or_obsolete()
