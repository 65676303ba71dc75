"""What every app loads of the features: their keys and scripts, and those that take part in a push.

`all_features.py` has the rest.
"""

from robin.config import Config
from robin.features.batches import redis_keys as batches
from robin.features.batches.feature import BatchesFeature
from robin.features.celery_beat import redis_keys as celery_beat
from robin.features.celery_nodes import redis_keys as celery_nodes
from robin.features.celery_tasks import redis_keys as celery_tasks
from robin.features.cron import redis_keys as cron
from robin.features.encryption.feature import EncryptionFeature
from robin.features.groups import redis_keys as groups
from robin.features.groups.feature import GroupsFeature
from robin.features.history import redis_keys as history
from robin.features.history.events import redis_keys as events
from robin.features.idempotency import redis_keys as idempotency
from robin.features.idempotency.feature import IdempotencyFeature
from robin.features.iterable import redis_keys as iterable
from robin.features.limiters import redis_keys as limiters
from robin.features.outbox import redis_keys as outbox
from robin.features.profiling import redis_keys as profiling
from robin.features.results import storage as results
from robin.features.results.feature import ResultsFeature
from robin.features.unique import storage as unique
from robin.features.unique.feature import UniqueFeature
from robin.features.workflows import redis_keys as workflows
from robin.jobs.feature import Feature

# Lua hooks run in this order. Batches come before uniqueness, so that a debounced job has joined its batch before
# the job that it replaces leaves it. Otherwise the batch could complete in between. Idempotency is first, so
# that a repeated push has no other effect. Workflows are last, since they may enqueue a job again as it ends.
LUA_FOLDERS = (
    idempotency.LUA,
    history.LUA,
    batches.LUA,
    unique.LUA,
    results.LUA,
    cron.LUA,
    celery_beat.LUA,
    celery_nodes.LUA,
    limiters.LUA,
    celery_tasks.LUA,
    iterable.LUA,
    profiling.LUA,
    outbox.LUA,
    events.LUA,
    groups.LUA,
    workflows.LUA,
)


def make_push_features(config: Config, groups_feature: GroupsFeature) -> list[Feature]:
    """Return the features that take part in a push, in the order that they have in `all_features.py`."""
    return [
        EncryptionFeature(config),
        IdempotencyFeature(config),
        BatchesFeature(),
        ResultsFeature(),
        groups_feature,
        UniqueFeature(config),
    ]
