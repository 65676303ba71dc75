"""A server on threads of a process that has other work, and that keeps its own signals and logging."""

import atexit
import logging
import os
import threading
from typing import Self

from robin.config import Config
from robin.errors import ConfigError, RedisUnavailable, ReplyLost
from robin.logs import log
from robin.system.service import start_thread
from robin.system.threads import off_loop
from robin.worker import startup_checks
from robin.worker.app_parts import AppParts
from robin.worker.server import Server

_RETRY_GAP = 1.0


class Embedded:
    def __init__(self, app: AppParts, config: Config) -> None:
        startup_checks.capsules_of(app, config)
        self._app = app
        self._config = config
        self._server: Server | None = None
        self._pid = 0
        self._lock = threading.RLock()
        self._given_up = threading.Event()

    @property
    def shutdown_timeout(self) -> float:
        return self._config.shutdown_timeout

    def start(self, *, patient: bool = False) -> Self:
        """Check Redis, run the startup hooks and begin to work. It stops when the process exits, if not before.

        If it is `patient` and Redis is away, this returns, and it starts once Redis is back.
        """
        with self._lock:
            if self._server and self._pid == os.getpid():
                raise ConfigError("This embedded server is already running.")
            self._pid = os.getpid()
            try:
                self._begin()
            except (RedisUnavailable, ReplyLost) as error:
                if not patient:
                    raise
                log(logging.WARNING, f"{error} The embedded server will start once Redis answers.")
                self._given_up = given_up = threading.Event()
                start_thread("starting", lambda: self._begin_later(given_up))
        return self

    def quiet(self) -> None:
        """Take no more jobs."""
        if self._server and self._pid == os.getpid():
            self._server.quiet()

    def stop(self) -> None:
        """Give running jobs `shutdown_timeout`, and put back the rest. A forked copy has nothing to stop."""
        if self._pid != os.getpid():
            return
        self._given_up.set()
        with self._lock:
            server, self._server = self._server, None
            if server:
                server.stop()
                atexit.unregister(self.stop)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *details: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return await off_loop(self.start)

    async def __aexit__(self, *details: object) -> None:
        await off_loop(self.stop)

    def _begin(self) -> None:
        if not self._app.client.stores.own().takes_servers:
            return
        server = Server(self._app, self._config, on_remote_stop=lambda: start_thread("shutdown", self.stop))
        for warning in startup_checks.check_redis(server.state.store):
            log(logging.WARNING, warning)
        server.state.hooks.fire_or_raise("startup")
        server.register()
        self._server = server
        server.start()
        atexit.register(self.stop)

    def _begin_later(self, given_up: threading.Event) -> None:
        while not given_up.wait(_RETRY_GAP):
            try:
                with self._lock:
                    if not (given_up.is_set() or self._server):
                        self._begin()
            except (RedisUnavailable, ReplyLost):
                continue
            except Exception as error:
                self._app.hooks.report(error, "startup")
            return
