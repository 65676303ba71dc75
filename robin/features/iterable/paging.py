"""Database rows, a page at a time. A page begins after a key and not at an offset, so changes skip no row."""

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
"""Rows, each with the values of its key."""

_size = validators.whole(1, 1_000_000)


class Rows(Generic[T]):
    """`(row, cursor)` pairs, or if `whole`, `(page, cursor)` pairs. A cursor is the key's one value, or a list."""

    def __init__(
        self, fetch: Callable[[Key], Page], later: Callable[[Key], Awaitable[Page]], cursor: Any, *, whole: bool
    ) -> None:
        self._fetch = fetch
        self._later = later
        self._start = [] if cursor is None else cursor if isinstance(cursor, list) else [cursor]
        self._whole = whole

    def __iter__(self) -> Iterator[tuple[T, Any]]:
        after: Key = self._start
        while page := self._fetch(after):
            yield from self._pairs(page)
            after = page[-1][1]

    async def __aiter__(self) -> AsyncIterator[tuple[T, Any]]:
        after: Key = self._start
        while page := await self._later(after) if on_loop() else self._fetch(after):
            for pair in self._pairs(page):
                yield pair
            after = page[-1][1]

    def _pairs(self, page: Page) -> list[tuple[Any, Any]]:
        if self._whole:
            return [([row for row, _ in page], _cursor(page[-1][1]))]
        return [(row, _cursor(key)) for row, key in page]


def _cursor(key: Key) -> Any:
    if any(value is None for value in key):
        raise ConfigError("A row's key holds a NULL, after which no page can begin. Page by columns that have none.")
    plain = [each.name if isinstance(each, Enum) and not isinstance(each, int | str) else each for each in key]
    plain = [each.value if isinstance(each, Enum) else each for each in plain]
    plain = [str(each) if isinstance(each, date | time | Decimal | UUID) else each for each in plain]
    return plain if len(plain) > 1 else plain[0]


def _check_length(after: Key, columns: Sequence[object]) -> None:
    if len(after) not in (0, len(columns)):
        raise ConfigError("The cursor is from a query with another order, so the job can't resume. Push it anew.")


def of_queryset(queryset: Any, cursor: Any, batch_size: int, *, whole: bool) -> Rows[Any]:
    from asgiref.sync import sync_to_async
    from django.db.models import F, Q, QuerySet

    size, rows = _size("batch_size", batch_size), queryset.all() if hasattr(queryset, "all") else queryset
    if not isinstance(rows, QuerySet) or rows.query.is_sliced or rows.query.combinator:
        raise ConfigError("Paging needs a Django QuerySet that is neither sliced nor a union.")
    order = _order_of(rows)
    if not rows.query.standard_ordering:
        rows, order = rows.reverse(), [f"-{name}".removeprefix("--") for name in order]
    names = [name.removeprefix("-") for name in order]
    ordered = rows.order_by(*order)
    added = [f"robin_key_{place}" for place in range(len(names))]
    # An instance would load a deferred field with a query of its own.
    keyed = ordered if rows.query.values_select else ordered.annotate(**dict(zip(added, map(F, names), strict=True)))

    def key_of(row: Any) -> Key:
        if isinstance(row, rows.model):
            return [vars(row).pop(name) for name in added]
        if not (isinstance(row, dict) and row.keys() >= {*names}):
            raise ConfigError(f"Paging needs instances, or values() that include {', '.join(names)}.")
        return [row[name] for name in names]

    def fetch(after: Key) -> Page:
        _check_length(after, names)
        beyond = Q()
        for place, value in enumerate(after):
            further = f"{names[place]}__{'lt' if order[place].startswith('-') else 'gt'}"
            beyond |= Q(**dict(zip(names[:place], after, strict=False)), **{further: value})
        return [(row, key_of(row)) for row in keyed.filter(beyond)[:size]]

    return Rows(fetch, sync_to_async(fetch), cursor, whole=whole)


def _order_of(queryset: Any) -> list[str]:
    """Its own `order_by`, and then the primary key."""
    meta, order = queryset.model._meta, dict[str, str]()
    own = {name: field for field in meta.concrete_fields if not field.null for name in (field.name, field.attname)}
    for given in (*queryset.query.order_by, "pk"):
        name = str(given).removeprefix("-")
        if name != "pk" and name not in own:
            raise ConfigError(f"Can't page in the order {quoted(given)}. Order by the model's own non-null fields.")
        for field in meta.pk_fields if name == "pk" else [own[name]]:
            order.setdefault(field.attname, str(given).removesuffix(name) + field.attname)
    return list(order.values())


def of_select(session: Any, statement: Any, cursor: Any, key: Any, batch_size: int) -> Rows[Any]:
    import sqlalchemy

    if not isinstance(statement, sqlalchemy.Select):
        raise ConfigError(f"Paging needs a sqlalchemy.select(), not a {type(statement).__name__}.")
    if not statement.compare(statement.order_by(None).limit(None).offset(None)):
        raise ConfigError("Paging sets the order and the limit itself. Leave them out, and give the order as key=.")
    given = list(key) if isinstance(key, list | tuple) else [] if key is None else [key]
    # A primary key would split the rows that these have merged.
    merged = statement.compare(statement.distinct()) or not statement.compare(statement.group_by(None))
    keys = [[]] if merged else [list(table.primary_key) for table in statement.columns_clause_froms]
    primary = [column for columns in keys for column in columns]
    if any(isinstance(each, str | sqlalchemy.UnaryExpression) for each in given) or not (given or (keys and all(keys))):
        raise ConfigError("Give key= the columns to page by, in ascending order. Together they must be unique.")
    columns, width = [*given, *primary], len(statement.column_descriptions)
    labelled = [column.label(f"robin_key_{place}") for place, column in enumerate(columns)]
    ordered = statement.add_columns(*labelled).order_by(*columns).limit(_size("batch_size", batch_size))

    def query(after: Key) -> Any:
        _check_length(after, columns)
        typed = [_restored(value, column.type) for value, column in zip(after, columns, strict=False)]
        ways = [
            sqlalchemy.and_(*(columns[tied] == typed[tied] for tied in range(place)), columns[place] > value)
            for place, value in enumerate(typed)
        ]
        return ordered.where(sqlalchemy.or_(*ways)) if ways else ordered

    def read(result: Any) -> Page:
        rows = result.unique(lambda row: tuple(row[-len(columns) :]))
        pairs = [(row[: -len(columns)], row[-len(columns) :]) for row in rows]
        return [(row[0] if len(row) == width == 1 else row, key) for row, key in pairs]

    async def later(after: Key) -> Page:
        result = session.execute(query(after))
        return read(await result if isinstance(result, Awaitable) else result)

    return Rows(lambda after: read(session.execute(query(after))), later, cursor, whole=False)


def _restored(value: Any, kind: Any) -> Any:
    wanted: Any = kind.python_type if isinstance(value, str) else str
    if wanted in (date, datetime, time):
        return wanted.fromisoformat(value)
    return wanted(value) if wanted in (Decimal, UUID) else value
