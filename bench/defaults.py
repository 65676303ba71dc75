"""Jobs as people write them: on the default settings, with logs, and with the commonest options."""

from collections import defaultdict
from statistics import median

from bench import table
from bench.rig import IN_PYTHON, LIMIT, ROBIN, Rig
from bench.throughput import ON_DEFAULTS, WITHOUT_HISTORY, drain, fill_and_drain

_JOBS, _PEER_JOBS = 100_000, {"RQ": 500}
_USUAL_PEER_JOBS = 4000

PLAIN, TEXT, JSON = (
    "The plain rate: logging and history off",
    "Default settings, text log",
    "Default settings, JSON log",
)
RESULT, UNIQUE, COMBINED = "`keep_result`", "`unique_for`", "Logging, a timeout, a kept result and `validate`"
# Each row's job in `apps/on_robin.py`, and its server's environment. A worker's log is a file.
_ROWS: dict[str, tuple[str, dict[str, object]]] = {
    PLAIN: ("noop", {**WITHOUT_HISTORY}),
    TEXT: ("noop", {**ON_DEFAULTS}),
    JSON: ("noop", {**ON_DEFAULTS, "ROBIN_LOG_FORMAT": "json"}),
    RESULT: ("with_result", {**WITHOUT_HISTORY}),
    UNIQUE: ("unique", {**WITHOUT_HISTORY}),
    COMBINED: ("combined", {}),
}
_BARE_LOOPS = {"A bare loop that writes the two log lines": "logs", "A bare loop that keeps each result": "results"}
_TIMES_BEST_PEER = {TEXT: 20, JSON: 20, COMBINED: 10}
_SHARE_OF_PLAIN = {RESULT: 0.5, UNIQUE: 0.5}


def run(rig: Rig, rounds: int) -> None:
    rates: defaultdict[str, list[float]] = defaultdict(list)
    redis_cpu: defaultdict[str, list[float]] = defaultdict(list)
    peers = [system for system in rig.systems if system in IN_PYTHON]
    for _ in range(rounds):
        for row, (job, env) in _ROWS.items():
            getattr(rig.app(ROBIN), job).perform_bulk([number] for number in range(_JOBS))
            rate, cpu = drain(rig, ROBIN, _JOBS, **env)
            rates[row].append(rate)
            redis_cpu[row].append(cpu)
        for row, mode in _BARE_LOOPS.items():
            rate, cpu = fill_and_drain(rig, LIMIT, _JOBS, BENCH_BARE_LOOP=mode)
            rates[row].append(rate)
            redis_cpu[row].append(cpu)
        for peer in peers:
            rates[peer].append(fill_and_drain(rig, peer, _PEER_JOBS.get(peer, _USUAL_PEER_JOBS))[0])
    rows = {
        row: {"Jobs/s": table.figure(rates[row]), "Redis CPU, µs": table.figure(cpu)} for row, cpu in redis_cpu.items()
    }
    for row, target in _SHARE_OF_PLAIN.items():
        rows[row] |= table.share(median(rates[row]) / median(rates[PLAIN]), target)
    if peers:
        best = max(peers, key=lambda peer: median(rates[peer]))
        rows[f"The best peer, {best}, with its logs off"] = {"Jobs/s": table.figure(rates[best])}
        for row, times in _TIMES_BEST_PEER.items():
            rows[row] |= table.against(median(rates[row]) / median(rates[best]), times)
    table.show("Jobs as people write them", rows, ["Jobs/s", "Redis CPU, µs", "Ratio", "Target"])
