"""`robin workflow`: commands that show and steer workflows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import click

from robin.app import internals
from robin.cli import entries, flags, output
from robin.cli.job_arguments import parse_json_argument, typed_option
from robin.cli.loading import load_client
from robin.features.workflows.display import DisplayedResult, displayed_results
from robin.features.workflows.status import StepStatus, WorkflowState, WorkflowStatus
from robin.features.workflows.storage import STATES
from robin.features.workflows.workflow import Workflow
from robin.jobs.typed.reader import read_written_value
from robin.model.text import printable, quoted, unknown_name_message, without_passwords

_CELL_WIDTH = 80
_ITEM_NAME = re.compile(r"(.+)\[([0-9]{1,9})\]")


@click.group()
def workflow() -> None:
    """Show, signal, retry and cancel workflows."""


@workflow.command("list")
@click.option("--state", type=click.Choice(STATES), help="Only the workflows in this state.")
@entries.limit_option
@output.json_option
@flags.client_options
def list_workflows(state: WorkflowState | None, limit: int, as_json: bool, **options: Any) -> None:
    """Show the workflows, from the newest."""
    found = load_client(options).workflows.list(state, limit=limit + 1)
    if as_json:
        return output.show_json(list(map(_to_json_object, found[:limit])))
    if not found:
        return click.echo(f"No workflow is in the state {quoted(state)}." if state else "No workflows.")
    entries.show_rows(list(map(_workflow_row, found[:limit])))
    return click.echo(f"These are the newest {limit:,}. --limit shows more.", err=True) if found[limit:] else None


@workflow.command()
@click.argument("workflow_id", metavar="ID")
@click.option("--step", "step_name", metavar="NAME", help="Show one step or item whole, or a map's items.")
@entries.limit_option
@output.json_option
@flags.client_options
def show(workflow_id: str, step_name: str | None, limit: int, as_json: bool, **options: Any) -> None:
    """Show a workflow, and each step's state, time, result and error. Encrypted results are not shown."""
    app = load_client(options)
    status = app.workflows.get(workflow_id).status()
    steps, total = _chosen_steps(status, step_name, limit)
    results = displayed_results(internals(app).client.store(), status.id, steps, read_large=step_name is not None)
    pairs = list(zip(steps, results, strict=True))
    if as_json:
        described = [{**_to_json_object(step), "result": each.value, "result_kind": each.kind} for step, each in pairs]
        output.show_json({**_to_json_object(status), "steps": described})
    else:
        entries.show_details(_workflow_row(status, 1000) | {"Expires": output.format_time(status.expires_at)})
        width = 100_000 if step_name is not None and total == 1 else _CELL_WIDTH
        if pairs:
            click.echo()
            entries.show_rows([_step_row(step, result, width) for step, result in pairs])
    if len(steps) < total:
        click.echo(f"These are the first {len(steps):,} of {total:,}. --limit shows more.", err=True)


@workflow.command(context_settings={"ignore_unknown_options": True})  # so that -1 is an argument
@click.argument("workflow_id", metavar="ID")
@click.argument("name")
@click.argument("value", default="null", metavar="[JSON]")
@typed_option
@output.json_option
@flags.client_options
def signal(workflow_id: str, name: str, value: str, typed: bool, as_json: bool, **options: Any) -> None:
    """Send a signal, as in: robin workflow signal order:7 approved '{"by": "ops"}'"""
    for text in (workflow_id, name, value):
        if text.startswith("--"):
            raise click.NoSuchOption(text)
    parsed = parse_json_argument(value)
    if typed:
        parsed = read_written_value(f"The value of signal {quoted(name)}", parsed)
    flow = _find(workflow_id, options)
    if not flow.signal(name, parsed):
        raise click.ClickException(
            f"The workflow {quoted(workflow_id)} already had the signal {quoted(name)}, or can't go on, "
            "so nothing was changed."
        )
    awaited = {step.signal for step in flow.status().steps.values() if step.signal}
    if name not in awaited:
        others = f" Its steps wait for {', '.join(map(quoted, sorted(awaited)))}." if awaited else ""
        click.echo(printable(f"Warning: no step waits for {quoted(name)} yet.{others}"), err=True)
    output.show_result(as_json, f"Sent {quoted(name)} to {quoted(workflow_id)}.", id=workflow_id, signal=name)


