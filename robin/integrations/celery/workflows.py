"""Runs chains, groups and chords.

- A chain: each job's payload holds the remaining steps, and the job sends the next one when it succeeds.
- A group: its tasks are the jobs of one Robin batch.
- A chord: a group with steps after it. The batch's callback collects the results and sends the next step.

`inherited_fields` are the payload fields that every step of a chain passes on: `group`, the id of the group that the
chain is in, and `keep`, which says that a chord needs the chain's result.
"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from robin.app import internals
from robin.app.running_job import RunningJob, current_job
from robin.errors import OverLimit, StoreError
from robin.features.batches.status import BatchStatus
from robin.integrations.celery import codec, exceptions, routing, states
from robin.integrations.celery.canvas import Signature, as_list, chain, group, leaves, signature
from robin.integrations.celery.request import Context
from robin.integrations.celery.result import GroupResult
from robin.logs import format_error
from robin.model.payload import Payload

if TYPE_CHECKING:
    from robin.features.batches.manager import Batches
    from robin.integrations.celery.app import Celery

_CHUNK_SIZE = 500
_FIRST_STEP_OPTIONS = ("countdown", "eta")


class Workflows:
    """Starts and continues the workflows of one Celery app."""

    def __init__(self, app: "Celery") -> None:
        self._app = app

    def define(self) -> None:
        """Register the batch callback that sends a chord's body."""

        def chord_body(
            status: BatchStatus, ids: list[Any], packed_steps: Any, inherited_fields: dict[str, Any]
        ) -> None:
            """Send the chord's body, or fail it, after every task in the header has finished.

            The `death` callback fires at the first failure, so this job reschedules itself while other tasks remain.
            """
            if not (status.success or _header_has_finished(self._app.robin.batches, status.bid)):
                raise OverLimit(reschedule=10**9, backoff=lambda count, *_: min(0.2 * count, 30))  # it uses no retry
            self._send_chord_body(ids, self._unpack(packed_steps), inherited_fields)

        self._chord_job = self._app.robin.job(chord_body, name="robin.celery.chord", logging=False)

    def start(self, workflow: Signature) -> Any:
        """Send a signature of any kind, and return its result object."""
        app = self._app
        if not workflow["subtask_type"]:
            send = task.apply_async if (task := app._find_task(workflow.task)) else None
            return (
                send(workflow.args, workflow.kwargs, **workflow.options)
                if send
                else app.send_task(workflow.task, workflow.args, workflow.kwargs, **workflow.options)
            )
        if app.conf["task_always_eager"]:
            return self.apply(workflow)
        result = workflow.freeze()
        self._launch([workflow], {}, first=True)
        return result

    def apply(self, workflow: Signature) -> Any:
        """Run a signature of any kind in this thread, and return its result object."""
        if not workflow["subtask_type"]:
            return self._app.tasks[workflow.task].apply(workflow.args, workflow.kwargs, **workflow.options)
        parts, result = _parts_with_options(workflow), None
        if isinstance(workflow, group):
            return GroupResult(workflow.id, [self.apply(part) for part in parts])
        for part in parts:
            result, previous = self.apply(part.clone(() if result is None else (result.get(),))), result
            result.parent = previous
        return result

    def request_fields(self, payload: Payload) -> dict[str, Any]:
        """Return the `callbacks`, `errbacks` and `chain` attributes for a job's `request`."""
        stored = {
            name: self._unpack(payload.get("celery", {}).get(name, ())) for name in ("link", "link_error", "chain")
        }
        fields = {"callbacks": stored["link"], "errbacks": stored["link_error"], "chain": stored["chain"][::-1]}
        return {name: signatures or None for name, signatures in fields.items()}

    def send_followers(self, job: RunningJob, request: Context, value: Any) -> None:
        """Send a successful task's callbacks and the next step of its chain.

        This happens before the job is acknowledged. A crash can therefore send them twice, but can't lose them.
        """
        for callback in request.callbacks or ():
            self.start(signature(callback, app=self._app).clone((value,)))
        if next_steps := [signature(step, app=self._app) for step in reversed(request.chain or ())]:
            fields = job.payload["celery"]
            self._continue_chain(
                job, next_steps, value, {name: fields[name] for name in fields.keys() & {"keep", "group"}}
            )

    def fail(self, payload: Payload, request: Context, error: BaseException) -> None:
        """Mark the rest of a failed task's chain as failed, and call the task's error callbacks."""
        self.abandon_chain(payload, states.FAILURE, error)
        self.call_errbacks(self._unpack(payload.get("celery", {}).get("link_error", ())), request, error)

    def abandon_chain(self, payload: Payload, state: str, error: BaseException) -> None:
        """Give the remaining steps of a job's chain the same final state as the job, since they will never run."""
        self._finish_unsent(self._unpack(payload.get("celery", {}).get("chain", ())), state, error)

    def call_errbacks(self, errbacks: Sequence[Any], request: Context, error: BaseException) -> None:
        """Call or send each error callback, by the same rule as Celery.

        A callback that is not bound and takes several arguments is called here, with the request, the exception and the
        traceback. Any other is sent as a task, with the failed task's id.
        """
        for errback in (signature(item, app=self._app) for item in errbacks):
            task = self._app._find_task(errback.task)
            parameters = (
                list(inspect.signature(task.run).parameters.values()) if task and not inspect.ismethod(task.run) else []
            )
            if len(parameters) > 1 or any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
                internals(self._app.robin).hooks.call_safely("errback", errback, request, error, format_error(error))
            else:
                (errback.apply if request.is_eager else errback.apply_async)((request.id,))

    def _unpack(self, stored: Any) -> list[Signature]:
        """Decode the signatures that `codec.pack` stored."""
        plain = codec.unpack(stored, self._app.robin.config.encryption_keys)
        return [signature(item, app=self._app) for item in plain]

    def _finish_unsent(self, workflows: Sequence[Signature], state: str, error: BaseException) -> None:
        """Store a final state for every task in workflows that will never be sent."""
        for leaf in (leaf for workflow in workflows for leaf in leaves(workflow) if leaf.id):
            self._app._backend.finish_unsent(leaf.id, state, error)

    def _continue_chain(
        self, job: RunningJob, next_steps: Sequence[Signature], value: Any, inherited_fields: Mapping[str, Any]
    ) -> None:
        """Send the next step, with `value` as its first argument.

        If the chain is in a group, the step joins the job's batch, so that the group waits for the whole chain.
        """
        with job.batch or nullcontext():
            self._launch([next_steps[0].clone((value,)), *next_steps[1:]], inherited_fields, first=False)

    def _launch(self, steps: Sequence[Signature], inherited_fields: Mapping[str, Any], *, first: bool) -> None:
        """Send the first step, with the other steps attached to it.

        `first` is true at the start of a whole workflow. A group there gets a batch that has no parent.
        """
        if not steps:
            return
        workflow, next_steps = steps[0], list(steps[1:])
        if isinstance(workflow, chain):
            self._launch([*_parts_with_options(workflow), *next_steps], inherited_fields, first=first)
        elif isinstance(workflow, group):
            self._launch_group(workflow, next_steps, inherited_fields, first=first)
        else:
            self._app._sender.send(
                workflow.task,
                workflow.args,
                workflow.kwargs,
                workflow.options,
                workflow_fields={**inherited_fields, "chain": next_steps},
            )

    def _launch_group(
        self, workflow: group, next_steps: list[Signature], inherited_fields: Mapping[str, Any], *, first: bool
    ) -> None:
        """Send a group's tasks as a batch. If steps follow, it is a chord, and the batch's callback sends them."""
        robin, members = self._app.robin, _parts_with_options(workflow)
        names = sorted({leaf.task for leaf in leaves(workflow)})
        description = f"{'Chord' if next_steps else 'Group'} of {', '.join(names)}"[:200]
        # The members' ids name no partition, so they are the home's, and their batch must be there too.
        with internals(robin).client.placer.preferring(internals(robin).store()):
            batch = robin.batch(description, standalone=first)
        with batch:
            if next_steps:
                body = next(leaves(chain(next_steps)), workflow)
                queue = routing.queue_name(
                    self._app._sender.resolve_options(body.task, body.args, body.kwargs, body.options)["queue"]
                )
                packed_steps = codec.pack(next_steps, robin.config.encryption_keys)
                for event in ("success", "death"):
                    batch.on(
                        event,
                        self._chord_job.set(queue=queue),
                        _result_ids(workflow),
                        packed_steps,
                        dict(inherited_fields),
                    )
            for start in range(0, len(members), _CHUNK_SIZE):
                with robin.together():
                    for member in members[start : start + _CHUNK_SIZE]:
                        self._launch(
                            [member],
                            {"keep": bool(next_steps or inherited_fields.get("keep")), "group": workflow.id},
                            first=False,
                        )

    def _send_chord_body(
        self, ids: list[Any], next_steps: list[Signature], inherited_fields: Mapping[str, Any]
    ) -> None:
        """Send the body with the header's results. If that is not possible, fail the body with a `ChordError`."""
        members = list(_flatten(ids))
        try:
            results = self._app._backend.results(members)
            self._continue_chain(
                current_job(), next_steps, codec.decode(_replace_ids_with_results(ids, results)), inherited_fields
            )
        except StoreError:
            raise
        except Exception as raised:
            error = raised if isinstance(raised, exceptions.ChordError) else exceptions.ChordError(repr(raised))
            self._finish_unsent(next_steps, states.FAILURE, error)
            body = next(
                leaves(chain(_parts_with_options(next_steps[0]) if next_steps[0]["subtask_type"] else next_steps[:1])),
                next_steps[0],
            )
            errbacks = as_list(body.options.get("link_error"))
            self.call_errbacks(errbacks, Context(id=body.id, task=body.task, args=body.args, kwargs=body.kwargs), error)
        self._app._backend.reset_result_ttl(members)


