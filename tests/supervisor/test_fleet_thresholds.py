"""Exactly when a pool grows or shrinks. Its `target_latency` is 5 s, and its `shrink_after` is 10 s."""

from logging import INFO, WARNING

import pytest

from robin.model.pool_messages import Backlog, PoolStatus
from robin.supervisor import actions, events
from robin.supervisor.fleet.scaling import backlog_reporter
from tests.supervisor.driven_fleet import DrivenFleet, pool

ALL = range(1, 9)


def grown_to(count, fewest=1):
    swarm = DrivenFleet(pool(count, 8))
    swarm.step(events.Scale("default", fewest, 8))
    return swarm


def shrinks_at(swarm, since, within=20, **load):
    """The first whole second after `since` at which it loses a child."""
    before = swarm.slots
    for now in range(since + 1, since + within + 1):
        swarm.measure(now, **load)
        if swarm.slots != before:
            return now
    return None


def test_the_log_says_why_a_pool_changes_and_to_what():
    swarm = DrivenFleet(pool(1, 8))
    assert swarm.measure(102, 1200, 6, busy=ALL)[0] == actions.Log(
        INFO, "Pool default grows from 1 to 2 children: its backlog is 1,200, and the oldest job has waited 6.0 s."
    )
    assert swarm.measure(112)[0] == actions.Log(INFO, "Pool default shrinks from 2 to 1 child.")
    assert swarm.step(events.Scale("default", 1, 3))[0] == actions.Log(
        INFO, "Pool default is scaled to 1-3, until the next restart."
    )


def test_a_pools_status_has_its_settings_and_what_operators_did():
    swarm = DrivenFleet(pool(2, target_latency=7, isolated=True))
    swarm.step(events.Scale("default", 2, 3, sent_at=50))
    swarm.step(events.ShuttingDown(1, stopped_remotely=True))
    assert swarm.fleet.pool_statuses() == (PoolStatus("default", 2, 1, 2, 3, True, 7, True, None, 50),)


def test_scaling_down_by_hand_drops_stopped_slots_and_then_the_highest():
    swarm = DrivenFleet(pool(4))
    swarm.step(events.ShuttingDown(1, stopped_remotely=True))
    swarm.step(events.Scale("default", 2, 2))
    assert swarm.slots == [2, 3]


def test_an_empty_pool_with_no_backlog_stays_empty():
    assert DrivenFleet(pool(0, 8)).measure(102) == []


@pytest.mark.parametrize(("at", "count"), [(101.2, 1), (101.25, 2)])
def test_new_children_get_a_quarter_of_the_target_to_show_what_they_can_do(at, count):
    swarm = DrivenFleet(pool(1, 8))
    swarm.measure(at, 9, 6, busy=ALL)
    assert len(swarm.slots) == count


@pytest.mark.parametrize(("backlog", "count"), [(1, 2), (2, 3), (3, 4)])
def test_a_child_that_has_just_finished_a_job_is_expected_to_take_the_next(backlog, count):
    swarm = DrivenFleet(pool(2, 8))
    swarm.measure(102, busy=ALL)
    decided = swarm.measure(103, backlog, 6, busy=[1])
    assert (len(swarm.slots), bool(decided)) == (count, count > 2)


def test_a_quiet_child_that_is_idle_does_not_keep_its_pool_from_growing():
    swarm = DrivenFleet(pool(1, 8))
    swarm.step(events.Worked(1, busy=0, quiet=True), at=105)
    swarm.step(events.BacklogMeasured({"default": Backlog(9, 6)}))
    assert swarm.slots == [1, 2]


@pytest.mark.parametrize(("free_mb", "count"), [(99, 1), (100, 2)])
def test_a_child_that_has_not_been_measured_is_expected_to_be_as_large_as_the_master(free_mb, count):
    swarm = DrivenFleet(pool(1, 8))
    level = swarm.measure(102, 9, 6, busy=ALL, memory=events.MemoryReading(free_mb, 50, {}))[0].level
    assert (len(swarm.slots), level) == (count, WARNING if count == 1 else INFO)


@pytest.mark.parametrize("sums", [("busy", "waiting_for_limit"), ("finished", "refused_by_limit")], ids=str)
@pytest.mark.parametrize(
    ("jobs", "limited", "at", "count"), [(8, 2, 102, 1), (9, 2, 102, 2), (4, 1, 107, 1), (4, 1, 108, 2), (9, 2, 107, 2)]
)
def test_a_quarter_of_its_recent_jobs_at_a_rate_limit_hold_a_pool_back(sums, jobs, limited, at, count):
    swarm = DrivenFleet(pool(1, 8))
    swarm.step(events.Worked(1, **{"busy": 1, sums[0]: jobs, sums[1]: limited}), at=102)
    level = swarm.step(events.BacklogMeasured({"default": Backlog(9, 6)}), at)[0].level
    assert (len(swarm.slots), level) == (count, INFO)


