import pytest
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin import backoff


def delays(rule):
    return [rule.delay(count) for count in (1, 2, 3, 4)]


def test_each_kind_grows_as_its_name_says():
    assert delays(backoff.linear(5)) == [5, 10, 15, 20]
    assert delays(backoff.exponential(2, 3, cap=30, jitter=0)) == [2, 6, 18, 30]
    assert delays(backoff.constant(7)) == [7, 7, 7, 7]


def test_the_default_retries_last_about_ten_days():
    assert sum(map(backoff.exponential(jitter=0).delay, range(1, 21))) / 86_400 == pytest.approx(10, abs=0.2)


@given(st.floats(0, 1e6), st.floats(1, 1000), st.floats(0, 1e7), st.floats(0, 1), st.integers(1, 2**62))
def test_a_delay_is_never_negative_or_over_its_cap(initial, multiplier, cap, jitter, count):
    assert 0 <= backoff.exponential(initial, multiplier, cap=cap, jitter=jitter).delay(count) <= cap


@pytest.mark.parametrize("make", [lambda: backoff.linear(-1), lambda: backoff.exponential(1, 0.5)])
def test_nonsense_is_refused(make):
    with pytest.raises(robin.ConfigError, match="backoff's"):
        make()


def test_the_defaults_and_options_are_the_documented_ones():
    week = 604_800
    assert [backoff.exponential(), backoff.exponential(1, 2, cap=9, jitter=1)] == [
        backoff.Backoff(15, 1.7, 0, week, 0.2),
        backoff.Backoff(1, 2, 0, 9, 1),
    ]
    assert [backoff.linear(), backoff.linear(2, cap=9, jitter=0.5)] == [
        backoff.Backoff(5, 1, 5, week, 0),
        backoff.Backoff(2, 1, 2, 9, 0.5),
    ]
    assert (backoff.constant(2 * week).delay(3), backoff.constant(1, jitter=0.5).jitter) == (2 * week, 0.5)
    assert (backoff.exponential(1, 1000, jitter=0).delay(10**6), backoff.check("b", own := backoff.linear())) == (
        week,
        own,
    )


@pytest.mark.parametrize(
    ("draw", "least", "most"),
    [
        (lambda: backoff.constant(100, jitter=0.2).delay(1), 80, 120),
        (lambda: backoff.exponential(100, cap=100).delay(9), 80, 100),
        (lambda: backoff.add_jitter(50), 50, 55),
        (lambda: backoff.add_jitter(1000), 1000, 1010),
        (lambda: backoff.after_limit(2, None), 10, 12.5),
        (lambda: backoff.after_limit(1, 40), 40, 50),
        (lambda: backoff.after_limit(100, None), 300, 375),
    ],
)
def test_jitter_fills_its_whole_range(draw, least, most):
    drawn, margin = [draw() for _ in range(3000)], (most - least) / 50
    assert least <= min(drawn) < least + margin
    assert most - margin < max(drawn) <= most


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: backoff.exponential(multiplier=1001), "backoff's multiplier must"),
        (lambda: backoff.linear(jitter=1.5), "backoff's jitter must"),
        (lambda: backoff.constant("soon"), "backoff's initial must"),
        (
            lambda: backoff.check("wait", {"initial": 1, "other": 1}),
            r"wait must be robin.backoff.exponential.*\), not {",
        ),
        (lambda: backoff.check("wait", {"step": 1}), "wait must be robin"),
    ],
)
def test_a_refusal_names_the_field(make, message):
    with pytest.raises(robin.ConfigError, match=f"^{message}"):
        make()


def test_a_retry_after_that_is_no_duration_asks_for_no_delay():
    error = robin.OverLimit()
    error.retry_after = "soon"
    assert backoff.least_delay(error) == 0
