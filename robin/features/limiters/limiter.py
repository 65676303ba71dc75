"""The object through which a limit is kept."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack
from typing import Any, ParamSpec, TypeVar, overload

from robin.errors import ConfigError, OverLimit
from robin.features.limiters import storage
from robin.features.limiters.claims import Claim, LimiterConfig, Reservation, Slots
from robin.features.limiters.storage import LimiterUsage
from robin.model import validators
from robin.model.text import quoted

P = ParamSpec("P")
R = TypeVar("R")

_NOT_AWAITED = "An async function would run after its turn had ended. Await limiter.aio.call(function)."
_CLAIMS = {"concurrent": Slots, "unlimited": Claim}


class Limiter:
    """Making one touches no Redis, so it is cheap to make one for each customer."""

    def __init__(self, terms: LimiterConfig, cost: float = 1) -> None:
        self._terms = terms
        self._cost = cost

    @property
    def name(self) -> str:
        return self._terms.rule.name

    @property
    def aio(self) -> "AsyncLimiter":
        return AsyncLimiter(self)

    def within_limit(self, *, used: int | None = None, points: float | None = None) -> Claim:
        """For `with` or `async with`: waits for room, or raises `OverLimit`. It counts as `used` uses, or `points`."""
        if self._terms.skips:
            raise ConfigError(
                f'The limiter {quoted(self.name)} has policy="skip", and a with block can\'t be skipped. '
                "Use limiter.call(function, *args)."
            )
        if used is not None and points is not None:
            raise ConfigError('Give within_limit "used" or "points", not both.')
        given = points if used is None else used
        return self._claim(self._cost if given is None else self._checked(given))

    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R | None:
        """Call the function within the limit. Over it, this raises `OverLimit`, or returns None if it is to skip."""
        if inspect.iscoroutinefunction(inspect.unwrap(function)):
            raise ConfigError(_NOT_AWAITED)
        with ExitStack() as stack:
            try:
                stack.enter_context(self._claim(self._cost))
            except OverLimit:
                if self._terms.skips:
                    return None
                raise
            if inspect.iscoroutine(result := function(*args, **kwargs)):
                result.close()
                raise ConfigError(_NOT_AWAITED)
            return result

    def costing(self, amount: float) -> "Limiter":
        """This limiter, with each call counting as so many uses or points."""
        return Limiter(self._terms, self._checked(amount))

    def usage(self) -> LimiterUsage:
        rule = self._terms.rule
        if rule.kind == "unlimited":
            return LimiterUsage(rule.name, rule.kind, rule.limit, rule.period)
        return storage.usage(self._terms.store(), rule)

    def __repr__(self) -> str:
        return f"<Limiter {self._terms.rule.kind} {quoted(self.name)}>"

    def _claim(self, amount: float) -> Claim:
        return _CLAIMS.get(self._terms.rule.kind, Reservation)(self._terms, amount)

    def _checked(self, amount: object) -> float:
        rule = self._terms.rule
        in_points = rule.kind in ("points", "unlimited")
        checked: float = (
            validators.number(0, 1e15)("points", amount) if in_points else validators.whole(1)("used", amount)
        )
        if checked > rule.limit:
            raise ConfigError(
                f"{checked:,.15g} can never fit the limiter {quoted(self.name)}, whose limit is {rule.limit:,.15g}. "
                "Split the work, or raise the limit."
            )
        return checked


class AsyncLimiter:
    def __init__(self, limiter: Limiter) -> None:
        self._limiter = limiter

    @overload
    async def call(self, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> R | None: ...
    @overload
    async def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R | None: ...
    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """As `call`, and awaits what the function returns if it can be."""
        limiter = self._limiter
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(limiter._claim(limiter._cost))
            except OverLimit:
                if limiter._terms.skips:
                    return None
                raise
            result = function(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result
