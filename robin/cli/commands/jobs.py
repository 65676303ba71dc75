"""`robin push`, `robin show` and `robin cancel`: commands for individual jobs."""

from collections.abc import Sequence
from typing import Any

import click

from robin.app import internals
from robin.cli import ended_jobs, entries, flags, output
from robin.cli.job_arguments import load_app_if_any, parse_arguments, read_tags, typed_option
from robin.cli.loading import load_client
from robin.data import locating
from robin.model.status import Status
from robin.model.text import nearest, printable, quoted


@click.command(context_settings={"ignore_unknown_options": True})  # so that -1 is an argument
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[JSON | KEYWORD=JSON]...")
@click.option("--queue", metavar="QUEUE", help="[default: the job's]")
@click.option("--priority", type=int, metavar="N")
@click.option("--wait", type=float, metavar="SECONDS", help="Run it after this long.")
@click.option("--group-key", metavar="KEY", help="Its key in its group.  [default: by the job's group_by]")
@click.option("--profile", is_flag=True, default=None, help="Profile its run.")
@typed_option
@click.option("--idempotency-key", metavar="KEY", help="Store nothing if a job has been pushed with this key.")
@click.option("--durability", type=click.Choice(["none", "replicated", "fsync"]), help="What to wait for.")
@output.json_option
@flags.client_options
def push(name: str, values: Sequence[str], typed: bool, as_json: bool, **options: Any) -> None:
    """Push a job, as in: robin push shop.send_receipt 7 copy=true

    It loads the app, so the job's options and the middleware apply.
    """
    push_options = {
        option: value
        for option in ("queue", "priority", "wait", "group_key", "profile", "idempotency_key", "durability")
        if (value := options.pop(option)) is not None
    }
    args, kwargs = parse_arguments([name], values)
    app = load_app_if_any(options)
    if internals(app).registry.to_push(name) is None:
        advice = f' Did you mean "{suggestion}"?' if (suggestion := nearest(name, app.jobs)) else ""
        click.echo(f"Warning: no job named {quoted(name)} is known here, so it has default options.{advice}", err=True)
    if typed:
        args, kwargs = read_tags(app, name, args, kwargs)
    handle = app.push(name, args, kwargs, **push_options)
    text = f"Pushed {quoted(name)}: jid={handle.jid}" if handle.pushed else "Uniqueness or a middleware held it back."
    if handle.repeated:
        text = f"That key has been used, so nothing was stored. The first job has jid={handle.jid}"
    details = {"repeated": handle.repeated} if "idempotency_key" in push_options else {}
    output.show_result(as_json, text, jid=handle.jid, pushed=handle.pushed, duplicate_of=handle.duplicate_of, **details)


@click.command()
@click.argument("jid")
@output.json_option
@flags.client_options
def show(jid: str, as_json: bool, **options: Any) -> None:
    """Show a job and its attempts, whether it is waiting, running or has ended."""
    app = load_client(options)
    handle = app.handle(jid)
    if entry := app.locate(jid):
        attempts = handle.attempts()
        entries.show_one(entry, as_json, cancel_requested=handle.cancel_requested(), attempts=attempts)
        ended_jobs.show_attempts([] if as_json else attempts)
    elif ended := app.history.find(jid):
        ended_jobs.show_one(ended, as_json)
    elif (status := handle.status()) is not Status.UNKNOWN:  # only its result is kept
        output.show_result(as_json, f"The job is {status}. It is not in history.", jid=jid, status=status)
    else:
        raise click.ClickException(f"There is no job {quoted(jid)} that is waiting, running, dead or in history.")


@click.command()
@click.argument("jids", nargs=-1, required=True, metavar="JID...")
@click.option("--interrupt", is_flag=True, help="Stop a running job, as a timeout does.")
@output.json_option
@flags.client_options
def cancel(jids: Sequence[str], interrupt: bool, as_json: bool, **options: Any) -> None:
    """Ask for jobs to be cancelled.

    A job that has not started is skipped. A running job goes on until it checks whether it was cancelled, unless
    --interrupt is given. `robin show` says what came of it.
    """
    app = load_client(options)
    running = sorted({jid for jid, _ in locating.in_flight_among(internals(app).data.current(), set(jids))})
    app.cancel(*jids, interrupt=interrupt)
    # This search can take long, so it comes after the request. That covers a job that is yet to be pushed, too.
    not_found = sorted(locating.not_live_among(internals(app).data.current(), set(jids) - set(running)))
    found = len(set(jids)) - len(not_found)
    text = f"Asked to cancel {output.format_job_count(found)}." if found else "Found no job to cancel."
    if not_found:
        text += f" Already ended, or not pushed: {', '.join(map(quoted, not_found))}."
    if running:
        fate = "being interrupted" if interrupt else "not interrupted without --interrupt"
        text += f" Running now, and {fate}: {printable(' '.join(running))}"
    output.show_result(as_json, text, cancelled=list(jids), running=running, not_found=not_found)
