from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robin.worker.fetch.fetcher import PREFETCH_SECONDS, PrefetchWindow
from robin.worker.fetch.selection import MAX_SOURCES_PER_FETCH, WeightedRoundRobin

WEIGHTS = st.lists(st.integers(1, 20), min_size=2, max_size=6)
COUNTS = st.lists(st.integers(1, 50), min_size=1, max_size=8)


def fetch(round_robin, lengths, count):
    """Follow a plan as the fetch script does. `lengths` holds the number of jobs in each lane."""
    taken = Counter()
    for lane, limit in round_robin.plan([lane for lane, left in lengths.items() if left], count):
        if wanted := count - taken.total():
            taken[lane] += min(limit, wanted, lengths[lane] - taken[lane])
    for lane, got in taken.items():
        lengths[lane] -= got
        round_robin.charge(lane, got, emptied=not lengths[lane])
    return taken


@given(WEIGHTS, COUNTS)
@pytest.mark.slow
def test_backlogged_lanes_share_by_weight_whatever_the_size_of_a_fetch(weights, counts):
    round_robin, lengths, total = (
        WeightedRoundRobin(lambda lane: 0, weights.__getitem__),
        dict.fromkeys(range(len(weights)), 10**9),
        Counter(),
    )
    for count in counts * 200:
        total += fetch(round_robin, lengths, count)
    for lane, weight in enumerate(weights):
        assert abs(total[lane] - total.total() * weight / sum(weights)) <= max(counts) + max(weights)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=8), st.integers(1, 100), st.booleans())
def test_a_fetch_is_filled_from_whichever_lanes_have_jobs(sizes, count, strict):
    round_robin = WeightedRoundRobin(lambda lane: lane if strict else 0, lambda lane: lane + 1)
    lengths = dict(enumerate(sizes))
    taken = fetch(round_robin, lengths, count)
    assert taken.total() == min(count, sum(sizes))
    if strict:
        assert not any(lengths[lane] for lane in range(max(taken, default=0)))


@given(st.integers(1, 10))
def test_a_lane_earns_no_credit_while_it_is_empty(count):
    round_robin, lengths = WeightedRoundRobin(lambda lane: 0, lambda lane: 1), {"busy": 10**9, "idle": 1}
    for _ in range(500):
        fetch(round_robin, lengths, count)
    lengths["idle"] = 10**9
    total = sum((fetch(round_robin, lengths, count) for _ in range(20)), Counter())
    assert abs(total["busy"] - total["idle"]) <= 2


def test_more_lanes_than_fit_in_one_trip_all_get_their_turn():
    round_robin, lengths = (
        WeightedRoundRobin(lambda lane: 0, lambda lane: 1),
        dict.fromkeys(range(3 * MAX_SOURCES_PER_FETCH), 10**9),
    )
    assert set(sum((fetch(round_robin, lengths, MAX_SOURCES_PER_FETCH) for _ in range(3)), Counter())) == set(lengths)


def test_one_fetchs_jobs_are_mixed_within_a_rank():
    round_robin = WeightedRoundRobin({"a": 1, "b": 1, "urgent": 0}.get, lambda lane: 1)
    assert "".join(round_robin.arrange([("urgent", ["U"] * 2), ("a", ["a"] * 4), ("b", ["b"] * 2)])) == "UUabaaba"


@given(
    st.lists(st.tuples(st.integers(0, 5000), st.floats(0, 10)), max_size=30), st.floats(0, 0.1), st.integers(1, 5000)
)
def test_the_window_at_most_doubles_and_stays_under_its_cap(trips, round_trip, max_size):
    window = PrefetchWindow()
    for finished, seconds in trips:
        before = window.size
        window.adapt(finished, seconds, round_trip, max_size)
        assert 0 <= window.size <= min(max(1, 2 * before), max_size)


@given(st.floats(1, 200_000))
def test_the_window_settles_on_a_few_milliseconds_of_work(rate):
    window = PrefetchWindow()
    for _ in range(30):
        window.adapt(10, 10 / rate, 0.0001, 5000)
    assert abs(window.size - rate * PREFETCH_SECONDS) <= 1.001
