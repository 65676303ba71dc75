"""Limiters in Redis: a function for each of their scripts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from robin.errors import RedisUnavailable, ReplyLost, StoreError
from robin.features.limiters.redis_keys import LimiterKey
from robin.store.store import Invocation, Store

_PAGE = 200


@dataclass(frozen=True, slots=True)
class Rule:
    """Limiters share their state if their kind, period and name are the same. A concurrent limiter's period is 0."""

    kind: str
    name: str
    limit: float
    period: float = 0.0
    ttl: float = 0.0  # seconds to keep its state after its last use

    @property
    def id(self) -> str:
        """What its keys end with."""
        return f"{self.kind}:{_microseconds(self.period)}:{self.name}"


@dataclass(frozen=True, slots=True)
class LimiterUsage:
    """A limiter's current use, and its counts of requests since its state last expired.

    Attributes:
        name: The limiter's name.
        kind: "concurrent", "bucket", "window", "leaky" or "points".
        limit: How many slots, uses or points it allows.
        period: The seconds to which `limit` applies, or 0 for a concurrent limiter.
        in_use: How much of `limit` is used now.
        granted: Requests that were allowed.
        waited: How many of the granted requests had to wait.
        wait_seconds: How long they waited in total.
        over_limit: Requests that were refused.
        overruns: Requests that held a slot for longer than `lock_timeout`.
        waiting: Callers that are waiting for room now. A job that was rescheduled is not one of them.
        refused_at: When it last refused a request, in UTC, or `None`.
        rescheduled: Jobs that it has refused, and that now wait in the schedule. A limiter on a shard counts only
            that shard's jobs.
    """

    name: str
    kind: str
    limit: float
    period: float
    in_use: float = 0
    granted: int = 0
    waited: int = 0
    wait_seconds: float = 0.0
    over_limit: int = 0
    overruns: int = 0
    waiting: int = 0
    refused_at: datetime | None = None
    rescheduled: int = 0


class ReserveResult(NamedTuple):
    number: int  # identifies the reservation, or is 0 if none was made
    wait: float  # seconds until the limiter has room


def partition_of(store: Store, name: str) -> Store:
    """The partition that has the state of the limiters with this name."""
    return store.partitions.for_key(f"limiter:{name}") if store.is_partitioned else store


def reserve(store: Store, rule: Rule, amount: float, max_wait: float) -> ReserveResult:
    """Reserve uses of a rate limiter, if it has room for them within `max_wait` seconds."""
    number, wait = store.run("limiter_reserve", [*_common_args(rule), amount, _microseconds(max_wait)])
    return ReserveResult(number, int(wait) / 1e6)


def adjust(store: Store, rule: Rule, number: int, difference: float) -> None:
    """Charge a reservation of a points limiter `difference` more points, or refund some if that is negative."""
    store.run("limiter_adjust", [*_common_args(rule), number, difference])


def hold(
    store: Store, rule: Rule, count: int, token: str, entry: bytes, *, max_wait: float, hold_for: float, waited: float
) -> bytes | None:
    """Ask a concurrent limiter for `count` slots.

    Returns None if they were granted, or b"" if they were not and `max_wait` is 0. Otherwise returns the caller's entry
    in the list of waiters, to be passed as `entry` next time. The first call passes b"".
    """
    times = (_microseconds(max_wait), _microseconds(hold_for))
    reply = store.run("limiter_hold", [*_common_args(rule), count, *times, token, entry, _microseconds(waited)])
    return None if reply[0] else bytes(reply[1])


def turn_key(store: Store, token: str) -> bytes:
    """The key that is set when a waiter should call `hold` again."""
    return store.keys.of(LimiterKey.limiter_turn) + token.encode()


def release(store: Store, rule: Rule, count: int, token: str, entry: bytes, *, granted: bool) -> bool:
    """Give back slots, or stop waiting for them. Returns True if they had been held past their deadline."""
    overran, *called = store.run("limiter_release", [*_common_args(rule), count, token, entry, int(granted)])
    for jid in called:
        with suppress(StoreError):  # that job comes back after its backoff
            store.partitions.for_id(jid.decode()).run("limiter_wake", [rule.id, 1, 1])
    return bool(overran)


def join_line(job_store: Store, rule: Rule, jid: str) -> int:
    """Put a job behind those that this limiter has rescheduled, and return how many they are."""
    return int(job_store.run("limiter_join_line", [rule.id, jid]))


