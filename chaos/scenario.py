"""What a seed chooses besides its faults: the swarms' settings, and whether their log is read."""

import dataclasses
import random
from dataclasses import dataclass, field
from typing import Any

import robin
from chaos.kinds import KINDS, ROUGH

HOSTS = 2
CHILDREN_PER_HOST = 2
TIMING = {
    "heartbeat_interval": 0.3,
    "heartbeat_ttl": 3,
    "leader_ttl": 2,
    "orphan_check_interval": 2,
    "checkpoint_interval": 0.1,
    "connect_timeout": 1,
    "read_timeout": 2,
    "write_timeout": 2,
}
_LOG_LOOP_TIMEOUT = 0.2
# Every pool works the same queues, and changes its size far more readily than a real one should.
_EAGER = {"target_latency": 0.3, "shrink_after": 0.2}
# The rough jobs that would hold up an isolated child for too long stay in the other pools.
_ISOLATED_KINDS = {kind for kind in ROUGH if not kind.endswith(("long", "slow_resource"))}
_POOLS = (
    {"elastic": {"count": "0-3", **_EAGER}},
    {"steady": {"count": 1}, "elastic": {"count": "0-2", **_EAGER}},
    {"elastic": {"count": "1-3", **_EAGER}},
)


@dataclass(frozen=True, slots=True)
class Scenario:
    """The default is the gentle scenario: well-behaved jobs, and children with no limits."""

    rough: bool = False
    settings: dict[str, Any] = field(default_factory=lambda: {"shutdown_timeout": 15, "max_recoveries": 20})
    job_timeout: float = 1.0
    stalled_log: bool = False

    def job_options(self, kind: str) -> dict[str, Any]:
        """The options that the app defines this kind of job with, and that the load pushes it with."""
        options: dict[str, Any] = {"retry": KINDS[kind].retry}
        if KINDS[kind].has_timeout:
            options["timeout"] = _LOG_LOOP_TIMEOUT if kind.endswith("log_loop") else self.job_timeout
        capsules = self.settings.get("capsules", {})
        if self.isolates(kind):
            options["queue"] = "isolated"
        elif "async" in capsules and kind.startswith("async"):
            options["queue"] = "async"
        elif "rough" in capsules and kind in ROUGH:
            options["queue"] = "rough"
        return options

    def isolates(self, kind: str) -> bool:
        """Whether this kind of job goes to an isolated pool."""
        return "isolated" in self.settings.get("pools", ()) and kind in _ISOLATED_KINDS

    @property
    def has_fresh_processes(self) -> bool:
        """Whether each job of the isolated pool gets a process of its own."""
        return self.settings.get("pools", {}).get("isolated", {}).get("max_jobs_per_child") == 1

    def __str__(self) -> str:
        shown = {**self.settings, "job_timeout": self.job_timeout, "stalled_log": self.stalled_log}
        if pools := shown.get("pools"):
            shown["pools"] = ",".join(f"{name}:{pool['count']}" for name, pool in pools.items())
        if capsules := shown.get("capsules"):
            shown["capsules"] = ",".join(capsules)
        return " ".join(f"{name}={value}" for name, value in shown.items()) if self.rough else "gentle"


def choose(seed: int, jobs_per_second: float) -> Scenario:
    """Choose a rough scenario in which every guarantee should hold.

    Settings that the imported Robin lacks are left out, which does not change the other choices.
    """
    pick = random.Random(f"scenario {seed}").choice
    jobs_per_child_second = max(50, round(jobs_per_second / HOSTS / CHILDREN_PER_HOST))
    capsules = {name: {"queues": [name], "concurrency": 4} for name in pick([(), (), ["rough"], ["rough", "async"]])}
    settings = {
        "concurrency": pick([3, 10, 25, "4-12"]),
        "async_concurrency": pick([20, 100]),
        "capsules": capsules or None,
        "max_jobs_per_child": pick([None, 2 * jobs_per_child_second, 6 * jobs_per_child_second]),
        "memory_limit_mb": pick([None, 120, 160]),
        "shutdown_timeout": pick([3, 15]),
        "timeout_grace": pick([0.5, 2]),
        # Never shorter than a long job, which recycling could then interrupt for ever, as the setting asks.
        "drain_timeout": pick([None, 20, "none"]),
        "max_draining": pick([None, 1, 3]),
        "max_recoveries": pick([2, 3]),
    }
    settings["pools"] = random.Random(f"pools {seed}").choice([None, None, None, *_POOLS])
    settings |= _choose_isolation(seed, settings["pools"])
    known = {setting.name for setting in dataclasses.fields(robin.Config)}
    return Scenario(
        rough=True,
        settings={name: value for name, value in settings.items() if value is not None and name in known},
        job_timeout=pick([1.0, 1.25]),
        stalled_log=pick([False, False, True]),
    )


def _choose_isolation(seed: int, pools: dict[str, Any] | None) -> dict[str, Any]:
    """The settings for an isolated pool beside the others, for children that import the app, or for neither."""
    pool = {"count": 1, "isolated": True, "queues": ["isolated"]}
    others = pools or {"steady": {"count": CHILDREN_PER_HOST}}
    return [
        {},
        {},
        {"pools": {**others, "isolated": pool}},
        {},
        {"pools": {**others, "isolated": {**pool, "max_jobs_per_child": 1}}},
        {},
        {"pools": {**others, "isolated": pool}, "preload": False},
    ][seed % 7]
