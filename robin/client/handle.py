"""What a push returns."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, cast

from robin.errors import ResultError, ResultTimeout
from robin.model import validators
from robin.model.context import Progress
from robin.model.result import Status
from robin.model.text import quoted
from robin.model.validators import Duration
from robin.store.store import Store
from robin.system.threads import off_loop

R_co = TypeVar("R_co", covariant=True)


class Tracker(Protocol):
    """What a handle needs from the data API."""

    def on(self, store: Store) -> "Tracker": ...

    def status(self, jid: str) -> Status: ...

    def progress(self, jid: str) -> Progress | None: ...

    def cancel(self, jids: Sequence[str]) -> None: ...

    def ending(self, jid: str) -> bytes | None: ...

    def result_in(self, record: bytes, jid: str) -> Any: ...

    def expect_ending(self, jid: str) -> AbstractContextManager[Future[bytes]]: ...


@dataclass(frozen=True, slots=True)
class Origin:
    """What the handles of one kind of push have in common."""

    tracker: Tracker
    keeps_nothing: str | None = None  # the job's name, if it is known to have no keep_result
    convert: Callable[[Any], Any] = lambda result: result


class Handle(Generic[R_co]):
    """One job. `pushed` is false if it was held back, and until a push that is waiting has reached Redis.

    If uniqueness held it back, `duplicate_of` is the jid of the job that has the lock.
    """

    __slots__ = ("_origin", "duplicate_of", "jid", "pushed")

    def __init__(self, jid: str, pushed: bool, origin: Origin) -> None:
        self.jid = jid
        self.pushed = pushed
        self.duplicate_of: str | None = None
        self._origin = origin

    @property
    def aio(self) -> "AsyncHandle[R_co]":
        """The same methods, to await."""
        return AsyncHandle(self)

    def status(self) -> Status:
        """Where the job is. Unless its ending is on record, this searches Redis for it."""
        return self._origin.tracker.status(self.jid)

    def progress(self) -> Progress | None:
        """What the job last gave `progress()`, while it is running."""
        return self._origin.tracker.progress(self.jid)

    def cancel(self) -> None:
        """Have the job skipped if it has not started. If it has, it sees `cancelled`."""
        self._origin.tracker.cancel([self.jid])

    def result(self, timeout: Duration | None = None) -> R_co:
        """Wait for what the job returned, through any retries. Raises a `ResultError` if there is no result."""
        seconds = self._patience(timeout)
        if (record := self._origin.tracker.ending(self.jid)) is None:
            with self._origin.tracker.expect_ending(self.jid) as future:
                try:
                    record = future.result(seconds)
                except TimeoutError:
                    raise self._late(seconds) from None
        return self._read(record)

    def __repr__(self) -> str:
        return f"Handle(jid={self.jid!r}, pushed={self.pushed})"

    def _receive(self, duplicates: Mapping[str, str]) -> None:
        self.duplicate_of = duplicates.get(self.jid)
        self.pushed = self.duplicate_of is None

    def _patience(self, timeout: Duration | None) -> float | None:
        if name := self._origin.keeps_nothing:
            raise ResultError(f"Job {quoted(name)} keeps no result. Give it keep_result, as in keep_result=3600.")
        if self.duplicate_of:
            raise ResultError("The job was a duplicate. To wait for the first, use app.handle(handle.duplicate_of).")
        if not self.pushed:
            raise ResultError("The job was not pushed: a middleware held it back, or it is still waiting to be sent.")
        return None if timeout is None else validators.duration("timeout", timeout)

    def _late(self, seconds: float | None) -> ResultTimeout:
        return ResultTimeout(f"Job {quoted(self.jid)} had no result after {seconds:g} s. It may still be waiting.")

    def _read(self, record: bytes) -> R_co:
        return cast(R_co, self._origin.convert(self._origin.tracker.result_in(record, self.jid)))


class AsyncHandle(Generic[R_co]):
    def __init__(self, handle: Handle[R_co]) -> None:
        self._handle = handle

    async def status(self) -> Status:
        return await off_loop(self._handle.status)

    async def progress(self) -> Progress | None:
        return await off_loop(self._handle.progress)

    async def cancel(self) -> None:
        await off_loop(self._handle.cancel)

    async def result(self, timeout: Duration | None = None) -> R_co:
        """Waiting holds neither a thread nor a connection of its own."""
        handle, tracker = self._handle, self._handle._origin.tracker
        seconds = handle._patience(timeout)
        if (record := await off_loop(lambda: tracker.ending(handle.jid))) is None:
            with tracker.expect_ending(handle.jid) as future:
                try:
                    record = await asyncio.wait_for(asyncio.wrap_future(future), seconds)
                except TimeoutError:
                    raise handle._late(seconds) from None
        return handle._read(record)


@dataclass(slots=True)
class BulkResult:
    """What `perform_bulk` did. `jids` is None unless it was asked for.

    `skipped` were held back by middleware or as duplicates. Inside `together`, those are known when the block ends.
    """

    pushed: int
    skipped: int
    jids: list[str] | None
