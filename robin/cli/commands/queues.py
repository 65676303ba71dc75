"""`robin queue`."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import click

from robin.cli import entries, flags, output
from robin.cli.loading import load_client
from robin.cli.tables import state_of
from robin.data.queues import Queue
from robin.model.text import printable, quoted, unknown


def _complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    with suppress(Exception):
        names = load_client({"app": context.params.get("app"), "config": context.params.get("config")}).queues
        return [name for name in names if name.startswith(typed) and name.isprintable()]
    return []


_name = click.argument("name", shell_complete=_complete)


@click.group()
def queue() -> None:
    """See and steer the queues."""


@queue.command("list")
@output.as_json
@flags.of_client
def list_queues(as_json: bool, **given: Any) -> None:
    """Show each queue's size and latency."""
    totals = load_client(given).stats()
    if as_json:
        output.show_json(
            [
                {
                    "name": name,
                    "size": size,
                    "latency": totals.latency[name],
                    "paused": name in totals.paused,
                    "unworked": name in totals.unworked,
                }
                for name, size in totals.queues.items()
            ]
        )
    elif totals.queues:
        rows: Iterable[output.Row] = (
            [name, size, output.span(totals.latency[name]), state_of(totals, name)]
            for name, size in totals.queues.items()
        )
        output.show_table(["Queue", "Size", "Latency", "State"], rows)
    else:
        click.echo("No queues.")


@queue.command()
@_name
@entries.search
@entries.limit
@output.as_json
@flags.of_client
def show(name: str, search: str, limit: int, as_json: bool, **given: Any) -> None:
    """Show a queue's jobs, from the next to run."""
    entries.show_list(_existing(name, given).scan(search), limit, as_json)


@queue.command()
@_name
@output.as_json
@flags.of_client
def pause(name: str, as_json: bool, **given: Any) -> None:
    """Have no process fetch from a queue. It still takes pushes."""
    queues = load_client(given).queues
    if name not in queues:
        click.echo(f"Warning: there is no queue {quoted(name)} yet.", err=True)
    queues[name].pause()
    output.say(as_json, f"Paused {quoted(name)}.", name=name, paused=True)


@queue.command()
@_name
@output.as_json
@flags.of_client
def resume(name: str, as_json: bool, **given: Any) -> None:
    """Have processes fetch from a queue again."""
    _existing(name, given).resume()
    output.say(as_json, f"Resumed {quoted(name)}.", name=name, paused=False)


@queue.command()
@_name
@click.option("--name", "job", metavar="JOB", help="Only the jobs of this name.")
@output.yes
@output.as_json
@flags.of_client
def clear(name: str, job: str | None, yes: bool, as_json: bool, **given: Any) -> None:
    """Delete a queue's jobs."""
    jobs = _existing(name, given)
    which = f"all {output.jobs(jobs.size)}" if job is None else f"every job named {quoted(job)}"
    output.confirm(f"Delete {which} in the queue {quoted(name)}?", yes)
    with output.progress("Deleting", jobs.size) as progress:
        count = jobs.clear(progress=progress) if job is None else jobs.delete_by_class(job, progress=progress)
    output.say(as_json, f"Deleted {output.jobs(count)}.", deleted=count)


@queue.command()
@_name
@click.argument("target", shell_complete=_complete)
@output.as_json
@flags.of_client
def move(name: str, target: str, as_json: bool, **given: Any) -> None:
    """Move a queue's jobs to the back of another."""
    jobs = _existing(name, given)
    with output.progress("Moving", jobs.size) as progress:
        count = jobs.move_to(target, progress=progress)
    output.say(as_json, f"Moved {output.jobs(count)} to {quoted(target)}.", moved=count)


def _existing(name: str, given: Mapping[str, Any]) -> Queue:
    queues = load_client(given).queues
    if name not in queues:
        raise click.ClickException(unknown("queue", name, map(printable, queues)) if queues else "Redis has no queues.")
    return queues[name]
