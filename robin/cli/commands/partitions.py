"""`robin partitions`: commands for giving a store partitions."""

from typing import Any

import click

from robin.app import internals
from robin.cli import flags, output
from robin.cli.loading import load_client
from robin.store import switching

_STAGES = {
    "pending": "Nothing is spread yet. Once every process has this count, run: robin partitions switch",
    "jobs": "Jobs are spread. What has a key stays in partition 0, as the store was in use before it had partitions.",
    "all": "Everything is spread.",
}


@click.group()
def partitions() -> None:
    """Give a store that is in use partitions, and see how far that has come."""


@partitions.command()
@output.json_option
@flags.client_options
def status(as_json: bool, **options: Any) -> None:
    """Show the count, what is spread, and the servers that have another count."""
    home = internals(load_client(options)).store()
    layout, unaware = home.partitions.layout(), switching.servers_with_other_count(home)
    if as_json:
        output.show_json({"partitions": layout.count, "stage": layout.stage, "servers_with_other_count": unaware})
        return
    click.echo(f"{layout.count} partitions. {_STAGES[layout.stage]}" if home.is_partitioned else "One partition.")
    if unaware:
        output.show_table(["Servers with another count"], ([each] for each in unaware))


@partitions.command()
@flags.client_options
def switch(**options: Any) -> None:
    """Begin to spread the jobs. This can't be undone, and from then on a process with another count is refused."""
    home = internals(load_client(options)).store()
    state = "are now" if switching.switch(home) else "were already"
    click.echo(f"Jobs {state} spread over {len(home.partitions)} partitions.")
