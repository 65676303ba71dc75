"""`robin push`, `robin show` and `robin cancel`."""

import json
from collections.abc import Sequence
from typing import Any

import click

from robin.cli import entries, flags, output
from robin.cli.loading import load_app, load_client, read_settings
from robin.integrations.finding import has_app
from robin.model.text import nearest, quoted, shorten


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        advice = "A string needs its quotes, as in '\"text\"'."
        raise click.UsageError(f"The argument {quoted(shorten(text, 60))} is not JSON. {advice}") from None


@click.command(context_settings={"ignore_unknown_options": True})  # so that -1 is an argument
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[JSON | KEYWORD=JSON]...")
@click.option("--queue", metavar="QUEUE", help="[default: the job's]")
@click.option("--priority", type=int, metavar="N")
@click.option("--wait", type=float, metavar="SECONDS", help="Run it after this long.")
@click.option("--profile", is_flag=True, default=None, help="Profile its run.")
@output.as_json
@flags.of_client
def push(name: str, values: Sequence[str], as_json: bool, **given: Any) -> None:
    """Push a job, as in: robin push shop.send_receipt 7 copy=true

    It loads the app, so the job's options and the middleware apply.
    """
    options = {
        each: value for each in ("queue", "priority", "wait", "profile") if (value := given.pop(each)) is not None
    }
    args, kwargs = [], {}
    for text in (name, *values):
        if text.startswith("--"):
            raise click.NoSuchOption(text)
    for text in values:
        keyword, equals, value = text.partition("=")
        if equals and keyword.isidentifier():
            kwargs[keyword] = _value(value)
        else:
            args.append(_value(text))
    app = load_app(outside) if has_app(outside := read_settings(given, server=False)) else load_client(given, outside)
    if app._registry.to_push(name) is None:
        advice = f' Did you mean "{match}"?' if (match := nearest(name, app.jobs)) else ""
        click.echo(f"Warning: no job named {quoted(name)} is known here, so it has default options.{advice}", err=True)
    handle = app.push(name, args, kwargs, **options)
    text = f"Pushed {quoted(name)}: jid={handle.jid}" if handle.pushed else "Uniqueness or a middleware held it back."
    output.say(as_json, text, jid=handle.jid, pushed=handle.pushed, duplicate_of=handle.duplicate_of)


@click.command()
@click.argument("jid")
@output.as_json
@flags.of_client
def show(jid: str, as_json: bool, **given: Any) -> None:
    """Search every place for a job, and show it."""
    if (entry := load_client(given).locate(jid)) is None:
        raise click.ClickException(f"There is no job {quoted(jid)} that is waiting, running or dead.")
    entries.show_one(entry, as_json)


@click.command()
@click.argument("jids", nargs=-1, required=True, metavar="JID...")
@output.as_json
@flags.of_client
def cancel(jids: Sequence[str], as_json: bool, **given: Any) -> None:
    """Have jobs skipped if they have not started. Those that have see that they are cancelled."""
    load_client(given).cancel(*jids)
    output.say(as_json, f"Marked {output.jobs(len(jids))} as cancelled.", cancelled=list(jids))
