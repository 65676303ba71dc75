"""Runs an embedded Robin server in each Gunicorn worker."""

import math
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from robin.app import Robin, internals
from robin.config import loading
from robin.config.settings import check_setting
from robin.integrations.app_discovery import find_app
from robin.system.service import start_thread
from robin.worker.embedded import Embedded
from robin.worker.server import OVERTIME

__all__ = ["hooks"]


class GunicornHooks(NamedTuple):
    """The two functions to assign to the Gunicorn settings of the same names."""

    post_worker_init: Callable[[Any], None]
    worker_exit: Callable[[Any, Any], None]


def hooks(app: Robin | str | None = None, **settings: Any) -> GunicornHooks:
    """Return the Gunicorn hooks that start and stop an embedded server in each worker.

    Args:
        app: The app, or its name, such as "jobs:app". By default it is found as the `robin` command finds it.
        **settings: The settings of `app.embed`, such as `concurrency` or `queues`.

    Returns:
        The functions `post_worker_init` and `worker_exit`. Assign them to those names in `gunicorn.conf.py`.

    Raises:
        ConfigError: A setting is unknown, or its value is not valid.

    Example:
        >>> from robin.integrations.gunicorn import hooks
        >>> post_worker_init, worker_exit = hooks("jobs:app", concurrency=2)
    """
    for name, value in settings.items():
        check_setting(name, value)
    servers: dict[int, Embedded] = {}  # by pid, because Gunicorn's master may call `worker_exit` too

    def post_worker_init(worker: Any) -> None:
        robin_app = app if isinstance(app, Robin) else find_app(loading.gather({"app": app} if app else {}))
        if worker.cfg.preload_app or robin_app is app:
            internals(robin_app).hooks.fire_or_raise("fork")
        server = servers[os.getpid()] = robin_app.embed(**settings)
        _check_timeouts(worker, server.shutdown_timeout)
        server.start(patient=True)
        start_thread("gunicorn", lambda: _stop_when_worker_stops(worker, server))

    def worker_exit(arbiter: Any, worker: Any) -> None:
        if server := servers.pop(os.getpid(), None):
            server.stop()

    return GunicornHooks(post_worker_init, worker_exit)


def _stop_when_worker_stops(worker: Any, server: Embedded) -> None:
    """Stop the server as soon as the Gunicorn worker begins to stop.

    Gunicorn has no hook for TERM, so this polls. `worker_exit` comes only after the last requests have finished, and
    waiting for the jobs only then would make the shutdown longer.
    """
    while worker.alive:
        time.sleep(0.1)
    server.stop()


def _check_timeouts(worker: Any, shutdown_timeout: float) -> None:
    """Warn if Gunicorn could kill the worker before Robin has had time to stop."""
    needed = math.ceil(shutdown_timeout + OVERTIME)
    # A stopping worker sends Gunicorn no heartbeats, so `timeout` can kill it too. A `timeout` of 0 means no limit.
    for name, seconds in {
        "graceful_timeout": worker.cfg.graceful_timeout,
        "timeout": worker.cfg.timeout or needed,
    }.items():
        if seconds < needed:
            worker.log.warning(
                f"Gunicorn's {name} is {seconds} s, and Robin may need {needed} s to stop, so running jobs could be "
                f"killed. Raise {name}, or lower Robin's shutdown_timeout ({shutdown_timeout:g} s)."
            )
