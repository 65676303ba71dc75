"""The app that the swarms run. Each job writes in the ledger as its first act, and as its last."""

import asyncio
import ctypes
import json
import logging
import os
import secrets
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import robin
from chaos import groups, history, kinds, workflow_jobs
from chaos.ledger import Writer
from chaos.outbox import SharedOutbox
from chaos.scenario import TIMING, Scenario

_FOLDER = Path(os.environ["CHAOS_FOLDER"])
_SCENARIO = Scenario(**json.loads(os.environ["CHAOS_SCENARIO"]))
_STEP_SECONDS = 0.02
_COPY_EXIT_SECONDS = 5.0
_MAX_LEAKS = 8  # for each process, so that a swarm with no memory limit is bounded too

_ledger = Writer(_FOLDER)
_logger = logging.getLogger("chaos")
_tenant: ContextVar[int | None] = ContextVar("tenant", default=None)
_leaked: list[bytes] = []
_libc_with_gil = ctypes.PyDLL(None)

# This host's wall clock, as Python code reads it, is minutes from Redis's and from the other hosts'.
_SKEW, _true_time = float((_FOLDER / f"skew-{os.environ['CHAOS_HOST']}").read_text()), time.time
time.time = lambda: _true_time() + _SKEW

app = robin.Robin(
    **json.loads(os.environ["CHAOS_SETTINGS"]),
    **TIMING,
    **_SCENARIO.settings,
    dead_max_jobs=None,
    **history.SETTINGS,
    job_defaults={"logging": False, "backoff": robin.backoff.constant(0.1)},
)
app.cron.register("* * * * * *", app.remote("tick", queue="ticks")(lambda: None))
SharedOutbox(app, _FOLDER)
workflow_jobs.define(app, _ledger)
app.on("startup")(lambda: _ledger.event("startup"))
app.on("shutdown")(lambda: _ledger.event("shutdown"))


@app.on("startup")
def save_cron_entry() -> None:
    """Each new process saves the entry again, while others are claiming its ticks."""
    with suppress(robin.StoreError):
        app.cron.save("saved", "* * * * * *", "tick")


def _job(kind: str) -> Callable[[Any], Any]:
    return app.job(name=kind, **_SCENARIO.job_options(kind))


@contextmanager
def _recorded(label: object) -> Iterator[None]:
    """Record the block's start, and its end unless it raises. A forked copy of the job records no end."""
    pid, started_at = os.getpid(), time.monotonic()
    _ledger.event("start", label)
    if _tenant.get() is not None:
        _ledger.event("saw_context", label)
    yield
    if os.getpid() == pid:
        _ledger.run(label, started_at)


def _steps(seconds: float) -> list[float]:
    """Short sleeps that add up to `seconds`. A job can be interrupted between them, and a freeze skips none."""
    return [_STEP_SECONDS] * round(seconds / _STEP_SECONDS)


def _sleep(seconds: float) -> None:
    for step in _steps(seconds):
        time.sleep(step)


# Well-behaved jobs


@_job("plain")
def plain(number: int, key: object = None) -> None:
    with _recorded(number):
        if number % 100 == 0:
            time.sleep(0.05)  # so that a fault finds jobs running


@_job("async")
async def short_async(number: int) -> None:
    with _recorded(number):
        await asyncio.sleep(0.02)


@_job("failing")
def failing(number: int) -> None:
    """Its retry succeeds if its number is even, and otherwise it dies."""
    with _recorded(number):
        if number % 2 or not robin.current_job().retry_count:
            raise robin.Retry


@_job("typed")
def typed(number: int, values: tuple[object, ...]) -> None:
    """It dies if its values have changed. One in ten is retried first, and so is stored again."""
    with _recorded(number):
        if repr(values) != repr(kinds.typed_values(number)):
            raise robin.Kill(f"It got {values!r}.")
        if number % 10 == 0 and not robin.current_job().retry_count:
            raise robin.Retry


@_job("emitting")
def emitting(number: int) -> None:
    """If its number is even, it is retried once."""
    with _recorded(number):
        for count in range(kinds.EVENTS):
            robin.current_job().emit(count)
            time.sleep(0.002)
        if number % 2 == 0 and not robin.current_job().retry_count:
            raise robin.Retry


@_job("iterable")
@dataclass
class Items(robin.IterableJob):
    number: int

    def build_iterator(self, cursor):
        return robin.iterate.sequence(range(kinds.ITEMS), cursor=cursor)

    def each_iteration(self, item: int) -> None:
        with _recorded(f"{self.number}.{item}"):
            time.sleep(0.01)


# Jobs in groups. Their pushes name the group and the key.


def grouped(number: int) -> None:
    with _recorded(number):
        time.sleep(0.01)


async def async_grouped(number: int) -> None:
    with _recorded(number):
        await asyncio.sleep(0.02)


def ordered(number: int) -> None:
    is_retried = number % kinds.ORDERED_RETRIES_EVERY == 0 and not robin.current_job().retry_count
    with _recorded(number):
        time.sleep(0.005)
        if is_retried or number % kinds.ORDERED_DIES_EVERY == 0:
            raise robin.Retry


