"""`robin process`."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from robin.cli import flags, output
from robin.cli.loading import load_client
from robin.cli.tables import COLUMNS, by_swarm, row_of
from robin.data.processes import Process
from robin.model.text import quoted

_targets = flags.all_of(
    click.argument("targets", nargs=-1, metavar="[PROCESS]..."),
    click.option("--all", "everything", is_flag=True, help="Every process."),
    output.as_json,
    flags.of_client,
)


@click.group()
def process() -> None:
    """See and steer the servers. A PROCESS is an identity, HOST:PID (a master's too), or a HOST."""


@process.command("list")
@output.as_json
@flags.of_client
def list_processes(as_json: bool, **given: Any) -> None:
    """Show each server, by swarm."""
    found = by_swarm(load_client(given).processes)
    names = "identity hostname pid swarm tag state leader busy concurrency capsules rss_kb gil_contention beat"
    if as_json:
        output.show_json([{name: getattr(each, name) for name in names.split()} for each in found])
    elif found:
        output.show_table(COLUMNS, map(row_of, found))
    else:
        click.echo("No server is running.")


@process.command()
@_targets
def quiet(**given: Any) -> None:
    """Have servers finish their jobs, and take no more."""
    _tell(Process.quiet, "go quiet", **given)


@process.command()
@_targets
def stop(**given: Any) -> None:
    """Have servers shut down. A swarm does not replace them."""
    _tell(Process.stop, "stop", **given)


@process.command()
@click.option("-c", "--concurrency", "threads", required=True, metavar="N|N-M", help="Threads, or a range of them.")
@click.option("--capsule", default="default", show_default=True, metavar="NAME")
@_targets
def resize(threads: str, capsule: str, **given: Any) -> None:
    """Change servers' threads, until they restart."""
    _tell(lambda each: each.resize(threads, capsule), "resize", **given)


def _tell(
    command: Callable[[Process], bool], what: str, targets: Sequence[str], everything: bool, as_json: bool, **given: Any
) -> None:
    if bool(targets) == everything:
        raise click.UsageError("Say which processes, or else --all.")
    names = {each.identity: (each, _names(each)) for each in load_client(given).processes}
    for target in set(targets).difference(*(known for _, known in names.values())):
        raise click.ClickException(f"No running server is {quoted(target)}. `robin process list` shows them.")
    told = [
        identity for identity, (each, known) in names.items() if (everything or known & {*targets}) and command(each)
    ]
    output.say(as_json, f"Asked {len(told)} process{'es' * (len(told) != 1)} to {what}.", processes=told)


def _names(each: Process) -> set[str]:
    return {each.identity, each.hostname, *(f"{each.hostname}:{pid}" for pid in (each.pid, each.swarm) if pid)}
