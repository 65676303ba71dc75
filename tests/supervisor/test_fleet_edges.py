"""The fleet's decisions in rarer situations."""

from logging import ERROR, WARNING
from signal import SIGQUIT, SIGTERM, SIGTSTP

import pytest

from robin.model.pool_messages import Backlog
from robin.supervisor import actions, events
from robin.supervisor.fleet import Fleet
from robin.supervisor.settings import FleetSettings


def pool(size, name="default", **settings):
    return FleetSettings(size, name=name, extend_heartbeat_after=1e6, stall_timeout=1e6, **settings)


def loaded(*pools):
    return events.Loaded(pools[0], pools)


def booted(*pools):
    """Its children were ready at 100 s. Like those of the first release, they know only signals."""
    fleet = Fleet()
    for fork in forks(fleet.step(loaded(*pools), 100)):
        fleet.step(events.Ready(fork.child_id), 100)
    return fleet


def forks(decided):
    return [action for action in decided if isinstance(action, actions.Fork)]


def test_a_child_whose_workers_hang_shows_its_stacks_once():
    fleet = booted(pool(1))
    assert fleet.step(events.Hung(1), 101)[:2] == [
        actions.Log(ERROR, "The workers of child 1 have hung. Replacing it."),
        actions.SendSignal(1, SIGQUIT),
    ]
    assert fleet.step(events.Hung(1), 101) == []


def test_a_child_that_knows_only_signals_goes_quiet_and_gets_term_for_the_end_of_its_drain():
    fleet = booted(pool(1, drain_timeout=100, shutdown_timeout=25))
    [replacement] = forks(fleet.step(events.LimitExceeded(1, "it is too large"), 200))
    assert fleet.step(events.Ready(replacement.child_id), 200) == [actions.SendSignal(1, SIGTSTP)]
    assert fleet.step(events.Tick(), 274) == []
    assert fleet.step(events.Tick(), 275) == [actions.SendSignal(1, SIGTERM)]


def test_a_service_child_that_is_stopped_remotely_says_that_it_comes_back():
    fleet = booted(pool(1, isolated=True))
    [service] = [child for child in fleet.children if child.pool != "default"]
    assert fleet.step(events.ShuttingDown(service.id, stopped_remotely=True), 101)[0] == actions.Log(
        WARNING, "The service child was stopped remotely. It comes back while other children work."
    )
    assert not fleet.stopping


def test_loading_the_code_again_outside_a_restart_keeps_a_count_set_by_hand():
    fleet = booted(pool(1))
    fleet.step(events.Scale("default", 3, 3), 101)
    fleet.step(loaded(pool(1)), 102)
    assert [(each.count, each.scaled_by_hand) for each in fleet.pool_statuses()] == [(3, True)]


def test_a_child_whose_slot_goes_to_another_pool_outside_a_restart_is_replaced():
    fleet = booted(pool(1, "old"))
    decided = fleet.step(loaded(pool(1, "new")), 101)
    assert [(fork.slot, fork.pool) for fork in forks(decided)] == [(1, "new")]
    assert decided[0].text == "Replacing child 1 (old): its slot now belongs to another pool."


def test_a_quiet_swarm_does_not_grow():
    fleet = booted(pool(0, max_size=2))
    fleet.step(events.Quiet(), 101)
    assert fleet.step(events.BacklogMeasured({"default": Backlog(size=9, latency=60)}), 102) == []


@pytest.mark.parametrize(("free_mb", "started"), [(49, 0), (50, 1)])
def test_a_pools_first_child_needs_only_the_memory_to_start(free_mb, started):
    fleet, memory = booted(pool(0, max_size=2, memory_limit_mb=2000)), events.MemoryReading(free_mb, 50, {})
    decided = fleet.step(events.BacklogMeasured({"default": Backlog(size=9, latency=60)}, memory), 102)
    assert len(forks(decided)) == started


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_pool_takes_the_settings_that_were_loaded_last(by_hand):
    fleet = booted(pool(1))
    if by_hand:
        fleet.step(events.Scale("default", 3, 3), 101)
    fleet.step(loaded(changed := pool(1, exit_timeout=600)), 102)
    assert fleet.settings_of("default") == changed