@pytest.mark.parametrize(("latency", "at"), [(2.5, 110), (2.6, None)])
def test_a_pool_shrinks_after_a_period_in_which_jobs_waited_half_of_the_target_at_most(latency, at):
    assert shrinks_at(grown_to(2), 100, latency=latency) == at


def test_a_long_wait_starts_the_period_again():
    swarm = grown_to(2)
    swarm.measure(105, latency=3)
    assert shrinks_at(swarm, 105) == 115


def test_a_pool_does_not_shrink_during_a_rolling_restart():
    swarm = grown_to(2)
    swarm.pools = (pool(1, 8),)
    swarm.restart()
    assert shrinks_at(swarm, 100) is None


@pytest.mark.parametrize(("busy_seconds", "slots"), [(7, [1]), (8, [1, 2])])
def test_a_pool_keeps_enough_children_that_each_is_occupied_three_quarters_of_the_time_at_most(busy_seconds, slots):
    swarm = grown_to(3)
    for second in range(1, 11):
        swarm.measure(100 + second, busy=[1 + second % 3] if second <= busy_seconds else [])
    assert swarm.slots == slots


def test_the_child_that_has_been_idle_for_a_whole_period_goes_first_and_a_busy_one_stays():
    swarm = grown_to(4, fewest=3)
    swarm.measure(105, busy=[3, 4])
    swarm.measure(110, busy=[4])
    assert swarm.slots == [1, 3, 4]


def test_a_child_goes_as_soon_as_it_has_been_idle_for_a_period():
    swarm = grown_to(2)
    for now in range(101, 104):
        swarm.measure(now, busy=ALL)
    assert shrinks_at(swarm, 103, busy=[1]) == 113


@pytest.mark.parametrize(("backlog", "busy", "slots"), [(0, [], []), (1, [], [1]), (0, [1], [1])])
def test_a_pools_last_child_stays_while_there_is_or_just_was_a_job(backlog, busy, slots):
    swarm = grown_to(1, fewest=0)
    swarm.measure(101, busy=busy)
    swarm.measure(110, backlog)
    assert swarm.slots == slots


def test_the_period_doubles_each_time_that_a_pool_must_soon_grow_again_up_to_five_times():
    swarm, periods = grown_to(2), []
    for pause in (2, 104, 2, 2, 2, 2, 105, 2):
        grown_at = swarm.now
        periods.append(shrinks_at(swarm, grown_at, within=320) - grown_at)
        swarm.measure(swarm.now + pause, 9, 6, busy=ALL)
    assert periods == [10, 20, 40, 80, 160, 320, 320, 10]


def test_a_child_that_is_dropped_by_hand_finishes_its_jobs_unhurried():
    assert DrivenFleet(pool(2)).step(events.Scale("default", 1, 1))[1:] == [actions.Drain(2, None, unhurried=True)]


def test_a_stopped_slot_is_not_dropped_as_idle_and_does_not_count_as_the_last_child():
    swarm = grown_to(3, fewest=0)
    swarm.step(events.ShuttingDown(3, stopped_remotely=True))
    swarm.measure(110, size=1)
    assert swarm.slots == [1, 3]


@pytest.mark.parametrize(
    ("count", "event", "reporter"),
    [
        ((2, 8), events.Tick(), 1),
        ((2, 8), events.Worked(1, busy=0, quiet=True), 2),
        ((2, 8), events.Ready(1, follows_orders=False), 2),
        ((2, 8), events.Quiet(), None),
        ((2, 2), events.Tick(), None),
        ((2, 2), events.Scale("default", 0, 8), 3),
    ],
)
def test_the_service_child_reads_the_backlog_or_else_the_oldest_that_can(count, event, reporter):
    swarm = DrivenFleet(pool(*count))
    swarm.obey(swarm.step(event))
    assert backlog_reporter(swarm.fleet, swarm.now) == reporter


def test_a_restart_keeps_as_many_children_as_the_new_range_allows():
    swarm = grown_to(4)
    swarm.pools = (pool(1, 3),)
    swarm.obey(swarm.restart())
    assert (swarm.slots, len(swarm.fleet.children)) == ([1, 2, 3], 3)
    assert shrinks_at(swarm, 100) == 110
