"""How soon a job starts on an idle server."""

import time
from collections import defaultdict
from statistics import median

from bench import table
from bench.rig import ROBIN, SIDEKIQ, Rig, Worker

PUSHED, SOON, LATER = "Push to start, ms", "Lateness when pushed 50 ms ahead, ms", "Lateness when pushed 2 s ahead, ms"
_WAITS = {PUSHED: 0, SOON: 0.05, LATER: 2}


def run(rig: Rig, rounds: int) -> None:
    samples: dict[str, dict[str, list[float]]] = {row: defaultdict(list) for row in _WAITS}
    systems = [system for system in rig.having("FOUR") if system != SIDEKIQ]
    for _ in range(rounds):
        for system in systems:
            with rig.worker(rig.app(system).ONE) as worker:
                rig.warm_up(system, worker)
                for row, wait in _WAITS.items():
                    if not wait or hasattr(rig.app(system), "schedule_task"):
                        samples[row][system] += _delays(rig, system, worker, wait)
    rows = {row: {system: f"{median(each):.2f}" for system, each in found.items()} for row, found in samples.items()}
    if huey := samples[PUSHED].get("Huey"):
        rows[PUSHED]["Target"] = f"Huey's, {table.verdict(median(samples[PUSHED][ROBIN]) <= median(huey))}"
    for row in (SOON, LATER):
        own = samples[row][ROBIN]
        rows[row]["Target"] = f"under 10 and never early, {table.verdict(median(own) < 10 and min(own) >= 0)}"
    table.show("Latency (medians)", rows, [*systems, "Target"])


def _delays(rig: Rig, system: str, worker: Worker, wait: float) -> list[float]:
    """For each of a trickle of jobs, the milliseconds from when it could have started to when it did."""
    app, due, prefix = rig.app(system), {}, f"{wait}/"
    for number in range(25 if wait else 100):
        label = f"{prefix}{number}"
        due[label] = time.time() + wait
        if wait:
            app.schedule_task(wait, label)
        else:
            app.push_task(label, 0)
        time.sleep(0.067 if wait else 0.023)
    time.sleep(wait)
    worker.expect(lambda: len(worker.reports("start", prefix)) >= len(due))
    return [(start.at - due[start.label]) * 1000 for start in worker.reports("start", prefix)]
