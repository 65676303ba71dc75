"""What a test does with an app's jobs in fake or inline mode."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

from robin.app import Robin
from robin.client.job import BaseJob
from robin.data.entries import Entry
from robin.data.queues import Queues
from robin.data.sets import JobSet
from robin.errors import ConfigError
from robin.features.cron import storage
from robin.features.encryption import cipher
from robin.features.iterable.job import job_behind
from robin.jobs.resources import Resource
from robin.model import validators
from robin.model.context import running
from robin.model.result import Status
from robin.model.text import quoted
from robin.model.validators import Duration
from robin.store.store import Store
from robin.system import extras
from robin.system.threads import on_loop
from robin.testing import modes
from robin.testing.drainer import Drainer, promote
from robin.testing.memory import MemoryStore

T = TypeVar("T")
Wait: TypeAlias = Callable[[Coroutine[Any, Any, Any]], Any]

MAX_RUNS = 10_000


class FakeJobs:
    """It begins empty. Each shard is a store of its own, and its methods cover them all."""

    def __init__(self, app: Robin, *, eager: bool) -> None:
        extras.require("testing", "fakeredis", "lupa", by="robin.testing")
        self._app = app
        self._eager = eager
        self._overrides: dict[object, Any] = {}
        self._stores: dict[Store, MemoryStore] = {}
        self._ahead = 0.0
        self._lock = threading.Lock()

    @property
    def aio(self) -> "AsyncFakeJobs":
        return AsyncFakeJobs(self)

    def of(self, job: object = None) -> list[Entry]:
        """The entries of a job, or of all, that wait: the queued, then the scheduled, then those to be retried."""
        target = job_behind(job)
        if not isinstance(target, BaseJob | str | None):
            raise ConfigError(f"of() takes a job or its name, not a {type(job).__name__}.")
        name, found = target.name if isinstance(target, BaseJob) else target, []
        for source in map(self._app._source.on, list(self._stores.values())):
            queued = [entry for queue in Queues(source).values() for entry in queue]
            queued.sort(key=lambda entry: entry.payload.get("enqueued_at", 0))
            found += [*queued, *JobSet(source, Status.SCHEDULED), *JobSet(source, Status.RETRYING)]
        for entry in (entry for entry in found if entry.encrypted):
            entry.payload.update(cipher.open_arguments(self._app.config.encryption_keys, entry.payload))
        return [entry for entry in found if name in (None, entry.name)]

    def drain(self, *, queue: str | None = None, raise_errors: bool = True, limit: int = MAX_RUNS) -> int:
        """Run the jobs that are due, and those that they push, on this thread. Returns how many runs there were.

        A job that fails goes where it would on a server, and then its exception is raised here.
        """
        return self._drain(self._wait, queue, raise_errors, limit)

    def advance(self, duration: Duration) -> None:
        """Move Redis's clock on, and queue what falls due: scheduled and debounced jobs, retries, and cron's ticks."""
        seconds = validators.duration("The duration", duration)
        modes.context_for(self._app, self).run(self._advance, seconds)
        self._after_push()

    def override(self, resource: Resource[T], value: object) -> None:
        """Have a resource give `value` until the mode ends."""
        if not isinstance(resource, Resource):
            raise ConfigError(f"override takes what @app.resource made, not a {type(resource).__name__}.")
        self._overrides[resource] = value

    def clear(self) -> None:
        """Forget every job, batch, lock and result."""
        for store in list(self._stores.values()):
            store.connect().call("FLUSHALL")
            store.move_on(0)

    def _store_for(self, real: Store) -> MemoryStore:
        with self._lock:
            if real not in self._stores:
                self._stores[real] = MemoryStore(real.settings, self._after_push, self._before_wait)
                self._stores[real].move_on(self._ahead)
            return self._stores[real]

    def _after_push(self) -> None:
        """What a job from the store pushes runs after it. One in `perform_inline` has no timestamps."""
        if self._eager and not ((job := running.get()) and job.payload.get("created_at")):
            self.drain()

    def _before_wait(self) -> None:
        if self._eager:
            self.drain()

    def _drain(self, wait: Wait, queue: str | None, raise_errors: bool, limit: int) -> int:
        self._app._registry.load()
        runs, before = 0, -1
        while runs > before:
            before = runs
            for store in list(self._stores.values()):
                runs += self._drain_store(store, wait, queue, raise_errors, limit - runs)
        return runs

    def _drain_store(self, store: MemoryStore, wait: Wait, queue: str | None, raise_errors: bool, most: int) -> int:
        runs, runner = 0, Drainer(self._app, store, wait)
        if runner.next_lane(queue) is None:
            return 0
        with runner:
            while lane := runner.next_lane(queue):
                if runs >= most:
                    raise ConfigError(
                        f"drain has reached its limit, and the queue {quoted(lane.queue)} still has jobs. "
                        "If no job pushes itself for ever, give it a higher limit=."
                    )
                error = modes.context_for(self._app, self).run(runner.run_next, lane)
                if error is not None and (raise_errors or isinstance(error, KeyboardInterrupt)):
                    raise error
                runs += 1
        return runs

    def _wait(self, coroutine: Coroutine[Any, Any, T]) -> Any:
        if not on_loop():
            return self._app._await_in_tests(coroutine)
        with ThreadPoolExecutor(1) as thread:  # this thread's loop is held up by the caller
            return thread.submit(contextvars.copy_context().run, asyncio.run, coroutine).result()

    def _advance(self, seconds: float) -> None:
        client, table = self._app._client, self._app.cron._table
        end, began = self._ahead + seconds, client.stores.own()
        assert isinstance(began, MemoryStore)
        ticks = []
        for entry in table.plan().values():
            store, tick = client.store_for(entry.route), began.now()
            storage.announce(store, [entry.described], first=True)
            while (tick := entry.schedule.after(tick)) <= began.now() + seconds:
                ticks.append((tick, entry, store))
                if len(ticks) > MAX_RUNS:
                    raise ConfigError(f"Cron would tick over {MAX_RUNS:,} times in that time. Advance by less.")
        for tick, entry, store in sorted(ticks, key=lambda each: each[0]):
            self._move_on(tick - began.now())
            table.fire(entry, int(tick), store)
        self._move_on(end - self._ahead)

    def _move_on(self, seconds: float) -> None:
        self._ahead += (seconds := max(0.0, seconds))
        for store in list(self._stores.values()):
            store.move_on(seconds)
            promote(store)


class AsyncFakeJobs:
    def __init__(self, jobs: FakeJobs) -> None:
        self._jobs = jobs

    async def drain(self, *, queue: str | None = None, raise_errors: bool = True, limit: int = MAX_RUNS) -> int:
        """Async jobs run on the caller's loop, and sync ones on a thread."""
        loop = asyncio.get_running_loop()

        def wait(coroutine: Coroutine[Any, Any, T]) -> T:
            return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

        return await asyncio.to_thread(self._jobs._drain, wait, queue, raise_errors, limit)
