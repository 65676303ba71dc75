"""What a job costs Redis, for sizing an installation."""

import time
from statistics import median

from bench import table
from bench.rig import ROBIN, Rig
from bench.throughput import drain

_MANY, _FEW, _GAP = 200_000, 2000, 0.001


def run(rig: Rig, rounds: int) -> None:
    samples = [{**_in_bulk(rig), **_alone(rig), **_scheduled(rig)} for _ in range(rounds)]
    rows = {name: {"Robin": f"{median(each[name] for each in samples):,.0f}"} for name in samples[0]}
    table.show("Redis cost for each job", rows, ["Robin"])


def _memory(rig: Rig) -> int:
    return rig.redis.info("memory")["used_memory"]


def _in_bulk(rig: Rig) -> dict[str, float]:
    cpu, empty = rig.redis_cpu(), _memory(rig)
    rig.app(ROBIN).push_bulk(_MANY)
    pushing, size = (rig.redis_cpu() - cpu) / _MANY * 1e6, (_memory(rig) - empty) / _MANY
    return {"Bytes, on a queue": size, "µs of CPU, pushed in bulk and drained": pushing + drain(rig, ROBIN, _MANY)[1]}


def _alone(rig: Rig) -> dict[str, float]:
    app = rig.app(ROBIN)
    with rig.worker(app.ONE) as worker:
        rig.warm_up(ROBIN, worker)
        cpu = rig.redis_cpu()
        for _ in range(_FEW):
            app.push_noops(1)
            time.sleep(_GAP)
        return {"µs of CPU, pushed alone to an idle server": (rig.redis_cpu() - cpu) / _FEW * 1e6}


def _scheduled(rig: Rig) -> dict[str, float]:
    empty = _memory(rig)
    rig.app(ROBIN).noop.set(wait=3600).perform_bulk([number] for number in range(_MANY))
    size = (_memory(rig) - empty) / _MANY
    rig.redis.flushall()
    return {"Bytes, in the schedule, the retry set or a dead set": size}
