"""Does a Redis task for a swarm's master: acts for a child that is silent, or puts back the jobs of one that exited.

This module must keep its path. A running master starts it by name, even after Robin has been upgraded on disk.
"""

import logging
import math
import os
import sys
import time
from bisect import bisect_right
from collections.abc import Callable, Container, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import orjson

# A store loads these on demand. In a fork of a master that has no app, that could be after a deploy has replaced them.
import robin.store.other_partitions
import robin.store.redis.tls  # noqa: F401
from robin.app import Robin, internals
from robin.app.features import LUA_FOLDERS
from robin.cli.loading import load_app
from robin.config import loading
from robin.errors import CorruptJob, StoreError
from robin.logs import log
from robin.model import interruptions, payload
from robin.model.text import printable, quoted
from robin.model.wording import counted
from robin.store import heartbeat
from robin.store.inflight import InFlight, numbers_of, slot_of
from robin.store.redis.connection import Connection
from robin.store.redis.settings import StoreSettings
from robin.store.store import Store
from robin.store.transitions import Transition
from robin.supervisor.loaded_app import BootError
from robin.supervisor.protocol import JsonObject
from robin.supervisor.redis_tasks import (
    EXTEND_HEARTBEAT,
    RECOVER_AFTER_CRASH,
    RECOVER_AFTER_MEMORY_LIMIT,
    RECOVER_AFTER_STOP,
    RedisTask,
)
from robin.system.job_marks import NumberRange

T = TypeVar("T")

_RETRY_SECONDS = 0.25
_REASONS: dict[str, heartbeat.RecoveryReason] = {
    RECOVER_AFTER_CRASH: "died",
    RECOVER_AFTER_MEMORY_LIMIT: "over_memory_limit",
    RECOVER_AFTER_STOP: "stopped",
}


@dataclass(frozen=True, slots=True)
class ChildIdentity:
    """What a task needs to act for a child. Another release may read it, so its JSON names keep their spelling."""

    process_identity: str  # the name under which the child is registered in Redis
    heartbeat_ttl: float
    store_settings: StoreSettings
    app_settings: JsonObject | None = None  # `app` and `shard`, if logging in needs the app's `credential_provider`

    def to_json(self) -> JsonObject:
        sent = {"identity": self.process_identity, "ttl": self.heartbeat_ttl, "store": self.store_settings.to_json()}
        return sent | ({"app": self.app_settings} if self.app_settings else {})

    @classmethod
    def of(cls, app: Robin, process_identity: str, store_settings: StoreSettings) -> "ChildIdentity":
        needs_app = store_settings.credential_provider is not None
        app_settings = {"app": internals(app).import_target, "shard": app.config.shard} if needs_app else None
        return cls(process_identity, app.config.heartbeat_ttl, store_settings, app_settings)

    @classmethod
    def from_json(cls, sent: JsonObject) -> "ChildIdentity":
        return cls(sent["identity"], sent["ttl"], StoreSettings.of(sent["store"]), sent.get("app"))


@dataclass(frozen=True, slots=True)
class _WhatRan:
    """What a child that has exited had started, of the jobs that it held in all the partitions."""

    any_job: bool
    only_job: bytes | None  # its in-flight id, if just one job is known to have been running


def run_redis_task(task: RedisTask) -> None:
    """Run one task. One that moves jobs is retried while Redis is unreachable, and a mere heartbeat is not.

    It uses only what the child sent, and not the app. By now the master may have imported a different app, or none.
    The exception is a `credential_provider`, as no password that the child could send would stay valid.
    """
    child, master_pid = ChildIdentity.from_json(task.child_identity), os.getppid()
    try:
        store = Store(_settings_with_provider(child), LUA_FOLDERS)
    except BootError as error:
        log(logging.ERROR, f"Can't act for {child.process_identity} without the app's credential_provider. {error}")
        return
    give_up_at = time.monotonic() + child.heartbeat_ttl  # by then the heartbeat has expired, and the leader takes over
    remaining = set(store.partitions)
    while True:
        with suppress(StoreError):
            remaining -= _attempt(store, remaining, child, task)
        moves_jobs = task.kind != EXTEND_HEARTBEAT or task.unstarted
        if not (remaining and moves_jobs) or time.monotonic() >= give_up_at or os.getppid() != master_pid:
            return
        time.sleep(_RETRY_SECONDS)


def _attempt(store: Store, partitions: Set[Store], child: ChildIdentity, task: RedisTask) -> set[Store]:
    """Do the task in these partitions, and return those in which it is done."""

    def in_each(act: Callable[[Store, Connection], T], among: Container[Store]) -> dict[Store, T | None]:
        readings = store.partitions.read_each(
            lambda each: each.on_pooled_connection(partial(act, each)) if each in among else None
        )
        return {each: value for each, value in readings.values.items() if each in among}

    if task.kind == EXTEND_HEARTBEAT:
        return set(in_each(lambda each, link: _act_for_silent_child(each, link, child, task), partitions))
    held = in_each(lambda each, link: InFlight(each, link, child.process_identity, 0).ids_of_process(), partitions)
    unfinished, succeeded = _split([each for ids in held.values() for each in ids or ()], task.succeeded)
    started, _ = _split(unfinished, task.unstarted)
    if task.failed_tries:  # an earlier try may have moved jobs that had started, so those left here prove nothing
        ran = _WhatRan(any_job=True, only_job=None)
    else:
        is_alone = len(started) == 1 and len(held) == len(store.partitions)
        ran = _WhatRan(any_job=bool(started or succeeded), only_job=started[0] if is_alone else None)
    return set(in_each(lambda each, link: _recover(each, link, child, task, ran), held))


