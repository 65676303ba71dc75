"""`robin deploy`, `robin metrics` and `robin profile`."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, TextIO

import click

from robin.cli import flags, output
from robin.cli.loading import load_client
from robin.model.text import quoted


@click.command()
@click.argument("label")
@output.as_json
@flags.of_client
def deploy(label: str, as_json: bool, **given: Any) -> None:
    """Mark a deploy on the charts."""
    marked = load_client(given).deploys.mark(label)
    text = f"Marked the deploy {quoted(label)}." if marked else f"{quoted(label)} was marked in the last hour."
    output.say(as_json, text, label=label, marked=marked)


@click.command()
@click.option("--minutes", type=click.IntRange(1, 480), default=60, show_default=True)
@click.option("--prometheus", is_flag=True, help="Print the cluster's state in Prometheus's format instead.")
@output.as_json
@flags.of_client
def metrics(minutes: int, prometheus: bool, as_json: bool, **given: Any) -> None:
    """Show each job's recent counts and times."""
    recorded = load_client(given).metrics
    if prometheus:
        return click.echo(recorded.prometheus(), nl=False)
    series = recorded.recent(minutes)
    jobs = {
        name: {"succeeded": each.succeeded, "failed": each.failed, "mean": each.mean, "p95": each.percentile(95)}
        for name, each in series.jobs.items()
    }
    if as_json:
        return output.show_json({"jobs": jobs, "queues": {name: asdict(each) for name, each in series.queues.items()}})
    if not jobs:
        return click.echo(f"No job has run in the last {minutes} minutes.")
    rows: Iterable[output.Row] = (
        [name, each.succeeded, each.failed, _ms(each.mean), _ms(each.percentile(95))]
        for name, each in series.jobs.items()
    )
    return output.show_table(["Job", "Succeeded", "Failed", "Mean", "95th percentile"], rows)


@click.group()
def profile() -> None:
    """See the runs that were profiled."""


@profile.command("list")
@output.as_json
@flags.of_client
def list_profiles(as_json: bool, **given: Any) -> None:
    """Show the profiles, from the newest."""
    found = load_client(given).profiles.values()
    names = ("jid", "name", "label", "at", "seconds", "failed")
    if as_json:
        output.show_json([{name: getattr(each, name) for name in names} for each in found])
    elif found:
        rows = (
            [each.jid, each.name, each.label, output.when(each.at), _ms(each.seconds), "failed" * each.failed]
            for each in found
        )
        output.show_table(["Jid", "Job", "Label", "At", "Took", ""], rows)
    else:
        click.echo("No profiles. Push a job with set(profile=True), or with robin push --profile.")


@profile.command()
@click.argument("jid")
@click.option("-o", "--output", "file", type=click.File("w", lazy=True), default="-", help="[default: standard output]")
@flags.of_client
def export(jid: str, file: TextIO, **given: Any) -> None:
    """Write a profile as JSON that the Firefox Profiler opens."""
    if (found := load_client(given).profiles.get(jid)) is None:
        raise click.ClickException(f"There is no profile of the job {quoted(jid)}.")
    json.dump(found.firefox(), file)


def _ms(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1000:,.1f} ms"
