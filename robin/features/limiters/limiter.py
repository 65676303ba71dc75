"""`Limiter`: runs code within a rate limit or a concurrency limit."""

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
_CLAIM_CLASSES = {"concurrent": Slots, "unlimited": Claim}


class Limiter:
    """A rate limit or concurrency limit, shared by every process that uses the same Redis.

    Create one with a method of `app.limiter`. That does not use Redis, so it is cheap to create one for each customer.

    Example:
        >>> stripe = app.limiter.concurrent("stripe", 10)
        >>> with stripe.within_limit():
        ...     print("At most 10 of these blocks run at once.")
        At most 10 of these blocks run at once.
    """

    def __init__(self, config: LimiterConfig, cost: float = 1) -> None:
        self._config = config
        self._cost = cost

    @property
    def name(self) -> str:
        """The limiter's name."""
        return self._config.rule.name

    @property
    def aio(self) -> "AsyncLimiter":
        """The async version of `call`, as in `await limiter.aio.call(function)`."""
        return AsyncLimiter(self)

    def within_limit(self, *, used: int | None = None, points: float | None = None) -> Claim:
        """Return a context manager, for `with` or `async with`, that waits until the limiter has room.

        Args:
            used: How many uses or slots the block counts as. The default is 1, or the amount given to `costing`.
            points: For a points limiter, what the block costs.

        Returns:
            A claim, which is for one `with` block.

        Raises:
            OverLimit: On entering the block, if there is no room within the limiter's `wait_timeout`.
            ConfigError: The cost is above the limit, both costs are given, or the limiter has `policy="skip"`.

        Example:
            >>> emails = app.limiter.window("smtp", 1000, "hour")
            >>> async with emails.within_limit(used=3):
            ...     print("Sending three emails.")
            Sending three emails.
        """
        if self._config.skips:
            raise ConfigError(
                f'The limiter {quoted(self.name)} has policy="skip", and a with block can\'t be skipped. '
                "Use limiter.call(function, *args)."
            )
        if used is not None and points is not None:
            raise ConfigError('Give within_limit "used" or "points", not both.')
        given = points if used is None else used
        return self._claim(self._cost if given is None else self._check_cost(given))

    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R | None:
        """Wait until the limiter has room, and then call a function.

        Args:
            function: A sync function. For an async one, use `limiter.aio.call`.
            *args: Its positional arguments.
            **kwargs: Its keyword arguments.

        Returns:
            The function's result, or `None` if there was no room and the limiter has `policy="skip"`.

        Raises:
            OverLimit: There was no room within the limiter's `wait_timeout`.
            ConfigError: The function is async.

        Example:
            >>> alerts = app.limiter.window("alerts", 1, "hour", policy="skip")
            >>> alerts.call(print, "The disk is full.")
            The disk is full.
            >>> alerts.call(print, "The disk is full.") is None
            True
        """
        if inspect.iscoroutinefunction(inspect.unwrap(function)):
            raise ConfigError(_NOT_AWAITED)
        with ExitStack() as stack:
            try:
                stack.enter_context(self._claim(self._cost))
            except OverLimit:
                if self._config.skips:
                    return None
                raise
            if inspect.iscoroutine(result := function(*args, **kwargs)):
                result.close()
                raise ConfigError(_NOT_AWAITED)
            return result

    def costing(self, amount: float) -> "Limiter":
        """Return a copy of this limiter in which each use has a different cost. The two share the same limit.

        Args:
            amount: How many uses, slots or points each use counts as.

        Raises:
            ConfigError: The amount is above the limit, so it could never fit.

        Example:
            >>> tokens = app.limiter.points("llm", 90_000, "minute")
            >>> tokens.costing(500).call(len, "a prompt")
            8
        """
        return Limiter(self._config, self._check_cost(amount))

    def usage(self) -> LimiterUsage:
        """Read the limiter's current use and its counts of requests, across all processes.

        Returns:
            A snapshot of the usage.

        Example:
            >>> stripe = app.limiter.concurrent("stripe", 10)
            >>> with stripe.within_limit():
            ...     stripe.usage().in_use
            1.0
        """
        rule = self._config.rule
        if rule.kind == "unlimited":
            return LimiterUsage(rule.name, rule.kind, rule.limit, rule.period)
        return storage.usage(self._config.store(), rule)

    def __repr__(self) -> str:
        return f"<Limiter {self._config.rule.kind} {quoted(self.name)}>"

    def _claim(self, amount: float) -> Claim:
        return _CLAIM_CLASSES.get(self._config.rule.kind, Reservation)(self._config, amount)

    def _check_cost(self, amount: object) -> float:
        """Validate a cost: any number of points, or a whole number of uses, that is not above the limit."""
        rule = self._config.rule
        in_points = rule.kind in ("points", "unlimited")
        cost: float = (
            validators.number(0, 1e15)("points", amount) if in_points else validators.integer(1)("used", amount)
        )
        if cost > rule.limit:
            raise ConfigError(
                f"{cost:,.15g} can never fit the limiter {quoted(self.name)}, whose limit is {rule.limit:,.15g}. "
                "Split the work, or raise the limit."
            )
        return cost


class AsyncLimiter:
    """`limiter.aio`: the async version of `Limiter.call`."""

    def __init__(self, limiter: Limiter) -> None:
        self._limiter = limiter

    @overload
    async def call(self, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> R | None: ...
    @overload
    async def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R | None: ...
    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Wait until the limiter has room, without blocking the event loop, and then call a function.

        Args:
            function: An async or sync function. If its result is awaitable, it is awaited within the limit.
            *args: Its positional arguments.
            **kwargs: Its keyword arguments.

        Returns:
            The function's result, or `None` if there was no room and the limiter has `policy="skip"`.

        Raises:
            OverLimit: There was no room within the limiter's `wait_timeout`.

        Example:
            >>> import asyncio
            >>> await app.limiter.concurrent("stripe", 10).aio.call(asyncio.sleep, 0, "done")
            'done'
        """
        limiter = self._limiter
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(limiter._claim(limiter._cost))
            except OverLimit:
                if limiter._config.skips:
                    return None
                raise
            result = function(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result
