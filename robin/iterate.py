"""Ready-made iterators for `IterableJob.build_iterator`. Each gives `(item, cursor)` pairs, from after `cursor`."""

import codecs
import csv
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TextIO, TypeVar

from robin.errors import ConfigError, UnreadableFile
from robin.features.iterable import paging
from robin.model import validators
from robin.model.text import quoted
from robin.system import extras

__all__ = ["csv_rows", "queryset", "queryset_batches", "select", "sequence"]

T = TypeVar("T")


class _Rest(Generic[T]):
    """It has a length, so the job's progress is a percentage."""

    def __init__(self, items: Sequence[T], start: int) -> None:
        self._items = items
        self._places = range(start, len(items))

    def __iter__(self) -> Iterator[tuple[T, int]]:
        return ((self._items[place], place) for place in self._places)

    def __len__(self) -> int:
        return len(self._places)


def sequence(items: Sequence[T], *, cursor: int | None) -> _Rest[T]:
    """A list, a range or the like, which must be the same in each run. An item's cursor is its index."""
    if isinstance(items, Mapping) or not (hasattr(items, "__len__") and hasattr(items, "__getitem__")):
        raise ConfigError(
            f"sequence needs items in a fixed order, such as a list, not a {type(items).__name__}. Pass sorted() of it."
        )
    return _Rest(items, 0 if cursor is None else validators.whole(0)("The cursor", cursor) + 1)


def queryset(rows: Iterable[T], *, cursor: Any, batch_size: int = 1000) -> paging.Rows[T]:
    """A Django QuerySet's rows: in its own `order_by`, and then by primary key."""
    extras.require("django", "django", by="robin.iterate.queryset")
    return paging.of_queryset(rows, cursor, batch_size, whole=False)


def queryset_batches(rows: Iterable[T], *, cursor: Any, batch_size: int = 1000) -> paging.Rows[list[T]]:
    """As `queryset`, but each item is a list of rows."""
    extras.require("django", "django", by="robin.iterate.queryset_batches")
    return paging.of_queryset(rows, cursor, batch_size, whole=True)


def select(session: Any, statement: Any, *, cursor: Any, key: Any = None, batch_size: int = 1000) -> paging.Rows[Any]:
    """A SQLAlchemy select's rows, through a session or a connection: by the columns in `key`, then by primary key."""
    extras.require("sqlalchemy", "sqlalchemy", by="robin.iterate.select")
    return paging.of_select(session, statement, cursor, key, batch_size)


def csv_rows(
    path: str | os.PathLike[str], *, cursor: str | None, header: bool = False, encoding: str = "utf-8", **options: Any
) -> Iterator[tuple[Any, str]]:
    """A file's rows, other than blank ones: lists, or with `header` or `fieldnames`, dicts.

    `options` are those of `csv.reader` or `csv.DictReader`. A row's cursor is its place in the file, so resuming
    reads nothing twice.
    """
    try:
        codec = codecs.lookup(encoding).name
    except LookupError:
        validators.refuse("encoding", 'the name of one, such as "utf-8" or "cp1252"', encoding)
    of_dicts: dict[str, Any] = {
        name: options.pop(name) for name in ("fieldnames", "restkey", "restval") if name in options
    }
    # An unclosed quote would otherwise swallow the rest of the file in silence.
    options.setdefault("strict", True)
    with open(path, encoding=codec, newline="") as file:
        rows = _rows(file, f"Can't read {quoted(os.fspath(path))}", encoding, options)
        first = next(rows, []) if header else None
        names = of_dicts.get("fieldnames") or (first and _names(first, path))
        if cursor is not None:
            file.seek(int(cursor))
        for row in rows:
            yield _keyed(row, names, of_dicts) if names else row, str(file.tell())


def _rows(file: TextIO, failure: str, encoding: str, options: dict[str, Any]) -> Iterator[list[Any]]:
    def lines() -> Iterator[str]:
        for line in iter(file.readline, ""):  # iterating over the file itself would turn off `tell`
            if "\0" in line:
                raise UnicodeError
            yield line.removeprefix("\ufeff")

    try:
        yield from (row for row in csv.reader(lines(), **options) if any(str(cell).strip() for cell in row))
    except UnicodeError:
        raise UnreadableFile(
            f'{failure}: it is not {encoding} text. Give csv_rows the encoding option, such as encoding="cp1252" or '
            '"utf-16", or save the file as UTF-8.'
        ) from None
    except csv.Error as error:
        raise UnreadableFile(
            f"{failure} as CSV, before byte {file.buffer.tell():,}: {error}. Check its quotes and the delimiter "
            "option, or for a long field, raise csv.field_size_limit()."
        ) from None


def _names(header: list[Any], path: str | os.PathLike[str]) -> list[str]:
    """A column with no name goes by its number, so that several such can't hide each other."""
    names = [str(name).strip() or str(number) for number, name in enumerate(header, 1)]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise UnreadableFile(f"{quoted(os.fspath(path))} has two columns named {quoted(name)}. Give fieldnames.")
    return names


def _keyed(row: list[Any], names: Sequence[str], of_dicts: dict[str, Any]) -> dict[Any, Any]:
    keyed: dict[Any, Any] = dict.fromkeys(names, of_dicts.get("restval")) | dict(zip(names, row, strict=False))
    return keyed | {of_dicts.get("restkey"): row[len(names) :]} if len(row) > len(names) else keyed
