"""An embedded server in each of Gunicorn's workers."""

import math
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from robin.app import Robin
from robin.config import loading
from robin.config.settings import check_setting
from robin.integrations.app_discovery import find_app
from robin.worker.embedded import Embedded
from robin.worker.server import OVERTIME
from robin.worker.state import spawn

__all__ = ["hooks"]


class GunicornHooks(NamedTuple):
    post_worker_init: Callable[[Any], None]
    worker_exit: Callable[[Any, Any], None]


def hooks(app: Robin | str | None = None, **settings: Any) -> GunicornHooks:
    """In `gunicorn.conf.py`: `post_worker_init, worker_exit = hooks("jobs:app", concurrency=2)`.

    The app is found as `robin` finds it. The settings are those of `app.embed`.
    """
    for name, value in settings.items():
        check_setting(name, value)
    servers: dict[int, Embedded] = {}  # Gunicorn's master may call `worker_exit` too

    def post_worker_init(worker: Any) -> None:
        robin_app = app if isinstance(app, Robin) else find_app(loading.gather({"app": app} if app else {}))
        if worker.cfg.preload_app or robin_app is app:
            robin_app._hooks.boot("fork")
        server = servers[os.getpid()] = robin_app.embed(**settings)
        _check_timeouts(worker, server.shutdown_timeout)
        server.start(patient=True)
        spawn("gunicorn", lambda: _stop_when_worker_stops(worker, server))

    def worker_exit(arbiter: Any, worker: Any) -> None:
        if server := servers.pop(os.getpid(), None):
            server.stop()

    return GunicornHooks(post_worker_init, worker_exit)


def _stop_when_worker_stops(worker: Any, server: Embedded) -> None:
    """No hook tells of TERM. Waiting for the exit would add the jobs' time to that of the last requests."""
    while worker.alive:
        time.sleep(0.1)
    server.stop()


def _check_timeouts(worker: Any, shutdown_timeout: float) -> None:
    needed = math.ceil(shutdown_timeout + OVERTIME)
    # A worker that is stopping is silent, so `timeout` ends it too, unless that is 0.
    for name, seconds in {
        "graceful_timeout": worker.cfg.graceful_timeout,
        "timeout": worker.cfg.timeout or needed,
    }.items():
        if seconds < needed:
            worker.log.warning(
                f"Gunicorn's {name} is {seconds} s, and Robin may need {needed} s to stop, so running jobs could be "
                f"killed. Raise {name}, or lower Robin's shutdown_timeout ({shutdown_timeout:g} s)."
            )
