"""One run of a job, from its fetch to its outcome."""

from collections.abc import Callable, Container
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Generic, TypeVar, cast

from robin.model import validators
from robin.model.outcome import Operations, Outcome
from robin.model.payload import Payload
from robin.model.text import shorten

T = TypeVar("T")

_check_finite = validators.number(-1e15, 1e15)


@dataclass(slots=True)
class CapsuleInfo:
    """The capsule (a set of workers with its own queues) that runs a job.

    Attributes:
        name: The capsule's name.
        queues: The queues that it works. Empty if it works all of them.
        concurrency: Its number of threads, or a range such as "5-10".
    """

    name: str
    queues: list[str]
    concurrency: int | str


@dataclass(frozen=True, slots=True)
class Progress:
    """What a running job last reported with `current_job().progress()`.

    Attributes:
        percent: From 0 to 100, or `None` if the job gave no percentage.
        message: The job's own words, if it gave any.
    """

    percent: float | None
    message: str | None


@dataclass(frozen=True, slots=True)
class RunEnvironment:
    """What all the runs in one capsule have in common. The defaults are for `perform_inline`, which has no server.

    Attributes:
        make_public_job: Makes the `RunningJob` that the app's code sees.
        store: The store that the jobs were fetched from.
        capsule: The capsule that runs them.
        is_stopping: Whether the process is quiet or shutting down.
        cancelled_ids: This process's copy of the ids that have been cancelled.
        parent_id: Gives the id of the thing whose cancellation also cancels a job, if there is one.
        on_progress: Called when a job reports progress.
        on_over_limit: Called when a rate limit puts a job off.
        logged_fields: The payload fields that log lines show, if a job has them.
        server: The server that runs them, as features see it.
        on_limit_wait: Called with `True` when a run begins to wait for a limiter, and with `False` when it stops.
    """

    make_public_job: Callable[["Run"], object]
    store: object = None
    capsule: CapsuleInfo | None = None
    is_stopping: Callable[[], bool] = lambda: False
    cancelled_ids: Container[str] = ()
    parent_id: Callable[[Payload], str | None] = lambda payload: None
    on_progress: Callable[[], None] = lambda: None
    on_over_limit: Callable[[], None] = lambda: None
    logged_fields: tuple[str, ...] = ("tags",)
    server: object = None
    on_limit_wait: Callable[["Run", bool], None] = lambda run, is_waiting: None


@dataclass(slots=True, eq=False, repr=False)
class Run:
    """Everything that Robin knows about one run. The app's code sees it through `RunningJob`.

    Attributes:
        payload: The decoded job.
        queue: The queue that it was fetched from.
        environment: Where it runs.
        inflight_id: Its field in this process's in-flight hash.
        raw: The job's bytes, as they were fetched.
        started_at: When its code was called, by the monotonic clock. `None` until then.
        returned: What its function returned.
        arguments: Its `args` and `kwargs`, if a feature supplies them in place of the payload's.
        updated_raw: The bytes to store if it runs again, if a feature has changed them.
        progress: What it last reported.
        saw_cancel: Whether it has learned that it was cancelled. If so, it ends as cancelled.
        feature_state: What features keep for this run. They reach it through `RunState`.
        extra_operations: Gives more operations for its outcome, if it has used a feature that its plan can't foresee.
        logged_as: Its name and jid, once its first log line has found that they need no escaping.
    """

    payload: Payload
    queue: str
    environment: RunEnvironment
    inflight_id: bytes = b""
    raw: bytes = b""
    started_at: float | None = field(default=None, init=False)
    returned: object = field(default=None, init=False)
    arguments: Payload | None = field(default=None, init=False)
    updated_raw: bytes = field(default=b"", init=False)
    progress: Progress | None = field(default=None, init=False)
    saw_cancel: bool = field(default=False, init=False)
    feature_state: dict[object, object] | None = field(default=None, init=False)
    extra_operations: Callable[[Outcome], Operations] | None = field(default=None, init=False)
    logged_as: tuple[str, str] | None = field(default=None, init=False)
    _public_job: object = field(default=None, init=False)

    @property
    def jid(self) -> str:
        """The job's id."""
        return str(self.payload.get("jid", ""))

    @property
    def name(self) -> str:
        """The job's name."""
        return str(self.payload.get("class", ""))

    @property
    def public_job(self) -> object:
        """The `RunningJob` for this run. It is made on first use, because most jobs never ask for it."""
        if self._public_job is None:
            self._public_job = self.environment.make_public_job(self)
        return self._public_job

    def is_parent_cancelled(self) -> bool:
        """Whether the job belongs to something that has been cancelled."""
        parent_id = self.environment.parent_id(self.payload)
        return parent_id is not None and parent_id in self.environment.cancelled_ids

    def check_cancelled(self) -> bool:
        """Return whether the job has been cancelled, and remember that it was told so."""
        if self.environment.cancelled_ids and not self.saw_cancel:
            self.saw_cancel = self.jid in self.environment.cancelled_ids or self.is_parent_cancelled()
        return self.saw_cancel

    def report_progress(self, percent: float | None, message: str | None) -> None:
        """Record the job's progress. The next heartbeat sends it."""
        self.progress = Progress(
            None if percent is None else min(max(_check_finite("The percentage", percent), 0.0), 100.0),
            None if message is None else shorten(str(message), 500),
        )
        self.environment.on_progress()


class RunState(Generic[T]):
    """A typed key under which one feature keeps a value for the length of a run."""

    def get(self, run: Run) -> T | None:
        """Return the run's value, or `None` if it has not been set."""
        return cast("T | None", run.feature_state.get(self)) if run.feature_state else None

    def set(self, run: Run, value: T) -> T:
        """Keep `value` for the run, and return it."""
        # Replaced whole, because other threads read it.
        run.feature_state = {**(run.feature_state or {}), self: value}
        return value


current_run: ContextVar[Run | None] = ContextVar("robin.job", default=None)
"""The run that this thread or task is in."""

open_blocks: RunState[set[Callable[[], None]]] = RunState()
"""What closes each `with` block that a run is in. They are called after an interrupt, which can skip an `__exit__`."""

waits_for_limit: RunState[bool] = RunState()
"""True while a run waits for a rate limit. A swarm adds no children for the backlog that this causes."""

has_timeout: RunState[bool] = RunState()
"""Set for a run that a timeout may interrupt."""

is_before_checkpoint: RunState[bool] = RunState()
"""True in code that a later run may not repeat, because that resumes from a checkpoint."""

result_error: RunState[Exception] = RunState()
"""Why a run's result could not be kept. A test raises it."""
