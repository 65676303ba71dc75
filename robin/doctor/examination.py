"""Runs every check, in the order in which they are reported."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeAlias

from robin.app import Robin, internals
from robin.data.nodes import read_infos
from robin.doctor import connection_checks, node_checks, server_checks, work_checks
from robin.doctor.celery_check import check_celery
from robin.doctor.deployment import Deployment, check_app, check_fork
from robin.doctor.findings import Finding, fault, skipped
from robin.doctor.memory_check import check_memory
from robin.errors import RobinError
from robin.store.all_partitions import noting_missing
from robin.store.durability import levels_of
from robin.store.redis.sharding import HASH_TAG_ADVICE
from robin.store.redis.topology import ShardingProxy
from robin.store.server_info import read_hello, read_info
from robin.system.cgroup_memory import read_cgroup_memory
from robin.system.subprocesses import resident_mb

Report: TypeAlias = dict[str, list[Finding]]
"""The findings of each check, by its name."""

Check: TypeAlias = Callable[[], Iterable[Finding]]


def examine(deployment: Deployment) -> Report:
    """Make every check. If Redis can't be reached, those that need it are left out."""
    memory = partial(check_memory, deployment.app.config, read_cgroup_memory(), resident_mb(os.getpid()))
    return {
        **_run({"app": partial(check_app, deployment), "fork": partial(check_fork, deployment), "memory": memory}),
        **_examine_redis(deployment),
        **_other_shards(deployment.app),
    }


def _examine_redis(deployment: Deployment) -> Report:
    app, celery = deployment.app, deployment.celery
    try:
        store = internals(app).store()
        store.topology.connect().close()
        info = {**read_hello(store), **read_info(store)}
    except ShardingProxy as error:
        return {"sharding": [fault(str(error).removesuffix(HASH_TAG_ADVICE).strip(), HASH_TAG_ADVICE)]}
    except RobinError as error:
        return {"connection": [connection_checks.failure_to_connect(error)]}
    durability = levels_of(app.config.push_durability)
    with noting_missing():  # the check of the nodes reports them
        infos = read_infos(store) if store.is_partitioned else {"": info}
        checks: dict[str, Check] = {
            "connection": partial(server_checks.check_version, info, str(store.topology.address)),
            "tls": partial(connection_checks.check_tls, store),
            "sharding": partial(connection_checks.check_sharding, store),
            "commands": partial(connection_checks.check_commands, store),
            **({"celery": partial(check_celery, store, celery)} if celery else {}),
            "round_trip": partial(connection_checks.check_round_trip, store),
            **({"nodes": partial(node_checks.check_nodes, app.nodes)} if store.is_partitioned else {}),
            "eviction": partial(node_checks.in_each, infos, server_checks.check_eviction),
            "capacity": partial(node_checks.in_each, infos, server_checks.check_capacity),
            "persistence": partial(
                node_checks.in_each, infos, partial(server_checks.check_persistence, durability=durability)
            ),
            "replicas": partial(
                node_checks.in_each, infos, partial(server_checks.check_replicas, durability=durability)
            ),
            "queues": partial(work_checks.check_queues, deployment),
            "jobs": partial(work_checks.check_jobs, deployment),
            "versions": partial(work_checks.check_versions, deployment),
        }
        return _run(checks)


def _run(checks: Mapping[str, Check]) -> Report:
    """A check that Redis refuses is a fault, since a server reads the same things. The other checks go on."""
    report: Report = {}
    for name, check in checks.items():
        try:
            report[name] = list(check())
        except RobinError as error:
            report[name] = [fault(str(error), "Fix any fault above, and run this again.")]
    return report


def _other_shards(app: Robin) -> Report:
    if not (names := [name for name in internals(app).client.stores.names() if name != app.config.shard]):
        return {}
    return {"shards": [skipped(f"The app has other shards: {', '.join(names)}.", "Check each with --shard NAME.")]}
