"""Pushes that wait for a session's commit, in memory or as rows of an outbox."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from sqlalchemy import event, util
from sqlalchemy.orm import Session, SessionTransaction, scoped_session

from robin.app import Robin, internals
from robin.client.deferred import Deferred
from robin.client.request import CommitFlag, PushRequest
from robin.client.scope import innermost_scope
from robin.client.together import Together
from robin.errors import ConfigError
from robin.features.outbox.relay import call_here
from robin.features.outbox.writer import WrittenRow, send_committed
from robin.integrations.sqlalchemy.outbox import EngineOutbox, outbox_for
from robin.logs import log
from robin.model.wording import counted
from robin.system.threads import off_loop

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncSession

T = TypeVar("T")


def after_commit(app: Robin, session: "Session | scoped_session[Any] | AsyncSession") -> Together:
    """Return a context manager that holds back pushes until the session commits.

    Each job pushed inside the block is sent at the session's next commit, even if that happens after the block ends. If
    the transaction or savepoint rolls back, the job is dropped. So a job never looks for a row that is not committed.

    If the app has an outbox, which `install` sets up, the job is a row in the session's transaction.

    Args:
        app: The app whose pushes are held back.
        session: A `Session`, a `scoped_session` or an `AsyncSession`.

    Returns:
        A context manager, for `with` or `async with`.

    Raises:
        ConfigError: `session` is not one of those types. A push raises this if the app has an outbox, but not in
            the session's database.

    Example:
        >>> from sqlalchemy.orm import Session
        >>> from robin.integrations.sqlalchemy import after_commit
        >>> with Session() as session, after_commit(app, session):
        ...     handle = send_receipt.perform_async(42)  # not in Redis yet
        ...     session.commit()  # now it is
    """
    sync_session = session() if isinstance(session, scoped_session) else getattr(session, "sync_session", session)
    if not isinstance(sync_session, Session):
        raise ConfigError(f"after_commit needs a Session or an AsyncSession, not a {type(session).__name__}.")
    if "robin" not in sync_session.info:
        sync_session.info["robin"] = _SessionPushes(is_async=hasattr(session, "sync_session"))
    return _AfterCommitBlock(app, sync_session)


class _SessionFlag(CommitFlag):
    """A flag that is also told when its savepoint or transaction rolls back."""

    rolled_back = False

    def has_rolled_back(self) -> bool:
        return self.rolled_back


class _UnwrittenRow(NamedTuple):
    """A push that becomes a row just before the commit.

    It can't be inserted at the push, which may be on a thread or an event loop where the session can't run a query.
    """

    outbox: EngineOutbox
    push: Deferred


_Held: TypeAlias = Deferred | _SessionFlag | _UnwrittenRow | WrittenRow


class _AfterCommitBlock(Together):
    """The context manager that `after_commit` returns. It hands each push to the session's `_SessionPushes`."""

    def __init__(self, app: Robin, session: Session) -> None:
        client = internals(app).client
        super().__init__(client.current_together, client.send, client.new_commit_flag)
        self._app = app
        self._deferred = client.deferred
        self._session = session

    def __enter__(self) -> None:
        super().__enter__()
        self._outer_scope = innermost_scope(internals(self._app).client)

    def add(self, request: PushRequest) -> None:
        """Hold a push until the session commits."""
        if request.awaits_commit and not self._session.in_transaction():
            self._deferred(request)()  # the transaction already ended, inside a `together` block
        elif not request.is_empty:
            # A test mode writes no row, which a real server could relay.
            outbox = outbox_for(self._app, self._session) if request.store.is_real_redis else None
            push = self._deferred(request)
            self._session.info["robin"].hold(self._session, _UnwrittenRow(outbox, push) if outbox else push)
            if self._outer_scope:
                self._outer_scope.on_push_held(partial(self._until_commit_of, self._session.get_transaction()))

    def commit_flag(self) -> CommitFlag:
        """Return a flag that is set if the session's current transaction commits."""
        self._session.info["robin"].hold(self._session, flag := _SessionFlag())
        return flag

    def _until_commit_of(self, transaction: SessionTransaction | None) -> AbstractContextManager[None]:
        is_open = self._session.get_transaction() is transaction
        return _AfterCommitBlock(self._app, self._session) if is_open else nullcontext()


