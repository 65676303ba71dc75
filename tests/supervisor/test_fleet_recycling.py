"""Exactly how a child is replaced when it reaches a limit or has old code, by the settings of its own pool."""

from logging import DEBUG, ERROR, INFO, WARNING
from signal import SIGKILL, SIGTERM, SIGTSTP

import pytest

from robin.supervisor import actions, events
from tests.supervisor.driven_fleet import DrivenFleet, pool

TICK = events.Tick()


def at_job_limit(child_id):
    return events.LimitExceeded(child_id, "it is old", "jobs")


def too_large(child_id):
    return events.LimitExceeded(child_id, "it is large", "memory")


def ready(child_id):
    return events.Ready(child_id, follows_orders=True)


def fork(child_id, slot):
    return actions.Fork(child_id, slot, wait_for_redis=True)


def test_a_child_at_its_job_limit_drains_with_no_deadline_once_its_replacement_is_ready():
    swarm = DrivenFleet(pool(1))
    assert swarm.step(at_job_limit(1)) == [
        actions.StopFetching(1),
        actions.Log(INFO, "Replacing child 1: it is old."),
        fork(2, 1),
    ]
    assert swarm.step(ready(2)) == [actions.Drain(1, None)]


def test_a_slot_that_is_recycling_holds_up_no_other_replacement():
    swarm = DrivenFleet(pool(2))
    swarm.step(at_job_limit(1))
    assert swarm.step(too_large(2))[-1] == fork(4, 2)


def test_an_isolated_child_is_replaced_only_after_its_last_job_and_first_exits_if_too_many_are_leaving():
    swarm = DrivenFleet(pool(2, isolated=True, max_draining=1, drain_timeout=9))
    assert swarm.step(at_job_limit(1)) == [actions.StopFetching(1)]
    assert swarm.step(events.Drained(1)) == [
        actions.Log(DEBUG, "Replacing child 1: it is old."),
        actions.Drain(1, 9),
        fork(4, 1),
    ]
    swarm.step(at_job_limit(2))
    assert swarm.step(events.Drained(2))[1:] == [actions.Drain(2, 9)]
    swarm.step(events.ShuttingDown(2))
    assert swarm.step(events.Exited(2, "")) == [fork(5, 2)]


def test_a_child_that_is_too_large_has_its_time_counted_from_its_first_report():
    swarm = DrivenFleet(pool(1, drain_timeout=60))
    swarm.step(too_large(1), at=110)
    assert swarm.step(too_large(1), at=115) == swarm.step(at_job_limit(1)) == []
    assert swarm.step(ready(2), at=120) == [actions.Drain(1, 50)]


def test_a_child_with_no_deadline_gets_one_when_it_grows_too_large():
    swarm = DrivenFleet(pool(1, shutdown_timeout=7))
    swarm.step(at_job_limit(1))
    swarm.step(ready(2))
    assert swarm.step(too_large(1), at=200) == [actions.Drain(1, 7)]
    assert swarm.step(TICK, at=201) == []


@pytest.mark.parametrize("limit", [at_job_limit, too_large])
def test_with_no_room_to_drain_a_child_that_has_no_job_left_exits_before_its_replacement_starts(limit):
    swarm = DrivenFleet(pool(2, max_draining=1, drain_timeout="none"))
    swarm.step(at_job_limit(1))
    swarm.step(ready(3))
    assert swarm.step(limit(2)) == [actions.StopFetching(2)]
    assert swarm.step(events.Drained(2))[1:] == [actions.Drain(2, None)]
    swarm.step(events.ShuttingDown(2))
    assert swarm.step(events.Exited(2, "")) == [fork(4, 2)]


def test_with_no_room_to_drain_a_child_that_is_too_large_is_interrupted_at_its_deadline():
    swarm = DrivenFleet(pool(2, max_draining=1, drain_timeout=60))
    swarm.step(at_job_limit(1))
    swarm.step(too_large(2))
    swarm.step(ready(3), at=110)
    assert swarm.step(TICK, at=159.9) == []
    assert swarm.step(TICK, at=160) == [actions.Log(INFO, "Replacing child 2: it is large."), actions.Drain(2, 0)]
    assert swarm.step(TICK, at=165) == [fork(4, 2)]  # it has chosen to finish its job, so its slot is filled