@workflow.command()
@click.argument("workflow_id", metavar="ID")
@output.json_option
@flags.client_options
def retry(workflow_id: str, as_json: bool, **options: Any) -> None:
    """Resume a failed workflow from its failed steps, or retry its dead undos."""
    (flow := _find(workflow_id, options)).retry()
    _show_change("Resumed", flow, as_json)


@workflow.command()
@click.argument("workflow_id", metavar="ID")
@output.json_option
@flags.client_options
def cancel(workflow_id: str, as_json: bool, **options: Any) -> None:
    """Stop a workflow, and undo its finished steps. This does not wait for the undos."""
    if not (flow := _find(workflow_id, options)).cancel():
        state = flow.status().state
        raise click.ClickException(f"The state of {quoted(workflow_id)} is {quoted(state)}, so nothing was changed.")
    _show_change("Stopped", flow, as_json)


def _find(workflow_id: str, options: Mapping[str, Any]) -> Workflow:
    return load_client(options).workflows.get(workflow_id)


def _show_change(done: str, flow: Workflow, as_json: bool) -> None:
    state = flow.status().state
    output.show_result(as_json, f"{done} {quoted(flow.id)}. Its state is now {quoted(state)}.", id=flow.id, state=state)


def _chosen_steps(status: WorkflowStatus, name: str | None, limit: int) -> tuple[Sequence[StepStatus], int]:
    """Return the steps to show, and how many there would be with no limit."""
    if name is None:
        return list(status.steps.values())[:limit], len(status.steps)
    if step := status.steps.get(name):
        return (step.items(limit=limit), step.size) if step.size else ([step], 1)
    item = _ITEM_NAME.fullmatch(name)
    if item and (step := status.steps.get(item[1])) and (found := step.items(offset=int(item[2]), limit=1)):
        return found, 1
    raise click.ClickException(unknown_name_message("step", name, status.steps))


def _to_json_object(status: WorkflowStatus | StepStatus) -> dict[str, Any]:
    public = {field.name: getattr(status, field.name) for field in fields(status) if not field.name.startswith("_")}
    return {**public, "error_message": status.error_message and without_passwords(status.error_message)}


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else output.format_duration(seconds)


def _error(status: WorkflowStatus | StepStatus, width: int) -> str:
    return entries.shorten_cell(": ".join(filter(None, (status.error_class, status.error_message))), width)


def _workflow_row(status: WorkflowStatus, width: int = _CELL_WIDTH) -> dict[str, str]:
    is_held = status.state == "failed" and status.can_cancel
    return {
        "ID": status.id,
        "Name": status.name,
        "State": status.state + ", an undo is dead" * bool(status.dead_undos) + ", held" * is_held,
        "Steps": f"{status.step_count:,}",
        "Created": output.format_time(status.created_at),
        "Ended": output.format_time(status.ended_at),
        "Failed at": status.failed_step or "",
        "Error": _error(status, width),
    }


def _step_row(step: StepStatus, result: DisplayedResult, width: int) -> dict[str, str]:
    since = step.started_at or step.ready_at
    took = _duration((step.ended_at - since).total_seconds()) if step.ended_at and since else ""
    is_due = step.due_at is not None and step.state in ("waiting", "retrying")
    hidden = {"encrypted": "(encrypted)", "large": "(large)"}.get(result.kind, "")
    counts = ", ".join(f"{count:,} {state}" for state, count in sorted(step.counts.items()))
    return {
        "Step": step.name,
        "State": step.state,
        "After": entries.shorten_cell(", ".join(step.after), _CELL_WIDTH),
        "Time": f"until {output.format_time(step.due_at)}" if is_due else took,
        "Result": counts or entries.shorten_cell(result.text() or hidden, width),
        "Error": _error(step, width),
        "Jid": step.undo_jid or (step.jid if step.ready_at else None) or "",
    }
