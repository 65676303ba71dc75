"""`celery.Task`."""

import functools
import uuid as uuid_module
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, cast

from robin.client.job import BaseJob
from robin.integrations.celery import exceptions
from robin.integrations.celery.request import Context, local_calls
from robin.integrations.celery.unsupported import refuse
from robin.model.context import running

if TYPE_CHECKING:
    from robin.integrations.celery.app import Celery
    from robin.integrations.celery.canvas import Signature
    from robin.integrations.celery.result import AsyncResult, EagerResult

CALL_OPTIONS = ("queue", "priority", "expires")
_UNSUPPORTED = (
    "replace",
    "chunks",
    "map",
    "starmap",
    "add_to_chord",
    "send_event",
    "backend",
    "signature_from_request",
)


def uuid() -> str:
    return str(uuid_module.uuid4())


class Task:
    """An option that is left as None takes its value from the app's settings."""

    name: str = ""
    app: "Celery"
    queue: Any = None
    priority: int | None = None
    expires: Any = None
    max_retries: int | None = 3
    default_retry_delay: float = 180
    autoretry_for: Sequence[type[BaseException]] = ()
    dont_autoretry_for: Sequence[type[BaseException]] = ()
    retry_kwargs: ClassVar[Mapping[str, Any]] = {}
    retry_backoff: bool | float = False
    retry_backoff_max: float = 600
    retry_jitter = True
    rate_limit: str | float | None = None
    time_limit: float | None = None
    soft_time_limit: float | None = None
    ignore_result: bool | None = None
    store_errors_even_if_ignored: bool | None = None
    track_started: bool | None = None
    throws: Sequence[type[BaseException]] = ()
    typing = True
    robin: ClassVar[Mapping[str, Any]] = {}
    """Robin's own options."""

    MaxRetriesExceededError = exceptions.MaxRetriesExceededError
    OperationalError = exceptions.OperationalError
    _job: BaseJob[..., Any]

    def run(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("A task needs a method named run.")

    def before_start(self, task_id: str, args: Any, kwargs: Any) -> None: ...

    def on_success(self, retval: Any, task_id: str, args: Any, kwargs: Any) -> None: ...

    def on_retry(self, exc: Any, task_id: str, args: Any, kwargs: Any, einfo: Any) -> None: ...

    def on_failure(self, exc: Any, task_id: str, args: Any, kwargs: Any, einfo: Any) -> None: ...

    def after_return(self, status: str, retval: Any, task_id: str, args: Any, kwargs: Any, einfo: Any) -> None: ...

    @property
    def request(self) -> Context:
        for task, request in reversed(local_calls.get()):
            if task is self:
                return request
        if (job := running.get()) is None or job.name != self.name:
            return cast(Context, vars(self).setdefault("_default_request", Context()))
        if job._request is None:
            soft = job.payload.get("celery", {}).get("soft_time_limit", self.soft_time_limit)
            job._request = Context.of(job, [job.payload.get("timeout", self.time_limit), soft])
            vars(job._request).update(self.app._workflows.request_fields(job.payload))
        return cast(Context, job._request)

    def push_request(self, **fields: Any) -> None:
        local_calls.set((*local_calls.get(), (self, Context(**fields))))

    def pop_request(self) -> None:
        local_calls.set(local_calls.get()[:-1])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (request := self.request)._called_by_lifecycle:
            request._called_by_lifecycle = False
            return self.run(*args, **kwargs)
        token = local_calls.set((*local_calls.get(), (self, Context(args=args, kwargs=kwargs))))
        try:
            return self.run(*args, **kwargs)
        finally:
            local_calls.reset(token)

    def delay(self, *args: Any, **kwargs: Any) -> "AsyncResult":
        return self.apply_async(args, kwargs)

    def apply_async(
        self, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None, **options: Any
    ) -> "AsyncResult":
        return self.app._sender.send(self.name, args, kwargs, options, eager=self.app.conf.task_always_eager)

    def delay_on_commit(self, *args: Any, **kwargs: Any) -> None:
        self.apply_async_on_commit(args, kwargs)

    def apply_async_on_commit(self, *args: Any, **options: Any) -> None:
        from django.db import transaction

        transaction.on_commit(functools.partial(self.apply_async, *args, **options))

    def apply(
        self, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None, **options: Any
    ) -> "EagerResult":
        """Run it here and now. A retry runs at once."""
        return self.app._sender.apply(self, args, kwargs, options)

    def signature(
        self, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None, *more: Any, **options: Any
    ) -> "Signature":
        return self.app.signature(self.name, args, kwargs, *more, **options)

    subtask = signature

    def s(self, *args: Any, **kwargs: Any) -> "Signature":
        return self.signature(args, kwargs)

    def si(self, *args: Any, **kwargs: Any) -> "Signature":
        return self.signature(args, kwargs, immutable=True)

    def retry(
        self,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        exc: BaseException | None = None,
        throw: bool = True,
        eta: Any = None,
        countdown: float | None = None,
        max_retries: int | None = None,
        **options: Any,
    ) -> exceptions.Retry:
        request, limit = self.request, self.max_retries if max_retries is None else max_retries
        for name in options.keys() - {"queue", "priority"}:
            refuse(f"The option {name} of retry")
        if request.called_directly:
            raise exc or exceptions.Retry("Task can be retried")
        if limit is not None and request.retries >= limit:
            raise exc or self.MaxRetriesExceededError(f"Can't retry {self.name}[{request.id}]")
        retry = exceptions.Retry(exc=exc, when=eta or (self.default_retry_delay if countdown is None else countdown))
        retry._options = {name: value for name, value in options.items() if value is not None}
        retry._options["args"] = (request.args or ()) if args is None else args
        retry._options["kwargs"] = (request.kwargs or {}) if kwargs is None else kwargs
        request._retry = retry
        if throw:
            raise retry
        return retry

    def update_state(self, task_id: str | None = None, state: str | None = None, meta: Any = None) -> None:
        """`current` and `total` in `meta` also show as the job's progress."""
        request = self.request
        if (task_id := task_id or request.id) and not request.is_eager:
            self.app._backend.write(task_id, state or "PENDING", meta)
        current, total = (meta.get("current"), meta.get("total")) if isinstance(meta, Mapping) else (None, None)
        if (job := running.get()) and job.jid == task_id and type(current) is type(total) is int and total:
            job.progress(100 * current / total, state)

    def AsyncResult(self, task_id: str) -> "AsyncResult":
        return self.app.AsyncResult(task_id)

    def __getattr__(self, name: str) -> Any:
        if name in _UNSUPPORTED:
            return refuse(f"A task's {name}")
        raise AttributeError(f"The task {self.name} has no attribute {name!r}.")

    def __repr__(self) -> str:
        return f"<@task: {self.name}>"

    def _call_options(self) -> dict[str, Any]:
        return {name: value for name in CALL_OPTIONS if (value := getattr(self, name)) is not None}
