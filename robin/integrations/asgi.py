"""Runs an embedded Robin server in FastAPI, Starlette or any other ASGI framework that takes a lifespan."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from robin.app import Robin
from robin.system.threads import off_loop

__all__ = ["lifespan"]


def lifespan(app: Robin, **settings: Any) -> Callable[[Any], AbstractAsyncContextManager[None]]:
    """Return an ASGI lifespan that runs jobs inside the web process.

    Use it as `FastAPI(lifespan=lifespan(app))`. The server starts and stops with the web app. If Redis is unreachable,
    the web app still starts, and jobs run once Redis is back.

    Args:
        app: The app whose jobs to run.
        **settings: The settings of `app.embed`, such as `concurrency` or `queues`.

    Returns:
        A function that takes the web app and returns an async context manager.

    Example:
        >>> from robin.integrations.asgi import lifespan
        >>> run_jobs = lifespan(app, concurrency=2)  # then: FastAPI(lifespan=run_jobs)
    """

    @asynccontextmanager
    async def run_server(_: object = None) -> AsyncIterator[None]:
        server = app.embed(**settings)
        await off_loop(lambda: server.start(patient=True))
        try:
            yield
        finally:
            await off_loop(server.stop)

    return run_server
