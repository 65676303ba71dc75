"""The fleet's exact actions, words and deadlines, in one story for each of its duties."""

from logging import ERROR, INFO, WARNING
from signal import SIGKILL, SIGQUIT, SIGTERM, SIGTSTP

import pytest

from robin.supervisor import messages as m
from robin.supervisor.fleet import Fleet

TICK = m.Tick()
NO_VOUCHING = {"vouch_interval": 1e6, "stall_timeout": 1e6}
TRYING = [m.Say(INFO, "Rolling restart: trying the new code."), m.Try()]
CARRY_ON = "The new code can't boot. The children that are working carry on."
RELOADING = [m.Say(WARNING, "A child is needed, and the code here can't boot. Loading it again."), m.Exec()]


def fork(child, slot):
    return m.Fork(child, slot, patient=True)


def booted(size=1, **rules):
    """Its children have the ids 1 to `size`, and were ready at 100 s."""
    fleet, numbers = Fleet(), range(1, size + 1)
    assert fleet.step(m.Restart() if rules.pop("asked", False) else TICK, 99) == []
    assert fleet.step(m.Loaded(m.Rules(size, **{**NO_VOUCHING, **rules})), 100) == [
        m.Fork(n, n, False) for n in numbers
    ]
    actions = [action for number in numbers for action in fleet.step(m.Ready(number), 100)]
    assert actions[0] == m.Say(INFO, f"The swarm is ready, with {size} children.")
    return fleet


def play(fleet, *story):
    for now, event, expected in story:
        assert (now, event, fleet.step(event, now)) == (now, event, expected)


def loading(fleet, at):
    play(fleet, (at, m.Restart(), TRYING), (at, m.Tried(None), [m.Exec()]))
    return fleet


def test_a_roll_replaces_one_child_at_a_time_and_drops_the_slots_that_are_gone():
    fleet = loading(booted(3), 110)
    play(
        fleet,
        (111, m.Loaded(m.Rules(2, **NO_VOUCHING)), [m.Say(INFO, "Replacing child 1: there is new code."), fork(4, 1)]),
        (112, m.Ready(4), [m.Send(1, SIGTERM)]),
        (113, m.Exited(1, ""), [m.Send(3, SIGTERM)]),
        (114, m.Exited(3, ""), [m.Say(INFO, "Replacing child 2: there is new code."), fork(5, 2)]),
        (115, m.Ready(5), [m.Send(2, SIGTERM)]),
        (116, m.Exited(2, ""), [m.Say(INFO, "Rolling restart: done.")]),
    )
    assert (fleet.restarts.results, fleet.phase) == ({"1": None}, "running")


def test_a_restart_that_is_asked_for_during_the_boot_waits_for_it():
    assert booted(asked=True).trying


def test_a_failed_trial_changes_nothing():
    fleet = booted()
    nothing = m.Say(ERROR, "The new code can't boot, so nothing was changed.", "why")
    play(fleet, (101, m.Restart(), TRYING), (102, m.Tried("why"), [nothing]))
    assert (fleet.restarts.results, fleet.trying) == ({"1": "why"}, False)


def test_bad_code_is_loaded_again_with_backoff_when_a_child_is_needed():
    fleet, failed = loading(booted(2), 110), [m.Say(ERROR, CARRY_ON, "why")]
    late = "Importing it took over boot_timeout (300 s)."
    play(
        fleet,
        (409.9, TICK, []),
        (410, TICK, [m.Say(ERROR, CARRY_ON, late)]),
        (411, m.Exited(1, "signal 9."), [m.Say(ERROR, "Child 1 died: signal 9. Starting another."), *RELOADING]),
    )
    assert fleet.restarts.results == {"1": late}
    now = 411
    for wait in (1, 2, 4, 8, 16, 32, 60, 60):
        play(fleet, (now, m.LoadFailed("why"), failed), (now + wait - 0.01, TICK, []), (now + wait, TICK, RELOADING))
        now += wait
    play(fleet, (now, m.Loaded(fleet.rules), [fork(3, 1)]), (now + 400, m.Ready(3), []))
    play(loading(fleet, 2000), (2000, m.LoadFailed("why"), failed))
    assert fleet.reload_at == 2000


