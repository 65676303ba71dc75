"""Compares the ledger with what is left in Redis. Each check yields what is wrong, after the problem's name."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from itertools import pairwise
from typing import Any, NamedTuple

from chaos import groups
from chaos.excuses import Excuses, number_of
from chaos.kinds import BATCH_EVENTS, ITEMS, KINDS, expected_error
from chaos.ledger import Event, Ledger
from chaos.scenario import Scenario
from chaos.stored import Key, Stored

RESUME_WITHIN = 5.0
END_WITHIN = 90.0
MAX_RESTARTS = 15
"""How often a job may start again besides its retries, however good the reasons."""
WORKED_KEYS = (
    "queue:default",
    "queue:rough",
    "queue:async",
    "queue:isolated",
    "lane:",
    "group_waiting:",
    "inflight:",
    "schedule",
    "retry",
)
"""The beginnings of the keys that hold jobs which have not ended."""
_OWNED = {"queues", "lanes", "format", "dead", "dead_sets", "cron", "cron_ticks", "batches", "batch_expiries"}
_OWNED |= {"batch_settling", "cancelled_at", "workflow_totals", "workflow_expiries", "queue:workflow_callbacks"}
_OWNED |= {f"workflows:{state}" for state in ("succeeded", "failed", "cancelled")}
_OWNED |= {"stat:processed", "stat:failed", "queue:callbacks", "queue:ticks"}
_OWNED |= {"cron_saved", "cron_saved_calls", "cron_saved_names", "cron_saved_ticks", "cron_saved_due"}
_OWNED |= {"events_totals"}
_OWNED |= {"history_limits"}
_OWNED |= {"groups", "screened"}
_OWNED |= {"partitions"}
_NEVER_LEFT = ("inflight:", "unique:", "batch_jobs:", "batch_others:", "group_keys:", "group_counts")


class Death(NamedTuple):
    error: str
    at: float


def problems(ledger: Ledger, scenario: Scenario, stored: Stored) -> list[str]:
    return [
        *job_problems(ledger, scenario, _read_dead(stored), _read_waiting(stored)),
        *_callbacks(ledger, stored.queued("callbacks")),
        *_ticks(stored.queued("ticks")),
        *leftovers(stored),
        *slow_returns(ledger),
    ]


def slow_returns(ledger: Ledger) -> list[str]:
    return [f"slow: workers took {pause:.1f} s to resume" for pause in ledger.pauses if pause > RESUME_WITHIN]


def job_problems(ledger: Ledger, scenario: Scenario, dead: Mapping[int, Death], waiting: Set[int]) -> list[str]:
    """The checks of what became of each job. `waiting` has those that are still queued, scheduled or in flight."""
    excuses = Excuses(ledger, scenario)
    starts = defaultdict(list)
    for start in ledger.events["start"]:
        starts[start.subject].append(start)
    return [
        *_endings(ledger, dead, waiting),
        *_extra(ledger, excuses),
        *_restarts(ledger, starts, excuses),
        *_deaths(ledger, dead, starts, excuses),
        *_isolation(ledger),
        *_company(ledger, scenario),
        *groups.problems(ledger, excuses),
    ]


def leftovers(stored: Stored) -> Iterator[str]:
    for client, key, name in stored.matching():
        if name.startswith(_NEVER_LEFT) or (name not in _OWNED and client.ttl(key) == -1):
            yield f"left over: the key {key.decode()}"


def keys_with_jobs(stored: Stored) -> list[Key]:
    return [each for each in stored.matching() if each.name.startswith(WORKED_KEYS)]


def cause_of_death(job: Mapping[str, Any]) -> str:
    """The name of the error that a dead job died of.

    A recovery stores no error, so a poison job is one that was recovered and still had attempts left.
    """
    failures = job.get("retry_count", -1) + 1
    if "recovered_at" in job and failures <= job["retry"]:
        return "robin.PoisonJob"
    return job.get("error_class", "no error")


def _read_dead(stored: Stored) -> dict[int, Death]:
    clock_offset = time.time() - time.monotonic()
    entries = stored.dead()
    return {job["args"][0]: Death(cause_of_death(job), at - clock_offset) for job, at in entries if _is_numbered(job)}


def _read_waiting(stored: Stored) -> set[int]:
    readers = {
        b"list": lambda client, key: client.lrange(key, 0, -1),
        b"zset": lambda client, key: client.zrange(key, 0, -1),
        b"hash": lambda client, key: client.hvals(key),
        b"none": lambda client, key: [],
    }
    jobs = (
        json.loads(job) for client, key, _ in keys_with_jobs(stored) for job in readers[client.type(key)](client, key)
    )
    return {job["args"][0] for job in jobs if _is_numbered(job)}


def _is_numbered(job: Mapping[str, Any]) -> bool:
    """A workflow's jobs have no number in the ledger. `workflows.py` checks them."""
    return "workflow_id" not in job


def _endings(ledger: Ledger, dead: Mapping[int, Death], waiting: Set[int]) -> Iterator[str]:
    """Every accepted job ran or died, in time."""
    for number, kind in ledger.accepted.items():
        labels = [f"{number}.{item}" for item in range(ITEMS)] if kind == "iterable" else [str(number)]
        if number in dead:
            ended_at = dead[number].at
        elif all(label in ledger.runs for label in labels):
            ended_at = max(ledger.runs[label][0].ended_at for label in labels)
        else:
            yield f"{'unfinished' if number in waiting else 'lost'}: the {kind} job {number}"
            continue
        if (seconds := ended_at - ledger.pushed_at[number]) > END_WITHIN:
            yield f"late: the {kind} job {number} ended {seconds:.0f} s after its push"