if groups.IS_SUPPORTED:
    _functions = {"ordered": ordered, "concurrent": async_grouped, "rated": grouped, "fair": grouped}
    for _kind, _group in groups.define(app).items():
        app.job(name=_kind, group=_group, **_SCENARIO.job_options(_kind))(_functions[_kind])


# Rough jobs


def _rough(kind: str) -> Callable[[Callable[..., Iterator[float]]], None]:
    """Define a sync job and an async job from one generator, which yields the seconds for which it wants to sleep."""

    def define(body: Callable[..., Iterator[float]]) -> None:
        @_job(kind)
        def sync_job(number: int, *args: str) -> None:
            with _recorded(number):
                for seconds in body(number, *args):
                    time.sleep(seconds)

        @_job(f"async_{kind}")
        async def async_job(number: int, *args: str) -> None:
            with _recorded(number):
                for seconds in body(number, *args):
                    await asyncio.sleep(seconds)

    return define


def _wait_for_copy(number: int, pid: int) -> Iterator[float]:
    for step in _steps(_COPY_EXIT_SECONDS):
        if os.waitpid(pid, os.WNOHANG)[0]:
            return
        yield step
    _ledger.event("copy_survived", number)


@_rough("fork_exit")
def fork_exit(number: int) -> Iterator[float]:
    if not (pid := os.fork()):
        sys.exit(0)
    yield from _wait_for_copy(number, pid)


@_rough("fork_return")
def fork_return(number: int) -> Iterator[float]:
    if pid := os.fork():
        yield from _wait_for_copy(number, pid)


@_rough("fork_raise")
def fork_raise(number: int) -> Iterator[float]:
    if not (pid := os.fork()):
        raise ValueError("The forked copy failed.")
    yield from _wait_for_copy(number, pid)


@_rough("log_loop")
def log_loop(number: int) -> Iterator[float]:
    while True:
        for _ in range(50):
            _logger.warning("Job %d is still logging.", number)
        yield 0


@_rough("bind_context")
def bind_context(number: int) -> Iterator[float]:
    _tenant.set(number)
    yield _STEP_SECONDS
    if _tenant.get() != number:
        _ledger.event("saw_context", number)


@_rough("leak")
def leak(number: int) -> Iterator[float]:
    _ledger.event("leak", number)
    if len(_leaked) < _MAX_LEAKS:
        _leaked.append(b"x" * kinds.LEAK_BYTES)
    yield _STEP_SECONDS


@_rough("hold_gil")
def hold_gil(number: int) -> Iterator[float]:
    yield 0.05  # so that its neighbours have started
    _ledger.event("hold_gil", number)
    _libc_with_gil.usleep(round(kinds.GIL_HOLD_SECONDS * 1e6))


@_rough("timed")
def timed(number: int) -> Iterator[float]:
    yield from (0.1, 0.1)


@_rough("large")
def large(number: int, text: str) -> Iterator[float]:
    if len(text) != kinds.LARGE_JOB_BYTES:
        raise ValueError(f"The argument has {len(text)} characters.")
    yield 0


@_rough("long")
def long(number: int) -> Iterator[float]:
    yield from [0.1] * round(kinds.LONG_JOB_SECONDS / 0.1)


@_rough("crash")
def crash(number: int) -> Iterator[float]:
    yield _STEP_SECONDS
    _ledger.event("crash", number)
    if number % 2:
        os.kill(os.getpid(), signal.SIGKILL)
    os._exit(1)


@contextmanager
def _recorded_push(parent: int) -> Iterator[int]:
    """Give a number that no other push has, even if the parent runs again, and record how the push went."""
    number = 10**15 + secrets.randbelow(10**15)  # not from the pid, which may be used again
    _ledger.event("pushing", number)
    try:
        yield number
    except robin.StoreError as error:
        _ledger.event("failed_to_push", parent)
        if not isinstance(error, robin.ReplyLost):
            _ledger.event("push_refused", number)
        raise
    _ledger.event("pushed", number)


@_job("push")
def push(number: int) -> None:
    with _recorded(number), _recorded_push(number) as pushed:
        plain.perform_async(pushed)


@_job("async_push")
async def async_push(number: int) -> None:
    with _recorded(number), _recorded_push(number) as pushed:
        await plain.aio.perform_async(pushed)


@app.resource
def model() -> Iterator[None]:
    _ledger.event("make_resource", "model")
    _sleep(kinds.RESOURCE_SECONDS)
    yield


@app.resource(scope="loop")
async def pool() -> AsyncIterator[None]:
    _ledger.event("make_resource", "pool")
    await asyncio.sleep(kinds.RESOURCE_SECONDS)
    yield


@_job("slow_resource")
def slow_resource(number: int) -> None:
    with _recorded(number):
        model.get()


@_job("async_slow_resource")
async def async_slow_resource(number: int) -> None:
    with _recorded(number):
        await pool.aget()
