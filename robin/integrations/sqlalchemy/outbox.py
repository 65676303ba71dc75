"""The transactional outbox for SQLAlchemy: its table, and the queries on it."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import sqlalchemy as sa
from sqlalchemy.exc import UnboundExecutionError
from sqlalchemy.orm import Session
from sqlalchemy.util import greenlet_spawn

from robin.app import Robin, internals
from robin.errors import ConfigError
from robin.features.outbox.table import TABLE_NAME, NewRow, OutboxRows, StoredRow, TableTotals
from robin.features.outbox.writer import OutboxWriter
from robin.integrations.sqlalchemy.engines import fork_safe
from robin.model import validators
from robin.model.text import quoted
from robin.system.threads import on_loop

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

_Run: TypeAlias = Callable[[Callable[[], Any]], Any]


def outbox_table(metadata: sa.MetaData) -> sa.Table:
    """Define the outbox's table, `robin_outbox`, so that Alembic's autogenerate or `create_all` creates it.

    Args:
        metadata: Your models' `MetaData`. If it has the table already, that one is returned.

    Returns:
        The table. In a migration of your own, call `outbox_table(MetaData()).create(op.get_bind())`.

    Example:
        >>> from sqlalchemy import MetaData
        >>> from robin.integrations.sqlalchemy import outbox_table
        >>> outbox_table(MetaData()).name
        'robin_outbox'
    """
    return sa.Table(
        TABLE_NAME,
        metadata,
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("token", sa.String(24), nullable=False),
        sa.Column("shard", sa.String(255), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("jobs", sa.Integer(), nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        sqlite_autoincrement=True,  # so that an id is never used again
        keep_existing=True,
    )


def install(
    app: Robin,
    engine: "sa.Engine | AsyncEngine",
    *,
    transactional_push: Literal["outbox"],
    metadata: sa.MetaData | None = None,
    name: str = "default",
) -> None:
    """Give an app an outbox in a database. Call this at import, in the web processes and in the servers.

    A push in an `after_commit` block is then a row in the session's transaction, so it survives a crash or an outage of
    Redis. The servers relay the rows that are left. This also makes the engine `fork_safe`. It runs no query.

    Args:
        app: The app.
        engine: The `Engine` or `AsyncEngine` of the database.
        transactional_push: `"outbox"`, as in Django.
        metadata: Your models' `MetaData`, to which the table is added. See `outbox_table`.
        name: What metrics and commands call this outbox. Each database needs its own.

    Raises:
        ConfigError: An argument is not valid, or the app has an outbox of this name in another database.

    Example:
        >>> from sqlalchemy import MetaData, create_engine
        >>> from robin.integrations.sqlalchemy import install
        >>> engine, metadata = create_engine("sqlite://"), MetaData()
        >>> install(robin.Robin(), engine, transactional_push="outbox", metadata=metadata)
        >>> metadata.create_all(engine)
    """
    validators.one_of("outbox")("transactional_push", transactional_push)
    name = validators.word("An outbox's name", name)
    if not isinstance(sync_engine := getattr(engine, "sync_engine", engine), sa.Engine):
        raise ConfigError(f"install needs an Engine or an AsyncEngine, not a {type(engine).__name__}.")
    known = app._outbox_tables.get(name)
    if known and not (isinstance(known, EngineOutbox) and known.is_in(sync_engine)):
        raise ConfigError(f"The app has an outbox named {quoted(name)} in another database. Give this one a name=.")
    fork_safe(engine)
    app._outbox_tables[name] = EngineOutbox(app, name, sync_engine, outbox_table(metadata or sa.MetaData()))


def outbox_for(app: Robin, session: Session) -> "EngineOutbox | None":
    """Return the outbox that is in the session's database, or `None` if the app has none under SQLAlchemy."""
    if not (outboxes := [each for each in app._outbox_tables.values() if isinstance(each, EngineOutbox)]):
        return None
    for outbox in outboxes:
        if outbox.bind_of(session):
            return outbox
    raise ConfigError("The app has an outbox, but not in this session's database. Call install with its engine too.")


