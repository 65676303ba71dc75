"""The base of the services that hear what Celery broadcasts. Redis keeps nothing for one that is not listening."""

from abc import abstractmethod
from contextlib import suppress
from typing import Any

from celery import Celery

from robin.integrations.kombu.redis_errors import as_store_error
from robin.jobs.feature import FeatureService, ServerContext

_WAIT_SECONDS = 0.5


class Subscriber(FeatureService):
    """Keeps one kombu connection subscribed, and makes it again after a failure."""

    def __init__(self, name: str, server: ServerContext, app: Celery) -> None:
        super().__init__(name, server)
        self._app = app
        self._connection: Any = None

    def subscribe(self) -> None:
        """Call this before the process is ready. The one that it replaces stops then, and a gap would lose messages."""
        with suppress(Exception):  # the first tick tries again, and reports the error
            self._receive_for(0)

    def tick(self) -> float:
        self._receive_for(_WAIT_SECONDS)
        return 0

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(Exception):  # it may call Redis, and kombu catches only some of the errors
                connection.collect()  # kombu's way to close one that may be broken

    @abstractmethod
    def _consume(self, connection: Any) -> None:
        """Add the consumer to a new connection."""

    def _receive_for(self, seconds: float) -> None:
        try:
            if self._connection is None:
                self._connection = self._app.connection_for_read()
                self._consume(self._connection)
            with suppress(TimeoutError):
                self._connection.drain_events(timeout=seconds)  # kombu subscribes only here
        except Exception as error:
            self.close()
            if not self._stopped:  # the last wait may outlast the server, and its Redis
                raise as_store_error(error) from None
