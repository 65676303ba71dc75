"""What becomes of a job whose process is killed, while three others are idle."""

import math
import os
import signal
import time
from statistics import median

from bench import table
from bench.rig import ROBIN, Rig, within

_PATIENCE = 30
LOST, RERUN = "The job is lost", "Until it runs again, s"


def run(rig: Rig, rounds: int) -> None:
    lost, times = {}, {}
    for system in rig.having("FOUR"):
        found = [_kill(rig, system)]
        found += [_kill(rig, system) for _ in range(3 * rounds - 1 if found[0][1] < 5 else 0)]
        lost[system], times[system] = any(gone for gone, _ in found), [seconds for _, seconds in found]
    own, *peers = map(median, times.values())
    rows = {
        LOST: {system: "yes" if gone else "no" for system, gone in lost.items()},
        RERUN: {
            system: "never" if lost[system] else f"over {_PATIENCE}" if math.inf in each else table.figure(each)
            for system, each in times.items()
        },
    }
    rows[LOST]["Target"] = f"no, {table.verdict(not lost[ROBIN])}"
    rows[RERUN]["Target"] = f"the least, {table.verdict(own < min(peers, default=math.inf))}"
    table.show("After KILL", rows, [*times, "Target"])


def _kill(rig: Rig, system: str) -> tuple[bool, float]:
    app = rig.app(system)
    with rig.worker(app.FOUR) as worker:
        rig.warm_up(system, worker)
        app.push_task("victim", 600)
        worker.expect(lambda: worker.reports("start", "victim"))
        killed_at = time.time()
        os.kill(worker.reports("start", "victim")[0].pid, signal.SIGKILL)
        if within(_PATIENCE, lambda: worker.reports("start", "victim")[1:]):
            return False, worker.reports("start", "victim")[1].at - killed_at
        rig.redis.config_set("rdbcompression", "no")
        # Sidekiq's list of what a process is running only shows the job, and expires.
        keys = [key for key in rig.redis.keys("*") if not key.endswith((b":work", b":workers"))]
        return not any(b"victim" in (rig.redis.dump(key) or b"") for key in keys), math.inf
