"""`robin stats`."""

import json
from dataclasses import asdict
from typing import Any

import click

from robin.cli import flags
from robin.cli.loading import load_client
from robin.model.text import quoted


@click.command()
@click.option("--json", is_flag=True, expose_value=False, help="It always prints JSON.")
@flags.of_client
def stats(**given: Any) -> None:
    """Print the totals and the queues, as JSON."""
    totals = load_client(given).stats()
    click.echo(json.dumps(asdict(totals), indent=2))
    for queue in totals.unworked:
        click.echo(
            f"Warning: no process works the queue {quoted(queue)}, which holds {totals.queues[queue]:,}.", err=True
        )