def test_a_new_child_that_can_not_boot_ends_the_roll():
    fleet = loading(booted(), 110)
    fleet.step(m.Loaded(fleet.rules), 111)
    play(fleet, (112, m.Exited(2, "why"), [m.Say(ERROR, CARRY_ON, "why")]))


@pytest.mark.parametrize("event", [m.LoadFailed("why"), m.Exited(1, "why")])
def test_a_swarm_that_can_not_boot_exits_with_the_reason(event):
    fleet = Fleet()
    if isinstance(event, m.Exited):
        fleet.step(m.Loaded(m.Rules(1)), 0)
    play(fleet, (1, event, [m.Exit("why")]))


@pytest.mark.parametrize(
    ("boots", "waits"),
    [(True, [0.1, 0.2, 0.4, 0.8, 1.6, 2, 2]), (False, [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30])],
)
def test_repeated_crashes_wait_longer_each_time_until_a_child_is_steady(boots, waits):
    fleet, now = booted(2), 200
    play(fleet, (now, m.Exited(1, "how."), [m.Say(ERROR, "Child 1 died: how. Starting another."), fork(3, 1)]))
    for child, wait in enumerate(waits, 3):
        plan = f"Starting another in {wait:g} s."
        said = (
            m.Say(ERROR, f"Child 1 died: how. {plan}")
            if boots
            else m.Say(ERROR, f"Child 1 could not boot. {plan}", "how.")
        )
        if boots:
            fleet.step(m.Ready(child), now)
        now += 1.9
        play(fleet, (now, m.Exited(child, "how."), [said]), (now + wait - 0.01, TICK, []))
        play(fleet, (now := now + wait, TICK, [fork(child + 1, 1)]))
    fleet.step(m.Ready(child + 1), 1000)
    assert fleet.step(m.Exited(child + 1, "how."), 1002)[1:] == [fork(child + 2, 1)]


def test_a_child_that_is_never_ready_is_dumped_and_killed():
    fleet = booted(boot_timeout=10)
    fleet.step(m.Exited(1, ""), 200)
    said = m.Say(ERROR, "Child 1 could not boot. Starting another in 0.1 s.", "It took over boot_timeout (10 s).")
    play(
        fleet,
        (209.9, TICK, []),
        (210, TICK, [m.Send(2, SIGQUIT), said]),
        (210.4, TICK, [fork(3, 1)]),
        (210.5, TICK, [m.Send(2, SIGKILL)]),
        (211, TICK, []),
    )


def test_a_silent_child_is_vouched_for_and_in_the_end_replaced():
    stalled = m.Say(WARNING, "Child 1 has been silent for 20 s. Replacing it.")
    play(
        booted(vouch_interval=5, stall_timeout=20),
        (104, m.Heard(1), []),
        (108.9, TICK, []),
        (109, TICK, [m.Vouch(1)]),
        (113.9, TICK, []),
        (114, TICK, [m.Vouch(1)]),
        (124, TICK, [stalled, m.Send(1, SIGQUIT), fork(2, 1)]),
        (124.5, TICK, [m.Send(1, SIGKILL)]),
    )


@pytest.mark.parametrize(("grace", "patience"), [(2, 2), (0.1, 1)])
def test_an_overdue_child_is_replaced_and_killed_once_if_it_is_silent(grace, patience):
    killing = [m.Say(ERROR, "Child 1 is silent, with a job past its timeout. Killing it."), m.Send(1, SIGKILL)]
    play(
        booted(timeout_grace=grace),
        (100 + patience, m.Overdue(1), [m.Say(INFO, "Replacing child 1: a job is past its timeout."), fork(2, 1)]),
        (100 + patience, m.Ready(2), [m.Send(1, SIGTERM)]),
        (100.1 + patience, m.Overdue(1), killing),
        (200, m.Overdue(1), []),
    )


def test_a_worn_child_is_replaced_for_its_first_reason_and_killed_if_it_does_not_exit():
    play(
        booted(2),
        (101, m.Worn(1, "large"), [m.Say(INFO, "Replacing child 1: large."), fork(3, 1)]),
        (101, m.Worn(2, "old"), []),
        (101, m.Worn(2, "large"), []),
        (102, m.Ready(3), [m.Send(1, SIGTERM)]),
        (103, m.Leaving(1), []),
        (131.9, TICK, []),
        (132, TICK, [m.Send(1, SIGKILL)]),
        (133, m.Exited(1, ""), [m.Say(INFO, "Replacing child 2: old."), fork(4, 2)]),
    )