def _settings_with_provider(child: ChildIdentity) -> StoreSettings:
    """In a fork of a master that has the app, loading it again imports nothing."""
    if not child.app_settings:
        return child.store_settings
    given = {name: value for name, value in child.app_settings.items() if value}
    app = load_app(loading.gather(given, server=True))
    provider = child.store_settings.credential_provider or internals(app).store().settings.credential_provider
    return replace(child.store_settings, credential_provider=provider)


def _act_for_silent_child(store: Store, link: Connection, child: ChildIdentity, task: RedisTask) -> None:
    """Extend its heartbeat, and put back the jobs that the master has forbidden it to start."""
    heartbeat.extend_heartbeat(store, link, child.process_identity, child.heartbeat_ttl)
    inflight = InFlight(store, link, child.process_identity, 0)
    if task.unstarted and (unstarted := _split(inflight.ids_of_process(), task.unstarted)[1]):
        inflight.fetch_and_ack((), [Transition(inflight_id, "unstarted") for inflight_id in unstarted])
        jobs = counted(len(unstarted), "waiting job")
        log(logging.INFO, f"Took back {jobs} from the silent process {child.process_identity}.")


def _recover(store: Store, link: Connection, child: ChildIdentity, task: RedisTask, ran: _WhatRan) -> None:
    """Put back one partition's jobs of a child that has exited."""
    inflight = InFlight(store, link, child.process_identity, 0)
    unfinished, succeeded = _split(inflight.ids_of_process(), task.succeeded)
    inflight.fetch_and_ack((), [Transition(inflight_id, "unreported") for inflight_id in succeeded])
    started, unstarted = _split(unfinished, task.unstarted)
    timed_out = task.overdue_tokens
    if ran.only_job and (slot := slot_of(ran.only_job).decode()) in task.doubtful_tokens:
        timed_out = [slot]  # no other job can have held it up
    if ran.only_job in started and task.kind != RECOVER_AFTER_STOP and not timed_out:
        _log_only_job(inflight.read(started[0]) or b"", child, task)
    interrupted = [each for each in started if slot_of(each).decode() not in timed_out] if task.replaced else []
    requeued = _count_interruptions(inflight, interrupted)
    # If no job had started, the fetch itself may have ended the process, as a huge job can. So none is spared.
    spared = [slot_of(inflight_id) for inflight_id in unstarted] if ran.any_job else []
    requeued += heartbeat.recover(store, link, child.process_identity, _REASONS[task.kind], timed_out, spared).requeued
    if requeued:
        jobs = counted(requeued, "job")
        log(logging.WARNING, f"Put back {jobs} of the process {child.process_identity}, which is gone.")


def _log_only_job(raw: bytes, child: ChildIdentity, task: RedisTask) -> None:
    with suppress(CorruptJob):
        job = payload.decode(raw)
        fate = "went over its memory limit" if task.kind == RECOVER_AFTER_MEMORY_LIMIT else "died"
        log(
            logging.ERROR,
            f"Job {quoted(job['class'])} jid={printable(str(job.get('jid')))} was the only one running when the "
            f"process {child.process_identity} {fate}.",
        )


def _split(inflight_ids: list[bytes], ranges: list[NumberRange]) -> tuple[list[bytes], list[bytes]]:
    """The in-flight ids whose numbers are outside these ranges, and those that are inside."""
    ranges = sorted(ranges)
    outside: list[bytes] = []
    inside: list[bytes] = []
    for inflight_id in inflight_ids:
        capsule, number = numbers_of(inflight_id)
        at = bisect_right(ranges, (capsule, number, math.inf))
        range_capsule, _, end = ranges[at - 1] if at else (0, 0, 0)
        (inside if range_capsule == capsule and number < end else outside).append(inflight_id)
    return outside, inside


def _count_interruptions(inflight: InFlight, inflight_ids: list[bytes]) -> int:
    """Put back the jobs that were in a blocking call when their child's time to drain ended. Returns how many."""
    transitions = []
    for inflight_id in inflight_ids:
        with suppress(CorruptJob):
            job = interruptions.with_one_more(inflight.read(inflight_id) or b"")
            transitions.append(Transition(inflight_id, "back", job=job))
    inflight.fetch_and_ack((), transitions)
    return len(transitions)


if __name__ == "__main__":
    run_redis_task(RedisTask.from_json(orjson.loads(sys.stdin.buffer.read())))
