"""The job that this thread or task is running."""

from collections.abc import Callable
from contextvars import ContextVar

from robin.errors import NotInJob
from robin.payload import Payload, failures_of


class RunningJob:
    """What a job can learn about its own run."""

    __slots__ = ("_stopping", "payload", "queue")

    def __init__(self, payload: Payload, queue: str, stopping: Callable[[], bool]) -> None:
        self.payload = payload
        self.queue = queue
        self._stopping = stopping

    @property
    def jid(self) -> str:
        return str(self.payload.get("jid", ""))

    @property
    def name(self) -> str:
        return str(self.payload.get("class", ""))

    @property
    def retry_count(self) -> int:
        """0 on the first run, 1 on the first retry, and so on."""
        return failures_of(self.payload)

    @property
    def stopping(self) -> bool:
        """Whether the process is quiet or shutting down, so that a long job can end early."""
        return self._stopping()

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
