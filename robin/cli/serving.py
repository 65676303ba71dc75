"""The start-up steps that `robin run` and `robin swarm` share."""

import importlib
import logging
import pkgutil
import platform
from collections.abc import Callable, Sequence
from typing import Any

import robin
from robin.app import Robin, internals
from robin.cli import log_setup, swarm_pools
from robin.cli.loading import load_app, reporting_app_errors
from robin.config.capsules import DEFAULT, CapsuleSettings, resolve
from robin.config.loading import ExternalSettings
from robin.errors import ConfigError
from robin.logs import log
from robin.model.queues import HIGHEST, LOWEST
from robin.model.wording import counted
from robin.system.green import patches
from robin.system.signals import Signals
from robin.version import VERSION
from robin.worker import startup_checks
from robin.worker.server import Server


def load_for_server(external_settings: ExternalSettings, *, for_swarm: bool = False) -> Robin:
    """Import the app, run its `loaded` hooks, check its capsules and jobs, and finish setting up logging."""
    app = load_app(external_settings)
    _import_what_jobs_may_use()
    if patches.threads_are_eventlets():
        raise ConfigError(
            "The app has called eventlet.monkey_patch(), under which a server can't keep its timeouts. "
            "Make that call only in the processes that push, or use gevent."
        )
    if for_swarm:
        swarm_pools.check_pools(app)
    else:
        startup_checks.capsules_of(internals(app), app.config)
    with reporting_app_errors():
        internals(app).hooks.fire_or_raise("loaded")
        startup_checks.check_jobs(internals(app))
    internals(app).client.stores.without_connecting().pool.close()  # creating the store also validates the URL
    log_setup.after_import(app.config)
    return app


def _import_what_jobs_may_use() -> None:
    """Import the parts of Robin that an app loads on demand.

    A swarm's children then share one copy, and a deploy that replaces Robin's files can't give a server two versions.
    """
    for name in ("robin.app", "robin.client", "robin.data", "robin.features", "robin.store", "robin.worker"):
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            importlib.import_module(module.name)
    for name in robin.__all__:
        getattr(robin, name)


def log_startup(app: Robin, external_settings: ExternalSettings, *, for_swarm: bool = False) -> None:
    """Log what the server is about to run, and any warnings about its configuration."""
    config, address = app.config, internals(app).client.stores.without_connecting().topology.address
    if for_swarm:
        capsules = swarm_pools.describe_pools(app, _describe_capsules)
    else:
        capsules = _describe_capsules(startup_checks.capsules_of(internals(app), config))
    log(
        logging.INFO,
        f"Robin {VERSION} on Python {platform.python_version()}, with {counted(len(app.jobs), 'job')}, "
        f"in the environment {config.environment}, on Redis at {address}. {capsules}.",
    )
    unpinned = [name for name, entry in app.cron._table.check().items() if entry.template.options.shard is None]
    if config.shard and unpinned:
        log(logging.WARNING, f"These cron entries have no shard=, so they fire on every shard: {', '.join(unpinned)}.")
    if config.isolated and not (config.only_capsules or (for_swarm and config.pools)):
        _warn_of_other_capsules(app)
    for warning in external_settings.warnings:
        log(logging.WARNING, warning)


def _warn_of_other_capsules(app: Robin) -> None:
    capsules = resolve({**vars(app.config), "isolated": False}, internals(app).capsules)
    if names := ", ".join(capsule.name for capsule in capsules if capsule.name != DEFAULT):
        log(logging.WARNING, f"An isolated process has only the default capsule. These are not run here: {names}.")


def _describe_capsules(capsules: Sequence[CapsuleSettings]) -> str:
    return "; ".join(map(_describe_capsule, capsules))


def _describe_capsule(capsule: CapsuleSettings) -> str:
    """Describe a capsule's threads and queues for the start-up log line."""
    selection = capsule.selection
    queues = " ".join(",".join(str(part) for part in queue if part) for queue in selection.queues) or "all"
    queues += f" but {' '.join(selection.excluded)}" if selection.excluded else ""
    if (selection.lowest, selection.highest) != (LOWEST, HIGHEST):
        queues += f", priorities {selection.lowest} to {selection.highest}"
    return f"Capsule {capsule.name}: concurrency {capsule.concurrency}, queues {queues}"


def boot(server: Server, signals: Signals, *, warn: bool, attempt: Callable[[Callable[[], Any]], Any]) -> None:
    """Check Redis, and run the app's `startup` hooks.

    Args:
        server: The server that is starting.
        signals: The server's signal handlers. They are installed again, in case a hook replaced them.
        warn: Whether to log warnings about Redis's configuration. In a swarm, only one child does.
        attempt: Calls the function that checks Redis, and returns its result. It may retry while Redis is down.
    """
    for warning in attempt(server.check_redis):
        if warn:
            log(logging.WARNING, warning)
    with reporting_app_errors():
        server.state.hooks.fire_or_raise("startup")
    signals.reclaim()
