"""How Robin's rate follows threads, cores and the backlog."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import orjson

from bench import table
from bench.rig import ROBIN, Rig

_NAP = 0.005
_SMALL, _LARGE, _TAKEN = 500_000, 5_000_000, 400_000
_SAME = 0.1


def run(rig: Rig, rounds: int) -> None:
    def row(figure: str, target: str, met: bool) -> dict[str, str]:
        return {ROBIN: figure, "Target": f"{target}, {table.verdict(met)}"}

    app, rows = rig.app(ROBIN), {}
    for threads, target in ((10, 0.95), (100, 0.9)):
        ideal = threads / _NAP
        command = f"{app.ONE} -c {threads}"
        pairs = [(_rate(rig, app.nap, _NAP, int(3 * ideal), command), _bare_rate(threads)) for _ in range(rounds)]
        rates, bare_rates = zip(*pairs, strict=True)
        share = median(rates) / ideal
        shown = f"{table.figure(rates)}, {share:.1%} of the ideal"
        rows[f"5 ms I/O jobs on {threads} threads, /s"] = row(shown, f"{target:.0%}", share >= target)
        shown = f"{table.figure(bare_rates)}, {median(bare_rates) / ideal:.1%} of the ideal"
        rows[f"The same on {threads} bare threads, with no Redis"] = {ROBIN: shown}
    swarms = [f"{app.FOUR} -n {count}" for count in (1, 2)]
    pairs = [[_rate(rig, app.compute, 50_000, 1500, swarm) for swarm in swarms] for _ in range(2 * rounds)]
    gains = [two / one for one, two in pairs]
    rows["CPU-bound jobs, `-n 2` against `-n 1`"] = row(table.figure(gains), "1.8", median(gains) >= 1.8)
    found = [(*_backlog(rig, _SMALL), *_backlog(rig, _LARGE)) for _ in range(rounds)]
    rate, memory, large_rate, large_memory = zip(*found, strict=True)
    for name, small, large, sign in (("Drained, /s", rate, large_rate, -1), ("Worker's MB", memory, large_memory, 1)):
        same = sign * (median(large) / median(small) - 1) <= _SAME
        shown = f"{table.figure(small)} and {table.figure(large)}"
        rows[f"{name}, with a backlog of {_SMALL:,} and of {_LARGE:,}"] = row(shown, f"within {_SAME:.0%}", same)
    table.show("Scaling", rows, [ROBIN, "Target"])


def _rate(rig: Rig, job: object, value: float, count: int, command: str) -> float:
    """Of the middle of the queue, when every process is at work."""
    job.perform_bulk([[value]] * count)
    with rig.worker(command) as worker:
        worker.expect(lambda: rig.redis.llen("robin:queue:default") < 0.9 * count)
        return rig.pace(worker, lambda: rig.redis.llen("robin:queue:default"), count // 20)


def _bare_rate(threads: int) -> float:
    """Of threads that only decode a job and sleep."""
    job = orjson.dumps({"class": "nap", "args": [_NAP], "queue": "default", "jid": secrets.token_hex(12)})
    naps = 400

    def work(_: int) -> float:
        started_at = time.perf_counter()
        for _ in range(naps):
            time.sleep(*orjson.loads(job)["args"])
        return naps / (time.perf_counter() - started_at)

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads)))


def _backlog(rig: Rig, size: int) -> tuple[float, float]:
    rig.app(ROBIN).push_bulk(size)
    with rig.worker(rig.app(ROBIN).ONE, BENCH_NOOPS=_TAKEN) as worker:
        worker.expect(lambda: len(worker.reports("start")) == 2)
        first, last = worker.reports("start")
        return _TAKEN / (last.at - first.at), worker.family()[0].memory_info().rss / 2**20
