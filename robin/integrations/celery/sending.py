"""Sends one Celery task as a Robin job, or runs it eagerly (at once, in the calling thread)."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from robin.app import internals
from robin.app.running_job import current_job_or_none
from robin.client import spreading
from robin.integrations.celery import codec, exceptions, publishing, routing, signals, states
from robin.integrations.celery.canvas import as_list, signature
from robin.integrations.celery.lifecycle import Lifecycle
from robin.integrations.celery.request import Context, local_calls
from robin.integrations.celery.result import AsyncResult, EagerResult
from robin.integrations.celery.task import Task, uuid
from robin.jobs import options as job_options
from robin.logs import format_error
from robin.model import validators

if TYPE_CHECKING:
    from robin.integrations.celery.app import Celery

_CHORD_MEMBER_RESULT_TTL = 180 * 86_400.0  # shortened when the chord has read the result


class Sender:
    """Implements `apply_async`, `send_task` and `apply` for one Celery app."""

    def __init__(self, app: "Celery") -> None:
        self._app = app

    def resolve_options(self, name: str, args: Any, kwargs: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        """Merge the options for one call.

        From the highest precedence to the lowest: the call's options, the task's, `task_routes`, the app's defaults.
        """
        conf, task = self._app.conf, self._app._find_task(name)
        explicit = {
            **(task._call_options() if task else {}),
            **{key: value for key, value in options.items() if value is not None},
        }
        route = routing.route_for(conf["task_routes"], name, args, kwargs, explicit, task)
        return {"queue": conf["task_default_queue"], "priority": conf["task_default_priority"], **route, **explicit}

    def send(
        self,
        name: str,
        args: Sequence[Any] | None,
        kwargs: Mapping[str, Any] | None,
        call_options: Mapping[str, Any],
        *,
        eager: bool = False,
        workflow_fields: Mapping[str, Any] | None = None,
    ) -> AsyncResult:
        """Push one task, and send the publish signals.

        Args:
            name: The task's name. The task need not be defined in this process.
            args: The task's positional arguments.
            kwargs: The task's keyword arguments.
            call_options: The options that were passed to `apply_async`.
            eager: Run the task at once instead, if it is defined in this process.
            workflow_fields: Extra payload fields for a task in a workflow: the rest of its `chain`, the id of its
                `group`, and whether to `keep` its result for a chord.
        """
        app, task = self._app, self._app._find_task(name)
        routing.check_options(call_options, "apply_async")
        if not isinstance(args, list | tuple | None) or not isinstance(kwargs, Mapping | None):
            raise TypeError("A task's args must be a list or a tuple, and its kwargs a mapping.")
        plain_args, plain_kwargs = codec.encode([args or (), dict(kwargs or {})])
        definition = task._job._definition if task and task.typing else name
        if eager and task:
            if not isinstance(definition, str):
                definition.check_arguments(len(plain_args), plain_kwargs)
            return self.apply(task, codec.decode(plain_args), codec.decode(plain_kwargs), call_options)

        options = self.resolve_options(name, args, kwargs, call_options)
        task_id, push_options = (
            validators.label("task_id", str(options.get("task_id") or self._new_task_id())),
            routing.to_push_options(options),
        )
        signal_arguments = publishing.signal_arguments(
            name, task_id, args, kwargs, push_options["queue"], options.get("headers")
        )
        headers = publishing.send_before(name, signal_arguments)
        fields = {**celery_fields(options), **(workflow_fields or {}), "headers": headers}
        if (parent := current_job_or_none()) is not None:
            fields |= {"parent_id": parent.jid, "root_id": parent.payload.get("celery", {}).get("root_id", parent.jid)}
        ignored = options.get("ignore_result", task.ignore_result if task else None)
        if fields.get("keep") and not fields.get("chain"):
            push_options["keep_result"] = max(app._backend.result_ttl, _CHORD_MEMBER_RESULT_TTL)
        elif "ignore_result" in options:
            push_options["keep_result"] = app._backend.result_ttl if app._backend.enabled and not ignored else None
        push(internals(app.robin).client, definition, plain_args, plain_kwargs, task_id, push_options, fields)
        signals.after_task_publish.send(name, **signal_arguments)
        result = AsyncResult(task_id, app=app)
        result.ignored = bool(ignored)
        return result

    def apply(self, task: Task, args: Any, kwargs: Any, call_options: Mapping[str, Any]) -> EagerResult:
        """Run a task in this thread, with its retries and callbacks, and return its result."""
        options = dict(call_options)
        throw, retries = options.pop("throw", self._app.conf["task_eager_propagates"]), options.pop("retries", 0)
        routing.check_options(options, "apply")
        task_id, args, kwargs = str(options.get("task_id") or uuid()), list(args or ()), dict(kwargs or {})
        fields = {
            "id": task_id,
            "task": task.name,
            "root_id": task_id,
            "headers": options.get("headers"),
            "delivery_info": {"is_eager": True},
        }
        while True:
            request = Context(**fields, args=args, kwargs=kwargs, retries=retries, called_directly=False, is_eager=True)
            token = local_calls.set((*local_calls.get(), (task, request)))
            try:
                value = Lifecycle(task).run(args, kwargs)
                if request._retry:
                    raise request._retry
            except exceptions.Retry as retry:
                if throw:
                    raise
                args, kwargs = list(retry._options.get("args", args)), retry._options.get("kwargs", kwargs)
                retries += 1
                continue
            except (exceptions.Ignore, exceptions.Reject) as predicate:
                return EagerResult(
                    task_id, predicate, states.IGNORED if isinstance(predicate, exceptions.Ignore) else states.REJECTED
                )
            except Exception as error:
                if throw:
                    raise
                self._app._workflows.call_errbacks(as_list(options.get("link_error")), request, error)
                return EagerResult(task_id, error, states.FAILURE, format_error(error))
            finally:
                local_calls.reset(token)
            for callback in as_list(options.get("link")):
                signature(callback, app=self._app).apply((value,))
            return EagerResult(task_id, value, states.SUCCESS)

    def _new_task_id(self) -> str:
        """In a store with partitions, a task's id says which of them has it."""
        client = internals(self._app.robin).client
        return spreading.new_uuid(client, store) if (store := client.store()).is_partitioned else uuid()


def celery_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that the worker needs, in the form in which the payload's `celery` field stores them."""
    links = {name: as_list(options.get(name)) for name in ("link", "link_error")}
    fields: dict[str, Any] = {**links, "soft_time_limit": options.get("soft_time_limit")}
    if options.get("countdown") or options.get("eta"):
        fields["eta"] = (
            time.time() + options["countdown"] if options.get("countdown") else routing.to_timestamp(options["eta"])
        )
    if (expires := options.get("expires")) is not None:
        seconds = expires.total_seconds() if isinstance(expires, timedelta) else expires
        fields["expires"] = (
            routing.to_timestamp(expires) if isinstance(expires, datetime | str) else time.time() + seconds
        )
    return fields


def push(
    client: Any, job: Any, args: Any, kwargs: Any, jid: str, options: Mapping[str, Any], fields: Mapping[str, Any]
) -> Any:
    """Push a job with Robin's push `options`, and store the non-empty `fields` in the payload's `celery` field."""
    template = client.template(job, job_options.check(options, job_options.PUSH_OPTIONS))
    if stored_fields := {name: value for name, value in fields.items() if value}:
        for name in stored_fields.keys() & {"link", "link_error", "chain"}:
            stored_fields[name] = codec.pack(stored_fields[name], client.config.encryption_keys)
        template = template.with_fields({"celery": codec.encode(stored_fields)})
    return client.push(template, args, kwargs, jid)
