"""Runs chains, groups and chords. A chain travels in its jobs, a group is a batch, and a chord's body its callback."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from robin.errors import OverLimit, StoreError
from robin.features.batches.status import BatchStatus
from robin.integrations.celery import codec, exceptions, routing, states
from robin.integrations.celery.canvas import Signature, as_list, chain, group, leaves, signature
from robin.integrations.celery.request import Context
from robin.integrations.celery.result import GroupResult
from robin.logs import format_error
from robin.model.context import RunningJob, current_job
from robin.model.payload import Payload

if TYPE_CHECKING:
    from robin.integrations.celery.app import Celery

_AT_ONCE = 500
_AT_THE_START = ("countdown", "eta")


class Workflows:
    def __init__(self, app: "Celery") -> None:
        self._app = app

    def define(self) -> None:
        def chord_body(status: BatchStatus, ids: list[Any], then: Any, carried: dict[str, Any]) -> None:
            if not (status.success or _has_ended(self._app.robin.batches.get(status.bid).status())):
                raise OverLimit(reschedule=10**9, backoff=lambda count, *_: min(0.2 * count, 30))  # it uses no retry
            self._after_header(ids, self._read(then), carried)

        self._callback = self._app.robin.job(chord_body, name="robin.celery.chord", logging=False)

    def start(self, flow: Signature) -> Any:
        app = self._app
        if not flow["subtask_type"]:
            send = task.apply_async if (task := app._find_task(flow.task)) else None
            return (
                send(flow.args, flow.kwargs, **flow.options)
                if send
                else app.send_task(flow.task, flow.args, flow.kwargs, **flow.options)
            )
        if app.conf["task_always_eager"]:
            return self.apply(flow)
        result = flow.freeze()
        self._launch([flow], {}, first=True)
        return result

    def apply(self, flow: Signature) -> Any:
        if not flow["subtask_type"]:
            return self._app.tasks[flow.task].apply(flow.args, flow.kwargs, **flow.options)
        parts, result = _with_options(flow), None
        if isinstance(flow, group):
            return GroupResult(flow.id, [self.apply(each) for each in parts])
        for each in parts:
            result, before = self.apply(each.clone(() if result is None else (result.get(),))), result
            result.parent = before
        return result

    def request_fields(self, payload: Payload) -> dict[str, Any]:
        """As its request has them."""
        read = {name: self._read(payload.get("celery", {}).get(name, ())) for name in ("link", "link_error", "chain")}
        found = {"callbacks": read["link"], "errbacks": read["link_error"], "chain": read["chain"][::-1]}
        return {name: each or None for name, each in found.items()}

    def send_followers(self, job: RunningJob, request: Context, value: Any) -> None:
        """Before the job is acknowledged, so that a crash can repeat what follows it, and never lose that."""
        for callback in request.callbacks or ():
            self.start(signature(callback, app=self._app).clone((value,)))
        if rest := [signature(each, app=self._app) for each in reversed(request.chain or ())]:
            own = job.payload["celery"]
            self._resume(job, rest, value, {name: own[name] for name in own.keys() & {"keep", "group"}})

    def fail(self, payload: Payload, request: Context, error: BaseException) -> None:
        self.abandon_chain(payload, states.FAILURE, error)
        self.call_errbacks(self._read(payload.get("celery", {}).get("link_error", ())), request, error)

    def abandon_chain(self, payload: Payload, state: str, error: BaseException) -> None:
        """The tasks that were to follow a job end as it did."""
        self._end(self._read(payload.get("celery", {}).get("chain", ())), state, error)

    def call_errbacks(self, errbacks: Sequence[Any], request: Context, error: BaseException) -> None:
        """One that is not bound and takes several arguments is called here. Any other is sent the task's id."""
        for errback in (signature(each, app=self._app) for each in errbacks):
            task = self._app._find_task(errback.task)
            parameters = (
                list(inspect.signature(task.run).parameters.values()) if task and not inspect.ismethod(task.run) else []
            )
            if len(parameters) > 1 or any(each.kind is each.VAR_POSITIONAL for each in parameters):
                self._app.robin._hooks.guard("errback", errback, request, error, format_error(error))
            else:
                (errback.apply if request.is_eager else errback.apply_async)((request.id,))

    def _read(self, stored: Any) -> list[Signature]:
        plain = codec.unpack(stored, self._app.robin.config.encryption_keys)
        return [signature(each, app=self._app) for each in plain]

    def _end(self, flows: Sequence[Signature], state: str, error: BaseException) -> None:
        for each in (each for flow in flows for each in leaves(flow) if each.id):
            self._app._backend.finish_unsent(each.id, state, error)

    def _resume(self, job: RunningJob, rest: Sequence[Signature], value: Any, carried: Mapping[str, Any]) -> None:
        """A job's batch is that of the group that its chain is in, which so waits for the whole chain."""
        with job.batch or nullcontext():
            self._launch([rest[0].clone((value,)), *rest[1:]], carried, first=False)

    def _launch(self, steps: Sequence[Signature], carried: Mapping[str, Any], *, first: bool) -> None:
        """Send the first of the steps, with the others to follow it."""
        if not steps:
            return
        flow, rest = steps[0], list(steps[1:])
        if isinstance(flow, chain):
            self._launch([*_with_options(flow), *rest], carried, first=first)
        elif isinstance(flow, group):
            self._launch_group(flow, rest, carried, first=first)
        else:
            self._app._sender.send(flow.task, flow.args, flow.kwargs, flow.options, flow={**carried, "chain": rest})

    def _launch_group(self, flow: group, rest: list[Signature], carried: Mapping[str, Any], *, first: bool) -> None:
        robin, members = self._app.robin, _with_options(flow)
        names = sorted({each.task for each in leaves(flow)})
        with robin.batch(f"{'Chord' if rest else 'Group'} of {', '.join(names)}"[:200], standalone=first) as batch:
            if rest:
                body = next(leaves(chain(rest)), flow)
                queue = routing.queue_name(
                    self._app._sender.resolve_options(body.task, body.args, body.kwargs, body.options)["queue"]
                )
                then = codec.pack(rest, robin.config.encryption_keys)
                for event in ("success", "death"):
                    batch.on(event, self._callback.set(queue=queue), _ids_of(flow), then, dict(carried))
            for at in range(0, len(members), _AT_ONCE):
                with robin.together():
                    for each in members[at : at + _AT_ONCE]:
                        self._launch([each], {"keep": bool(rest or carried.get("keep")), "group": flow.id}, first=False)

    def _after_header(self, ids: list[Any], rest: list[Signature], carried: Mapping[str, Any]) -> None:
        members = list(_flat(ids))
        try:
            results = self._app._backend.results(members)
            self._resume(current_job(), rest, codec.decode(_filled(ids, results)), carried)
        except StoreError:
            raise
        except Exception as raised:
            error = raised if isinstance(raised, exceptions.ChordError) else exceptions.ChordError(repr(raised))
            self._end(rest, states.FAILURE, error)
            body = next(leaves(chain(_with_options(rest[0]) if rest[0]["subtask_type"] else rest[:1])), rest[0])
            errbacks = as_list(body.options.get("link_error"))
            self.call_errbacks(errbacks, Context(id=body.id, task=body.task, args=body.args, kwargs=body.kwargs), error)
        self._app._backend.reset_result_ttl(members)


