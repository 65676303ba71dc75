"""Each system's multi-process mode: a restart under load, and its memory."""

import http.client
import itertools
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil

from bench import table
from bench.rig import ROBIN, Rig, Worker, free_port, within

_LOAD_GAP, _JOB_SECONDS, _LOAD_SECONDS = 0.005, 0.01, 15
_BALLAST = 580_000
_ROLLS = 50

PAUSE, LOST, TWICE = "Restart: longest pause in job starts, ms", "Restart: jobs lost", "Restart: jobs run twice"
PROBES, WORKING = "Restart: failed probes", "Restart: most children at work"
ALONE, SHARED = "PSS of one process, MB", "PSS with 4 children, against that"
_TARGETS = {PAUSE: 100, LOST: 0, TWICE: 0, PROBES: 0, WORKING: 5, ALONE: None, SHARED: 1.35}


def run(rig: Rig, rounds: int) -> None:
    rows: dict[str, dict[str, str]] = {row: {} for row in _TARGETS}
    for system in rig.having("RESTART"):
        found = {**_restart(rig, system), **_memory(rig, system)}
        for row, value in found.items():
            rows[row][system] = f"{value:.2f}" if row == SHARED else f"{value:,.0f}"
            if system == ROBIN and (target := _TARGETS[row]) is not None:
                rows[row]["Target"] = f"{target}, {table.verdict(value <= target)}"
    table.show("Four children", rows, [*rig.having("RESTART"), "Target"])


def _restart(rig: Rig, system: str) -> dict[str, float]:
    app, port = rig.app(system), free_port()
    with rig.worker(app.FOUR, ROBIN_HEALTH_PORT=port) as worker:
        rig.warm_up(system, worker)
        done, watched = threading.Event(), {}
        helpers = [threading.Timer(2, _restart_once, [app.RESTART, worker])]
        if system == ROBIN:
            helpers.append(threading.Thread(target=lambda: watched.update(_watch(worker, port, done))))
        for helper in helpers:
            helper.start()
        started, count = time.monotonic(), round(_LOAD_SECONDS / _LOAD_GAP)
        for number in range(count):
            app.push_task(f"load{number}", _JOB_SECONDS)
            time.sleep(max(0.0, started + (number + 1) * _LOAD_GAP - time.monotonic()))
        done.set()
        for helper in helpers:
            helper.join()
        within(60, lambda: len({end.label for end in worker.reports("end", "load")}) == count)
        starts, ends = worker.reports("start", "load"), worker.reports("end", "load")
    if {start.pid for start in starts[:100]} & {start.pid for start in starts[-100:]}:
        raise SystemExit(f"{system} had not replaced its children by the end of the load.")
    return {
        PAUSE: 1000 * max(after - before for before, after in itertools.pairwise(sorted(each.at for each in starts))),
        LOST: count - len({end.label for end in ends}),
        TWICE: sum(runs > 1 for runs in Counter(start.label for start in starts).values()),
        **watched,
    }


def _restart_once(number: int | None, worker: Worker) -> None:
    worker.process.send_signal(number or signal.SIGTERM)
    if number is None:
        worker.process.wait()
        worker.start()


def _watch(worker: Worker, port: int, done: threading.Event) -> dict[str, float]:
    failed = most = 0
    master = psutil.Process(worker.process.pid)
    while not done.wait(0.02):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=1)  # Kubernetes's default
        try:
            connection.request("GET", "/ready")
            failed += connection.getresponse().status != 200
        except OSError:
            failed += 1
        connection.close()
        with suppress(psutil.Error):
            most = max(most, sum("busy]" in " ".join(child.cmdline()) for child in master.children()))
    return {PROBES: failed, WORKING: most}


def _memory(rig: Rig, system: str) -> dict[str, float]:
    app = rig.app(system)
    alone = _pss(rig, system, app.ONE, 1)
    return {ALONE: alone, SHARED: _pss(rig, system, app.FOUR, 4) / alone}


def _pss(rig: Rig, system: str, command: str, children: int) -> float:
    """The total, once each child has run jobs and a full collection."""
    app, labels = rig.app(system), (f"collect{number}" for number in itertools.count())
    with rig.worker(command, BENCH_BALLAST=_BALLAST) as worker:
        rig.warm_up(system, worker)
        app.push_noops(1000)
        for pushed in range(12, 1200, 12):
            for label in itertools.islice(labels, 12):
                app.push_task(label, 0.1)
            worker.expect(lambda pushed=pushed: len(worker.reports("end", "collect")) >= pushed)
            if len({end.pid for end in worker.reports("end", "collect")}) == children:
                return sum(process.memory_full_info().pss for process in worker.family()) / 2**20
    raise SystemExit(f"Some of {system}'s children took no job.")


def leaks(rig: Rig, rounds: int) -> None:
    with rig.worker(rig.app(ROBIN).FOUR, ROBIN_HEALTH_PORT=free_port()) as worker:
        rig.warm_up(ROBIN, worker)
        restart = [sys.executable, "-m", "robin", "restart", "--wait", "--pid", str(worker.process.pid)]
        columns = {}
        for name, rolls in (("After one roll", 1), (f"After {_ROLLS} more", _ROLLS)):
            for _ in range(rolls):
                rig.app(ROBIN).push_noops(100)
                subprocess.run(restart, check=True, stdout=subprocess.DEVNULL)
            time.sleep(1)
            master, *others = worker.family()
            columns[name] = {
                "The master's descriptors": master.num_fds(),
                "Its processes": len(others),
                "Zombies among them": sum(each.status() == psutil.STATUS_ZOMBIE for each in others),
                "Redis keys": rig.redis.dbsize(),
                "The master's RSS, MB": round(master.memory_info().rss / 2**20, 1),
            }
    rows = {row: {name: str(column[row]) for name, column in columns.items()} for row in columns[name]}
    table.show("Robin's rolls in a row", rows, list(columns))
