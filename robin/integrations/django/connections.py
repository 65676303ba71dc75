"""Manages Django's database connections: closes them before a fork, and treats each job like a web request."""

from collections.abc import AsyncIterator, Iterator

from asgiref.sync import SyncToAsync, ThreadSensitiveContext, sync_to_async
from django.core.cache import caches
from django.db import connections

from robin.app.running_job import RunningJob
from robin.system.threads import on_loop


def close_all() -> None:
    """Close the database and cache connections that were opened while the app was imported.

    Connection pools are closed too, because their threads would not survive a fork.
    """
    connections.close_all()
    for connection in connections.all(initialized_only=True):
        if hasattr(connection, "close_pool"):
            connection.close_pool()
    caches.close_all()


def on_server(job: RunningJob) -> bool:
    """Whether a server runs the job. A job that runs inline or in a test uses its caller's connections."""
    return job.capsule is not None


def on_thread(job: RunningJob) -> bool:
    """Whether a server runs the job on a worker thread, and not on the event loop."""
    return on_server(job) and not on_loop()


def refresh_connections(job: RunningJob) -> Iterator[None]:
    """Server middleware: close broken and expired connections before and after a job, as Django does for a request."""
    _close_old()
    try:
        yield
    finally:
        _close_old()


async def isolate_async_connections(job: RunningJob) -> AsyncIterator[None]:
    """Server middleware: give an async job its own thread for queries, and close that thread's connections after.

    Django does the same for each request under ASGI.
    """
    async with ThreadSensitiveContext() as context:
        try:
            yield
        finally:
            if context in SyncToAsync.context_to_thread_executor:  # otherwise it made no query, and has no thread
                await sync_to_async(connections.close_all)()


def _close_old() -> None:
    """Close this thread's broken and expired connections, and clear the query log, which grows with `DEBUG`."""
    for connection in connections.all(initialized_only=True):
        connection.queries_log.clear()
        connection.close_if_unusable_or_obsolete()
