"""An embedded server for FastAPI, Starlette, and any other ASGI framework that takes a lifespan."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from robin.app import Robin
from robin.system.threads import off_loop

__all__ = ["lifespan"]


def lifespan(app: Robin, **settings: Any) -> Callable[[Any], AbstractAsyncContextManager[None]]:
    """As in `FastAPI(lifespan=lifespan(app, concurrency=2))`. The settings are those of `app.embed`."""

    @asynccontextmanager
    async def run_server(_: object = None) -> AsyncIterator[None]:
        server = app.embed(**settings)
        await off_loop(lambda: server.start(patient=True))
        try:
            yield
        finally:
            await off_loop(server.stop)

    return run_server
