"""The object that a task reads as `self.request`."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from robin.app.running_job import RunningJob
from robin.integrations.celery import codec
from robin.model.run import RunState
from robin.worker.state import hostname


class Context:
    """Details of one call of a task. The defaults describe a task that is called like a plain function."""

    id: str | None = None
    task: str | None = None
    args: Sequence[Any] | None = None
    kwargs: Mapping[str, Any] | None = None
    retries = 0
    called_directly = True
    is_eager = False
    eta: str | None = None
    expires: str | None = None
    headers: Mapping[str, Any] | None = None
    hostname: str | None = None
    delivery_info: Mapping[str, Any] | None = None
    timelimit: Sequence[float | None] | None = None
    root_id: str | None = None
    parent_id: str | None = None
    group: str | None = None
    correlation_id: str | None = None
    origin: str | None = None
    chord: None = None
    chain: Sequence[Any] | None = None  # the remaining steps, in reverse order as in Celery
    callbacks: Sequence[Any] | None = None
    errbacks: Sequence[Any] | None = None
    _retry: Any = None  # the Retry that `Task.retry` made, kept so that it happens even if the task catches it
    _called_by_lifecycle = False  # tells `Task.__call__` that this is not a direct call, so it keeps the request

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    @classmethod
    def from_job(cls, job: RunningJob, timelimit: Sequence[float | None]) -> "Context":
        """Build the request of a running job. Custom headers become attributes too, unless the name is taken."""
        fields, priority = job.payload.get("celery", {}), -job.payload.get("priority", 0)
        headers = codec.decode(fields.get("headers")) or None
        times = {
            name: datetime.fromtimestamp(fields[name], UTC).isoformat() for name in ("eta", "expires") if name in fields
        }
        context = cls(**{name: value for name, value in (headers or {}).items() if not hasattr(cls, name)}, **times)
        vars(context).update(
            id=job.jid,
            correlation_id=job.jid,
            task=job.name,
            args=codec.decode(job.args),
            kwargs=codec.decode(job.kwargs),
            retries=job.retry_count + fields.get("retries", 0),
            called_directly=False,
            headers=headers,
            hostname=f"celery@{hostname()}",
            delivery_info={"exchange": "", "routing_key": job.queue, "priority": priority},
            timelimit=timelimit,
            root_id=fields.get("root_id", job.jid),
            parent_id=fields.get("parent_id"),
            group=fields.get("group"),
        )
        return context

    def get(self, name: str, default: Any = None) -> Any:
        """Return an attribute, or `default` if the request does not have it."""
        return getattr(self, name, default)

    def __repr__(self) -> str:
        return f"<Context {self.task} {self.id}>"


local_calls: ContextVar[tuple[tuple[object, Context], ...]] = ContextVar("robin.celery.calls", default=())
"""A stack of the tasks that are being called directly or eagerly, each with its request. The innermost is last."""

run_request: RunState[Context] = RunState()
"""The request of a task that a worker is running. It is made when it is first asked for."""
