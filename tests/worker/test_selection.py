import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin.config.capsules import resolve
from robin.store.inflight import FetchResult
from robin.store.keys import Keys
from robin.store.lanes import Lane, lane_name
from robin.worker.fetch.fetcher import PREFETCH_SECONDS, PrefetchWindow
from robin.worker.fetch.selection import MAX_SOURCES_PER_FETCH, FetchPlanner, WeightedRoundRobin
from tests.support.waiting import until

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


class Queues:
    """A planner, and lanes that a fetch takes from as the script does."""

    def __init__(self, listed=(), starvation_guard=None):
        [capsule] = resolve(vars(robin.Config(queues=list(listed))), {})
        self.selection = capsule.selection
        self.planner = FetchPlanner(self.selection, starvation_guard)
        self.lanes, self.positions, self.lengths = {}, {}, {}

    def push(self, queue, count=10**9, priority=0):
        name = lane_name(queue, priority)
        lane = self.lanes.setdefault(name, Lane.named(Keys.under("", None), name))
        self.positions[lane] = self.selection.match_index(queue, priority)
        if lane not in self.lengths:
            self.planner.add(lane)
        self.lengths[lane] = self.lengths.get(lane, 0) + count
        return lane

    def fetch(self, count, skipping=()):
        taken, unused = Counter(), 0
        for lane, limit in self.planner.plan(self.positions, self.lengths, (), skipping, None, count, 1):
            if wanted := count - taken.total():
                allowed = unused if limit is None else limit
                taken[lane] += (more := min(allowed, wanted, self.lengths[lane] - taken[lane]))
                unused = allowed - more
        results = [
            (FetchResult(lane, [], [], self.lengths[lane] - got, 0), [lane] * got) for lane, got in taken.items()
        ]
        for result, _ in results:
            self.lengths[result.lane] = result.remaining
            if not result.remaining:
                del self.lengths[result.lane]
        return self.planner.arrange(results)

    def take(self, fetches, count, skipping=()):
        return Counter(lane.queue for _ in range(fetches) for lane in self.fetch(count, skipping))


def test_a_queues_priorities_share_one_limit_and_a_suspect_goes_before_them():
    queues = Queues(["a", "b"])
    low, high, empty, skipped = queues.push("a"), queues.push("a", priority=5), queues.push("a", 0, 3), queues.push("b")
    suspects = Lane.named(Keys.under("", None), b"s0:a")
    plan = queues.planner.plan(queues.positions, {low, high}, [empty, skipped], {"b"}, suspects, 10, 1)
    assert plan == [(suspects, 1), (high, 10), (empty, None), (low, None)]


@pytest.mark.parametrize(("waited", "order"), [(70, "aaa"), (80, "baa")])
def test_one_job_of_a_starved_queue_goes_first_and_then_its_wait_starts_again(waited, order):
    queues = Queues(["a", "b"], starvation_guard=100)
    queues.push("a")
    queues.planner.has_waited(queues.push("b"), waited)
    assert ["".join(lane.queue for lane in queues.fetch(3)) for _ in range(2)] == [order, "aaa"]


def test_the_queue_that_has_been_starved_longest_goes_first():
    queues = Queues(["a", "b", "c", "d"], starvation_guard=100)
    queues.push("a")
    for queue, waited in (("b", 85), ("c", 95), ("d", 90)):
        queues.planner.has_waited(queues.push(queue), waited)
    assert [queues.fetch(2)[0].queue for _ in range(4)] == ["c", "d", "b", "a"]


