"""How commands print and ask: tables for people, and JSON for scripts."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, TypeAlias

import click

from robin.model.text import printable

if TYPE_CHECKING:
    from rich.table import Table

Row: TypeAlias = Sequence[str | int | Sequence[str]]
"""A cell is a number, a line or several lines."""

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
yes = click.option("-y", "--yes", is_flag=True, help="Don't ask first.")


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=lambda moment: moment.isoformat()))


def say(as_json: bool, text: str, **fields: object) -> None:
    if as_json:
        show_json(fields)
    else:
        click.echo(printable(text))


def table_of(columns: Sequence[str], rows: Iterable[Row], *, cropped: bool = False) -> "Table":
    """Its text is never read as markup. If it is `cropped`, each row keeps to its lines."""
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=None, pad_edge=False)
    for place, name in enumerate(columns):
        numeric = any(isinstance(row[place], int) for row in rows)
        table.add_column(name, justify="right" if numeric else "left", overflow="ellipsis" if cropped else "fold")
    for row in rows:
        cells = ([f"{cell:,}"] if isinstance(cell, int) else [cell] if isinstance(cell, str) else cell for cell in row)
        table.add_row(*(Text("\n".join(map(printable, lines)), no_wrap=cropped) for lines in cells))
    return table


def show_table(columns: Sequence[str], rows: Iterable[Row]) -> None:
    from rich.console import Console

    Console(width=None if sys.stdout.isatty() else 10_000).print(table_of(columns, rows))


def when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}" if moment else ""


def span(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s"


def jobs(count: int) -> str:
    return f"{count:,} job{'s' * (count != 1)}"


def confirm(question: str, yes: bool) -> None:
    if not (yes or sys.stdin.isatty()):
        raise click.UsageError(f"{printable(question)} With no terminal to ask at, say so with --yes.")
    if not yes:
        click.confirm(printable(question), abort=True, err=True)


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar, if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bars:
        bar = bars.add_task(what, total=total)
        yield lambda count: bars.advance(bar, count)
