"""Keyset pagination for Django and SQLAlchemy.

A row's *key* is its values in the columns that order the query. Each page starts after the last key of the page before,
and not at an offset, so inserting or deleting rows meanwhile does not make the iteration skip any.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any, Generic, TypeAlias, TypeVar
from uuid import UUID

from robin.errors import ConfigError
from robin.model import validators
from robin.model.text import quoted
from robin.system.threads import on_loop

T = TypeVar("T")
Key: TypeAlias = Sequence[Any]
Page: TypeAlias = list[tuple[Any, Key]]
"""A list of `(row, key)` pairs."""

_check_batch_size = validators.integer(1, 1_000_000)


class Rows(Generic[T]):
    """A sync and async iterable of `(row, cursor)` pairs, or with `in_batches`, of `(list of rows, cursor)` pairs.

    `fetch` and `fetch_async` return the page that follows a key. An empty key means the first page.
    """

    def __init__(
        self,
        fetch: Callable[[Key], Page],
        fetch_async: Callable[[Key], Awaitable[Page]],
        cursor: Any,
        *,
        in_batches: bool,
    ) -> None:
        self._fetch = fetch
        self._fetch_async = fetch_async
        self._start = [] if cursor is None else cursor if isinstance(cursor, list) else [cursor]
        self._in_batches = in_batches

    def __iter__(self) -> Iterator[tuple[T, Any]]:
        after: Key = self._start
        while page := self._fetch(after):
            yield from self._pairs(page)
            after = page[-1][1]

    async def __aiter__(self) -> AsyncIterator[tuple[T, Any]]:
        after: Key = self._start
        while page := await self._fetch_async(after) if on_loop() else self._fetch(after):
            for pair in self._pairs(page):
                yield pair
            after = page[-1][1]

    def _pairs(self, page: Page) -> list[tuple[Any, Any]]:
        if self._in_batches:
            return [([row for row, _ in page], _cursor_from_key(page[-1][1]))]
        return [(row, _cursor_from_key(key)) for row, key in page]


def _cursor_from_key(key: Key) -> Any:
    """Convert a key to plain JSON: a single value for a key of one column, and otherwise a list."""
    if any(value is None for value in key):
        raise ConfigError("A row's key holds a NULL, after which no page can begin. Page by columns that have none.")
    plain = [value.name if isinstance(value, Enum) and not isinstance(value, int | str) else value for value in key]
    plain = [value.value if isinstance(value, Enum) else value for value in plain]
    plain = [str(value) if isinstance(value, date | time | Decimal | UUID) else value for value in plain]
    return plain if len(plain) > 1 else plain[0]


def _check_length(after: Key, columns: Sequence[object]) -> None:
    """Raise `ConfigError` if a saved cursor does not have one value for each of the query's key columns."""
    if len(after) not in (0, len(columns)):
        raise ConfigError("The cursor is from a query with another order, so the job can't resume. Push it anew.")


def of_queryset(queryset: Any, cursor: Any, batch_size: int, *, in_batches: bool) -> Rows[Any]:
    """Paginate a Django QuerySet, starting after `cursor`."""
    from asgiref.sync import sync_to_async
    from django.db.models import F, Q, QuerySet

    size, rows = _check_batch_size("batch_size", batch_size), queryset.all() if hasattr(queryset, "all") else queryset
    if not isinstance(rows, QuerySet) or rows.query.is_sliced or rows.query.combinator:
        raise ConfigError("Paging needs a Django QuerySet that is neither sliced nor a union.")
    order = _order_of(rows)
    if not rows.query.standard_ordering:
        rows, order = rows.reverse(), [f"-{name}".removeprefix("--") for name in order]
    names = [name.removeprefix("-") for name in order]
    ordered = rows.order_by(*order)
    key_aliases = [f"robin_key_{index}" for index in range(len(names))]
    # The key is read from annotations, because reading a deferred field of an instance would cost a query for each row.
    keyed = (
        ordered if rows.query.values_select else ordered.annotate(**dict(zip(key_aliases, map(F, names), strict=True)))
    )

    def key_of(row: Any) -> Key:
        if isinstance(row, rows.model):
            return [vars(row).pop(name) for name in key_aliases]
        if not (isinstance(row, dict) and row.keys() >= {*names}):
            raise ConfigError(f"Paging needs instances, or values() that include {', '.join(names)}.")
        return [row[name] for name in names]

    def fetch(after: Key) -> Page:
        _check_length(after, names)
        after_key = Q()  # for a key (a, b): a > last_a OR (a = last_a AND b > last_b)
        for index, value in enumerate(after):
            comparison = f"{names[index]}__{'lt' if order[index].startswith('-') else 'gt'}"
            after_key |= Q(**dict(zip(names[:index], after, strict=False)), **{comparison: value})
        return [(row, key_of(row)) for row in keyed.filter(after_key)[:size]]

    return Rows(fetch, sync_to_async(fetch), cursor, in_batches=in_batches)


