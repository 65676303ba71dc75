"""The limiters' scripts."""

from collections.abc import Iterator
from dataclasses import dataclass

from robin.store.store import Store

_PAGE = 200


@dataclass(frozen=True, slots=True)
class Rule:
    """Limiters share their state if their kind, period and name are the same. A concurrent one's period is 0."""

    kind: str
    name: str
    limit: float
    period: float = 0.0
    ttl: float = 0.0

    @property
    def head(self) -> tuple[str, float, float]:
        return f"{self.kind}:{_micro(self.period)}:{self.name}", self.limit, self.ttl


@dataclass(frozen=True, slots=True)
class LimiterUsage:
    """A limiter now, and its counts of requests since it last expired."""

    name: str
    kind: str
    limit: float
    period: float
    in_use: float = 0
    granted: int = 0
    waited: int = 0
    """Those of the granted that had to wait, for `wait_seconds` in all."""
    wait_seconds: float = 0.0
    over_limit: int = 0
    overruns: int = 0
    """Those that held a slot for longer than `lock_timeout`."""


def reserve(store: Store, rule: Rule, amount: float, patience: float) -> tuple[int, float]:
    """The reservation's number, or 0 if there is none, and the seconds until there is room for it."""
    number, wait = store.run("limiter_reserve", [*rule.head, amount, _micro(patience)])
    return number, int(wait) / 1e6


def adjust(store: Store, rule: Rule, number: int, difference: float) -> None:
    store.run("limiter_adjust", [*rule.head, number, difference])


def hold(
    store: Store, rule: Rule, count: int, token: str, place: bytes, *, patience: float, hold_for: float, waited: float
) -> bytes | None:
    """None if it has the slots. Otherwise its place in line, which is empty if it is over the limit."""
    times = (_micro(patience), _micro(hold_for))
    reply = store.run("limiter_hold", [*rule.head, count, *times, token, place, _micro(waited)])
    return None if reply[0] else bytes(reply[1])


def release(store: Store, rule: Rule, count: int, token: str, place: bytes, *, granted: bool) -> bool:
    """Returns whether the slots had already been taken back."""
    return bool(store.run("limiter_release", [*rule.head, count, token, place, int(granted)]))


def usage(store: Store, rule: Rule) -> LimiterUsage:
    in_use, *counts = store.run("limiter_usage", rule.head)
    granted, waited, wait, over_limit, overruns = (int(count or 0) for count in counts)
    described = (rule.name, rule.kind, rule.limit, rule.period)
    return LimiterUsage(*described, float(in_use), granted, waited, wait / 1e6, over_limit, overruns)


def rules(store: Store) -> Iterator[Rule]:
    """Those that have not expired, in no order."""
    cursor, seen = None, set()
    while cursor != b"0":
        cursor, scored = store.read([("ZSCAN", store.keys.limiters, cursor or 0, "COUNT", _PAGE)])[0]
        ids = [each for each in scored[::2] if each not in seen]
        seen.update(ids)
        for each, limit in zip(
            ids, store.read([("HGET", store.keys.limiter + id, "limit") for id in ids]), strict=True
        ):
            if limit is not None:
                kind, period, name = each.decode().split(":", 2)
                yield Rule(kind, name, float(limit), int(period) / 1e6)


def _micro(seconds: float) -> int:
    return round(seconds * 1e6)
