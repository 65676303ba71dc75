"""What `robin run` and `robin swarm` have in common: loading the app for a server, and booting one."""

import logging
import platform
from collections.abc import Callable
from typing import Any

from robin.app import Robin
from robin.cli import log_setup
from robin.cli.loading import apps_code, load_app
from robin.logs import log
from robin.signals import Signals
from robin.sources import Outside
from robin.version import VERSION
from robin.worker import checks
from robin.worker.server import Server


def load_for_server(outside: Outside) -> Robin:
    app = load_app(outside)
    checks.check_config(app.config)
    app._store().pool.close()  # this also checks the URL
    log_setup.after_import(app.config)
    return app


def greet(app: Robin, outside: Outside) -> None:
    config = app.config
    queues = " ".join(",".join(str(part) for part in queue if part) for queue in config.queues) or "all"
    log(
        logging.INFO,
        f"Robin {VERSION} on Python {platform.python_version()}: {len(app.jobs)} jobs, {config.concurrency} threads, "
        f"queues {queues}, environment {config.environment}, Redis at {app._store().endpoint.address}.",
    )
    for warning in outside.warnings:
        log(logging.WARNING, warning)


def boot(server: Server, signals: Signals, *, warn: bool, attempt: Callable[[Callable[[], Any]], Any]) -> None:
    """Check Redis, through `attempt`, and run the startup hooks."""
    for warning in attempt(lambda: checks.check_redis(server.shared.store)):
        if warn:
            log(logging.WARNING, warning)
    with apps_code():
        server.shared.hooks.boot("startup")
    signals.reclaim()
