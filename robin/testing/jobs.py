"""`FakeJobs`, with which a test inspects and runs an app's jobs in fake or inline mode."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from typing import Any, TypeAlias, TypeVar

from robin.app import Robin, internals
from robin.client.job import BaseJob
from robin.client.job_class import job_behind
from robin.data.entries import Entry
from robin.data.queues import Queues
from robin.data.sets import JobSet
from robin.data.waiting import WaitingJobs
from robin.errors import ArgumentError, ConfigError
from robin.features.encryption import cipher
from robin.features.workflows.running import ArgumentFiller
from robin.jobs.resources import Resource
from robin.model import validators
from robin.model.payload import TYPED_ARGS
from robin.model.run import current_run
from robin.model.status import Status
from robin.model.text import quoted
from robin.model.validators import Duration
from robin.store.store import Store
from robin.system import extras
from robin.system.threads import on_loop
from robin.telemetry.recorder import Recorder
from robin.testing import modes
from robin.testing.drainer import Drainer
from robin.testing.memory import MemoryStore
from robin.testing.stores import MemoryStores
from robin.worker.state import ServerState

T = TypeVar("T")
RunCoroutine: TypeAlias = Callable[[Coroutine[Any, Any, Any]], Any]
"""A function that runs a coroutine to completion, and returns its result."""

MAX_RUNS = 10_000


class FakeJobs:
    """The jobs that an app has pushed in fake or inline mode, with methods to inspect and run them.

    Get one from `robin.testing.fake`, `robin.testing.inline` or the pytest fixture `robin_jobs`. It starts with no
    jobs. Each of the app's shards gets its own in-memory Redis, and every method here covers all of them.

    Example:
        >>> import robin.testing
        >>> with robin.testing.fake(app) as jobs:
        ...     handle = send_receipt.perform_async(7)
        ...     print(len(jobs.of(send_receipt)), "waiting")
        ...     print(jobs.drain(), "run")
        1 waiting
        1 run
    """

    def __init__(self, app: Robin, *, inline: bool) -> None:
        extras.require("testing", "fakeredis", "lupa", by="robin.testing")
        self._app = app
        self._inline = inline
        self._overrides: dict[object, Any] = {}
        self._stores = MemoryStores(self._after_push, self._before_wait)

    @property
    def aio(self) -> "AsyncFakeJobs":
        """The async version of `drain`, for async tests: `await jobs.aio.drain()`."""
        return AsyncFakeJobs(self)

    def of(self, job: object = None) -> list[Entry]:
        """List the jobs that are waiting to run.

        Args:
            job: A job, or its name, to list only that job's entries. By default, all entries are listed.

        Returns:
            For each shard: the queued jobs, oldest first, then those that wait in groups, the scheduled jobs, and
            those that wait for a retry. Their `args` and `kwargs` are what the job will get, even if they are stored
            encrypted or converted.

        Raises:
            ConfigError: `job` is not a job or a name.

        Example:
            >>> import robin.testing
            >>> with robin.testing.fake(app) as jobs:
            ...     later = send_receipt.perform_in(60, 1)
            ...     now = send_receipt.perform_async(2)
            ...     print([entry.args for entry in jobs.of(send_receipt)])
            [[2], [1]]
        """
        target = job_behind(job)
        if not isinstance(target, BaseJob | str | None):
            raise ConfigError(f"of() takes a job or its name, not a {type(job).__name__}.")
        name = target.name if isinstance(target, BaseJob) else target
        found = []
        for data in map(internals(self._app).data.on, self._stores.all()):
            queued = [entry for queue in Queues(data).values() for entry in queue]
            queued.sort(key=lambda entry: entry.payload.get("enqueued_at", 0))
            found += [*queued, *WaitingJobs(data), *JobSet(data, Status.SCHEDULED), *JobSet(data, Status.RETRYING)]
        return [self._with_pushed_arguments(entry) for entry in found if name in (None, entry.name)]

    def drain(self, *, queue: str | None = None, raise_errors: bool = True, limit: int = MAX_RUNS) -> int:
        """Run the jobs that are due, and any jobs that they push, on this thread.

        Higher priorities run first. Middleware and error handlers run as they do on a server, and a job that fails
        goes to the retry set or the dead set before its exception is raised here.

        Args:
            queue: Run only the jobs of this queue. By default, run those of every queue that is not paused.
            raise_errors: If true, stop at the first job that fails, and raise its exception. If false, continue.
            limit: The maximum number of runs. It ends the test if a job keeps pushing itself.

        Returns:
            The number of runs, including those that failed.

        Raises:
            ConfigError: Jobs are still waiting after `limit` runs.
            UnknownJob: The app has no job with a queued job's name, and `raise_errors` is true.
            ArgumentError: A job's result can't be stored, and `raise_errors` is true.
            Exception: Whatever a job raised, if `raise_errors` is true. `robin.Retry`, `robin.Discard` and
                `robin.Kill` take effect, but are not raised.

        Example:
            >>> import robin.testing
            >>> with robin.testing.fake(app) as jobs:
            ...     handle = send_receipt.perform_async(7)
            ...     print(jobs.drain())
            1
        """
        return self._drain(self._run_coroutine, queue, raise_errors, limit)

    def advance(self, duration: Duration) -> None:
        """Move the in-memory Redis's clock forward, and enqueue the jobs that become due.

        Those are scheduled jobs, debounced jobs, retries, the steps after a workflow's sleep or timeout, and one job
        for each cron tick in that time. In inline mode they also run. Python's clock does not change, so `time.time()`
        and `datetime.now()` are not affected.

        Args:
            duration: Seconds or a `timedelta`.

        Raises:
            ConfigError: The duration is not valid, or cron would tick more than 10,000 times in it.

        Example:
            >>> import robin.testing
            >>> with robin.testing.fake(app) as jobs:
            ...     handle = send_receipt.perform_in(timedelta(hours=1), 7)
            ...     print(jobs.drain())
            ...     jobs.advance(timedelta(hours=1))
            ...     print(jobs.drain())
            0
            1
        """
        seconds = validators.duration("The duration", duration)
        modes.context_for(self._app, self).run(self._advance, seconds)
        self._after_push()

    def override(self, resource: Resource[T], value: object) -> None:
        """Replace a resource's value, for example with a mock, until the mode ends.

        Args:
            resource: A resource that was declared with `@app.resource`.
            value: What the resource returns instead. The resource's own function is not called.

        Raises:
            ConfigError: `resource` is not a resource.

        Example:
            >>> import robin.testing
            >>> @app.resource
            ... def mail_host():
            ...     yield "smtp.example.com"
            >>> with robin.testing.fake(app) as jobs:
            ...     jobs.override(mail_host, "localhost")
            ...     print(mail_host.get())
            localhost
        """
        if not isinstance(resource, Resource):
            raise ConfigError(f"override takes what @app.resource made, not a {type(resource).__name__}.")
        self._overrides[resource] = value

    def clear(self) -> None:
        """Delete every job, batch, workflow, lock and result. The clock and the resource overrides stay as they are."""
        for store in self._stores.all():
            store.connect().call("FLUSHALL")
            store.advance_clock(0)  # FLUSHALL also deleted the key that holds the clock's offset.

    def _with_pushed_arguments(self, entry: Entry) -> Entry:
        """Undo what `encrypt` and `validate` have done to an entry's arguments, and fill in a workflow's results."""
        if entry.encrypted:
            entry.payload.update(cipher.decrypt_arguments(self._app.config.encryption_keys, entry.payload))
        parts = internals(self._app)
        definition = parts.registry.to_push(entry.name)
        if definition is None:
            return entry
        options = parts.client.options_of(definition).overridden_by(entry.payload)
        is_in_workflow = "workflow_id" in entry.payload
        if is_in_workflow:
            server = ServerState(parts, self._app.config, entry._data.store(), Recorder())
            arguments = entry._rebuilt = parts.registry.with_rebuilt_arguments(deepcopy(entry.payload))
            ArgumentFiller(server, parts.registry, definition, options).fill(entry.payload, arguments)
        if options.validate:
            is_typed = is_in_workflow or TYPED_ARGS in entry.payload
            with suppress(ArgumentError):  # as for a batch's callback, whose status is filled in later
                args, kwargs = definition.validator.load(entry.args, entry.kwargs, typed=is_typed)
                entry._rebuilt = entry.payload | {"args": args, "kwargs": kwargs}
        return entry

    def _store_for(self, real_store: Store) -> MemoryStore:
        return self._stores.in_place_of(real_store)

    def _after_push(self) -> None:
        """In inline mode, run the jobs that are due, unless the push came from a job that `drain` is running.

        In that case the `drain` that is in progress runs them next. A job that `perform_inline` runs is not part of a
        drain, and can be recognized because its payload has no `created_at`.
        """
        if self._inline and not ((job := current_run.get()) and job.payload.get("created_at")):
            self.drain()

    def _before_wait(self) -> None:
        """In inline mode, run the jobs that are due, since the caller is about to wait for a result."""
        if self._inline:
            self.drain()

    def _drain(self, run_coroutine: RunCoroutine, queue: str | None, raise_errors: bool, limit: int) -> int:
        """Drain the stores in turn until none has a job to run, since a job may push to another shard."""
        internals(self._app).registry.load()
        runs, previous_runs = 0, -1
        while runs > previous_runs:
            previous_runs = runs
            for store in self._stores.all():
                runs += self._drain_store(store, run_coroutine, queue, raise_errors, limit - runs)
        return runs

    def _drain_store(
        self, store: MemoryStore, run_coroutine: RunCoroutine, queue: str | None, raise_errors: bool, limit: int
    ) -> int:
        runs, drainer = 0, Drainer(internals(self._app), store, run_coroutine)
        if drainer.next_lane(queue) is None:
            return 0
        with drainer:
            while lane := drainer.next_lane(queue):
                if runs >= limit:
                    raise ConfigError(
                        f"drain has reached its limit, and the queue {quoted(lane.queue)} still has jobs. "
                        "If no job pushes itself for ever, give it a higher limit=."
                    )
                error = modes.context_for(self._app, self).run(drainer.run_next, lane)
                if error is not None and (raise_errors or isinstance(error, KeyboardInterrupt)):
                    raise error
                runs += 1
        return runs

    def _run_coroutine(self, coroutine: Coroutine[Any, Any, T]) -> Any:
        """Run an async job to completion, for the synchronous `drain`."""
        if not on_loop():
            return self._app._await_in_tests(coroutine)
        # The caller is blocking this thread's event loop, so the job needs a loop on another thread.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(contextvars.copy_context().run, asyncio.run, coroutine).result()

    def _advance(self, seconds: float) -> None:
        own_store = internals(self._app).store()
        assert isinstance(own_store, MemoryStore)
        self._stores.advance(seconds, own_store, self._app.cron._table)


class AsyncFakeJobs:
    """The methods of `FakeJobs` that an async test can await. Get it from `FakeJobs.aio`."""

    def __init__(self, jobs: FakeJobs) -> None:
        self._jobs = jobs

    async def drain(self, *, queue: str | None = None, raise_errors: bool = True, limit: int = MAX_RUNS) -> int:
        """Run the jobs that are due, as `FakeJobs.drain` does, without blocking the event loop.

        Async jobs run on the caller's event loop, so they can use the test's async fixtures. Other jobs run on a
        thread.

        Args:
            queue: Run only the jobs of this queue. By default, run those of every queue that is not paused.
            raise_errors: If true, stop at the first job that fails, and raise its exception. If false, continue.
            limit: The maximum number of runs. It ends the test if a job keeps pushing itself.

        Returns:
            The number of runs, including those that failed.

        Raises:
            ConfigError: Jobs are still waiting after `limit` runs.
            UnknownJob: The app has no job with a queued job's name, and `raise_errors` is true.
            Exception: Whatever a job raised, if `raise_errors` is true. `robin.Retry`, `robin.Discard` and
                `robin.Kill` take effect, but are not raised.

        Example:
            >>> import robin.testing
            >>> with robin.testing.fake(app) as jobs:
            ...     handle = await send_receipt.aio.perform_async(7)
            ...     print(await jobs.aio.drain())
            1
        """
        loop = asyncio.get_running_loop()

        def run_on_callers_loop(coroutine: Coroutine[Any, Any, T]) -> T:
            return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

        return await asyncio.to_thread(self._jobs._drain, run_on_callers_loop, queue, raise_errors, limit)