def test_a_fetch_tries_no_more_sources_than_its_limit_over_all_ranks():
    round_robin = WeightedRoundRobin(lambda lane: lane // 3, lambda lane: 1)
    assert {lane for lane, _ in round_robin.plan(range(9), 10, max_sources=4)} == {0, 1, 2, 3}


def test_jobs_that_were_put_back_do_not_count_against_their_queues_share():
    queues = Queues(["a,1", "b,1"])
    queues.push("a")
    queues.push("b")
    queues.planner.refunds.extend(lane for lane in queues.fetch(20) if lane.queue == "a")
    assert queues.take(20, 1) == {"a": 15, "b": 5}


def test_a_lane_is_outranked_by_an_earlier_queue_and_by_a_higher_priority_of_its_own():
    queues = Queues(["a", "b", "c"])
    first, high, low, last = lanes = [queues.push(*each) for each in [("a",), ("b", 1, 5), ("b",), ("c",)]]
    queues.fetch(1)
    assert [queues.planner.not_outranked(lanes, rivals) for rivals in ([], [last], [low], [high, low], [first])] == [
        {first, high, low, last},
        {first, high, low, last},
        {first, high, low},
        {first, high},
        {first},
    ]


def many(count, listed=(), jobs=10**9):
    queues = Queues(listed)
    for number in range(count):
        queues.push(f"t{number}", jobs)
    return queues


@pytest.mark.parametrize("count", [1, 7, 200])
def test_hundreds_of_queues_share_evenly_and_one_that_joins_late_gets_no_more_than_they(count):
    queues = many(200)
    taken = queues.take(400, count)
    assert (len(taken), max(taken.values()) - min(taken.values()) <= count) == (200, True)
    for number in range(100):
        queues.push(f"late{number}")
    taken = queues.take(600, count)
    assert (len(taken), max(taken.values()) - min(taken.values()) <= 1 + count // 2) == (300, True)


def test_small_queues_among_hundreds_are_each_emptied_by_one_fetch():
    queues = many(600, jobs=30)
    queues.fetch(30 * MAX_SOURCES_PER_FETCH)
    assert set(queues.take(10, 400).values()) == {30}


def test_a_pattern_of_hundreds_of_queues_has_one_weight():
    queues = many(300, ["t*,1", "mail,3"])
    queues.push("mail")
    taken = queues.take(1000, 50)
    assert (len(taken), taken["mail"] / taken.total()) == (301, pytest.approx(0.75, abs=0.03))


@pytest.mark.parametrize(("listed", "queue", "priority"), [(["mail", "t*"], "mail", 0), ([], "t299", 5)])
def test_what_ranks_higher_goes_ahead_of_hundreds_of_queues_at_once(listed, queue, priority):
    queues = many(300, listed)
    queues.take(5, 10)
    urgent = queues.push(queue, 3, priority)
    assert queues.fetch(10)[:3] == [urgent] * 3


def test_a_queue_that_waits_its_turn_still_gives_its_highest_priority_first():
    queues = many(300, ["t*"], jobs=2)
    queues.take(2, 10)
    for number in range(300):
        queues.push(f"t{number}", 2, -1)
    order = [lane for _ in range(300) for lane in queues.fetch(10)]
    assert len(order) == 1180
    for number in range(300):
        priorities = [lane.priority for lane in order if lane.queue == f"t{number}"]
        assert priorities == sorted(priorities, reverse=True)


def test_queues_that_were_skipped_or_paused_among_hundreds_are_served_afterwards():
    queues = many(200, jobs=3)
    queues.take(1, 10)
    paused = next(iter(queues.planner._parked.by_source))
    left, skipped = queues.lengths.pop(paused), {f"t{number}" for number in range(100)}
    queues.planner.forget(paused)
    assert queues.take(200, 10, skipped).keys().isdisjoint({*skipped, paused.queue})
    queues.push(paused.queue, left)
    queues.take(200, 10)
    assert queues.lengths == {}


def test_planning_a_fetch_takes_no_longer_with_ten_times_the_queues():
    def calls_with(count):
        queues, events = many(count, ["t*,2", "mail,1"]), []
        queues.take(3, 100)
        sys.setprofile(lambda *_: events.append(1))
        try:
            queues.take(3, 100)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls_with(2000) <= 1.1 * calls_with(200)


def test_a_server_drains_hundreds_of_queues_and_sees_the_jobs_that_come_later(app, db, serve):
    job = app.job(lambda: None, name="job")
    serve(app, fetch_timeout=0.05)
    for round_ in (1, 2):
        with app.together():
            for number in range(150):
                job.set(queue=f"t{number}").perform_bulk([[]] * 3)
        until(lambda: db.total("processed") == 450 * round_)  # noqa: B023
