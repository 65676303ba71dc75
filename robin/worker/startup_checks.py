"""What a server makes sure of before it takes a job."""

import re
from typing import Any

from robin.config import Config, capsules
from robin.config.capsules import CapsuleSettings
from robin.errors import ConfigError, RedisRefused
from robin.store import heartbeat
from robin.store.store import Store
from robin.worker.app_parts import AppParts

OLDEST_REDIS = (6, 2)


def capsules_of(app: AppParts, config: Config) -> list[CapsuleSettings]:
    """The capsules to run, once the rules that tie settings together are checked."""
    chosen = capsules.resolve(vars(config), app.capsules)
    check_pool(config, sum(capsules.bounds(each.concurrency)[1] for each in chosen))
    if config.heartbeat_ttl < 2 * config.heartbeat_interval:
        raise ConfigError(
            f"heartbeat_ttl ({config.heartbeat_ttl:g} s) must be at least twice heartbeat_interval "
            f"({config.heartbeat_interval:g} s), or live processes would be taken for dead."
        )
    named = all(
        each.selection.queues and all(queue.name[0] != "*" for queue in each.selection.queues) for each in chosen
    )
    if not (config.key_prefix or named):
        raise ConfigError('With key_prefix="" the queues may be another program\'s too, so name those to work with -q.')
    return chosen


def check_pool(config: Config, threads: int) -> None:
    if config.pool_size is not None and config.pool_size < threads + 2:
        raise ConfigError(
            f"pool_size is {config.pool_size}, and {threads} workers need {threads + 2} "
            "connections. Raise it, or leave it unset to have the pool grow as needed."
        )


def check_jobs(app: AppParts) -> None:
    """Read each job's options, annotations and features, so that a bad one stops the boot."""
    for definition in app.registry.definitions():
        app.client.template(definition, {})
    for feature in app.client.features.all:
        feature.check()


def check_redis(store: Store) -> list[str]:
    """Refuse a Redis that can't serve, and return warnings about one that can."""
    connection = store.connect()
    try:
        connection.call("PING")
        try:
            info = dict(re.findall(r"^(\w+):(.*?)\r?$", connection.call("INFO").decode(errors="replace"), re.MULTILINE))
        except RedisRefused:
            info = {}  # some providers and ACLs hide it
        version = info.get("redis_version")
        if version and tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_REDIS:
            raise ConfigError(f"Redis at {store.topology.address} is version {version}, and Robin needs 6.2 or newer.")
        heartbeat.check_format(store, connection)
    finally:
        connection.close()
    if (policy := info.get("maxmemory_policy", "noeviction")) == "noeviction":
        return []
    return [f"Redis's maxmemory-policy is {policy}, so it may drop jobs when it is full. Set it to noeviction."]


def dead_limits(app: AppParts, config: Config) -> dict[str, tuple[Any, Any]]:
    """Each dead set's most jobs and seconds."""
    return {
        name: (own.get("max_jobs", config.dead_max_jobs), own.get("keep_for", config.dead_keep_for))
        for name, own in {"": {}, **app.dead_sets}.items()
    }