def join_shared_line(store: Store, rule: Rule, jid: str, seconds: float) -> tuple[int, int]:
    """Record in a limiter's partition that a job of any partition is back in `seconds`.

    Returns how many other jobs wait, and how many slots are free if it is a concurrent limiter.
    """
    ahead, free_slots = store.run("limiter_join_shared_line", [rule.id, jid, seconds])
    return ahead, free_slots


def give_up_turns(job_store: Store) -> bool:
    """Take the jobs that have left this partition's schedule early out of their limiters' shared lines.

    Returns whether there may be more. Those of a limiter whose node is down are left for a later call.
    """
    gone_key = job_store.keys.of(LimiterKey.limited_gone)
    [entries] = job_store.read([("SRANDMEMBER", gone_key, _PAGE)])
    by_limiter = defaultdict[bytes, list[bytes]](list)
    for entry in entries:
        by_limiter[entry.partition(b" ")[2]].append(entry)
    done = 0
    for limiter_id, own in by_limiter.items():
        store = partition_of(job_store, limiter_id.decode(errors="replace").split(":", 2)[-1])
        line = store.keys.of(LimiterKey.limiter_shared_line) + limiter_id
        with suppress(RedisUnavailable, ReplyLost):
            store.read([("ZREM", line, *(entry.partition(b" ")[0] for entry in own))])
            job_store.read([("SREM", gone_key, *own)])
            done += len(own)
    return done == _PAGE


def find_turn(store: Store, rule: Rule, amount: float, ahead: int) -> float:
    """Return the seconds until a rate limiter has room for `amount` uses, after `ahead` other jobs have had as many."""
    return int(store.run("limiter_find_turn", [*_common_args(rule), amount, ahead])) / 1e6


def wake(job_store: Store, rule: Rule, count: int) -> None:
    """Make up to `count` jobs that wait for a concurrent limiter due now. `release` does that in its own store."""
    job_store.run("limiter_wake", [rule.id, count])


def usage(store: Store, rule: Rule) -> LimiterUsage:
    return _parse_usage(rule, store.run("limiter_usage", _common_args(rule)))


def usages(store: Store, many: Sequence[Rule]) -> list[LimiterUsage]:
    """The usage of each of these limiters, in one round trip for each page of them."""
    calls = [Invocation("limiter_usage", [_common_args(rule)]) for rule in many]
    with closing(store.connect()) as connection:
        replies = [
            reply for at in range(0, len(calls), _PAGE) for reply in store.run_all(connection, calls[at : at + _PAGE])
        ]
    return [_parse_usage(rule, reply) for rule, reply in zip(many, replies, strict=True)]


def _parse_usage(rule: Rule, reply: Sequence[bytes]) -> LimiterUsage:
    in_use, waiting, rescheduled, refused_at, *counts = reply
    granted, waited, wait_us, over_limit, overruns = (int(count or 0) for count in counts)
    definition = (rule.name, rule.kind, rule.limit, rule.period, float(in_use))
    last_refusal = datetime.fromtimestamp(float(refused_at), UTC) if refused_at else None
    totals = (granted, waited, wait_us / 1e6, over_limit, overruns)
    return LimiterUsage(*definition, *totals, int(waiting), last_refusal, int(rescheduled))


def rules(store: Store) -> Iterator[Rule]:
    """The rules of the limiters whose state has not expired, in no particular order."""
    cursor, seen = None, set()
    while cursor != b"0":
        cursor, scored = store.read([("ZSCAN", store.keys.of(LimiterKey.limiters), cursor or 0, "COUNT", _PAGE)])[0]
        limiter_ids = [each for each in scored[::2] if each not in seen]
        seen.update(limiter_ids)
        limits = store.read([("HGET", store.keys.of(LimiterKey.limiter) + each, "limit") for each in limiter_ids])
        for limiter_id, limit in zip(limiter_ids, limits, strict=True):
            if limit is not None:
                kind, period, name = limiter_id.decode().split(":", 2)
                yield Rule(kind, name, float(limit), int(period) / 1e6)


def _common_args(rule: Rule) -> tuple[str, float, float]:
    """The first arguments of every limiter script: the limiter's id, its limit, and its time to live."""
    return rule.id, rule.limit, rule.ttl


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)
