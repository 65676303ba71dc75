"""What `robin run` and `robin swarm` have in common: loading the app for a server, and booting one."""

import logging
import platform
from collections.abc import Callable
from typing import Any

from robin.app import Robin
from robin.cli import log_setup
from robin.cli.loading import apps_code, load_app
from robin.config.capsules import CapsuleSettings
from robin.config.loading import ExternalSettings
from robin.logs import log
from robin.model.queues import HIGHEST, LOWEST
from robin.system.signals import Signals
from robin.version import VERSION
from robin.worker import startup_checks
from robin.worker.server import Server


def load_for_server(outside: ExternalSettings) -> Robin:
    app = load_app(outside)
    startup_checks.capsules_of(app, app.config)
    with apps_code():
        app._hooks.boot("loaded")
        startup_checks.check_jobs(app)
    app._store().pool.close()  # this also checks the URL
    log_setup.after_import(app.config)
    return app


def greet(app: Robin, outside: ExternalSettings) -> None:
    config = app.config
    capsules = "; ".join(map(_describe, startup_checks.capsules_of(app, config)))
    log(
        logging.INFO,
        f"Robin {VERSION} on Python {platform.python_version()}, with {len(app.jobs)} jobs, in the environment "
        f"{config.environment}, on Redis at {app._store().topology.address}. {capsules}.",
    )
    unpinned = [name for name, each in app.cron._table.plan().items() if each.route.shard is None]
    if config.shard and unpinned:
        log(logging.WARNING, f"These cron entries have no shard=, so they fire on every shard: {', '.join(unpinned)}.")
    for warning in outside.warnings:
        log(logging.WARNING, warning)


def _describe(capsule: CapsuleSettings) -> str:
    chosen = capsule.selection
    queues = " ".join(",".join(str(part) for part in queue if part) for queue in chosen.queues) or "all"
    queues += f" but {' '.join(chosen.excluded)}" if chosen.excluded else ""
    if (chosen.lowest, chosen.highest) != (LOWEST, HIGHEST):
        queues += f", priorities {chosen.lowest} to {chosen.highest}"
    return f"Capsule {capsule.name}: {capsule.concurrency} threads, queues {queues}"


def boot(server: Server, signals: Signals, *, warn: bool, attempt: Callable[[Callable[[], Any]], Any]) -> None:
    """Check Redis, through `attempt`, and run the startup hooks."""
    for warning in attempt(lambda: startup_checks.check_redis(server.state.store)):
        if warn:
            log(logging.WARNING, warning)
    with apps_code():
        server.state.hooks.boot("startup")
    signals.reclaim()
