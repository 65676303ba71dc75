"""The state of Celery's rate limits, and the record that a task which must not run twice has started."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from robin.features.celery_tasks.redis_keys import TaskKey
from robin.store.store import Store

Progress: TypeAlias = Literal["started", "succeeded"]


_KEEP_SECONDS: dict[Progress, int] = {"started": 7 * 86_400, "succeeded": 86_400}


class Turn(NamedTuple):
    """A task's turn is `wait` seconds away. If it is `granted`, the task starts then, and otherwise it asks again."""

    granted: bool
    wait: float


def take_turn(store: Store, limit: str, interval: float, *, has_waited: bool) -> Turn:
    """Ask to start a task that may start once in each `interval`. `has_waited` says that it was given a turn before."""
    granted, wait = store.run("celery_rate", [limit, interval, int(has_waited)])
    return Turn(bool(granted), float(wait))


def record_progress(store: Store, run_id: str, progress: Progress) -> str | None:
    """Record that a run has started or succeeded, and return what had been recorded of it before, if anything."""
    earlier = store.run("celery_once", [run_id, progress, _KEEP_SECONDS[progress]])
    return earlier.decode() if earlier else None


def read_progress(store: Store, run_ids: Sequence[str]) -> list[str | None]:
    """Return what has been recorded of each run, if anything."""
    prefix = store.keys.of(TaskKey.celery_once)
    found = store.read([("MGET", *(prefix + run_id.encode() for run_id in run_ids))])[0] if run_ids else []
    return [each.decode() if each else None for each in found]
