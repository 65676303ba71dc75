"""The settings of pools. A pool is a set of a swarm's children that has its own queues, count and limits."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from robin.config import capsules
from robin.errors import ConfigError
from robin.model import validators
from robin.model.pools import DEFAULT_POOL
from robin.model.text import quoted, unknown_name_message
from robin.model.validators import Check

Count: TypeAlias = int | float | str
"""A number of children, a float for so many on each core, or a range such as `"2-8"`."""

MAX_CHILDREN = 1000
MAX_POOLS = 100
POOL_SETTINGS = frozenset(
    {
        *capsules.CHECKS,
        *("count", "target_latency", "shrink_after", "isolated", "capsules", "only_capsules"),
        *("memory_limit_mb", "max_jobs_per_child", "drain_timeout", "max_draining", "stall_timeout", "boot_timeout"),
        *("shutdown_timeout", "timeout_grace", "fetch_batch", "fetch_timeout", "idle_gc", "gil_monitoring", "tag"),
        *("heartbeat_interval", "heartbeat_ttl", "orphan_check_interval", "leader_candidate"),
    }
)


class PoolSettings(NamedTuple):
    """One pool.

    Attributes:
        name: Its name.
        own: The settings that it gives its children. Its count is not among them, since a `Config` can't hold 0.
        overridden: The top-level names of all the settings that it gives.
        merged: All of its settings, under their top-level names.
    """

    name: str
    own: Mapping[str, Any]
    overridden: frozenset[str]
    merged: Mapping[str, Any]


def check_count(name: str, value: object, *, fewest: int = 0) -> Count:
    """Validate a count of children. A number with a decimal point is for each core. A range may start at 0."""
    if isinstance(value, str) and re.search(r"\d\s*[-\u2013]", value):
        found = re.fullmatch(r"\s*(\d{1,9})\s*[-\u2013]\s*(\d{1,9})\s*", value)
        if not (found and max(int(found[1]), fewest) <= int(found[2]) <= MAX_CHILDREN):
            validators.refuse(name, f'a range from fewer to more, such as "2-8", within 0 to {MAX_CHILDREN:,}', value)
        return f"{int(found[1])}-{int(found[2])}"
    if isinstance(value, float) or (isinstance(value, str) and ("." in value or "," in value)):
        return float(validators.number(0.01, 100)(f"{name}, as processes for each core,", value))
    return int(validators.integer(fewest, MAX_CHILDREN)(name, value))


def check_pools(name: str, value: object, checks: Mapping[str, Check]) -> Mapping[str, Mapping[str, Any]]:
    """Validate the setting `pools`. `checks` has the validator of each top-level setting."""
    if not isinstance(value, Mapping) or len(value) > MAX_POOLS:
        validators.refuse(name, f"a mapping from each pool's name to its settings, for up to {MAX_POOLS} pools", value)
    return MappingProxyType({pool: _check_pool(pool, settings, checks) for pool, settings in value.items()})


def check_names(name: str, value: object) -> tuple[str, ...]:
    """Validate the setting `only_pools`: a list of names, or one string of them separated by commas."""
    return capsules.check_names(name, value, "pool")


def resolve(settings: Mapping[str, Any]) -> list[PoolSettings]:
    """Return every pool in an app's settings. With no `pools`, the top-level settings are the one pool."""
    pools = []
    for name, given in (settings["pools"] or {DEFAULT_POOL: {}}).items():
        own = {key: value for key, value in given.items() if key != "count"}
        overrides = own | ({"swarm_count": given["count"]} if "count" in given else {})
        pools.append(PoolSettings(name, own, frozenset(overrides), {**settings, **overrides}))
    return pools


def selected(settings: Mapping[str, Any]) -> list[PoolSettings]:
    """Return the pools that this swarm runs, which `only_pools` may limit."""
    by_name = {pool.name: pool for pool in resolve(settings)}
    for name in set(settings["only_pools"]) - by_name.keys():
        raise ConfigError(unknown_name_message("pool", name, by_name))
    return [pool for name, pool in by_name.items() if name in (settings["only_pools"] or by_name)]


def _check_pool(name: object, settings: object, checks: Mapping[str, Check]) -> dict[str, Any]:
    label = "pool " + quoted(validators.word("A pool's name", name))
    if not isinstance(settings, Mapping):
        validators.refuse(f"The settings of {label}", "a mapping, such as {count: 2, queues: [video]}", settings)
    try:
        for key in settings.keys() - POOL_SETTINGS:
            if key in checks and key != "swarm_count":
                raise ConfigError(f"{quoted(key)} is the same for every pool. Move it to the top level.")
            raise ConfigError(unknown_name_message("setting", key, POOL_SETTINGS))
        return {key: checks.get(key, check_count)(key, value) for key, value in settings.items()}
    except ConfigError as error:
        raise ConfigError(f"In {label}: {error}") from None