class _SessionPushes:
    """The pushes that wait for one session to commit, grouped by the transaction or savepoint they were made in."""

    def __init__(self, *, is_async: bool) -> None:
        self._call_redis = _call_off_loop if is_async else call_here
        self._waiting: dict[SessionTransaction | None, list[_Held]] = {}
        self._committed: SessionTransaction | None = None
        self._rolled_back = False
        self._committing_savepoint: SessionTransaction | None = None
        self._is_committing = False  # the outermost transaction

    def hold(self, session: Session, push: _Held) -> None:
        """Attach a push to the innermost open transaction, and begin a transaction if none is open."""
        self._waiting.setdefault(_innermost_transaction(session) or session.begin(), []).append(push)
        self._rolled_back = False
        self._write_rows(session)  # a push may come from the commit's own flush

    def before_commit(self, session: Session) -> None:
        """This event does not say which transaction commits.

        If the outermost one does while a savepoint is open, the event comes for it and then again for the savepoint.
        """
        savepoint = session.get_nested_transaction()
        self._is_committing |= savepoint is None or savepoint is self._committing_savepoint
        self._committing_savepoint = savepoint
        self._write_rows(session)

    def _write_rows(self, session: Session) -> None:
        """Insert the outermost transaction's rows, if it is about to commit."""
        if not self._is_committing:
            return
        held = self._waiting.get(session.get_transaction(), [])
        start = len(held)
        while start and not isinstance(held[start - 1], WrittenRow):  # those before it have been written too
            start -= 1
        unwritten = {index: item for index, item in enumerate(held[start:], start) if isinstance(item, _UnwrittenRow)}
        for outbox in {item.outbox for item in unwritten.values()}:
            rows = []
            for index, item in unwritten.items():
                if item.outbox is outbox:
                    row, held[index] = outbox.writer.row_for(item.push)
                    rows.append(row)
            outbox.insert(session, rows)

    def on_commit(self, session: Session) -> None:
        self._committed = _innermost_transaction(session)
        self._is_committing &= session.in_nested_transaction()

    def on_rollback(self, session: Session) -> None:
        self._rolled_back = True

    def on_end(self, session: Session, transaction: SessionTransaction) -> None:
        """Send the transaction's pushes if it committed, and drop them if not.

        A committed savepoint passes its pushes to the enclosing transaction, which can still roll back.
        """
        self._is_committing &= transaction.parent is not None
        if not (held := self._waiting.pop(transaction, None)):
            return
        if transaction is not self._committed:
            self._drop(held)
        elif transaction.nested:
            self._waiting.setdefault(_innermost_transaction(session), []).extend(held)
            self._write_rows(session)
        else:
            # What is still unwritten was pushed by an `after_commit` listener, and so goes straight to Redis.
            send_committed((item.push if isinstance(item, _UnwrittenRow) else item for item in held), self._call_redis)

    def _drop(self, held: list[_Held]) -> None:
        dropped = []
        for item in held:
            if isinstance(item, _SessionFlag):
                item.rolled_back = True
            elif not isinstance(item, WrittenRow):
                dropped.append((item.push if isinstance(item, _UnwrittenRow) else item).request)
        if dropped and not self._rolled_back:
            count = sum(request.count() for request in dropped)
            what = counted(count, "job") if count else "workflows or batches"
            log(logging.WARNING, f"Dropped {what} that waited for a commit: their session was closed first.")


def _call_off_loop(function: Callable[[], T], /) -> T:
    """In an `AsyncSession`'s commit, wait for a call that runs on another thread."""
    return util.await_only(off_loop(function))


def _innermost_transaction(session: Session) -> SessionTransaction | None:
    return session.get_nested_transaction() or session.get_transaction()


def _listen(name: str, method: Callable[..., None]) -> None:
    """Pass an event of any session to its `_SessionPushes`. Adding listeners to each session is slow."""

    def forward(session: Session, *details: object) -> None:
        if (pushes := session.info.get("robin")) is not None:
            method(pushes, session, *details)

    event.listen(Session, name, forward)


_listen("before_commit", _SessionPushes.before_commit)
_listen("after_commit", _SessionPushes.on_commit)
_listen("after_rollback", _SessionPushes.on_rollback)
_listen("after_transaction_end", _SessionPushes.on_end)
