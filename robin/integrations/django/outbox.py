"""The transactional outbox for Django: a push inside `atomic` is a row in that transaction."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, cast

from django.apps import apps
from django.db import connections, transaction
from django.db.models import Count, Min, Q, QuerySet, Sum

from robin.app import Robin, internals
from robin.client.deferred import Deferred
from robin.errors import ConfigError
from robin.features.outbox.table import TABLE_NAME, NewRow, OutboxRows, StoredRow, TableTotals
from robin.features.outbox.writer import OutboxWriter
from robin.integrations.django import transactions
from robin.model.payload import Payload

if TYPE_CHECKING:
    from robin.integrations.django.models import OutboxRow


class DjangoTable:
    """The outbox of the database with the alias `name`. Each query uses the calling thread's connection."""

    def __init__(self, name: str) -> None:
        self.name = name

    @contextmanager
    def open(self) -> Iterator[OutboxRows]:
        """Close the thread's connection afterwards, unless it was open before."""
        connection = connections[self.name]
        if transactions.is_in_transaction(connection):
            raise ConfigError("app.outbox can't be used inside atomic, where it would see rows that may roll back.")
        was_open = connection.connection is not None
        try:
            yield self
        finally:
            if not was_open:
                connection.close()

    def insert(self, row: NewRow) -> None:
        """Add a row to the open transaction. The ORM would take longer to build the statement than it takes."""
        _check_installed()
        connection = connections[self.name]
        table, *columns = map(connection.ops.quote_name, (TABLE_NAME, *row._fields))
        with transaction.mark_for_rollback_on_error(self.name), connection.cursor() as cursor:
            cursor.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES (%s, %s, %s, %s, %s)", row)

    def read(self, limit: int, except_shards: Collection[str]) -> list[StoredRow]:
        rows = self._all().filter(error=None)
        if except_shards:
            rows = rows.exclude(shard__in=list(except_shards))
        return [StoredRow(*row) for row in rows.order_by("id").values_list(*StoredRow._fields)[:limit]]

    def delete(self, ids: Sequence[int]) -> int:
        return self._all().filter(id__in=ids).delete()[0]

    def set_error(self, ids: Sequence[int], error: str | None) -> int:
        return self._all().filter(id__in=ids).update(error=error)

    def failed(self, limit: int) -> list[tuple[int, int, str]]:
        rows = self._all().exclude(error=None).order_by("id").values_list("id", "jobs", "error")[:limit]
        return cast(list[tuple[int, int, str]], list(rows))

    def totals(self) -> TableTotals:
        waits = Q(error=None)
        totals = self._all().aggregate(
            waiting_rows=Count("id", filter=waits),
            waiting_jobs=Sum("jobs", filter=waits),
            oldest_at=Min("created_at", filter=waits),
            failed=Count("error"),
        )
        return TableTotals(totals["waiting_rows"], totals["waiting_jobs"], totals["oldest_at"], totals["failed"])

    def _all(self) -> "QuerySet[OutboxRow]":
        """The model is looked up late, because an app may be created while Django is still loading its models."""
        _check_installed()
        return QuerySet(apps.get_model("robin", "OutboxRow"), using=self.name)


def _check_installed() -> None:
    if not apps.is_installed("robin.integrations.django"):
        raise ConfigError('The outbox needs "robin.integrations.django" in INSTALLED_APPS, and then a migrate.')


class OutboxDeferrer:
    """The `push_deferrer` that writes a push to the first of these databases that is in a transaction."""

    def __init__(self, app: Robin, aliases: Sequence[str]) -> None:
        tables = [DjangoTable(alias) for alias in aliases]
        parts = internals(app)
        self._writers = {table: OutboxWriter(table, parts.client.stores, parts.hooks) for table in tables}
        app._outbox_tables.update({table.name: table for table in tables})

    def __call__(self, payloads: list[Payload], send: Callable[[], None]) -> bool:
        """Hold a push until the commit. Return False if no transaction is open."""
        return transactions.on_transactions_thread(partial(self._write, cast(Deferred, send)))

    def _write(self, push: Deferred) -> bool:
        # A test mode writes no row, which a real server could relay.
        for table, writer in self._writers.items() if push.request.store.is_real_redis else ():
            if transactions.is_in_transaction(connection := connections[table.name]):
                row, written = writer.row_for(push)
                table.insert(row)
                return transactions.hold(written, [connection])
        return transactions.hold(push)
