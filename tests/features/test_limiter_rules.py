"""The rate limiters' arithmetic, against models that keep every grant and use exact fractions."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robin
from robin.features.limiters import storage
from robin.features.limiters.storage import Rule
from tests.support.clock import START

MILLION = 10**6


def bucket_allows(grants, limit, period):
    return all(sum(n for t, n in grants if t // period == at // period) <= limit for at, _ in grants)


def window_allows(grants, limit, period):
    in_order = [at for at, _ in grants] == sorted(at for at, _ in grants)
    return in_order and all(sum(n for t, n in grants if at - period < t <= at) <= limit for at, _ in grants)


def leaky_allows(grants, limit, period):
    """From any grant to the last, no more than a full bucket and what has dripped."""
    end = grants[-1][0]
    return all(
        sum(n for _, n in grants[first:]) <= limit + Fraction((end - start) * limit, period) and start <= end
        for first, (start, _) in enumerate(grants)
    )


MODELS = {"bucket": bucket_allows, "window": window_allows, "leaky": leaky_allows, "points": leaky_allows}
GAPS = st.sampled_from([0, 0, 0, 1, 999_999, MILLION]) | st.integers(0, 3 * MILLION)
REQUESTS = st.lists(st.tuples(GAPS, st.integers(1, 7), st.sampled_from([0, 0, 0.5, 4])), min_size=5, max_size=30)


@pytest.mark.parametrize("kind", MODELS)
@settings(max_examples=60)
@given(limit=st.integers(1, 12), seconds=st.sampled_from([1, 2, 3]), requests=REQUESTS)
def test_each_request_gets_the_first_moment_that_the_rule_allows(app, db, clock, kind, limit, seconds, requests):
    db.flushall()
    clock.set(START)
    grants, allows, period = [], MODELS[kind], seconds * MILLION
    for gap, wanted, patience in requests:
        clock.advance(gap / MILLION)
        wanted = min(wanted, limit)
        granted, wait = storage.reserve(app._store(), Rule(kind, "test", limit, seconds, 600), wanted, patience)
        due = clock.microseconds + round(wait * MILLION)
        assert bool(granted) == (wait <= patience)
        assert allows([*grants, (due, wanted)], limit, period)
        for earlier in {clock.microseconds, (clock.microseconds + due) // 2, due - 1} if wait else ():
            assert not allows([*grants, (earlier, wanted)], limit, period)
        grants += [(due, wanted)] * bool(granted)


@settings(max_examples=60)
@given(st.lists(st.tuples(GAPS, st.integers(0, 100), st.integers(0, 150)), max_size=20))
def test_points_follow_a_budget_through_adjustments(app, db, clock, steps):
    db.flushall()
    clock.set(START)
    limiter, left = app.limiter.points("test", 100, 10, wait_timeout=0), Fraction(100)
    for gap, estimate, cost in steps:
        clock.advance(gap / MILLION)
        left = min(100, left + Fraction(gap * 10, MILLION))
        if estimate > left:
            with pytest.raises(robin.OverLimit) as over, limiter.within_limit(points=estimate):
                pass
            assert over.value.retry_after == pytest.approx((estimate - left) / 10, abs=2e-6)
        else:
            with limiter.within_limit(points=estimate) as claim:
                claim.adjust(cost)
            left -= cost
        assert limiter.usage().in_use == pytest.approx(min(100, 100 - left))


@settings(max_examples=60)
@given(st.lists(st.tuples(GAPS, st.integers(1, 3), st.none() | st.integers(0, 20)), max_size=25))
def test_slots_are_granted_exactly_when_they_are_free(app, db, clock, steps):
    db.flushall()
    clock.set(START)
    limiter, held = app.limiter.concurrent("test", 5, wait_timeout=0, lock_timeout=4), []
    for gap, wanted, leaving in steps:
        clock.advance(gap / MILLION)
        if held and leaving is not None:
            held.pop(leaving % len(held))[0].__exit__()
        in_use = sum(count for _, count, deadline in held if deadline > clock.microseconds)
        assert limiter.usage().in_use == in_use
        claim = limiter.within_limit(used=wanted)
        if in_use + wanted > 5:
            with pytest.raises(robin.OverLimit):
                claim.__enter__()
        else:
            held.append((claim.__enter__(), wanted, clock.microseconds + 4 * MILLION))


@settings(max_examples=100)
@given(st.lists(st.tuples(GAPS, st.integers(1, 10), st.integers(0, 20), st.integers(0, 10)), min_size=3, max_size=20))
def test_a_late_refund_frees_exactly_what_had_not_refilled_or_been_promised(app, db, clock, steps):
    db.flushall()
    clock.set(START)
    store, rule, grants = app._store(), Rule("points", "test", 10, 5, 600), []
    for gap, wanted, which, refund in steps:
        clock.advance(gap / MILLION)
        number, wait = storage.reserve(store, rule, wanted, 1000)
        due = clock.microseconds + round(wait * MILLION)
        assert leaky_allows([*grants, (due, wanted)], 10, 5 * MILLION)
        assert not (wait and leaky_allows([*grants, (due - 1, wanted)], 10, 5 * MILLION))
        grants.append((due, wanted))
        at, cost = grants[which := which % number]
        storage.adjust(store, rule, which + 1, -min(refund, cost))
        grants[which] = (at, max(0, cost - refund))
