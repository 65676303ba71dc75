"""The data API on a small backlog and on large ones."""

import time
import tracemalloc
from collections.abc import Callable
from statistics import median

import robin
from bench import table
from bench.rig import Rig

_SIZES = (1000, 100_000, 1_000_000)
_MAX_HOLD_MS, _MAX_GROWTH = 50, 1.5


def fill(rig: Rig, size: int) -> robin.Robin:
    """A queue in which every other job is named "drop", and a retry set of the same size."""
    app = robin.Robin(rig.url)
    later = app.remote("later", queue="other")(lambda number: None)
    later.set(wait=86_400).perform_bulk([number] for number in range(size))
    rig.redis.rename("robin:schedule", "robin:retry")
    job = b'{"class":"%b","args":[%d],"queue":"default","jid":"%024x","retry":true,"created_at":%d,"enqueued_at":%d}'
    now = int(time.time() * 1000)
    for start in range(0, size, 1000):
        names = ((b"drop", b"keep")[number % 2] for number in range(1000))
        rig.redis.lpush("robin:queue:default", *(job % (name, n, n, now, now) for n, name in enumerate(names, start)))
    rig.redis.sadd("robin:queues", "default")
    return app


def run(rig: Rig, rounds: int) -> None:
    stats, times, holds, memory = {}, {}, {}, {}
    for size in _SIZES:
        app = fill(rig, size)
        stats[size] = median(_seconds(app.stats) for _ in range(1000)) * 1e6
        for name, action in _actions(app, size).items():
            rig.redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
            rig.redis.slowlog_reset()
            times[name, size] = _seconds(action) / size * 1e6
            holds[name, size] = max((each["duration"] for each in rig.redis.slowlog_get(100_000)), default=0) / 1000
        rig.redis.flushall()
        # Tracing is slow, so memory has a run of its own.
        for name, action in _actions(fill(rig, size), size).items():
            tracemalloc.start()
            action()
            memory[name, size] = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
        rig.redis.flushall()

    small, middle, large = _SIZES
    rows = {"`stats`, µs": _row(stats.get, f"as at {small:,}", stats[large] <= _MAX_GROWTH * stats[small])}
    for name in dict.fromkeys(name for name, _ in times):
        for what, found, target, met in (
            ("µs for each job", times, "linear", times[name, large] <= _MAX_GROWTH * times[name, middle]),
            (
                "client's peak, MiB",
                memory,
                "constant",
                memory[name, large] <= _MAX_GROWTH * memory[name, middle] + 0.1,
            ),
            ("longest command, ms", holds, f"{_MAX_HOLD_MS}", holds[name, large] <= _MAX_HOLD_MS),
        ):
            rows[f"`{name}`, {what}"] = _row(lambda size, found=found, name=name: found[name, size], target, met)
    table.show(
        "The data API, by the jobs in a queue and in the retry set", rows, [*map("{:,}".format, _SIZES), "Target"]
    )


def _actions(app: robin.Robin, size: int) -> dict[str, Callable[[], None]]:
    def expecting(action: Callable[[], object], expected: object) -> Callable[[], None]:
        def checked() -> None:
            if (found := action()) != expected:
                raise SystemExit(f"The data API gave {found!r}, not {expected!r}.")

        return checked

    queue = app.queues["default"]
    return {
        "scan": expecting(
            lambda: sum(1 for _ in queue.scan("keep")) + sum(1 for _ in app.retries.scan("later")), size * 1.5
        ),
        "locate": expecting(lambda: app.locate(f"{size - 1:024x}").args, [size - 1]),
        "delete_by_class": expecting(lambda: queue.delete_by_class("drop"), size / 2),
        "retry_all": expecting(app.retries.retry_all, size),
    }


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _row(value: Callable[[int], float], target: str, met: bool) -> dict[str, str]:
    return {**{f"{size:,}": f"{value(size):,.1f}" for size in _SIZES}, "Target": f"{target}, {table.verdict(met)}"}
