"""The job that this thread or task is running."""

from collections.abc import Callable, Container
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from robin.errors import NotInJob
from robin.model import validators
from robin.model.iteration_state import IterationState
from robin.model.payload import Payload, failures_of
from robin.model.text import shorten

if TYPE_CHECKING:
    from robin.features.batches.batch import Batch
    from robin.telemetry.profiling import Sampling

_finite = validators.number(-1e15, 1e15)


@dataclass(slots=True)
class CapsuleInfo:
    """The capsule that runs a job. `queues` is empty if it works them all."""

    name: str
    queues: list[str]
    concurrency: int | str


@dataclass(frozen=True, slots=True)
class RunEnvironment:
    """Where jobs run. As it stands by default, it is no server."""

    capsule: CapsuleInfo | None = None
    stopping: Callable[[], bool] = lambda: False
    cancelled: Container[str] = ()
    on_progress: Callable[[], None] = lambda: None
    batch: Callable[[str], "Batch | None"] = lambda bid: None


@dataclass(frozen=True, slots=True)
class Progress:
    percent: float | None
    message: str | None


class RunningJob:
    """What a job can learn about its own run."""

    # Most jobs never set these, so they are left to the class.
    _progress: Progress | None = None
    _saw_cancel = False
    _returned: Any = None
    _decrypted: Payload | None = None
    _batch_status: object = None  # a callback's first argument
    _position: IterationState | None = None
    _sampling: "Sampling | None" = None
    _request: Any = None  # a Celery task's
    _abandoned: tuple[str, ...] = ()  # the batches whose blocks have raised in this run

    def __init__(self, payload: Payload, queue: str, place: RunEnvironment) -> None:
        self.payload = payload
        self.queue = queue
        self._place = place

    @property
    def jid(self) -> str:
        return str(self.payload.get("jid", ""))

    @property
    def name(self) -> str:
        return str(self.payload.get("class", ""))

    @property
    def args(self) -> list[Any]:
        """Its positional arguments. If they are encrypted, `payload` does not have them."""
        return cast(list[Any], (self._decrypted or self.payload)["args"])

    @property
    def kwargs(self) -> dict[str, Any]:
        return cast(dict[str, Any], (self._decrypted or self.payload).setdefault("kwargs", {}))

    @property
    def retry_count(self) -> int:
        """0 on the first run, 1 on the first retry, and so on."""
        return failures_of(self.payload)

    @property
    def stopping(self) -> bool:
        """Whether the process is quiet or shutting down, so that a long job can end early."""
        return self._place.stopping()

    @property
    def cancelled(self) -> bool:
        """Whether the job or its batch has been cancelled. Asking costs no round trip."""
        self._saw_cancel = self._saw_cancel or self.jid in self._place.cancelled or self._batch_cancelled()
        return self._saw_cancel

    @property
    def batch(self) -> "Batch | None":
        """The batch that waits for this job. For a callback, that is the parent of the batch that it is told of."""
        bid = self.payload.get("bid")
        return self._place.batch(bid) if type(bid) is str else None

    @property
    def capsule(self) -> CapsuleInfo | None:
        """None in `perform_inline`."""
        return self._place.capsule

    def progress(self, percent: float | None, message: str | None = None) -> None:
        """Say how far along the job is. This never waits for Redis, so it can be called for every item."""
        self._progress = Progress(
            None if percent is None else min(max(_finite("The percentage", percent), 0.0), 100.0),
            None if message is None else shorten(str(message), 500),
        )
        self._place.on_progress()

    def _batch_cancelled(self) -> bool:
        """A child's callbacks run all the same, as they may have to tidy up."""
        bid = self.payload.get("bid")
        return type(bid) is str and bid in self._place.cancelled and "callback" not in self.payload

    def __repr__(self) -> str:
        return f"<RunningJob {self.name!r} jid={self.jid!r}>"


running: ContextVar[RunningJob | None] = ContextVar("robin.job", default=None)


def current_job_or_none() -> RunningJob | None:
    """The job that is running here, if any."""
    return running.get()


def current_job() -> RunningJob:
    """The job that is running here. Raises `NotInJob` outside one."""
    if (job := running.get()) is None:
        raise NotInJob("No job is running here. Use current_job_or_none() in code that also runs outside jobs.")
    return job