def test_a_child_that_leaves_is_replaced_unless_an_operator_stopped_it():
    def away(slot):
        return m.Say(WARNING, f"Child {slot} was stopped remotely. It stays away until the next rolling restart.")

    play(
        booted(2),
        (101, m.Leaving(1), [m.Say(INFO, "Child 1 was told to stop by someone else. Starting another."), fork(3, 1)]),
        (102, m.Ready(3), []),
        (131, TICK, [m.Send(1, SIGKILL)]),
        (131, m.Exited(1, ""), []),
        (132, m.Worn(3, "large"), [m.Say(INFO, "Replacing child 1: large."), fork(4, 1)]),
        (133, m.Leaving(3, for_good=True), [away(1), m.Send(4, SIGTERM)]),
        (134, m.Leaving(2, for_good=True), [away(2), m.Say(INFO, "Shutting down.")]),
    )


def test_a_quiet_swarm_starts_no_child_until_it_is_restarted():
    fleet, quiet = booted(2), m.Say(INFO, "Quiet: the children take no more jobs. USR2 starts new ones that do.")
    play(
        fleet,
        (101, m.Restart(), TRYING),
        (102, m.Quiet(), [quiet, m.Send(1, SIGTSTP), m.Send(2, SIGTSTP)]),
        (103, m.Tried(None), []),
        (104, m.Exited(2, "how."), [m.Say(ERROR, "Child 2 died: how.")]),
        (105, m.Worn(1, "large"), []),
    )
    assert fleet.restarts.results == {"1": "The swarm was quieted."}
    play(loading(fleet, 106), (107, m.Loaded(fleet.rules), [fork(3, 2)]))


def test_a_stop_ends_every_restart_and_exits_with_the_last_child():
    fleet = booted()
    play(
        fleet,
        (101, m.Restart(), TRYING),
        (102, m.Stop(), [m.Say(INFO, "Shutting down."), m.Send(1, SIGTERM)]),
        (103, m.Stop(), []),
        (104, m.Restart(), []),
        (105, m.Exited(1, ""), [m.Exit(None)]),
    )
    assert fleet.restarts.results == dict.fromkeys("12", "The swarm is shutting down.")


def test_loading_the_code_again_without_a_restart_keeps_a_stopped_slot_empty_and_a_quiet_swarm_quiet():
    fleet = booted(2)
    fleet.step(m.Leaving(2, for_good=True), 101)
    fleet.step(m.Exited(2, ""), 102)
    play(fleet, (103, m.Loaded(fleet.rules), []))
    fleet.step(m.Quiet(), 104)
    play(fleet, (105, m.Loaded(fleet.rules), []), (106, m.Exited(1, "how."), [m.Say(ERROR, "Child 1 died: how.")]))


def test_a_later_child_of_a_roll_that_can_not_boot_ends_it_too():
    fleet = loading(booted(2), 110)
    for event in (m.Loaded(fleet.rules), m.Ready(3), m.Exited(1, "")):
        fleet.step(event, 111)
    play(fleet, (112, m.Exited(4, "why"), [m.Say(ERROR, CARRY_ON, "why")]))


def test_code_that_no_child_has_booted_is_bad_once_one_fails_even_with_no_roll():
    fleet = booted(2)
    fleet.step(m.Loaded(fleet.rules), 110)
    fleet.step(m.Exited(1, "how."), 111)
    assert fleet.step(m.Exited(3, "why"), 112)[0] == m.Say(ERROR, CARRY_ON, "why")


def test_a_child_of_the_old_code_that_can_not_boot_does_not_condemn_the_new():
    fleet = booted(2)
    fleet.step(m.Exited(1, "how."), 105)
    loading(fleet, 110).step(m.Loaded(fleet.rules), 111)
    assert fleet.step(m.Exited(3, "why"), 112)[0].text.startswith("Child 1 could not boot.")


def test_bad_code_with_no_child_left_ends_the_swarm():
    fleet = loading(booted(), 110)
    fleet.step(m.Exited(1, "how."), 111)
    play(fleet, (112, m.LoadFailed("why"), [m.Exit("why")]))
