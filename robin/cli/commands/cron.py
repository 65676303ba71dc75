"""`robin cron`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import click

from robin.cli import flags, output
from robin.cli.loading import load_app, load_client, read_settings
from robin.errors import ConfigError
from robin.features.cron.api import CronEntry
from robin.model.text import quoted, unknown

_NONE = "Redis knows of no cron entry. Start a server that has some, or name the app with -r."


@click.group()
def cron() -> None:
    """See and steer the cron entries. All but verify work without the app's code, once a server has run."""


@cron.command("list")
@click.option("--next", "count", type=click.IntRange(1, 100), default=3, show_default=True, help="Runs to show.")
@output.as_json
@flags.of_client
def list_entries(count: int, as_json: bool, **given: Any) -> None:
    """Show each entry, with its last run and its next."""
    entries = [_described(entry, count) for entry in load_client(given).cron.values()]
    if as_json:
        output.show_json(entries)
    elif entries:
        output.show_table(["Name", "Schedule", "Job", "Queue", "Last run", "Next runs"], map(_row, entries))
    else:
        click.echo(_NONE)


@cron.command()
@click.argument("name")
@output.as_json
@flags.of_client
def history(name: str, as_json: bool, **given: Any) -> None:
    """Show an entry's last 100 pushes."""
    runs = _entry(name, given).history()
    if as_json:
        output.show_json(list(map(asdict, runs)))
    else:
        rows = ([output.when(run.at), output.when(run.tick) or "by hand", run.jid or "held back"] for run in runs)
        output.show_table(["Pushed", "Tick", "Job"], rows)


@cron.command()
@click.argument("name")
@output.as_json
@flags.of_client
def run(name: str, as_json: bool, **given: Any) -> None:
    """Push an entry's job now, even if it is paused."""
    if (handle := _entry(name, given).run()) is None:
        output.say(as_json, f"Asked a server to push {quoted(name)}.", name=name, pushed=None, jid=None)
    elif handle.pushed:
        output.say(as_json, f"Pushed {quoted(name)}: jid={handle.jid}", name=name, pushed=True, jid=handle.jid)
    else:
        output.say(as_json, f"Uniqueness or a middleware held {quoted(name)} back.", name=name, pushed=False, jid=None)


@cron.command()
@click.argument("name")
@output.as_json
@flags.of_client
def pause(name: str, as_json: bool, **given: Any) -> None:
    """Skip an entry's ticks until it is resumed."""
    _entry(name, given).pause()
    output.say(as_json, f"Paused {quoted(name)}.", name=name, paused=True)


@cron.command()
@click.argument("name")
@output.as_json
@flags.of_client
def resume(name: str, as_json: bool, **given: Any) -> None:
    """Have an entry fire again, from its next tick."""
    _entry(name, given).resume()
    output.say(as_json, f"Resumed {quoted(name)}.", name=name, paused=False)


@cron.command()
@output.as_json
@flags.of_client
def verify(as_json: bool, **given: Any) -> None:
    """Load the app as a server does, and list every problem with its entries. It needs no Redis."""
    app = load_app(read_settings(given, server=True))
    try:
        count = len(app.cron._table.plan())
    except ConfigError as error:
        if not as_json:
            raise
        output.show_json({"ok": False, "problems": [line.removeprefix("- ") for line in str(error).split("\n")[1:]]})
        raise SystemExit(1) from None
    output.say(
        as_json, f"Checked {count} cron {'entry' if count == 1 else 'entries'}: no problems.", ok=True, problems=[]
    )


def _entry(name: str, given: Mapping[str, Any]) -> CronEntry:
    entries = dict(load_client(given).cron.items())
    if name not in entries:
        raise click.ClickException(unknown("cron entry", name, entries) if entries else _NONE)
    return entries[name]


def _described(entry: CronEntry, count: int) -> dict[str, Any]:
    shown = {name: getattr(entry, name) for name in ("name", "expression", "tz", "job", "queue", "description")}
    last = next((run.at for run in entry.history()), None)
    return {**shown, "paused": entry.paused, "last_run": last, "next_runs": entry.next_runs(count)}


def _row(entry: Mapping[str, Any]) -> list[Any]:
    upcoming = ["paused"] if entry["paused"] else list(map(output.when, entry["next_runs"]))
    name, schedule = list(filter(None, (entry["name"], entry["description"]))), [entry["expression"], entry["tz"]]
    return [name, schedule, entry["job"], entry["queue"], output.when(entry["last_run"]) or "never", upcoming]
