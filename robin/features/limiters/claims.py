"""One use of a limiter, from asking to letting go, for `with` and `async with`."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from robin.errors import ConfigError, OverLimit, StoreError
from robin.features.limiters import storage
from robin.features.limiters.storage import Rule
from robin.logs import log
from robin.model import validators
from robin.model.text import quoted
from robin.store.store import Store
from robin.system.threads import off_loop

_SLICE = 0.1  # a timeout or a shutdown can land only between blocking calls
_LOOK_AGAIN = 1.0  # a slot whose holder has died frees itself with no word to those who wait
_points = validators.number(0, 1e15)


@dataclass(frozen=True, slots=True)
class LimiterConfig:
    """All that a limiter was made with."""

    rule: Rule
    store: Callable[[], Store]
    wait_timeout: float = 0.0
    lock_timeout: float = 0.0
    skips: bool = False
    reschedule: int | None = None
    backoff: Callable[[int, OverLimit, dict[str, Any]], validators.Duration | None] | None = None

    def over_limit(self, retry_after: float | None) -> OverLimit:
        name = self.rule.name
        message = f"The limiter {quoted(name)} has no room within its wait_timeout ({self.wait_timeout:g} s)."
        return OverLimit(
            message, limiter=name, retry_after=retry_after, reschedule=self.reschedule, backoff=self.backoff
        )


class Claim:
    """What `within_limit` returns, and its block is given. As it stands, it is the unlimited limiter's."""

    def __init__(self, terms: LimiterConfig, amount: float) -> None:
        self._terms = terms
        self._amount = amount
        self._number = 0

    @property
    def aio(self) -> "AsyncClaim":
        """`adjust` and `refund`, to await."""
        return AsyncClaim(self)

    def adjust(self, points: float) -> None:
        """Say what the use really cost. If that is more than the limiter has left, later uses wait for longer."""
        self._charge(_points("The points", points))

    def refund(self, points: float | None = None) -> None:
        """Give back so many of the points, or all of them."""
        self._charge(0 if points is None else max(0, self._amount - _points("The points", points)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        """A use of a rate limiter ends by itself."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        """A use of a rate limiter ends by itself."""

    def _charge(self, points: float) -> None:
        rule = self._terms.rule
        if rule.kind not in ("points", "unlimited"):
            raise ConfigError(f"Only a points limiter can adjust or refund, and {quoted(rule.name)} is a {rule.kind}.")
        difference, self._amount = points - self._amount, points
        if difference and rule.kind == "points":
            storage.adjust(self._terms.store(), rule, self._number, difference)


class AsyncClaim:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim

    async def adjust(self, points: float) -> None:
        await off_loop(lambda: self._claim.adjust(points))

    async def refund(self, points: float | None = None) -> None:
        await off_loop(lambda: self._claim.refund(points))


class Reservation(Claim):
    """A rate limiter's. Redis names the moment at which it may begin."""

    def __enter__(self) -> Self:
        due = self._reserve()
        while (left := due - time.monotonic()) > 0:
            time.sleep(min(left, _SLICE))
        return self

    async def __aenter__(self) -> Self:
        due = await off_loop(self._reserve)
        while (left := due - time.monotonic()) > 0:
            await asyncio.sleep(left)
        return self

    def _reserve(self) -> float:
        terms = self._terms
        self._number, wait = storage.reserve(terms.store(), terms.rule, self._amount, terms.wait_timeout)
        if not self._number:
            raise terms.over_limit(wait)
        return time.monotonic() + wait


class Slots(Claim):
    """A concurrent limiter's. It waits in a line in Redis, and is told when its turn has come."""

    def __init__(self, terms: LimiterConfig, amount: float) -> None:
        super().__init__(terms, amount)
        self._token = ""
        self._place = b""
        self._began = 0.0
        self._granted = self._ended = False
        self._lock = threading.Lock()  # a cancelled task's last request may still be on its way when it lets go

    def __enter__(self) -> Self:
        store = self._begin()
        try:
            while (wait := self._ask()) is not None:
                until = time.monotonic() + wait
                with store.waiters().expect(storage.turn_key(store, self._token)) as turn:
                    while not turn.done() and (left := until - time.monotonic()) > 0:
                        futures.wait([turn], min(left, _SLICE))
        except BaseException:
            self._release()
            raise
        return self

    def __exit__(self, *details: object) -> None:
        self._release()

    async def __aenter__(self) -> Self:
        store = self._begin()
        try:
            while (wait := await off_loop(self._ask)) is not None:
                with store.waiters().expect(storage.turn_key(store, self._token)) as turn:
                    await asyncio.wait([asyncio.wrap_future(turn)], timeout=wait)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *details: object) -> None:
        await asyncio.shield(off_loop(self._release))

    def _begin(self) -> Store:
        if self._token:
            raise ConfigError("Call within_limit() anew for each with block.")
        self._token, self._began = os.urandom(12).hex(), time.monotonic()
        return self._terms.store()

    def _ask(self) -> float | None:
        """None once it has the slots, and otherwise the seconds to wait for its turn."""
        terms = self._terms
        with self._lock:
            if self._ended:
                return None
            waited = time.monotonic() - self._began if self._place else 0.0
            left = max(0.0, terms.wait_timeout - waited)
            ours = (int(self._amount), self._token, self._place)
            place = storage.hold(
                terms.store(), terms.rule, *ours, max_wait=left, hold_for=terms.lock_timeout, waited=waited
            )
            self._granted, self._ended, self._place = place is None, place == b"", place or b""
        if place == b"":
            raise terms.over_limit(None)
        return None if place is None else min(left, _LOOK_AGAIN)

    def _release(self) -> None:
        terms = self._terms
        # The block's work is done, so a Redis that is away must not fail it. The slots come back at their deadline.
        with self._lock, suppress(StoreError):
            ended, self._ended = self._ended, True
            ours = (int(self._amount), self._token, self._place)
            if not ended and storage.release(terms.store(), terms.rule, *ours, granted=self._granted):
                log(
                    logging.WARNING,
                    f"A slot of the limiter {quoted(terms.rule.name)} was held past its lock_timeout "
                    f"({terms.lock_timeout:g} s), so more than its limit may have run at once. Raise lock_timeout.",
                )
