"""`robin cron`: commands that show and control cron entries."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import click

from robin.app import internals
from robin.cli import entries, flags, output
from robin.cli.job_arguments import load_app_if_any, parse_arguments, read_tags, typed_option
from robin.cli.loading import load_app, load_client, read_settings
from robin.errors import ConfigError
from robin.features.cron import saved_calls, saved_storage
from robin.features.cron.entry import CronEntry
from robin.features.cron.schedule import schedule_of
from robin.features.cron.storage import CronRun
from robin.model.text import quoted, unknown_name_message
from robin.model.wording import counted

_NO_ENTRIES_MESSAGE = "Redis knows of no cron entry. Save one, start a server that has some, or name the app with -r."

_next_option = click.option(
    "--next", "count", type=click.IntRange(1, 100), default=3, show_default=True, help="Runs to show."
)


@click.group()
def cron() -> None:
    """Show and control the cron entries.

    Once a server has run, only `verify` and `save` need the app's code.
    """


@cron.command("list")
@_next_option
@click.option("--prefix", metavar="TEXT", help="Show only the entries whose names start with this.")
@output.json_option
@flags.client_options
def list_entries(count: int, prefix: str | None, as_json: bool, **options: Any) -> None:
    """Show each entry, with its last run and its next runs."""
    cron = load_client(options).cron
    found = [*(entry for entry in cron.in_code() if entry.name.startswith(prefix or "")), *cron.saved(prefix or "")]
    listed = [_to_json_object(entry, count) for entry in sorted(found, key=lambda entry: entry.name)]
    if as_json:
        output.show_json(listed)
    elif listed:
        output.show_table(["Name", "Schedule", "Job", "Queue", "Last run", "Next runs"], map(_row, listed))
    else:
        click.echo(f"No cron entry's name starts with {quoted(prefix)}." if prefix else _NO_ENTRIES_MESSAGE)


@cron.command()
@click.argument("name")
@_next_option
@output.json_option
@flags.client_options
def show(name: str, count: int, as_json: bool, **options: Any) -> None:
    """Show one entry, with its arguments if it is a saved one."""
    app = load_client(options)
    if (entry := app.cron.get(name)) is None:
        raise _unknown_entry(name, app.cron)
    details = _to_json_object(entry, count)
    arguments = None
    if entry.saved:
        arguments = saved_calls.arguments_as_json(saved_storage.read_call(internals(app).store(), name))
    if as_json:
        return output.show_json({**details, **(arguments or {"args": None, "kwargs": None})})
    not_shown = "(encrypted)" if entry.saved else "(in the app's code)"
    return entries.show_details(
        {
            "Name": entry.name,
            "About": entry.description,
            "Schedule": f"{entry.expression} ({entry.tz})",
            "Job": entry.job,
            "Arguments": _arguments_text(**arguments) if arguments else not_shown,
            "Queue": entry.queue,
            "Last run": output.format_time(details["last_run"]) or "never",
            "Next runs": "paused" if details["paused"] else ", ".join(map(output.format_time, details["next_runs"])),
        }
    )


@cron.command(context_settings={"ignore_unknown_options": True})  # so that -1 is an argument
@click.argument("name")
@click.argument("expression")
@click.argument("job")
@click.argument("values", nargs=-1, metavar="[JSON | KEYWORD=JSON]...")
@click.option("--tz", metavar="ZONE", help="[default: UTC]")
@click.option("--description", default="", metavar="TEXT")
@click.option("--queue", metavar="QUEUE", help="[default: the job's]")
@click.option("--priority", type=int, metavar="N")
@typed_option
@output.json_option
@flags.client_options
def save(name: str, expression: str, job: str, values: Sequence[str], as_json: bool, **options: Any) -> None:
    """Create or replace an entry, as in: robin cron save weekly-7 "0 9 * * MON" shop.send_report 7

    It loads the app, to check the job and its arguments.
    """
    given = {
        key: value for key in ("tz", "description", "queue", "priority") if (value := options.pop(key)) is not None
    }
    args, kwargs = parse_arguments([name, expression, job], values)
    typed, app = options.pop("typed"), load_app_if_any(options)
    if typed:
        args, kwargs = read_tags(app, job, args, kwargs)
    entry = app.cron.save(name, expression, job, args=args, kwargs=kwargs, **given)
    if internals(app).registry.to_push(job) is None:
        click.echo(f"Warning: no app was found, so the job {quoted(job)} was not checked.", err=True)
    _show_saved(entry, as_json)


@cron.command()
@click.argument("name")
@click.option("--expression", metavar="EXPRESSION")
@click.option("--tz", metavar="ZONE")
@click.option("--description", metavar="TEXT")
@output.json_option
@flags.client_options
def edit(name: str, as_json: bool, **options: Any) -> None:
    """Change a saved entry's schedule or description, and keep its job and arguments."""
    changes = {key: options.pop(key) for key in ("expression", "tz", "description")}
    if all(value is None for value in changes.values()):
        raise click.UsageError("Give --expression, --tz or --description.")
    _show_saved(_find_entry(name, options).edit(**changes), as_json)


@cron.command()
@click.argument("name")
@output.json_option
@flags.client_options
def delete(name: str, as_json: bool, **options: Any) -> None:
    """Delete a saved entry, with its history."""
    cron = load_client(options).cron
    if not cron.delete(name):
        raise _unknown_entry(name, cron)
    output.show_result(as_json, f"Deleted {quoted(name)}.", name=name, deleted=True)


