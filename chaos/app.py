"""The app that the swarms run. Each job writes a line in the ledger as its last act."""

import asyncio
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

import robin
from chaos.ledger import ITEMS

TIMING = {
    "heartbeat_interval": 0.3,
    "heartbeat_ttl": 3,
    "leader_ttl": 2,
    "orphan_check_interval": 2,
    "checkpoint_interval": 0.1,
    "connect_timeout": 1,
    "read_timeout": 2,
    "write_timeout": 2,
    "shutdown_timeout": 15,
}

_FOLDER = Path(os.environ["CHAOS_FOLDER"])
_LEDGER = os.open(_FOLDER / "runs", os.O_WRONLY | os.O_APPEND)

# This host's wall clock, as Python code reads it, is minutes from Redis's and from the other hosts'.
_SKEW, _true_time = float((_FOLDER / f"skew-{os.environ['CHAOS_HOST']}").read_text()), time.time
time.time = lambda: _true_time() + _SKEW

app = robin.Robin(
    **json.loads(os.environ["CHAOS_SETTINGS"]),
    **TIMING,
    max_recoveries=20,
    dead_max_jobs=None,
    job_defaults={"logging": False, "backoff": robin.backoff.constant(0.1)},
)
app.cron.register("* * * * * *", app.remote("tick", queue="ticks")(lambda: None))


def _record(run: object) -> None:
    os.write(_LEDGER, f"{run} {os.getpid()} {time.monotonic():.4f}\n".encode())


@app.job(name="plain")
def plain(number: int, key: object = None) -> None:
    if number % 100 == 0:
        time.sleep(0.05)  # so that a fault finds jobs running
    _record(number)


@app.job(name="async")
async def later(number: int) -> None:
    await asyncio.sleep(0.02)
    _record(number)


@app.job(name="failing", retry=1)
def failing(number: int) -> None:
    """Its retry succeeds if its number is even, and otherwise it dies."""
    if number % 2 or not robin.current_job().retry_count:
        raise robin.Retry
    _record(number)


@app.job(name="iterable")
@dataclass
class Items(robin.IterableJob):
    number: int

    def build_iterator(self, cursor):
        return robin.iterate.sequence(range(ITEMS), cursor=cursor)

    def each_iteration(self, item: int) -> None:
        time.sleep(0.01)
        _record(f"{self.number}.{item}")
