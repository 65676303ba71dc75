"""Every feature, for a server and the data API. A process that only pushes never imports this.

A new feature adds a line here, and one to `LUA_FOLDERS` in `features.py`.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from robin.client.registry import Registry
from robin.config import Config
from robin.features.batches.feature import BatchesFeature
from robin.features.celery_beat.feature import CeleryBeatFeature
from robin.features.cron.feature import CronFeature
from robin.features.encryption.feature import EncryptionFeature
from robin.features.groups.feature import GroupsFeature
from robin.features.history.events.feature import EventsFeature
from robin.features.history.feature import HistoryFeature
from robin.features.idempotency.feature import IdempotencyFeature
from robin.features.iterable.feature import IterableFeature
from robin.features.limiters.feature import LimitersFeature
from robin.features.outbox.feature import OutboxFeature
from robin.features.profiling.feature import ProfilingFeature
from robin.features.results.feature import ResultsFeature
from robin.features.unique.feature import UniqueFeature
from robin.features.workflows.feature import WorkflowsFeature
from robin.jobs.feature import Feature
from robin.jobs.typed.feature import TypedArgumentsFeature
from robin.store.shards import Stores

if TYPE_CHECKING:
    from robin.features.cron.table import CronTable
    from robin.features.outbox.table import OutboxTable


def make_features(
    config: Config,
    cron_table: "Callable[[], CronTable]",
    outbox_tables: "Mapping[str, OutboxTable]",
    stores: Stores,
    groups_feature: GroupsFeature,
    registry: Registry,
) -> list[Feature]:
    """Return an app's features, in the order of their steps before a run.

    Encryption is first, so that the others see readable arguments, both before a run and at a push. Uniqueness is
    last, so that its lock changes only for a job that will really start. Groups come before limiters, which
    would otherwise be the last to see an `OverLimit`.
    """
    return [
        EncryptionFeature(config),
        IdempotencyFeature(config),
        TypedArgumentsFeature(),
        WorkflowsFeature(registry),
        IterableFeature(),
        BatchesFeature(),
        ResultsFeature(),
        groups_feature,
        LimitersFeature(),
        CronFeature(cron_table),
        CeleryBeatFeature(),
        ProfilingFeature(),
        OutboxFeature(outbox_tables, stores),
        EventsFeature(),
        HistoryFeature(),
        UniqueFeature(config),
    ]
