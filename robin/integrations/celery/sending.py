"""Sends one task, or runs it eagerly."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from robin.integrations.celery import codec, exceptions, routing, signals, states
from robin.integrations.celery.canvas import as_list, signature
from robin.integrations.celery.lifecycle import Lifecycle
from robin.integrations.celery.request import Context, local
from robin.integrations.celery.result import AsyncResult, EagerResult
from robin.integrations.celery.task import Task, uuid
from robin.jobs import options as job_options
from robin.logs import format_error
from robin.model import validators
from robin.model.context import running

if TYPE_CHECKING:
    from robin.integrations.celery.app import Celery

_UNTIL_ITS_CHORD_ENDS = 180 * 86_400.0  # which then shortens it


class Sender:
    def __init__(self, app: "Celery") -> None:
        self._app = app

    def routed(self, name: str, args: Any, kwargs: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        """A call's options beat its task's, and those the routes."""
        conf, task = self._app.conf, self._app._task_named(name)
        own = {
            **(task._call_options() if task else {}),
            **{key: each for key, each in given.items() if each is not None},
        }
        route = routing.route_for(conf["task_routes"], name, args, kwargs, own, task)
        return {"queue": conf["task_default_queue"], "priority": conf["task_default_priority"], **route, **own}

    def send(
        self,
        name: str,
        args: Sequence[Any] | None,
        kwargs: Mapping[str, Any] | None,
        given: Mapping[str, Any],
        *,
        eager: bool = False,
        flow: Mapping[str, Any] | None = None,
    ) -> AsyncResult:
        """`flow` is what a chain or a chord has for it to carry."""
        app, task = self._app, self._app._task_named(name)
        routing.check_options(given, "apply_async")
        if not isinstance(args, list | tuple | None) or not isinstance(kwargs, Mapping | None):
            raise TypeError("A task's args must be a list or a tuple, and its kwargs a mapping.")
        plain_args, plain_kwargs = codec.encode([args or (), dict(kwargs or {})])
        definition = task._job._definition if task and task.typing else name
        if eager and task:
            if not isinstance(definition, str):
                definition.check(len(plain_args), plain_kwargs)
            return self.apply(task, codec.decode(plain_args), codec.decode(plain_kwargs), given)

        options = self.routed(name, args, kwargs, given)
        task_id, chosen = validators.label("task_id", str(options.get("task_id") or uuid())), routing.for_robin(options)
        standard = {"id": task_id, "task": name}
        headers = {**(options.get("headers") or {}), **standard}
        published = {"body": (args, kwargs, {}), "exchange": "", "routing_key": chosen["queue"], "headers": headers}
        signals.before_task_publish.send(name, **published, properties={}, declare=[], retry_policy=None)
        own = {
            **fields_for(options),
            **(flow or {}),
            "headers": {key: headers[key] for key in headers.keys() - standard},
        }
        if (parent := running.get()) is not None:
            own |= {"parent_id": parent.jid, "root_id": parent.payload.get("celery", {}).get("root_id", parent.jid)}
        ignored = options.get("ignore_result", task.ignore_result if task else None)
        if own.get("keep") and not own.get("chain"):
            chosen["keep_result"] = max(app._backend.keep_for, _UNTIL_ITS_CHORD_ENDS)
        elif "ignore_result" in options:
            chosen["keep_result"] = app._backend.keep_for if app._backend.enabled and not ignored else None
        push(app.robin._client, definition, plain_args, plain_kwargs, task_id, chosen, own)
        signals.after_task_publish.send(name, **published)
        result = AsyncResult(task_id, app=app)
        result.ignored = bool(ignored)
        return result

    def apply(self, task: Task, args: Any, kwargs: Any, given: Mapping[str, Any]) -> EagerResult:
        options = dict(given)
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
            token = local.set((*local.get(), (task, request)))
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
            except (exceptions.Ignore, exceptions.Reject) as steering:
                return EagerResult(
                    task_id, steering, states.IGNORED if isinstance(steering, exceptions.Ignore) else states.REJECTED
                )
            except Exception as error:
                if throw:
                    raise
                self._app._flows.call_errbacks(as_list(options.get("link_error")), request, error)
                return EagerResult(task_id, error, states.FAILURE, format_error(error))
            finally:
                local.reset(token)
            for callback in as_list(options.get("link")):
                signature(callback, app=self._app).apply((value,))
            return EagerResult(task_id, value, states.SUCCESS)


def fields_for(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the worker acts on, as the job's field `celery` has them."""
    fields = {name: as_list(options.get(name)) for name in ("link", "link_error")}
    own: dict[str, Any] = {**fields, "soft_time_limit": options.get("soft_time_limit")}
    if options.get("countdown") or options.get("eta"):
        own["eta"] = time.time() + options["countdown"] if options.get("countdown") else routing.moment(options["eta"])
    if (expires := options.get("expires")) is not None:
        seconds = expires.total_seconds() if isinstance(expires, timedelta) else expires
        own["expires"] = routing.moment(expires) if isinstance(expires, datetime | str) else time.time() + seconds
    return own


def push(
    client: Any, job: Any, args: Any, kwargs: Any, jid: str, options: Mapping[str, Any], own: Mapping[str, Any]
) -> Any:
    route = client.route(job, job_options.check(options, job_options.PUSH_OPTIONS))
    if carried := {name: each for name, each in own.items() if each}:
        for name in carried.keys() & {"link", "link_error", "chain"}:
            carried[name] = codec.pack(carried[name], client.config.encryption_keys)
        route = replace(route, template={**route.template, "celery": codec.encode(carried)})
    return client.push(route, args, kwargs, jid)
