"""Jobs as the commands show them."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import click

from robin.cli import output
from robin.data.entries import Entry
from robin.model import payload
from robin.model.text import printable, shorten

limit = click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="The most to show.")
search = click.option("--search", metavar="TEXT", default="", help="Only jobs whose JSON holds this text.")


def described(entry: Entry) -> dict[str, Any]:
    names = ("jid", "name", "queue", "status", "at", "args", "kwargs", "encrypted", "error_class", "error_message")
    return {name: getattr(entry, name) for name in names}


def arguments(entry: Entry) -> str:
    if not entry.payload:
        return f"(not a job) {entry.raw[:1000].decode(errors='backslashreplace')}"
    if entry.encrypted:
        return "(encrypted)"
    shown = [*map(_json, entry.args), *(f"{name}={_json(value)}" for name, value in entry.kwargs.items())]
    return ", ".join(shown)


def show_list(entries: Iterable[Entry], most: int, as_json: bool) -> None:
    found = list(islice(entries, most + 1))
    if as_json:
        return output.show_json([described(each) for each in found[:most]])
    if not found:
        return click.echo("No jobs.")
    rows = [_row(each) for each in found[:most]]
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    output.show_table(columns, ([row[name] for name in columns] for row in rows))
    return click.echo(f"These are the first {most:,}. --limit shows more.", err=True) if found[most:] else None


def show_one(entry: Entry, as_json: bool) -> None:
    if as_json:
        fields = {name: value for name, value in entry.payload.items() if name not in ("encrypted", "error_backtrace")}
        return output.show_json({**described(entry), "error_backtrace": entry.error_backtrace, "payload": fields})
    facts = {**_row(entry, 100_000), "Status": entry.status, "Failures": payload.failures_of(entry.payload)}
    lines: Sequence[str] = [f"{name + ':':<11}{value}" for name, value in facts.items() if value]
    return click.echo("\n".join(map(printable, [*lines, *(f"  {line}" for line in entry.error_backtrace or ())])))


def _row(entry: Entry, width: int = 60) -> dict[str, str]:
    error = f"{entry.error_class}: {entry.error_message}" if entry.error_class else ""
    names = {"Jid": entry.jid, "Job": entry.name, "Queue": entry.queue, "At": output.when(entry.at)}
    return {**names, "Arguments": _cut(arguments(entry), width), "Error": _cut(error, width)}


def _cut(text: str, width: int) -> str:
    return shorten(printable(text[: width + 1000]), width)  # hide a password before the cut can hide its end


def _json(value: object) -> str:
    return payload.encode({"": value})[4:-1].decode()