def _has_ended(header: BatchStatus) -> bool:
    """Whether none of its tasks will run again."""
    return header.complete and header.pending <= header.failures and all(each.dead for each in header.failure_details)


def _with_options(flow: Signature) -> list[Signature]:
    """Its parts, with what its own options mean for each."""
    parts, options = [each.clone() for each in flow._parts()], dict(flow.options)
    in_turn, (links, errbacks) = (
        isinstance(flow, chain),
        (as_list(options.pop(name, None)) for name in ("link", "link_error")),
    )
    options.pop("task_id", None)
    for place, part in enumerate(parts):
        part.set(
            **{
                name: each
                for name, each in options.items()
                if not (in_turn and place and name in _AT_THE_START) and name not in part.options
            }
        )
        # A chord's body hears of its header's failure, so the header has no errback of its own.
        for errback in () if in_turn and isinstance(part, group) and part is not parts[-1] else errbacks:
            part.link_error(errback)
        for link in links if not in_turn or part is parts[-1] else ():
            part.link(link)
    return parts


def _ids_of(flow: Signature) -> Any:
    """The ids of the tasks whose results make up its own, in the same shape."""
    if isinstance(flow, group):
        return [_ids_of(each) for each in flow.tasks]
    return _ids_of(flow._parts()[-1]) if flow._parts() else flow.id


def _flat(ids: Any) -> Iterator[str]:
    for each in ids:
        yield from _flat(each) if isinstance(each, list) else [each]


def _filled(ids: Any, results: Mapping[str, Any]) -> Any:
    return [_filled(each, results) for each in ids] if isinstance(ids, list) else results[ids]