def _extra(ledger: Ledger, excuses: Excuses) -> Iterator[str]:
    """No job ran to its end more often than the lost processes explain."""
    for label, runs in ledger.runs.items():
        if (kind := ledger.kind_of(number_of(label))) is None:
            yield f"extra: job {label} ran, though its push was refused or held back"
        elif len(runs) > 1 and sum(not excuses.may_run_again(run) for run in runs) > 1:
            near = _faults_near(ledger, runs[0].ended_at)
            yield f"extra: the {kind} job {label} ran as {runs}, around {near}, which does not explain it"


def _restarts(ledger: Ledger, starts: Mapping[str, list[Event]], excuses: Excuses) -> Iterator[str]:
    """No job was started without end, or again without a reason."""
    failed_pushes = Counter(event.subject for event in ledger.events["failed_to_push"])
    for label, each in starts.items():
        if len(each) == 1 or (kind := ledger.kind_of(number_of(label))) is None:
            continue
        attempts = 1 + (failed_pushes[label] if kind.endswith("push") else KINDS[kind].retry)
        runs = ledger.runs.get(label, [])
        cut_short = [start for start in each if not any(run.began_with(start) for run in runs)]
        unexplained = sum(not excuses.may_start_again(start, kind) for start in cut_short)
        unexplained += any(not excuses.may_run_again(run) for run in runs)  # `_extra` reports a second one
        if len(each) > attempts + MAX_RESTARTS:
            yield f"endless: the {kind} job {label} was started {len(each)} times"
        elif unexplained > attempts:
            where = [(start.pid, start.at) for start in each]
            near = _faults_near(ledger, each[0].at)
            yield f"restarted: the {kind} job {label} started as {where}, around {near}, which does not explain it"


def _deaths(
    ledger: Ledger, dead: Mapping[int, Death], starts: Mapping[str, list[Event]], excuses: Excuses
) -> Iterator[str]:
    """The dead set has the jobs that are meant to die, each for its own reason, and no others."""
    for number, death in dead.items():
        if (kind := ledger.kind_of(number)) is None:
            yield f"extra: job {number} is dead, though its push was refused or held back"
        elif death.error != expected_error(kind, number):
            labels = [str(number), *(f"{number}.{item}" for item in range(ITEMS))]
            own = [start for label in labels for start in starts.get(label, ())]
            last = max(own, key=lambda start: start.at, default=None)
            excused = last is not None and excuses.may_die(last, kind, death.error)
            if not (excused or excuses.was_frozen_as_it_started(last, kind, death.error, death.at)):
                yield f"innocent: the {kind} job {number} is dead of {death.error}, after {len(own)} starts"
    for number, kind in ledger.accepted.items():
        if (error := expected_error(kind, number)) and number not in dead:
            yield f"not dead: the {kind} job {number} should have died of {error}"


def _isolation(ledger: Ledger) -> Iterator[str]:
    """No job left its context, a forked copy or a half-made resource to the others."""
    for event in ledger.events["saw_context"]:
        yield f"context: job {event.subject} saw another job's context variable, in process {event.pid}"
    for event in ledger.events["copy_survived"]:
        yield f"fork: the copy of the {ledger.kind_of(int(event.subject))} job {event.subject} did not exit"
    for (name, pid), count in Counter((event.subject, event.pid) for event in ledger.events["make_resource"]).items():
        if count > 1:
            yield f"resource: process {pid} began to make the {name} {count} times"


def _company(ledger: Ledger, scenario: Scenario) -> Iterator[str]:
    """In an isolated pool no job started while another ran in its process, nor after another if each has its own."""
    starts_by_pid = defaultdict(list)
    for start in ledger.events["start"]:
        if scenario.isolates(ledger.kind_of(number_of(start.subject)) or ""):
            starts_by_pid[start.pid].append(start)
    for pid, starts in starts_by_pid.items():
        startups = [each.at for each in ledger.events["startup"] if each.pid == pid]
        for earlier, later in pairwise(starts):
            if any(earlier.at < at < later.at for at in startups):
                continue  # a new process has been given the same pid
            runs = [run for run in ledger.runs.get(earlier.subject, ()) if run.began_with(earlier)]
            if scenario.has_fresh_processes or any(later.at < run.ended_at for run in runs):
                yield f"company: jobs {earlier.subject} and {later.subject} shared the isolated process {pid}"


def _faults_near(ledger: Ledger, moment: float) -> list[str]:
    return [fault.name for fault in ledger.faults if fault.started_at - 2 <= moment <= fault.ended_at + 2]


def _callbacks(ledger: Ledger, jobs: list[dict]) -> Iterator[str]:
    enqueued = Counter((job["batch_status"]["bid"], job["callback"]) for job in jobs)
    allowed = {"closed": [(1, 1)], "in doubt": [(1, 1), (0, 1)], "broken": [(0, 1), (0, 0)]}
    for bid, state in ledger.batches.items():
        if (counts := (enqueued[bid, "success"], enqueued[bid, "complete"])) not in allowed[state]:
            yield f"callback: the {state} batch {bid} had {counts[0]} of success and {counts[1]} of complete"
        if "settled" in BATCH_EVENTS and enqueued[bid, "settled"] != counts[1]:
            yield f"callback: the {state} batch {bid} had {counts[1]} of complete, and not as many of settled"


def _ticks(jobs: list[dict]) -> Iterator[str]:
    for entry in ("tick", "saved"):
        if not (ticks := sorted(job["tick_at"] for job in jobs if job["cron"] == entry)):
            yield f"tick: the entry {entry} had none"
        for earlier, later in pairwise(ticks):
            if earlier == later:
                yield f"tick: the entry {entry} enqueued {later} twice"
    yield from (f"tick: {job['tick_at']} was early" for job in jobs if job["created_at"] < job["tick_at"])
