"""SQLAlchemy: pushes that wait for a commit, and engines that are safe to fork."""

import logging
import os
import weakref
from functools import partial
from typing import TYPE_CHECKING, Any

from robin.app import Robin
from robin.client.deferred import Deferred, send_all
from robin.client.request import CommitFlag, PushRequest
from robin.client.together import Together
from robin.errors import ConfigError
from robin.logs import log
from robin.system import extras
from robin.system.threads import off_loop

extras.require("sqlalchemy", "sqlalchemy", by=__name__)

from sqlalchemy import Engine, event, util  # noqa: E402
from sqlalchemy.orm import Session, SessionTransaction, scoped_session  # noqa: E402

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession

__all__ = ["after_commit", "fork_safe"]

_engines: weakref.WeakSet[Engine] = weakref.WeakSet()
_inherited_pools: list[object] = []  # some drivers would close the parent's connections as they are collected


def after_commit(app: Robin, session: "Session | scoped_session[Any] | AsyncSession") -> Together:
    """For `with`: each push waits for the session's next commit, and is dropped if its transaction rolls back."""
    sync_session = session() if isinstance(session, scoped_session) else getattr(session, "sync_session", session)
    if not isinstance(sync_session, Session):
        raise ConfigError(f"after_commit needs a Session or an AsyncSession, not a {type(session).__name__}.")
    if "robin" not in sync_session.info:
        sync_session.info["robin"] = _SessionPushes(sync_session, is_async=hasattr(session, "sync_session"))
    return _AfterCommitBlock(app, sync_session)


def fork_safe(*engines: "Engine | AsyncEngine") -> None:
    """Give these engines an empty pool in each forked process, and leave the parent's connections alone."""
    for engine in engines:
        if not isinstance(sync_engine := getattr(engine, "sync_engine", engine), Engine):
            raise ConfigError(f"fork_safe needs an Engine or an AsyncEngine, not a {type(engine).__name__}.")
        _engines.add(sync_engine)


def _reset_pools_after_fork() -> None:
    for engine in list(_engines):
        _inherited_pools.append(engine.pool)
        engine.dispose(close=False)


os.register_at_fork(after_in_child=_reset_pools_after_fork)


class _AfterCommitBlock(Together):
    def __init__(self, app: Robin, session: Session) -> None:
        super().__init__(app._client._held, app._client.send, app._client.witness)
        self._deferred = app._client.deferred
        self._session = session

    def add(self, parcel: PushRequest) -> None:
        if parcel.doubts and not self._session.in_transaction():
            self._deferred(parcel)()  # its transactions ended inside a `together` block
        elif parcel.groups:
            self._session.info["robin"].hold(self._session, self._deferred(parcel))

    def witness(self) -> CommitFlag:
        self._session.info["robin"].hold(self._session, witness := CommitFlag())
        return witness


class _SessionPushes:
    """One session's waiting pushes, by the transaction or savepoint that each was made in."""

    def __init__(self, session: Session, *, is_async: bool) -> None:
        self._is_async = is_async
        self._waiting: dict[SessionTransaction | None, list[Deferred | CommitFlag]] = {}
        self._committed: SessionTransaction | None = None
        self._rolled_back = False
        event.listen(session, "after_commit", self._on_commit)
        event.listen(session, "after_rollback", self._on_rollback)
        event.listen(session, "after_transaction_end", self._on_end)

    def hold(self, session: Session, push: Deferred | CommitFlag) -> None:
        self._waiting.setdefault(_innermost_transaction(session) or session.begin(), []).append(push)
        self._rolled_back = False

    def _on_commit(self, session: Session) -> None:
        self._committed = _innermost_transaction(session)

    def _on_rollback(self, session: Session) -> None:
        self._rolled_back = True

    def _on_end(self, session: Session, transaction: SessionTransaction) -> None:
        if not (pushes := self._waiting.pop(transaction, None)):
            return
        if transaction is not self._committed:
            count = sum(push.parcel.count() for push in pushes if isinstance(push, Deferred))
            if count and not self._rolled_back:
                log(logging.WARNING, f"Dropped {count} jobs that waited for a commit: their session was closed first.")
        elif transaction.nested:
            self._waiting.setdefault(_innermost_transaction(session), []).extend(pushes)
        elif self._is_async:
            util.await_only(off_loop(partial(send_all, pushes)))
        else:
            send_all(pushes)


def _innermost_transaction(session: Session) -> SessionTransaction | None:
    return session.get_nested_transaction() or session.get_transaction()
