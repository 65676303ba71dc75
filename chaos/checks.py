"""Compares the ledger with what is left in Redis. Each check yields what is wrong."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise

import redis

from chaos.ledger import ITEMS, Ledger, Run
from chaos.topologies import PREFIX

RESUME_WITHIN = 5.0
_UNACKNOWLEDGED_FOR = 2.0  # a run that ended this long before its process was struck may not have been recorded
_OWNED = {"queues", "format", "dead", "dead_sets", "cron", "cron_ticks", "batches", "batch_expiries"}
_OWNED |= {"stat:processed", "stat:failed", "queue:callbacks", "queue:ticks"}
_NEVER_LEFT = ("inflight:", "unique:", "batch_jobs:", "batch_others:")


def problems(ledger: Ledger, runs: Mapping[str, list[Run]], client: redis.Redis) -> list[str]:
    dead = {json.loads(job)["args"][0] for job in client.zrange(f"{PREFIX}dead", 0, -1)}
    callbacks, ticks = (
        list(map(json.loads, client.lrange(f"{PREFIX}queue:{q}", 0, -1))) for q in ("callbacks", "ticks")
    )
    return [
        *_lost(ledger, runs, dead),
        *_extra(ledger, runs),
        *_callbacks(ledger, callbacks),
        *_ticks(ticks),
        *leftovers(client),
        *(f"slow: workers took {pause:.1f} s to resume" for pause in ledger.pauses if pause > RESUME_WITHIN),
    ]


def leftovers(client: redis.Redis) -> Iterator[str]:
    for key in client.scan_iter(count=1000):
        name = key.decode().removeprefix(PREFIX)
        if name.startswith(_NEVER_LEFT) or (name not in _OWNED and client.ttl(key) == -1):
            yield f"left over: the key {name}"


def _lost(ledger: Ledger, runs: Mapping[str, list[Run]], dead: set[int]) -> Iterator[str]:
    for number, kind in ledger.accepted.items():
        labels = [f"{number}.{item}" for item in range(ITEMS)] if kind == "iterable" else [str(number)]
        if number not in dead and not all(label in runs for label in labels):
            yield f"lost: the {kind} job {number}"


def _extra(ledger: Ledger, runs: Mapping[str, list[Run]]) -> Iterator[str]:
    def struck(run: Run) -> bool:
        return any(
            run.pid in fault.victims and fault.began - _UNACKNOWLEDGED_FOR <= run.at <= fault.ended + 1
            for fault in ledger.faults
        )

    for label, each in runs.items():
        number = int(label.partition(".")[0])
        if (kind := ledger.accepted.get(number) or ledger.in_doubt.get(number)) is None:
            yield f"extra: job {label} ran, though its push was refused or held back"
        elif len(each) > 1 and sum(not struck(run) for run in each) > 1:
            near = [fault.name for fault in ledger.faults if fault.began - 2 <= each[0].at <= fault.ended + 2]
            yield f"extra: the {kind} job {label} ran as {each}, around {near}, which does not explain it"


def _callbacks(ledger: Ledger, jobs: list[dict]) -> Iterator[str]:
    enqueued = Counter((job["batch_status"]["bid"], job["callback"]) for job in jobs)
    allowed = {"closed": [(1, 1)], "in doubt": [(1, 1), (0, 1)], "broken": [(0, 1), (0, 0)]}
    for bid, state in ledger.batches.items():
        if (counts := (enqueued[bid, "success"], enqueued[bid, "complete"])) not in allowed[state]:
            yield f"callback: the {state} batch {bid} had {counts[0]} of success and {counts[1]} of complete"


def _ticks(jobs: list[dict]) -> Iterator[str]:
    if not jobs:
        yield "tick: there was none"
    for earlier, later in pairwise(sorted(job["tick_at"] for job in jobs)):
        if earlier == later:
            yield f"tick: {later} was enqueued twice"
    yield from (f"tick: {job['tick_at']} was early" for job in jobs if job["created_at"] < job["tick_at"])
