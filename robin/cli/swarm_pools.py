"""Checks and describes an app's pools when a swarm starts, and gives each child its pool's settings."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from robin.app import Robin, internals
from robin.config import Config, pools
from robin.config.capsules import CapsuleSettings
from robin.errors import ConfigError
from robin.logs import log
from robin.model.pools import SERVICE_POOL, set_current_pool
from robin.model.text import quoted
from robin.supervisor.child import ChildConfig
from robin.system.subprocesses import resident_mb
from robin.worker.pools import capsules_by_pool, configs_by_pool, takes

_SERVICE_CHILD_SETTINGS = {"isolated": False, "memory_limit_mb": None, "max_jobs_per_child": None}


def check_pools(app: Robin) -> dict[str, list[CapsuleSettings]]:
    """Return the capsules of each pool that this swarm runs. Raises `ConfigError`, naming the pool, if one is bad."""
    capsules = capsules_by_pool(internals(app), configs_by_pool(app.config))
    return {pool.name: capsules[pool.name] for pool in pools.selected(vars(app.config))}


def describe_pools(app: Robin, describe: Callable[[Sequence[CapsuleSettings]], str]) -> str:
    """Describe what the swarm runs, for the start-up log line."""
    capsules = check_pools(app)
    if not app.config.pools:
        return describe(*capsules.values())
    return ". ".join(
        f"Pool {pool.name}, count {pool.merged['swarm_count']}{', isolated' if pool.merged['isolated'] else ''}: "
        + describe(capsules[pool.name])
        for pool in pools.selected(vars(app.config))
    )


def warn_of_mistakes(app: Robin, flags: Collection[str]) -> None:
    """Warn of a flag that every pool overrides, and of the app's queues that none of its pools works."""
    if not app.config.pools:
        return
    overridden = set(flags).intersection(*(pool.overridden for pool in pools.selected(vars(app.config))))
    for name in sorted(overridden):
        log(logging.WARNING, f"The flag for {name} has no effect, because each pool sets its own.")
    by_pool = capsules_by_pool(internals(app), configs_by_pool(app.config))
    capsules = [capsule for each in by_pool.values() for capsule in each]
    options = map(internals(app).client.options_of, internals(app).registry.definitions())
    if unworked := sorted({each.queue for each in options if not takes(capsules, each.queue, each.priority or 0)}):
        log(logging.WARNING, f"No pool works these queues of the app's jobs: {', '.join(unworked)}.")


def join_pool(app: Robin, child: ChildConfig) -> tuple[str, dict[str, Config]]:
    """Make this child's pool's settings the app's own. Returns that pool's name, and the settings of every pool.

    The child of a preflight check joins the first pool.
    """
    configs = configs_by_pool(app.config)
    running = {pool.name: pool for pool in pools.selected(vars(app.config))}
    name = next(iter(running)) if child.preflight else child.pool
    if name == SERVICE_POOL:
        app.config.pin(_SERVICE_CHILD_SETTINGS, keep_earlier=True)
        return name, configs
    if name not in running:
        raise ConfigError(f"The code on disk no longer has the pool {quoted(name)}. Restart the swarm to apply that.")
    # An isolated child's job may hold the GIL for long, and the service child is there to lead instead.
    defaults = {"leader_candidate": False} if configs[name].isolated else {}
    app.config.pin({**defaults, **running[name].own}, keep_earlier=True)
    set_current_pool(name, child.slot)
    return name, {**configs, name: app.config}


def check_memory(configs: Mapping[str, Config], names: Iterable[str]) -> None:
    """Refuse to start if a fresh child is over one of these pools' memory limits: it would be replaced for ever."""
    for name in names:
        config = configs[name]
        if (limit := config.memory_limit_mb) and (used_mb := resident_mb(os.getpid())) >= limit:
            where = f"In pool {quoted(name)}: " if config.pools else ""
            raise ConfigError(
                f"{where}memory_limit_mb is {limit}, but a child uses {used_mb:.0f} MB before its first job. "
                "Raise the limit."
            )
