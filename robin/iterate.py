"""Ready-made iterators for `IterableJob.build_iterator`.

Each yields `(item, cursor)` pairs. Given the cursor of the last item that was finished, it resumes with the next item.
"""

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


class _RemainingItems(Generic[T]):
    """The items of a sequence from `start` on. It has a length, so that the job's progress can be a percentage."""

    def __init__(self, items: Sequence[T], start: int) -> None:
        self._items = items
        self._indexes = range(start, len(items))

    def __iter__(self) -> Iterator[tuple[T, int]]:
        return ((self._items[index], index) for index in self._indexes)

    def __len__(self) -> int:
        return len(self._indexes)


def sequence(items: Sequence[T], *, cursor: int | None) -> _RemainingItems[T]:
    """Iterate over a list, a range or another sequence. An item's cursor is its index.

    Args:
        items: The sequence. It must be the same each time the job runs.
        cursor: The cursor that `build_iterator` received. `None` starts at the first item.

    Returns:
        An iterable of `(item, cursor)` pairs.

    Raises:
        ConfigError: `items` has no fixed order, like a set, or is a mapping.

    Example:
        >>> list(robin.iterate.sequence(["a", "b", "c"], cursor=0))
        [('b', 1), ('c', 2)]
    """
    if isinstance(items, Mapping) or not (hasattr(items, "__len__") and hasattr(items, "__getitem__")):
        raise ConfigError(
            f"sequence needs items in a fixed order, such as a list, not a {type(items).__name__}. Pass sorted() of it."
        )
    return _RemainingItems(items, 0 if cursor is None else validators.integer(0)("The cursor", cursor) + 1)


def queryset(rows: Iterable[T], *, cursor: Any, batch_size: int = 1000) -> paging.Rows[T]:
    """Iterate over the rows of a Django QuerySet, using keyset pagination.

    Rows come in the order of the QuerySet's own `order_by`, and then by primary key. For example:
    `return robin.iterate.queryset(User.objects.filter(is_active=True), cursor=cursor)`.

    Args:
        rows: A QuerySet that is not sliced or a union. It may be ordered only by the model's own non-null fields.
        cursor: The cursor that `build_iterator` received. `None` starts at the first row.
        batch_size: How many rows each query reads.

    Returns:
        An iterable of `(row, cursor)` pairs, which also works with `async for`.

    Raises:
        ConfigError: The QuerySet can't be paginated.
        MissingExtra: Django is not installed.
    """
    extras.require("django", "django", by="robin.iterate.queryset")
    return paging.of_queryset(rows, cursor, batch_size, in_batches=False)


def queryset_batches(rows: Iterable[T], *, cursor: Any, batch_size: int = 1000) -> paging.Rows[list[T]]:
    """Iterate over a Django QuerySet as `queryset` does, but with a list of rows as each item.

    Args:
        rows: A QuerySet that is not sliced or a union. It may be ordered only by the model's own non-null fields.
        cursor: The cursor that `build_iterator` received. `None` starts at the first row.
        batch_size: The maximum number of rows in each list.

    Returns:
        An iterable of `(list of rows, cursor)` pairs, which also works with `async for`.

    Raises:
        ConfigError: The QuerySet can't be paginated.
        MissingExtra: Django is not installed.
    """
    extras.require("django", "django", by="robin.iterate.queryset_batches")
    return paging.of_queryset(rows, cursor, batch_size, in_batches=True)


def select(session: Any, statement: Any, *, cursor: Any, key: Any = None, batch_size: int = 1000) -> paging.Rows[Any]:
    """Iterate over the rows of a SQLAlchemy `select()`, using keyset pagination.

    For example: `return robin.iterate.select(session, sqlalchemy.select(User), cursor=cursor)`.

    Args:
        session: A session or a connection, sync or async.
        statement: A `select()` with no `order_by`, `limit` or `offset`.
        cursor: The cursor that `build_iterator` received. `None` starts at the first row.
        key: A column or a list of columns to order by, ascending, before the primary key. It is required, and must be
            unique, if the rows have no primary key, as with `DISTINCT` or `GROUP BY`.
        batch_size: How many rows each query reads.

    Returns:
        An iterable of `(row, cursor)` pairs, which also works with `async for`.

    Raises:
        ConfigError: The statement can't be paginated.
        MissingExtra: SQLAlchemy is not installed.
    """
    extras.require("sqlalchemy", "sqlalchemy", by="robin.iterate.select")
    return paging.of_select(session, statement, cursor, key, batch_size)


