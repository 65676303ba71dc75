"""How commands print: tables for people, and JSON for scripts."""

import json
import sys
from collections.abc import Iterable, Sequence

import click

from robin.text import printable

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=lambda moment: moment.isoformat()))


def show_table(columns: Sequence[str], rows: Iterable[Sequence[str | Sequence[str]]]) -> None:
    """A cell is a line, or several. Its text is never read as markup."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in columns), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("\n".join(map(printable, [cell] if isinstance(cell, str) else cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