class EngineOutbox:
    """The outbox in one engine's database.

    Attributes:
        name: What metrics and commands call it.
        writer: Relays the rows after a session's commit. For an async engine, it runs inside that commit's greenlet.
    """

    def __init__(self, app: Robin, name: str, engine: sa.Engine, table: sa.Table) -> None:
        self.name = name
        self.writer = OutboxWriter(_EngineRows(engine, table), internals(app).client.stores, internals(app).hooks)
        self._engine = engine
        self._table = table
        self._insert = table.insert().inline()  # which does not ask for the new id

    def is_in(self, engine: sa.Engine) -> bool:
        """Whether an engine is for this outbox's database, with the same driver."""
        return engine.url == self._engine.url

    def bind_of(self, session: Session) -> sa.Engine | sa.Connection | None:
        """The session's engine or connection for this outbox's database, if it has one."""
        binds = list(session.binds.values())
        with suppress(UnboundExecutionError):
            binds.insert(0, session.get_bind(clause=self._insert))
        return next((bind for bind in binds if self.is_in(bind.engine)), None)

    def insert(self, session: Session, rows: Sequence[NewRow]) -> None:
        """Add rows to the session's transaction."""
        connection = session.connection(bind_arguments={"bind": self.bind_of(session)})
        connection.execute(self._insert, [row._asdict() for row in rows])

    @contextmanager
    def open(self) -> Iterator[OutboxRows]:
        """An async driver's connections belong to one event loop, so this thread gets a loop and a pool of its own."""
        engine = self._engine
        if not engine.dialect.is_async:
            yield _EngineRows(engine, self._table)
            return
        if on_loop():
            raise ConfigError("On an event loop, use app.outbox.aio.")
        own = sa.Engine(
            engine.pool.recreate(), engine.dialect, engine.url, execution_options=engine.get_execution_options()
        )
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            try:
                yield _EngineRows(own, self._table, lambda query: runner.run(greenlet_spawn(query)))
            finally:
                runner.run(greenlet_spawn(own.dispose))


class _EngineRows:
    """`OutboxRows`, on connections from an engine's pool. `run` calls a function that makes a query."""

    def __init__(self, engine: sa.Engine, table: sa.Table, run: _Run = lambda query: query()) -> None:
        self._engine = engine
        self._table = table
        self._run = run
        self._waits = table.c.error.is_(None)
        self._read = sa.select(*(table.c[name] for name in StoredRow._fields)).where(self._waits).order_by(table.c.id)

    def read(self, limit: int, except_shards: Collection[str]) -> list[StoredRow]:
        query = self._read.where(self._table.c.shard.not_in(list(except_shards))) if except_shards else self._read
        return [StoredRow(*row) for row in self._select(query.limit(limit))]

    def delete(self, ids: Sequence[int]) -> int:
        return self._change(self._table.delete().where(self._table.c.id.in_(ids)))

    def set_error(self, ids: Sequence[int], error: str | None) -> int:
        return self._change(self._table.update().where(self._table.c.id.in_(ids)).values(error=error))

    def failed(self, limit: int) -> list[tuple[int, int, str]]:
        columns = self._table.c
        query = sa.select(columns.id, columns.jobs, columns.error).where(~self._waits).order_by(columns.id).limit(limit)
        return [tuple(row) for row in self._select(query)]

    def totals(self) -> TableTotals:
        columns, func = self._table.c, sa.func
        ((rows, jobs, oldest_at),) = self._select(
            sa.select(func.count(), func.sum(columns.jobs), func.min(columns.created_at)).where(self._waits)
        )
        return TableTotals(rows, jobs, oldest_at, self._select(sa.select(func.count(columns.error)))[0][0])

    def _select(self, query: sa.Executable) -> Sequence[Any]:
        rows: Sequence[Any] = self._in_transaction(lambda connection: connection.execute(query).all())
        return rows

    def _change(self, statement: sa.Executable) -> int:
        return int(self._in_transaction(lambda connection: connection.execute(statement).rowcount))

    def _in_transaction(self, function: Callable[[sa.Connection], Any]) -> Any:
        def query() -> Any:
            with self._engine.begin() as connection:
                return function(connection)

        return self._run(query)
