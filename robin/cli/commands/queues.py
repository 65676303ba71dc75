"""`robin queue`: commands that show and control queues."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import click

from robin.app import internals
from robin.cli import entries, flags, output
from robin.cli.loading import load_client
from robin.cli.lookup import find_named
from robin.cli.tables import FLOW_COLUMNS, flow_cells, queue_state
from robin.data.flow import read_flows
from robin.data.queues import Queue
from robin.data.search import SearchTerm
from robin.data.workload import RunningGroup
from robin.model.text import printable, quoted, unknown_name_message
from robin.model.wording import counted


def _complete_queue_name(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Return the queue names that start with what was typed, for tab completion. Any error gives no names."""
    with suppress(Exception):
        names = load_client({"app": context.params.get("app"), "config": context.params.get("config")}).queues
        return [name for name in names if name.startswith(typed) and name.isprintable()]
    return []


_name_argument = click.argument("name", shell_complete=_complete_queue_name)


@click.group()
def queue() -> None:
    """Show and control the queues."""


@queue.command("list")
@output.json_option
@flags.client_options
def list_queues(as_json: bool, **options: Any) -> None:
    """Show each queue's size, latency, waiting jobs, rates in and out, and time to drain."""
    app = load_client(options)
    stats = app.stats()
    flows = read_flows(internals(app).store(), stats, stats.queues)
    if as_json:
        output.show_json(
            [
                {
                    "name": name,
                    "size": size,
                    "latency": stats.latency[name],
                    "waiting": stats.waiting_in(name),
                    "waiting_latency": stats.waiting_latency(name),
                    "paused": name in stats.paused,
                    "unworked": name in stats.unworked,
                    **asdict(flows[name]),
                }
                for name, size in stats.queues.items()
            ]
        )
    elif stats.queues:
        rows: Iterable[output.Row] = (
            [
                name,
                size,
                output.format_duration(stats.latency[name]),
                stats.waiting_in(name),
                *flow_cells(flows[name]),
                queue_state(stats, name),
            ]
            for name, size in stats.queues.items()
        )
        output.show_table(["Queue", "Size", "Latency", "Waiting", *FLOW_COLUMNS, "State"], rows)
    else:
        click.echo("No queues.")


@queue.command()
@_name_argument
@entries.search_option
@entries.scan_option
@entries.limit_option
@output.json_option
@flags.client_options
def show(name: str, search: str, scan: str, limit: int, as_json: bool, **options: Any) -> None:
    """Show a queue's jobs, starting with the next to run."""
    entries.show_list(_find_queue(name, options), search, scan, limit, as_json)


@queue.command()
@_name_argument
@output.json_option
@flags.client_options
def explain(name: str, as_json: bool, **options: Any) -> None:
    """Show why a queue is backed up: its rates, its jobs by name, and what its workers are running."""
    found = _find_queue(name, options)
    flow, waiting, workload = found.flow(), found.job_counts(), found.workload()
    if as_json:
        return output.show_json({"flow": asdict(flow), "waiting": asdict(waiting), "workload": asdict(workload)})
    output.show_table(["Queue", "Size", *FLOW_COLUMNS], [[name, waiting.size, *flow_cells(flow)]])
    if waiting.counts:
        click.echo("\nWaiting:" if waiting.exact else f"\nWaiting, estimated from a sample of {waiting.read:,}:")
        output.show_table(["Job", "Count"], ([job or "not a job", count] for job, count in waiting.counts.items()))
    if outside := found.waiting:
        click.echo(f"\nA group or a limiter keeps {counted(outside, 'more job')} out of the queue.")
    if not workload.threads:
        return click.echo("\nNo process works it.")
    click.echo(f"\nBusy threads at the last heartbeat: {workload.busy_threads:,} of {workload.threads:,}.")
    if workload.running:
        output.show_table(["Job", "From", "Running", "For up to"], map(_running_row, workload.running))
    return None


@queue.command()
@_name_argument
@output.json_option
@flags.client_options
def pause(name: str, as_json: bool, **options: Any) -> None:
    """Stop every process from fetching from a queue. Jobs can still be pushed to it."""
    queues = load_client(options).queues
    if name not in queues:
        click.echo(f"Warning: there is no queue {quoted(name)} yet.", err=True)
    queues[name].pause()
    output.show_result(as_json, f"Paused {quoted(name)}.", name=name, paused=True)


@queue.command()
@_name_argument
@output.json_option
@flags.client_options
def resume(name: str, as_json: bool, **options: Any) -> None:
    """Let processes fetch from a paused queue again."""
    _find_queue(name, options).resume()
    output.show_result(as_json, f"Resumed {quoted(name)}.", name=name, paused=False)


@queue.command()
@_name_argument
@click.option("--name", "job", metavar="JOB", help="Only the jobs of this name.")
@entries.search_option
@output.yes_option
@output.json_option
@flags.client_options
def clear(name: str, job: str | None, search: str, yes: bool, as_json: bool, **options: Any) -> None:
    """Delete a queue's jobs. Any that arrive while it asks you to confirm are kept."""
    jobs = _find_queue(name, options)
    if yes and not search:  # there is no count to keep to, so the jobs need not be read first
        with output.progress("Deleting", jobs.size) as progress:
            count = jobs.clear(progress=progress) if job is None else jobs.delete_by_class(job, progress=progress)
    else:
        matches = jobs.search(search if job is None else f"{SearchTerm('job', job)} {search}")
        counted = matches.snapshot()
        which = output.format_job_count(len(counted))
        which = f"{which} matching {entries.describe(matches)}" if matches.terms else f"all {which}"
        if counted:
            output.confirm(f"Delete {which} in the queue {quoted(name)}?", yes)
        with output.progress("Deleting", len(counted)) as progress:
            count = counted.clear(progress=progress)
        entries.warn_if_fewer(count, len(counted))
    if job is not None and not count and job not in (names := jobs.job_counts().counts) and names:
        click.echo(f"Warning: {unknown_name_message('job', job, map(printable, names))}", err=True)
    _warn_of_waiting_jobs(jobs, "kept")
    output.show_result(as_json, f"Deleted {output.format_job_count(count)}.", deleted=count)


@queue.command()
@_name_argument
@click.argument("target", shell_complete=_complete_queue_name)
@entries.search_option
@output.json_option
@flags.client_options
def move(name: str, target: str, search: str, as_json: bool, **options: Any) -> None:
    """Move a queue's jobs to the back of another queue."""
    source = _find_queue(name, options)
    jobs = source.search(search).snapshot() if search else source
    with output.progress("Moving", len(jobs)) as progress:
        count = jobs.move_to(target, progress=progress)
    _warn_of_waiting_jobs(source, "did not move")
    output.show_result(as_json, f"Moved {output.format_job_count(count)} to {quoted(target)}.", moved=count)


def _warn_of_waiting_jobs(source: Queue, verb: str) -> None:
    if waiting := source.waiting:
        jobs = output.format_job_count(waiting)
        click.echo(f"Warning: this {verb} {jobs} that a group or a limiter has not let into the queue yet.", err=True)


def _running_row(group: RunningGroup) -> output.Row:
    name = f"{group.name} (async)" if group.is_async else group.name
    return [name, group.queue, group.count, output.format_duration(group.longest_seconds)]


def _find_queue(name: str, options: Mapping[str, Any]) -> Queue:
    return find_named("queue", name, load_client(options).queues)
