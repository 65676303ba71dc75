"""Reads the records that heartbeats leave in Redis, whether Robin or Sidekiq wrote them.

A value of the wrong kind is left out, so that one odd record never breaks a listing.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from robin.model.pool_messages import PoolStatus
from robin.model.queues import Selection, WeightedQueue
from robin.model.run import Progress
from robin.store.heartbeat import CAPSULES_BESIDE_SIDEKIQ

_MAX_NUMBER = 2.5e11  # as a time, this is near the last that `datetime` can hold


def is_number(value: object) -> bool:
    """Whether this is a plausible count, or time in seconds."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= _MAX_NUMBER


def _is_count(value: object) -> bool:
    return isinstance(value, int) and is_number(value)


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


_INFO_CHECKS: dict[str, Callable[[object], bool]] = {
    **dict.fromkeys(("hostname", "tag", "state", "version", "identity", "pool"), _is_text),
    **dict.fromkeys(("pid", "concurrency", "swarm", "child", "async_jobs"), _is_count),
    **dict.fromkeys(("started_at", "gil", "pools_changed_at", "heartbeat_interval"), is_number),
    **dict.fromkeys(("queues", "labels"), _is_list_of_text),
}


@dataclass(frozen=True, slots=True)
class CapsuleRecord:
    """One of a process's capsules."""

    name: str
    concurrency: int | str
    selection: Selection


def json_object(raw: bytes) -> dict[str, Any]:
    """Decode a JSON object. Anything else gives an empty one."""
    with suppress(ValueError):
        if isinstance(decoded := orjson.loads(raw), dict):
            return decoded
    return {}


def number(raw: bytes | None) -> float:
    """Decode a numeric field of a heartbeat's hash. Anything else gives 0."""
    with suppress(ValueError):
        if is_number(value := float(raw or 0)):
            return value
    return 0


def read_info(raw: bytes) -> dict[str, Any]:
    """Decode a heartbeat's `info`."""
    info = json_object(raw)
    if CAPSULES_BESIDE_SIDEKIQ in info:
        info["capsules"] = info.pop(CAPSULES_BESIDE_SIDEKIQ)
    return {
        name: value
        for name, value in info.items()
        if name not in _INFO_CHECKS or _INFO_CHECKS[name](value) or (name, value) in (("gil", None), ("swarm", None))
    }


def read_progress(stored: object) -> Progress | None:
    """The progress in a running job's record."""
    if not (isinstance(stored, dict) and stored):
        return None
    percent, message = stored.get("percent"), stored.get("message")
    return Progress(percent if is_number(percent) else None, message if _is_text(message) else None)


def read_capsules(info: dict[str, Any]) -> list[CapsuleRecord]:
    """The capsules in `info`. Robin writes a list, Sidekiq an object by name, and Sidekiq before 8.0.9 nothing."""
    stored = info.get("capsules", [])
    try:
        if isinstance(stored, dict):
            return [_sidekiq_capsule(name, capsule) for name, capsule in stored.items()]
        return [_robin_capsule(capsule) for capsule in stored]
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return []


def read_pools(info: dict[str, Any]) -> list[PoolStatus]:
    """The pools of the swarm that a child is in."""
    with suppress(LookupError, TypeError):
        return [pool for pool in map(PoolStatus.from_json, info["pools"]) if _is_plausible(pool)]
    return []


def read_standby(info: dict[str, Any]) -> list[Selection]:
    """The queues for whose jobs a service child has its swarm start a child."""
    with suppress(AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return [_checked(Selection.from_json(stored)) for stored in info["standby"]]
    return []


def _is_plausible(pool: PoolStatus) -> bool:
    return (
        _is_text(pool.name)
        and all(map(_is_count, (pool.count, pool.stopped, pool.minimum, pool.maximum)))
        and all(map(is_number, (pool.target_latency, pool.last_command_at)))
    )


def _robin_capsule(stored: dict[str, Any]) -> CapsuleRecord:
    threads = stored["concurrency"]
    selection = _checked(Selection.from_json(stored["selection"]))
    return CapsuleRecord(str(stored["name"]), threads if _is_count(threads) else str(threads), selection)


def _sidekiq_capsule(name: str, stored: dict[str, Any]) -> CapsuleRecord:
    """A weight of 0 means that the queues are in a strict order."""
    queues = tuple(WeightedQueue(queue, weight or None) for queue, weight in stored["weights"].items())
    if not queues:
        raise ValueError("To Robin, a capsule that lists no queue works them all.")
    return CapsuleRecord(name, int(stored["concurrency"]), _checked(Selection(queues)))


def _checked(selection: Selection) -> Selection:
    names = [*selection.excluded, *(queue.name for queue in selection.queues)]
    numbers = [selection.lowest, selection.highest, *(queue.weight or 0 for queue in selection.queues)]
    if not (_is_list_of_text(names) and all(isinstance(each, int) for each in numbers)):
        raise TypeError("A selection has a value of the wrong kind.")
    for other in selection.others:
        _checked(other)
    return selection
