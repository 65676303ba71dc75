"""`robin events`: prints what a job emits."""

import json
from typing import Any

import click

from robin.app import internals
from robin.cli import flags
from robin.cli.loading import load_client
from robin.features.history.events.encoding import HIDDEN
from robin.features.history.events.reader import EventReader
from robin.model.job_event import JobEvent
from robin.model.status import Status
from robin.model.text import printable, quoted

_NOTICES = {
    "retry": "(the job has started again)",
    "resume": "(the job has resumed from its cursor)",
    "gap": "(missing events: {})",
}


@click.command()
@click.argument("jid")
@click.option("--after", type=click.IntRange(0, 10**15), metavar="ID", help="Start after the event with this id.")
@click.option("--no-wait", is_flag=True, help="Print the events so far, and exit.")
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
@flags.client_options
def events(jid: str, after: int | None, no_wait: bool, as_json: bool, **options: Any) -> None:
    """Print a job's events as it emits them, until it ends.

    The values of an encrypted job's events are not shown.
    """
    app = load_client(options)
    handle, has_printed = app.handle(jid), False
    reader = EventReader(internals(app).data.current(), jid, after, keys=None)
    for event in reader.so_far() if no_wait else reader.follow():
        click.echo(_as_json(event) if as_json else _as_text(event))
        has_printed = True
    if not has_printed:
        if (status := handle.status()) is Status.UNKNOWN:
            raise click.ClickException(f"There is no job {quoted(jid)}, and no events of it are kept.")
        click.echo(f"No events. The job's status is {status}.", err=True)


def _as_json(event: JobEvent) -> str:
    value = {"value": None, "encrypted": True} if event.value is HIDDEN else {"value": event.value}
    return json.dumps({"id": event.id, "kind": event.kind, **value})


def _as_text(event: JobEvent) -> str:
    if event.kind != "value":
        return f"{event.id} {_NOTICES[event.kind].format(event.value)}"
    text = "(encrypted)" if event.value is HIDDEN else json.dumps(event.value, ensure_ascii=False)
    return f"{event.id} {printable(text)}"