def _order_of(queryset: Any) -> list[str]:
    """Return the fields to order by: those of the QuerySet's own `order_by`, and then the primary key."""
    meta, order = queryset.model._meta, dict[str, str]()
    orderable = {
        name: field for field in meta.concrete_fields if not field.null for name in (field.name, field.attname)
    }
    for term in (*queryset.query.order_by, "pk"):
        name = str(term).removeprefix("-")
        if name != "pk" and name not in orderable:
            raise ConfigError(f"Can't page in the order {quoted(term)}. Order by the model's own non-null fields.")
        for field in meta.pk_fields if name == "pk" else [orderable[name]]:
            order.setdefault(field.attname, str(term).removesuffix(name) + field.attname)
    return list(order.values())


def of_select(session: Any, statement: Any, cursor: Any, key: Any, batch_size: int) -> Rows[Any]:
    """Paginate a SQLAlchemy `select()`, starting after `cursor`, by the columns in `key` and then the primary key."""
    import sqlalchemy

    if not isinstance(statement, sqlalchemy.Select):
        raise ConfigError(f"Paging needs a sqlalchemy.select(), not a {type(statement).__name__}.")
    if not statement.compare(statement.order_by(None).limit(None).offset(None)):
        raise ConfigError("Paging sets the order and the limit itself. Leave them out, and give the order as key=.")
    key_columns = list(key) if isinstance(key, list | tuple) else [] if key is None else [key]
    # With DISTINCT or GROUP BY, adding the primary key to the query would separate the rows that it is meant to merge.
    is_grouped = statement.compare(statement.distinct()) or not statement.compare(statement.group_by(None))
    primary_keys = [[]] if is_grouped else [list(table.primary_key) for table in statement.columns_clause_froms]
    primary = [column for columns in primary_keys for column in columns]
    if any(isinstance(column, str | sqlalchemy.UnaryExpression) for column in key_columns) or not (
        key_columns or (primary_keys and all(primary_keys))
    ):
        raise ConfigError("Give key= the columns to page by, in ascending order. Together they must be unique.")
    columns, width = [*key_columns, *primary], len(statement.column_descriptions)
    labelled = [column.label(f"robin_key_{index}") for index, column in enumerate(columns)]
    ordered = statement.add_columns(*labelled).order_by(*columns).limit(_check_batch_size("batch_size", batch_size))

    def query(after: Key) -> Any:
        _check_length(after, columns)
        typed = [_from_cursor_value(value, column.type) for value, column in zip(after, columns, strict=False)]
        alternatives = [
            sqlalchemy.and_(*(columns[earlier] == typed[earlier] for earlier in range(index)), columns[index] > value)
            for index, value in enumerate(typed)
        ]
        return ordered.where(sqlalchemy.or_(*alternatives)) if alternatives else ordered

    def read(result: Any) -> Page:
        rows = result.unique(lambda row: tuple(row[-len(columns) :]))
        pairs = [(row[: -len(columns)], row[-len(columns) :]) for row in rows]
        return [(row[0] if len(row) == width == 1 else row, key) for row, key in pairs]

    async def fetch_async(after: Key) -> Page:
        result = session.execute(query(after))
        return read(await result if isinstance(result, Awaitable) else result)

    return Rows(lambda after: read(session.execute(query(after))), fetch_async, cursor, in_batches=False)


def _from_cursor_value(value: Any, column_type: Any) -> Any:
    """Convert a cursor's value back to its column's Python type, if it was stored as text."""
    python_type: Any = column_type.python_type if isinstance(value, str) else str
    if python_type in (date, datetime, time):
        return python_type.fromisoformat(value)
    return python_type(value) if python_type in (Decimal, UUID) else value
