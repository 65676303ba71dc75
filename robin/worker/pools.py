"""Works out which queues each of a swarm's pools works, and what one child needs to know of that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from robin.config import Config, pools
from robin.config.capsules import CapsuleSettings
from robin.errors import ConfigError
from robin.model.pool_messages import SwarmView
from robin.model.pools import SERVICE_POOL
from robin.model.queues import Selection
from robin.model.text import quoted
from robin.worker import startup_checks
from robin.worker.app_parts import AppParts


@dataclass(frozen=True, slots=True)
class Membership:
    """A child's place in its swarm.

    Attributes:
        pool: The name of its pool, or `SERVICE_POOL` for the service child.
        capsules: The capsules of every pool, as `capsules_by_pool` returns them.
        view: What its master knew at the fork.
        report_soon: Called when it has something to tell its master.
    """

    pool: str
    capsules: Mapping[str, Sequence[CapsuleSettings]]
    view: SwarmView
    report_soon: Callable[[], object]

    @property
    def own_capsules(self) -> Sequence[CapsuleSettings]:
        """The capsules that this child runs."""
        return () if self.pool == SERVICE_POOL else self.capsules[self.pool]


def configs_by_pool(config: Config) -> dict[str, Config]:
    """A copy of the settings for each pool, even those that this swarm does not run."""
    configs = {}
    for pool in pools.resolve(vars(config)):
        configs[pool.name] = config.copy()
        configs[pool.name].pin(pool.own)
    return configs


def capsules_by_pool(app: AppParts, configs: Mapping[str, Config]) -> dict[str, list[CapsuleSettings]]:
    """Each pool's capsules. As between capsules, a queue goes to the pools that name it most specifically.

    Raises `ConfigError` if a pool's settings contradict each other.
    """
    alone = {name: _capsules_of(app, name, config) for name, config in configs.items()}
    rivals = {name: [replace(each.selection, others=()) for each in capsules] for name, capsules in alone.items()}
    return {
        name: [
            _with_rivals(capsule, [rival for other in rivals if other != name for rival in rivals[other]])
            for capsule in capsules
        ]
        for name, capsules in alone.items()
    }


def takes(capsules: Sequence[CapsuleSettings], queue: str, priority: int = 0) -> bool:
    """Whether one of these capsules works that queue and priority."""
    return any(capsule.selection.match_index(queue, priority) is not None for capsule in capsules)


def _capsules_of(app: AppParts, name: str, config: Config) -> list[CapsuleSettings]:
    try:
        return startup_checks.capsules_of(app, config)
    except ConfigError as error:
        raise (ConfigError(f"In pool {quoted(name)}: {error}") if config.pools else error) from None


def _with_rivals(capsule: CapsuleSettings, rivals: Sequence[Selection]) -> CapsuleSettings:
    return replace(capsule, selection=replace(capsule.selection, others=(*capsule.selection.others, *rivals)))
