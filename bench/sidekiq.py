"""Robin against Sidekiq."""

import json
import time
from statistics import median

from bench import table
from bench.rig import ROBIN, SIDEKIQ, Rig
from bench.throughput import fill_and_drain

_PREFIXES = {ROBIN: "robin:", SIDEKIQ: ""}
_DUE = 100_000


def run(rig: Rig, rounds: int) -> None:
    def size(system: str) -> int:
        return 200_000 if system == ROBIN else 20_000

    measures = {
        "No-op jobs drained, /s": (10, lambda each: fill_and_drain(rig, each, size(each))[0]),
        "The same, Redis 1 ms away": (
            10,
            lambda each: fill_and_drain(rig, each, size(each) // 2, BENCH_URL=rig.distant_url)[0],
        ),
        "The same, by two processes": (4.8, lambda each: _several(rig, each, 3 * size(each))),
        f"{_DUE:,} due jobs moved to their queue, /s": (60, lambda each: _moving(rig, each, "schedule")),
        "Failing jobs recorded, /s": (10, lambda each: _failing(rig, each, size(each) // 4)),
        f"{_DUE:,} retries requeued, /s": (28, lambda each: _moving(rig, each, "retry")),
    }
    rows = {}
    for name, (target, measure) in measures.items() if SIDEKIQ in rig.systems else ():
        own, peer = zip(*((measure(ROBIN), measure(SIDEKIQ)) for _ in range(rounds)), strict=True)
        rows[name] = {ROBIN: table.figure(own), SIDEKIQ: table.figure(peer)}
        rows[name] |= table.against(median(own) / median(peer), target)
    table.show("Against Sidekiq", rows, [ROBIN, SIDEKIQ, "Ratio", "Target"])


def _several(rig: Rig, system: str, count: int) -> float:
    app = rig.app(system)
    getattr(app, "push_bulk", app.push_noops)(count)
    with rig.worker(app.FOUR.replace(" 4", " 2")) as worker:
        worker.expect(lambda: len(worker.reports("start")) == 2)
        return rig.pace(worker, lambda: rig.redis.llen(f"{_PREFIXES[system]}queue:default"))


def _failing(rig: Rig, system: str, count: int) -> float:
    rig.app(system).push_failing(count)
    with rig.worker(rig.app(system).ONE, ROBIN_LOG_LEVEL="critical") as worker:
        return rig.pace(worker, lambda: count - rig.redis.zcard(f"{_PREFIXES[system]}retry"))


def _moving(rig: Rig, system: str, name: str) -> float:
    """Nothing works the queue, so that only the move is timed."""
    now, key = time.time() - 60, _PREFIXES[system] + name
    stamp = int(now * 1000) if system == ROBIN else now
    job = {"class": "Noop", "args": [0], "queue": "due", "jid": "", "retry": True, "created_at": stamp}
    if name == "retry":
        error = {"error_class": "ValueError", "error_message": "It failed.", "retry_count": 0}
        job |= {"enqueued_at": stamp, **error, "failed_at": stamp}
    for start in range(0, _DUE, 1000):
        jobs = {n: json.dumps({**job, "jid": f"{n:024x}"}, separators=(",", ":")) for n in range(start, start + 1000)}
        rig.redis.zadd(key, {each: now + number / _DUE for number, each in jobs.items()})
    with rig.worker(f"{rig.app(ROBIN).ONE} -q default" if system == ROBIN else rig.app(system).SCHEDULER) as worker:
        rate = rig.pace(worker, lambda: rig.redis.zcard(key))
        worker.expect(lambda: rig.redis.llen(f"{_PREFIXES[system]}queue:due") == _DUE)
        return rate