def _header_has_finished(batches: "Batches", bid: str) -> bool:
    """Whether every task in a chord's header has succeeded or died, so that none will run again.

    A group or a chord in the header is a child batch, which is never marked as dead. Its own tasks tell.
    """
    header = batches.get(bid).status()
    if not header.complete:
        return False
    failures = header.failure_details
    return header.pending <= sum(failure.bid is None for failure in failures) and all(
        failure.dead or (failure.bid is not None and _header_has_finished(batches, failure.bid)) for failure in failures
    )


def _parts_with_options(workflow: Signature) -> list[Signature]:
    """Return copies of a workflow's parts, with the workflow's own options and callbacks applied to them."""
    parts, options = [part.clone() for part in workflow._parts()], dict(workflow.options)
    is_chain, (callbacks, errbacks) = (
        isinstance(workflow, chain),
        (as_list(options.pop(name, None)) for name in ("link", "link_error")),
    )
    options.pop("task_id", None)
    for position, part in enumerate(parts):
        part.set(
            **{
                name: value
                for name, value in options.items()
                if not (is_chain and position and name in _FIRST_STEP_OPTIONS) and name not in part.options
            }
        )
        # A failure in a chord's header also fails its body. So only the body gets the errback, or it would run twice.
        for errback in () if is_chain and isinstance(part, group) and part is not parts[-1] else errbacks:
            part.link_error(errback)
        for callback in callbacks if not is_chain or part is parts[-1] else ():
            part.link(callback)
    return parts


def _result_ids(workflow: Signature) -> Any:
    """Return the ids of the tasks that produce a workflow's result, nested in the same way as that result."""
    if isinstance(workflow, group):
        return [_result_ids(member) for member in workflow.tasks]
    return _result_ids(workflow._parts()[-1]) if workflow._parts() else workflow.id


def _flatten(ids: Any) -> Iterator[str]:
    for item in ids:
        yield from _flatten(item) if isinstance(item, list) else [item]


def _replace_ids_with_results(ids: Any, results: Mapping[str, Any]) -> Any:
    return [_replace_ids_with_results(item, results) for item in ids] if isinstance(ids, list) else results[ids]