@pytest.mark.parametrize(("max_draining", "most"), [("auto", 3), (2, 2)])
def test_as_many_children_may_drain_as_the_pool_has_unless_max_draining_is_set(max_draining, most):
    swarm = DrivenFleet(pool(3, max_draining=max_draining, drain_timeout="none"), pool(1, name="other"))
    swarm.step(at_job_limit(4))
    replaced = 1
    for _ in range(5):
        for action in swarm.step(at_job_limit(replaced)):
            if isinstance(action, actions.Fork):
                swarm.step(ready(replaced := action.child_id))
    assert sum(child.draining for child in swarm.fleet.children) == most


def test_a_child_that_is_silent_past_its_deadline_is_killed_once():
    swarm = DrivenFleet(pool(1, shutdown_timeout=7, exit_timeout=9))
    swarm.step(too_large(1))
    swarm.step(ready(2))
    assert [swarm.fleet.step(TICK, now) for now in (108.9, 109, 110)] == [
        [],
        [
            actions.Log(WARNING, "Child 1 is silent, and its time to drain is over. Killing it."),
            actions.SendSignal(1, SIGKILL),
        ],
        [],
    ]


def test_a_child_that_knows_only_signals_gets_term_and_kill_by_its_own_pools_timeouts():
    swarm = DrivenFleet(pool(1, drain_timeout=60, shutdown_timeout=7, exit_timeout=9))
    swarm.step(events.Ready(1, follows_orders=False))
    swarm.step(too_large(1))
    assert swarm.step(ready(2), at=110) == [actions.SendSignal(1, SIGTSTP)]
    assert [swarm.step(TICK, at) for at in (162.9, 163, 171.9, 172)] == [
        [],
        [actions.SendSignal(1, SIGTERM)],
        [],
        [actions.SendSignal(1, SIGKILL)],
    ]


def test_a_stop_lasts_as_long_as_the_slowest_pools_exit_timeout():
    swarm = DrivenFleet(pool(1, exit_timeout=9), pool(1, name="video", exit_timeout=600))
    swarm.step(events.Stop())
    assert swarm.fleet.stop_deadline == 700


@pytest.mark.parametrize(("drain_timeout", "phase"), [("auto", "restarting"), (60, "running")])
def test_a_rolling_restart_waits_for_an_old_child_to_exit_unless_there_is_a_drain_timeout(drain_timeout, phase):
    swarm = DrivenFleet(pool(1, drain_timeout=drain_timeout))
    swarm.restart()
    swarm.step(ready(2))
    assert swarm.fleet.phase == phase


@pytest.mark.parametrize(
    "before", [[events.Quiet()], [events.Restart(), events.PreflightDone(None)]], ids=["quiet", "loading"]
)
def test_no_child_is_recycled_while_none_can_be_started(before):
    swarm = DrivenFleet(pool(1, isolated=True))
    for event in (*before, at_job_limit(1)):
        swarm.step(event)
    assert swarm.step(events.Drained(1)) == []


def test_a_child_with_a_runaway_job_is_killed_at_once_and_replaced():
    assert DrivenFleet(pool(1)).step(events.JobRanAway(1, "it never ends")) == [
        actions.Log(ERROR, "Child 1 has a runaway job: it never ends. Killing it."),
        actions.SendSignal(1, SIGKILL),
        fork(2, 1),
    ]


@pytest.mark.parametrize(
    ("event", "decided"),
    [
        (events.Exited(1, "It crashed."), [actions.Log(ERROR, "Child 1 died while it was draining: It crashed.")]),
        (events.ShuttingDown(1, stopped_remotely=True), []),
    ],
)
def test_the_end_of_a_draining_child_does_not_affect_its_replacement(event, decided):
    swarm = DrivenFleet(pool(1))
    swarm.step(at_job_limit(1))
    swarm.step(ready(2))
    assert swarm.step(event) == decided


def test_a_child_of_the_old_code_that_becomes_ready_does_not_prove_the_new():
    swarm = DrivenFleet(pool(1))
    swarm.step(at_job_limit(1))
    swarm.restart()
    swarm.step(ready(2))
    assert swarm.fleet.code_state == "unproven"