@cron.command()
@click.argument("name")
@output.json_option
@flags.client_options
def history(name: str, as_json: bool, **options: Any) -> None:
    """Show an entry's last 100 pushes, and how each job ended."""
    runs = _find_entry(name, options).history()
    if as_json:
        output.show_json(list(map(asdict, runs)))
    else:
        rows = (
            [
                output.format_time(run.at),
                output.format_time(run.tick) or "by hand",
                run.jid or "held back",
                _outcome(run),
            ]
            for run in runs
        )
        output.show_table(["Pushed", "Tick", "Job", "Outcome"], rows)


@cron.command()
@click.argument("name")
@output.json_option
@flags.client_options
def run(name: str, as_json: bool, **options: Any) -> None:
    """Push an entry's job now, even if it is paused."""
    if (handle := _find_entry(name, options).run()) is None:
        output.show_result(as_json, f"Asked a server to push {quoted(name)}.", name=name, pushed=None, jid=None)
    elif handle.pushed:
        output.show_result(as_json, f"Pushed {quoted(name)}: jid={handle.jid}", name=name, pushed=True, jid=handle.jid)
    else:
        output.show_result(
            as_json, f"Uniqueness or a middleware held {quoted(name)} back.", name=name, pushed=False, jid=None
        )


@cron.command()
@click.argument("name")
@output.json_option
@flags.client_options
def pause(name: str, as_json: bool, **options: Any) -> None:
    """Pause an entry. Its scheduled runs are skipped until it is resumed."""
    _find_entry(name, options).pause()
    output.show_result(as_json, f"Paused {quoted(name)}.", name=name, paused=True)


@cron.command()
@click.argument("name")
@output.json_option
@flags.client_options
def resume(name: str, as_json: bool, **options: Any) -> None:
    """Resume a paused entry, from its next scheduled run."""
    _find_entry(name, options).resume()
    output.show_result(as_json, f"Resumed {quoted(name)}.", name=name, paused=False)


@cron.command()
@output.json_option
@flags.client_options
def verify(as_json: bool, **options: Any) -> None:
    """Load the app as a server does, and list every problem with its entries. It needs no Redis."""
    app = load_app(read_settings(options, server=True))
    try:
        checked = app.cron._table.check()
    except ConfigError as error:
        if not as_json:
            raise
        output.show_json({"ok": False, "problems": [line.removeprefix("- ") for line in str(error).split("\n")[1:]]})
        raise SystemExit(1) from None
    warnings = [f"{quoted(name)}: {text}" for name, entry in checked.items() if (text := entry.schedule.warning())]
    for warning in () if as_json else warnings:
        click.echo(f"Warning: {warning}", err=True)
    summary = f"Checked {counted(len(checked), 'cron entry', 'cron entries')}: no problems."
    output.show_result(as_json, summary, ok=True, problems=[], warnings=warnings)


def _arguments_text(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """Format stored arguments in the form that `robin cron save --typed` takes."""
    named = [*(("", value) for value in args), *((f"{keyword}=", value) for keyword, value in kwargs.items())]
    return " ".join(prefix + json.dumps(value, ensure_ascii=False) for prefix, value in named)


def _outcome(run: CronRun) -> str:
    took = None if run.seconds is None else output.format_duration(run.seconds)
    return ", ".join(filter(None, (run.status, run.error_class, took)))


def _find_entry(name: str, options: Mapping[str, Any]) -> CronEntry:
    """Return the entry with this name, or stop the command with a message that suggests a similar name."""
    cron = load_client(options).cron
    if (entry := cron.get(name)) is None:
        raise _unknown_entry(name, cron)
    return entry


def _unknown_entry(name: str, known: Mapping[str, CronEntry]) -> click.ClickException:
    names = list(known)
    return click.ClickException(unknown_name_message("cron entry", name, names) if names else _NO_ENTRIES_MESSAGE)


def _show_saved(entry: CronEntry, as_json: bool) -> None:
    details = _to_json_object(entry, 1)
    if warning := schedule_of(entry.expression, entry.tz).warning():
        click.echo(f"Warning: {warning}", err=True)
    when = (
        "It is paused." if details["paused"] else f"Its next run is at {output.format_time(details['next_runs'][0])}."
    )
    output.show_result(as_json, f"Saved {quoted(entry.name)}. {when}", **details)


def _to_json_object(entry: CronEntry, count: int) -> dict[str, Any]:
    settings = {
        name: getattr(entry, name) for name in ("name", "expression", "tz", "job", "queue", "description", "saved")
    }
    last_run = next((run.at for run in entry.history()), None)
    return {**settings, "paused": entry.paused, "last_run": last_run, "next_runs": entry.next_runs(count)}


def _row(entry: Mapping[str, Any]) -> list[Any]:
    """Return the table cells for an entry, from the result of `_to_json_object`."""
    upcoming = ["paused"] if entry["paused"] else list(map(output.format_time, entry["next_runs"]))
    name, schedule = list(filter(None, (entry["name"], entry["description"]))), [entry["expression"], entry["tz"]]
    return [name, schedule, entry["job"], entry["queue"], output.format_time(entry["last_run"]) or "never", upcoming]
