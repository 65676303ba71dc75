"""`app.limiter`: makes each kind of limiter, and checks its options."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from robin.errors import ConfigError, OverLimit
from robin.features.limiters import storage
from robin.features.limiters.claims import LimiterConfig
from robin.features.limiters.limiter import Limiter
from robin.features.limiters.storage import LimiterUsage, Rule
from robin.hooks import check_handler
from robin.model import validators
from robin.model.text import unknown
from robin.model.validators import Check, Duration, optional
from robin.store.shards import Shard, Stores, check_shard
from robin.store.store import Store

Period: TypeAlias = Duration | Literal["second", "minute", "hour", "day"]

_UNITS = {"second": 1.0, "minute": 60.0, "hour": 3600.0, "day": 86_400.0}
_YEAR = 366 * 86_400.0
_count = validators.whole(1, 10**12)


class LimiterOptions(TypedDict, total=False):
    wait_timeout: Duration
    policy: Literal["raise", "skip"]
    reschedule: int | None
    backoff: Callable[[int, OverLimit, dict[str, Any]], Duration | None] | None
    ttl: Duration
    shard: Shard | str | None


def _period(name: str, value: object) -> float:
    if isinstance(value, str) and value.strip().isalpha():
        return _UNITS[validators.one_of(*_UNITS)(f"{name}, if not a duration,", value)]
    if not 0.001 <= (seconds := validators.offset(name, value)) <= _YEAR:
        validators.refuse(name, "from a millisecond to a year", value)
    return seconds


def _backoff(name: str, value: object) -> object:
    check_handler(name, value, ("count", "error", "payload"))
    return value


_OPTIONS: dict[str, tuple[Check, object]] = {
    "wait_timeout": (validators.duration, 5.0),
    "policy": (validators.one_of("raise", "skip"), "raise"),
    "reschedule": (optional(validators.whole(0)), None),
    "backoff": (optional(_backoff), None),
    "ttl": (validators.interval, 86_400.0),
    "shard": (optional(check_shard), None),
}


class Limiters:
    def __init__(self, stores: Callable[[], Stores]) -> None:
        self._stores = stores

    def concurrent(
        self, name: str, limit: int, *, lock_timeout: Duration = 30, **options: Unpack[LimiterOptions]
    ) -> Limiter:
        """At most `limit` blocks at once. A slot that is not given back within `lock_timeout` is taken back."""
        limit = validators.whole(1, 100_000)("A limiter's limit", limit)
        return self._make("concurrent", name, limit, 0.0, options, validators.interval("lock_timeout", lock_timeout))

    def bucket(self, name: str, limit: int, period: Period, **options: Unpack[LimiterOptions]) -> Limiter:
        """At most `limit` uses in each period, counted anew as the clock starts the next."""
        return self._rate("bucket", name, limit, period, options)

    def window(self, name: str, limit: int, period: Period, **options: Unpack[LimiterOptions]) -> Limiter:
        """At most `limit` uses in any span of that length."""
        return self._rate("window", name, limit, period, options)

    def leaky(self, name: str, limit: int, period: Period, **options: Unpack[LimiterOptions]) -> Limiter:
        """A burst of `limit` uses, and then `limit` in each period, evenly spaced."""
        return self._rate("leaky", name, limit, period, options)

    def points(self, name: str, limit: int, period: Period, **options: Unpack[LimiterOptions]) -> Limiter:
        """A budget of `limit` points that refills evenly over the period. Each use says what it costs."""
        return self._rate("points", name, limit, period, options)

    def unlimited(self, *, lock_timeout: Duration = 30, **options: Unpack[LimiterOptions]) -> Limiter:
        """Stands in for any other, and never touches Redis."""
        return self._make(
            "unlimited", "unlimited", math.inf, 0.0, options, validators.interval("lock_timeout", lock_timeout)
        )

    def usage(self, shard: Shard | str | None = None) -> Iterator[LimiterUsage]:
        """Every limiter that has been used lately, by any process."""
        store = self._store(optional(check_shard)("shard", shard))
        return (storage.usage(store, rule) for rule in storage.rules(store))

    def _store(self, shard: Shard | str | None) -> Store:
        """`via` does not move a limiter, or its limit would depend on where each caller happens to push."""
        return self._stores().own() if shard is None else self._stores().store_of(shard)

    def _rate(self, kind: str, name: str, limit: int, period: Period, options: LimiterOptions) -> Limiter:
        return self._make(
            kind, name, _count("A limiter's limit", limit), _period("A limiter's period", period), options
        )

    def _make(
        self, kind: str, name: str, limit: float, period: float, given: LimiterOptions, lock_timeout: float = 0.0
    ) -> Limiter:
        for option in given.keys() - _OPTIONS.keys():
            raise ConfigError(
                unknown(
                    f"option of a {kind} limiter", option, [*_OPTIONS, "lock_timeout"] if lock_timeout else _OPTIONS
                )
            )
        chosen = {option: check(option, given.get(option, usual)) for option, (check, usual) in _OPTIONS.items()}
        rule = Rule(kind, validators.label("A limiter's name", name), limit, period, chosen["ttl"])
        store = partial(self._store, chosen["shard"])
        waits = (chosen["wait_timeout"], lock_timeout)
        return Limiter(
            LimiterConfig(rule, store, *waits, chosen["policy"] == "skip", chosen["reschedule"], chosen["backoff"])
        )
