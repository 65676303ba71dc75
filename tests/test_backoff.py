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