def csv_rows(
    path: str | os.PathLike[str], *, cursor: str | None, header: bool = False, encoding: str = "utf-8", **options: Any
) -> Iterator[tuple[Any, str]]:
    """Iterate over the rows of a CSV file, skipping blank ones.

    A row's cursor is a position in the file, so a job that resumes does not read the earlier rows again.

    Args:
        path: The file. It must not change between the job's runs.
        cursor: The cursor that `build_iterator` received. `None` starts at the first row.
        header: Whether the first row holds the names of the columns.
        encoding: The file's text encoding.
        **options: Options of `csv.reader` or `csv.DictReader`, such as `delimiter` and `fieldnames`.

    Yields:
        `(row, cursor)` pairs. A row is a dict if `header` or `fieldnames` is given, and otherwise a list.

    Raises:
        UnreadableFile: The file is not in that encoding, is not valid CSV, or has two columns with the same name.

    Example:
        >>> with open("users.csv", "w") as file:
        ...     print("id,name", file=file)
        ...     print("1,Ada", file=file)
        >>> [row for row, cursor in robin.iterate.csv_rows("users.csv", cursor=None, header=True)]
        [{'id': '1', 'name': 'Ada'}]
    """
    try:
        codec = codecs.lookup(encoding).name
    except LookupError:
        validators.refuse("encoding", 'the name of one, such as "utf-8" or "cp1252"', encoding)
    dict_options: dict[str, Any] = {
        name: options.pop(name) for name in ("fieldnames", "restkey", "restval") if name in options
    }
    # Without this, an unclosed quote would make the rest of the file one field, with no error.
    options.setdefault("strict", True)
    with open(path, encoding=codec, newline="") as file:
        rows = _read_rows(file, f"Can't read {quoted(os.fspath(path))}", encoding, options)
        first = next(rows, []) if header else None
        names = dict_options.get("fieldnames") or (first and _column_names(first, path))
        if cursor is not None:
            file.seek(int(cursor))
        for row in rows:
            yield _row_as_dict(row, names, dict_options) if names else row, str(file.tell())


def _read_rows(file: TextIO, preamble: str, encoding: str, options: dict[str, Any]) -> Iterator[list[Any]]:
    """Yield the rows that are not blank. Errors of decoding and parsing become `UnreadableFile`."""

    def lines() -> Iterator[str]:
        for line in iter(file.readline, ""):  # iterating over the file itself would turn off `tell`
            if "\0" in line:
                raise UnicodeError
            yield line.removeprefix("\ufeff")

    try:
        yield from (row for row in csv.reader(lines(), **options) if any(str(cell).strip() for cell in row))
    except UnicodeError:
        raise UnreadableFile(
            f'{preamble}: it is not {encoding} text. Give csv_rows the encoding option, such as encoding="cp1252" or '
            '"utf-16", or save the file as UTF-8.'
        ) from None
    except csv.Error as error:
        raise UnreadableFile(
            f"{preamble} as CSV, before byte {file.buffer.tell():,}: {error}. Check its quotes and the delimiter "
            "option, or for a long field, raise csv.field_size_limit()."
        ) from None


def _column_names(header: list[Any], path: str | os.PathLike[str]) -> list[str]:
    """Return the header's names. A column with no name gets its number, so that unnamed columns stay distinct."""
    names = [str(name).strip() or str(number) for number, name in enumerate(header, 1)]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise UnreadableFile(f"{quoted(os.fspath(path))} has two columns named {quoted(name)}. Give fieldnames.")
    return names


def _row_as_dict(row: list[Any], names: Sequence[str], dict_options: dict[str, Any]) -> dict[Any, Any]:
    """Pair a row's values with the column names. Missing and extra values are treated as `csv.DictReader` does."""
    by_column: dict[Any, Any] = dict.fromkeys(names, dict_options.get("restval")) | dict(zip(names, row, strict=False))
    return by_column | {dict_options.get("restkey"): row[len(names) :]} if len(row) > len(names) else by_column
