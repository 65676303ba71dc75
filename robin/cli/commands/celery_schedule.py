"""`robin celery schedule`: shows what Celery's beat has run, and what it will run next."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import click

from robin.app import internals
from robin.cli import flags, output
from robin.cli.loading import load_client
from robin.features.celery_beat import listing
from robin.model.text import printable, quoted


@click.command()
@output.json_option
@flags.client_options
def schedule(as_json: bool, **options: Any) -> None:
    """Show each beat entry's last run and next run, and which process runs beat."""
    entries = listing.entries(internals(load_client(options)).store())
    if as_json:
        output.show_json([_to_json_object(entry) for entry in entries])
        return
    if not entries:
        click.echo("Redis knows of no beat entry. Start a server for a Celery app that has some.")
    for app, process in {entry.app: entry.process for entry in entries}.items():
        state = f"runs in {process}" if process else "is not running"
        click.echo(printable(f"The beat of the Celery app {quoted(app)} {state}."))
        rows = (_row(_to_json_object(entry)) for entry in entries if entry.app == app)
        output.show_table(["Name", "Task", "Schedule", "Runs", "Last run", "Next run"], rows)


def _to_json_object(entry: listing.BeatEntry) -> dict[str, Any]:
    times = {"last_run_at": entry.last_run_at, "due_at": entry.due_at}
    return asdict(entry) | {name: datetime.fromtimestamp(at, UTC) for name, at in times.items() if at is not None}


def _row(entry: dict[str, Any]) -> output.Row:
    last_run = [output.format_time(entry["last_run_at"]) or "never"]
    last_run += [f"not sent: {entry['error']}"] if entry["error"] else []
    due = output.format_time(entry["due_at"]) or "never"
    return [entry["name"], entry["task"], entry["schedule"], entry["run_count"], last_run, due]
