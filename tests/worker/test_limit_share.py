"""How much is fetched from the queues whose jobs wait for limiters."""

import pytest

from robin.model.run import Run
from robin.store.keys import Keys
from robin.store.lanes import Lane
from robin.worker.fetch.limit_share import LimitShare, within_allowances

QUEUES = {"a", "b", "other"}


class Case:
    def __init__(self, places, *queues):
        self.now = 100.0
        self.share = LimitShare(lambda: places, lambda: self.now)
        self.runs = [Run({}, queue, None) for queue in queues]
        for run in self.runs:
            self.share.note_wait(run, True)

    def end_waits(self):
        for run in self.runs:
            self.share.note_wait(run, False)


@pytest.mark.parametrize(
    ("waiting", "queues", "nonempty", "in_flight", "allowed"),
    [
        ("aaaa", QUEUES, QUEUES, {"a": 4}, {}),
        ("aaaaa", {"a"}, {"a"}, {"a": 5}, {}),
        ("aaaaa", QUEUES, {"a", "other"}, {"a": 5}, {"a": 0}),
        ("aaaaa", QUEUES, {"a"}, {"a": 5}, {"a": 4}),
        ("aaaab", QUEUES, {"a", "b"}, {"a": 4, "b": 1}, {"a": 0, "b": 3}),
    ],
)
def test_the_share_of_ten_places(waiting, queues, nonempty, in_flight, allowed):
    assert Case(10, *waiting).share.allowances(queues, nonempty, in_flight) == allowed


def test_beside_busy_queues_few_jobs_are_added_at_a_time_up_to_half():
    case = Case(10, *"aaaaa")
    case.end_waits()
    assert [case.share.allowances(QUEUES, QUEUES, {"a": count})["a"] for count in (0, 4, 8)] == [2, 1, 0]


def test_a_queue_is_held_until_five_seconds_after_its_last_wait():
    case = Case(2, "a")
    case.now += 60
    assert case.share.allowances(QUEUES, QUEUES, {"a": 1}) == {"a": 0}
    case.end_waits()
    case.now += 4
    assert case.share.allowances(QUEUES, QUEUES, {}) == {"a": 1}
    case.now += 1
    assert (case.share.allowances(QUEUES, QUEUES, {}), case.share.held) == ({}, {})


def test_one_place_is_shared_in_time():
    case = Case(1, "a")
    case.now += 2
    case.end_waits()
    assert [case.share.allowances(QUEUES, nonempty, {}) for nonempty in (QUEUES, {"a"})] == [{"a": 0}, {"a": 1}]
    case.now += 2
    assert case.share.allowances(QUEUES, QUEUES, {}) == {"a": 1}


def test_a_plan_takes_an_allowance_once():
    high, low, other = (Lane.named(Keys.under("robin:", None), name) for name in (b"5:a", b"0:a", b"0:other"))
    plan = [(high, 50), (low, None), (other, 50), (high, 100), (low, None), (other, 100)]
    assert [limit for _, limit in within_allowances(plan, {"a": 3})] == [3, None, 50, 0, None, 100]


def after_waits(places, *queues):
    case = Case(places, *queues)
    case.end_waits()
    return case


def test_a_queue_is_limited_beside_even_one_other():
    assert Case(2, "a").share.allowances({"a", "other"}, {"a", "other"}, {"a": 1}) == {"a": 0}


@pytest.mark.parametrize(("places", "waiting", "allowed"), [(4, 0, 1), (14, 0, 2), (14, 1, 1), (14, 2, 0)])
def test_beside_busy_queues_a_fifth_of_the_places_may_wait_for_one_queue(places, waiting, allowed):
    case = after_waits(places, *"a" * places)
    for run in case.runs[:waiting]:
        case.share.note_wait(run, True)
    assert case.share.allowances(QUEUES, QUEUES, {"a": waiting}) == {"a": allowed}


def test_other_queues_count_as_busy_for_a_second_after_they_had_jobs():
    case, allowed = after_waits(10, *"aaaaa"), []
    for case.now, nonempty in [(100, QUEUES), (100.9, {"a"}), (101, {"a"})]:
        allowed.append(case.share.allowances(QUEUES, nonempty, {})["a"])
    assert allowed == [2, 2, 9]


@pytest.mark.parametrize(
    ("nonempty", "in_flight", "allowed"),
    [
        ({"a", "b", "c"}, {}, {"a": 0, "b": 1, "c": 1}),  # "a" waited last
        ({"a", "c"}, {}, {"a": 1, "b": 0, "c": 1}),
        ({"a", "b", "c"}, {"c": 1}, {"a": 0, "b": 1, "c": 0}),
        ({"a", "b", "c"}, {"a": 1, "b": 1}, {"a": 0, "b": 0, "c": 0}),
    ],
)
def test_when_there_are_fewer_places_than_held_queues_those_with_jobs_take_turns(nonempty, in_flight, allowed):
    case = Case(3, *"abc")
    for run in reversed(case.runs):
        case.now += 1
        case.share.note_wait(run, False)
    assert case.share.allowances({*"abc"}, nonempty, in_flight) == allowed


def test_the_end_of_a_wait_that_never_began_is_ignored():
    case = Case(1)
    case.share.note_wait(Run({}, "a", None), False)
    assert case.share.allowances(QUEUES, QUEUES, {}) == {}
