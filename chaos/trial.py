"""One topology's run: load, faults, a drain, and the checks."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from chaos import checks
from chaos.ledger import Fault, Ledger
from chaos.load import Load
from chaos.nodes import wait_for
from chaos.swarms import Swarms
from chaos.topologies import PREFIX, TOPOLOGIES, Topology

_SECONDS_PER_FAULT = 3.0  # about, by which the load is paced
_CALM = 0.4


@dataclass(frozen=True)
class Report:
    accepted: int
    in_doubt: int
    extra_runs: int
    faults: Counter[str]
    longest_pause: float
    problems: list[str]


def run(topology: str, folder: Path, *, jobs: int, faults: int, seed: int, app: str = "chaos.app") -> Report:
    """It goes on until it has had that many of both. The seed fixes the order of the faults, and not their timing."""
    chance, ledger = random.Random(seed), Ledger(folder / "runs")
    ledger.file.touch()
    with ExitStack() as stack:
        servers = TOPOLOGIES[topology](stack, folder)
        servers.on_return = lambda: threading.Thread(target=_time_resuming, args=[ledger], daemon=True).start()
        swarms = Swarms(stack, folder, servers, random.Random(seed), app)
        load = Load(servers.settings, ledger, jobs / max(faults, 1) / _SECONDS_PER_FAULT, seed)
        stack.callback(load.enough.set)
        load.start()
        deck = _dealt(servers.faults, [*swarms.faults, *_of_any(servers)], chance)
        for _ in range(faults):
            time.sleep(_CALM)
            fault, began = next(deck), time.monotonic()
            victims = frozenset(fault() or ())
            ledger.faults.append(Fault(fault.__name__, began, time.monotonic(), victims))
        size, after = ledger.file.stat().st_size, time.monotonic() + 1
        wait_for(lambda: ledger.file.stat().st_size > size and time.monotonic() > after, "jobs to run again")
        wait_for(lambda: len(ledger.accepted) >= jobs or load.error, "the pushes", 3600)
        load.enough.set()
        load.join()
        if load.error:
            raise load.error
        with suppress(TimeoutError):  # the checks then say what is left
            wait_for(lambda: _is_drained(servers) and not time.sleep(1) and _is_drained(servers), "the drain", 40)
        swarms.stop()
        runs = ledger.runs()
        return Report(
            accepted=len(ledger.accepted),
            in_doubt=len(ledger.in_doubt),
            extra_runs=sum(len(each) - 1 for each in runs.values()),
            faults=Counter(fault.name for fault in ledger.faults),
            longest_pause=max(ledger.pauses, default=0.0),
            problems=checks.problems(ledger, runs, servers.primary.client),
        )


def _of_any(servers: Topology) -> list[Callable[[], None]]:
    def flush_scripts() -> None:
        servers.primary.call("SCRIPT", "FLUSH")

    def drop_connections() -> None:
        servers.primary.call("CLIENT", "KILL", "TYPE", "normal")

    def fill_memory() -> None:
        servers.primary.call("CONFIG", "SET", "maxmemory", 1)
        time.sleep(1.5)
        servers.primary.call("CONFIG", "SET", "maxmemory", 0)

    return [flush_scripts, drop_connections, fill_memory]


def _dealt(own: list[Callable], others: list[Callable], chance: random.Random) -> Iterator[Callable]:
    """Shuffled decks, so that no fault is left out. Every third is the topology's own, from the first on."""

    def shuffled(faults: list[Callable]) -> Iterator[Callable]:
        while True:
            yield from chance.sample(faults, len(faults))

    for trio in zip(shuffled(own), *[shuffled(others)] * 2, strict=True):
        yield from trio


def _time_resuming(ledger: Ledger) -> None:
    began, size = time.monotonic(), ledger.file.stat().st_size
    with suppress(TimeoutError):
        wait_for(lambda: ledger.file.stat().st_size > size, "a job to run", 30)
    ledger.pauses.append(time.monotonic() - began)


def _is_drained(servers: Topology) -> bool:
    client = servers.primary.client
    waiting = [f"{PREFIX}{name}" for name in ("queue:default", "lane:s0:default", "schedule", "retry", "batch_holds")]
    holders = client.hkeys(f"{PREFIX}holders")
    return len(holders) == 4 and not client.exists(
        *waiting, *(f"{PREFIX}inflight:".encode() + each for each in holders)
    )
