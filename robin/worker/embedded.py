"""A server on threads of a process that has other work, and that keeps its own signals and logging."""

import atexit
import logging
import os
import threading
from typing import Self

from robin.app import Robin
from robin.config import Config
from robin.errors import ConfigError
from robin.logs import log
from robin.worker import checks
from robin.worker.server import Server
from robin.worker.shared import spawn


class Embedded:
    def __init__(self, app: Robin, config: Config) -> None:
        checks.capsules_of(app, config)
        self._app = app
        self._config = config
        self._server: Server | None = None
        self._pid = 0
        self._lock = threading.RLock()

    def start(self) -> Self:
        """Check Redis, run the startup hooks and begin to work. It stops when the process exits, if not before."""
        with self._lock:
            if self._server and self._pid == os.getpid():
                raise ConfigError("This embedded server is already running.")
            server = Server(self._app, self._config)
            server.on_remote_stop = lambda: spawn("shutdown", self.stop)
            for warning in checks.check_redis(server.shared.store):
                log(logging.WARNING, warning)
            server.shared.hooks.boot("startup")
            server.register()
            self._server, self._pid = server, os.getpid()
            server.start()
            atexit.register(self.stop)
        return self

    def quiet(self) -> None:
        """Take no more jobs."""
        if self._server and self._pid == os.getpid():
            self._server.quiet()

    def stop(self) -> None:
        """Give running jobs `shutdown_timeout`, and put back the rest. A forked copy has nothing to stop."""
        if self._pid != os.getpid():
            return
        with self._lock:
            server, self._server = self._server, None
            if server:
                server.stop()
                atexit.unregister(self.stop)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *details: object) -> None:
        self.stop()
