"""A short, seeded run of the fault suite, and proof that its checks can fail."""

import dataclasses
import os
from contextlib import ExitStack

import pytest

import robin
from chaos import checks, groups, history, scenario, streams, trial
from chaos.checks import Death
from chaos.excuses import Excuses
from chaos.kinds import ROUGH
from chaos.ledger import Event, Fault, Ledger, Run, Writer
from chaos.load import blocks_by_key
from chaos.scenario import Scenario
from chaos.stored import Stored
from chaos.swarm_log import StalledLog
from robin import JobEvent
from tests.support.waiting import until


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("topology", "faults"), [("standalone", 10), ("sentinel", 3), ("cluster", 4), ("partitions", 4)]
)
@pytest.mark.usefixtures("without_coverage")
@pytest.mark.slow
def test_nothing_is_lost_through_faults(tmp_path, topology, faults):
    report = trial.run(topology, tmp_path, jobs=1000 * faults, faults=faults, seed=1, rough=topology == "standalone")
    assert (report.problems, report.faults.total()) == ([], faults)


BROKEN = """
from chaos.app import app
from robin.model.outcome import DONE, PushBack
from robin.worker.fetch.fetcher import Fetcher
from robin.worker.execute.executor import Executor

complete, run = Fetcher.complete, Executor.run
# Some jobs go back to their queue once they have run, and some are acknowledged without running.
Fetcher.complete = lambda self, id_, result: complete(self, id_, PushBack() if b"11:" in id_ else result)
Executor.run = lambda self, runner, id_, *job: DONE if b"3:" in id_ else run(self, runner, id_, *job)
"""


@pytest.mark.timeout(300)
@pytest.mark.slow
def test_the_checks_find_a_broken_acknowledgement(tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    report = trial.run(
        "standalone", tmp_path, jobs=3000, faults=0, seed=1, rough=False, app=str(tmp_path / "broken.py")
    )
    found = {problem.partition(":")[0] for problem in report.problems}
    assert {"lost", "extra", "callback", "workflow", "left over"} <= found


PID, OTHER_PID, JOB, NEIGHBOUR = 100, 200, 2, 4


class History:
    """A made-up ledger of one job, which was pushed at time 0."""

    def __init__(self, kind="plain", **settings):
        self.ledger = Ledger(accepted={JOB: kind}, pushed_at={JOB: 0.0})
        self.scenario = Scenario(rough=True, settings={"shutdown_timeout": 3, **settings})
        self.dead, self.waiting = {}, set()

    def event(self, name, at, pid=PID, subject=JOB):
        self.ledger.events[name].append(Event(str(subject), pid, at))
        return self

    def ran(self, at, pid=PID):
        self.ledger.runs.setdefault(str(JOB), []).append(Run(pid, at, at))
        return self.event("start", at, pid)

    def died(self, error, at=20):
        self.dead[JOB] = Death(error, at)
        return self

    def fault(self, name, start, end, victims=(), frozen=()):
        self.ledger.faults.append(Fault(name, start, end, frozenset(victims), frozenset(frozen)))
        return self

    def problems(self):
        found = checks.job_problems(self.ledger, self.scenario, self.dead, self.waiting)
        return [problem.partition(":")[0] for problem in found]


def test_a_job_that_ran_once_is_no_problem():
    assert History().ran(1).problems() == []


@pytest.mark.parametrize(("waiting", "problem"), [({JOB}, "unfinished"), (set(), "lost")])
def test_a_job_that_never_ended_is_found(waiting, problem):
    history = History().event("start", 1)
    history.waiting = waiting
    assert history.problems() == [problem]


def test_a_job_that_ended_late_is_found():
    assert History().ran(checks.END_WITHIN + 1).problems() == ["late"]
    assert History("crash").died("robin.PoisonJob", at=checks.END_WITHIN + 1).problems() == ["late"]


@pytest.mark.parametrize(("crashes", "problems"), [(4, []), (checks.MAX_RESTARTS + 2, ["endless"])])
def test_a_job_may_not_start_without_end_even_with_reasons(crashes, problems):
    history = History("crash").died("robin.PoisonJob")
    for pid in range(crashes):
        history.event("start", pid, pid).event("crash", pid, pid)
    assert history.problems() == problems


@pytest.mark.parametrize(
    ("limit", "next_start", "problems"), [(None, 3, []), (None, 1.5, ["company"]), (1, 3, ["company"])]
)
def test_company_in_an_isolated_child_is_found(limit, next_start, problems):
    history = History("timed", pools={"isolated": {"max_jobs_per_child": limit}}).event("start", 1)
    history.ledger.runs[str(JOB)] = [Run(PID, 1, 2)]
    history.ledger.in_doubt[NEIGHBOUR] = "timed"
    assert history.event("start", next_start, subject=NEIGHBOUR).problems() == problems


def test_a_new_child_with_an_old_pid_is_no_company():
    history = History("timed", pools={"isolated": {"max_jobs_per_child": 1}}).event("start", 1).event("startup", 2)
    history.ledger.runs[str(JOB)] = [Run(PID, 1, 1.5)]
    history.ledger.in_doubt[NEIGHBOUR] = "timed"
    assert history.event("start", 3, subject=NEIGHBOUR).problems() == []


def interrupted_long_job(**settings):
    return History("long", **settings).event("start", 1).ran(10, OTHER_PID)


def test_recycling_may_not_interrupt_a_long_job():
    assert interrupted_long_job(max_jobs_per_child=100).problems() == ["restarted"]


@pytest.mark.parametrize(
    ("settings", "at", "problems"),
    [
        ({}, 2, []),
        ({}, 30, ["restarted"]),
        ({"shutdown_timeout": 15}, 2, ["restarted"]),
        ({"drain_timeout": "none"}, 2, ["restarted"]),
    ],
)
def test_a_rolling_restart_may_interrupt_only_a_job_that_outlasts_its_wait(settings, at, problems):
    assert interrupted_long_job(**settings).fault("roll", at, at + 3).problems() == problems


@pytest.mark.parametrize(("leaking_pid", "problems"), [(PID, []), (OTHER_PID, ["restarted"])])
def test_a_memory_limit_may_interrupt_a_long_job_only_in_the_child_that_leaked(leaking_pid, problems):
    history = interrupted_long_job(memory_limit_mb=120).event("leak", 1, leaking_pid, NEIGHBOUR)
    assert history.problems() == problems


def ran_twice():
    return History().ran(1).ran(20, OTHER_PID)


def test_a_second_run_needs_an_explanation():
    assert ran_twice().problems() == ["extra"]
    assert "extra" in ran_twice().fault("freeze_a_child", 1, 4, frozen=[PID]).problems()
    assert "extra" in ran_twice().event("hold_gil", 1, subject=NEIGHBOUR).problems()
    assert "extra" in ran_twice().event("crash", 2, pid=300, subject=NEIGHBOUR).problems()


@pytest.mark.parametrize(("at", "problems"), [(2, []), (4.5, ["extra"])])
def test_a_lost_process_explains_only_the_runs_just_before(at, problems):
    assert ran_twice().fault("kill_a_child", at, at, victims=[PID]).problems() == problems
    assert ran_twice().event("crash", at, subject=NEIGHBOUR).problems() == problems


def test_a_run_is_not_expected_to_be_acknowledged_while_the_gil_is_held():
    history = ran_twice().event("hold_gil", 1, subject=NEIGHBOUR).event("crash", 4.5, subject=NEIGHBOUR)
    assert history.problems() == []


@pytest.mark.parametrize(("killed_at", "problems"), [(4.4, []), (6.5, ["extra"])])
def test_a_run_is_not_expected_to_be_acknowledged_while_redis_is_down(killed_at, problems):
    history = ran_twice().fault("fail_over", 0.9, 4).fault("kill_a_child", killed_at, killed_at, victims=[PID])
    assert history.problems() == problems


def test_a_stall_beside_a_job_with_a_timeout_explains_a_second_run_only_if_the_child_was_killed():
    history = ran_twice().event("start", 1, subject=NEIGHBOUR).fault("freeze_a_child", 1.1, 4.6, frozen=[PID])
    history.ledger.in_doubt[NEIGHBOUR] = "timed"
    assert history.problems() == []
    assert "extra" in history.event("shutdown", 30).problems()


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        ("plain", "robin.PoisonJob"),
        ("timed", "robin.Timeout"),
        ("failing", "robin.Retry"),
        ("log_loop", "robin.PoisonJob"),
        ("crash", "robin.Timeout"),
    ],
)
def test_a_job_that_is_dead_for_the_fault_of_another_is_found(kind, error):
    history = History(kind).event("start", 1).event("hold_gil", 1, subject=NEIGHBOUR).died(error)
    assert history.event("crash", 3, subject=NEIGHBOUR).problems() == ["innocent"]


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"retry": 0, "recovered_at": 1}, "robin.PoisonJob"),
        ({"retry": 1, "recovered_at": 1, "retry_count": 0, "error_class": "robin.Retry"}, "robin.PoisonJob"),
        ({"retry": 1, "recovered_at": 1, "retry_count": 1, "error_class": "robin.Retry"}, "robin.Retry"),
        ({"retry": 0}, "no error"),
    ],
)
def test_poison_is_told_from_an_earlier_failure(job, cause):
    assert checks.cause_of_death(job) == cause


@pytest.mark.parametrize(("frozen_at", "problems"), [(1.1, []), (5, ["innocent"])])
def test_a_job_may_time_out_while_it_is_frozen(frozen_at, problems):
    history = History("timed").event("start", 1).died("robin.Timeout")
    assert history.fault("freeze_a_child", frozen_at, frozen_at + 3, frozen=[PID]).problems() == problems


@pytest.mark.parametrize(
    ("crashed_at", "died_at", "came_back", "problems"),
    [(1.1, 4, False, []), (3, 4, False, ["innocent"]), (1.1, 2.5, False, ["innocent"]), (1.1, 4, True, ["innocent"])],
)
def test_a_job_may_be_frozen_before_it_records_its_start(crashed_at, died_at, came_back, problems):
    history = History("timed").event("start", 1).event("crash", crashed_at, subject=NEIGHBOUR)
    history.fault("freeze_a_child", 2, 5.5, frozen=[OTHER_PID]).died("robin.Timeout", at=died_at)
    if came_back:
        history.event("shutdown", 30, OTHER_PID)
    assert history.problems() == problems


def test_a_job_that_was_killed_from_outside_may_be_poison_only_if_it_ran_alone():
    history = History().event("start", 1).fault("kill_a_child", 2, 2, victims=[PID]).died("robin.PoisonJob")
    assert history.problems() == []
    assert history.event("start", 1.5, subject=NEIGHBOUR).problems() == ["innocent"]


@pytest.mark.parametrize("kind", ["crash", "async_log_loop"])
def test_a_job_that_is_meant_to_die_must_die(kind):
    assert History(kind).ran(1).problems() == ["not dead"]


@pytest.mark.parametrize(("event", "problem"), [("saw_context", "context"), ("copy_survived", "fork")])
def test_what_a_job_left_behind_is_found(event, problem):
    assert History().ran(1).event(event, 1).problems() == [problem]


@pytest.mark.parametrize(("second_pid", "problems"), [(PID, ["resource"]), (OTHER_PID, [])])
def test_a_process_makes_a_resource_once(second_pid, problems):
    history = History().ran(1).event("make_resource", 1, PID, "model").event("make_resource", 2, second_pid, "model")
    assert history.problems() == problems


def test_the_ledger_takes_in_the_jobs_that_jobs_pushed(tmp_path):
    for name in ("runs", "events"):
        (tmp_path / name).touch()
    writer, ledger = Writer(tmp_path), Ledger()
    for name, number in [("pushing", 1), ("pushed", 1), ("pushing", 2), ("pushing", 3), ("push_refused", 3)]:
        writer.event(name, number)
    ledger.read(tmp_path)
    assert (ledger.accepted, ledger.in_doubt) == ({1: "pushed"}, {2: "pushed"})


def test_every_chosen_scenario_is_valid_and_has_a_worker_for_each_job():
    for seed in range(50):
        chosen = scenario.choose(seed, 300)
        robin.Config(**chosen.settings)
        queues = {chosen.job_options(kind).get("queue", "default") for kind in ROUGH}
        assert queues <= {"default", *chosen.settings.get("capsules", ()), *chosen.settings.get("pools", ())}, (
            f"seed {seed}"
        )


def test_a_setting_that_robin_lacks_is_left_out_and_changes_no_other_choice(monkeypatch):
    full = scenario.choose(1, 300)
    names = [name for name in full.settings if name != "concurrency"]
    monkeypatch.setattr(robin, "Config", dataclasses.make_dataclass("Config", names))
    assert scenario.choose(1, 300) == dataclasses.replace(full, settings={name: full.settings[name] for name in names})


def test_a_stalled_log_is_read_only_while_a_line_is_expected(tmp_path):
    path = tmp_path / "log"
    with ExitStack() as stack:
        log = StalledLog(stack, path)
        with log.expecting("ready", has_exited=lambda: False):
            os.write(log.descriptor, b"ready\n")
        os.write(log.descriptor, b"later\n")
        assert path.read_text() == "ready\n"
    assert path.read_text() == "ready\nlater\n"


@pytest.mark.parametrize(
    ("stream", "problem"),
    [
        ([(1, 0), (2, None, "retry"), (3, 0), (32, 29, "gap")], None),
        ([(1, 0), (3, 1)], "got the id 3 after 1"),
        ([(1, 0), (2, 0)], "got 0 in place of 1"),
        ([(30, 30, "gap"), (31, None, "retry")], "got 0 of the last run's 30"),
    ],
)
def test_a_reader_that_misses_or_repeats_an_event_is_a_problem(stream, problem):
    assert streams.problem_in([JobEvent(*event) for event in stream]) == problem


def test_the_history_check_finds_a_job_that_is_missing_and_one_that_never_ran(app, redis_server, db, serve):
    job = app.job(lambda number: None, name="plain")
    serve(app)
    job.perform_bulk([[1], [2]])
    until(lambda: len(app.history) == 2)

    def problems(*numbers):
        ledger = Ledger(runs={str(number): [Run(1, 1.0, 2.0)] for number in numbers})
        return list(history.problems(ledger, {"url": redis_server.url}, Stored([db])))

    assert problems(1, 2) == []
    assert problems(1, 3) == [
        "history: the plain job [2] is done, which did not happen",
        "history: 1 jobs that ran are missing, such as [3]",
    ]


def group_problems(kind, runs, *faults):
    """`runs` has a position in one key, a start and an end for each run. The first is in a process of its own."""
    ledger = Ledger(faults=list(faults))
    for index, (position, started_at, ended_at) in enumerate(runs):
        number, pid = position * groups.KEYS[kind], OTHER_PID if index else PID
        ledger.accepted[number] = kind
        ledger.events["start"].append(Event(str(number), pid, started_at))
        ledger.runs.setdefault(str(number), []).append(Run(pid, started_at, ended_at))
    return [problem.partition(":")[0] for problem in groups.problems(ledger, Excuses(ledger, Scenario()))]


@pytest.mark.parametrize(
    ("kind", "runs", "problems"),
    [
        ("ordered", [(1, 1, 2), (1, 3, 4), (2, 5, 6)], []),
        ("ordered", [(2, 1, 2), (1, 3, 4)], ["order"]),
        ("ordered", [(1, 1, 4), (2, 3, 5)], ["limit"]),
        ("concurrent", [(1, 1, 4), (2, 2, 5), (3, 4.5, 6)], []),
        ("concurrent", [(1, 1, 4), (2, 2, 5), (3, 3, 6)], ["limit"]),
        ("rated", [(n, n // 10, n // 10) for n in range(100)], []),
        ("rated", [(n, n / 11.5, n / 11.5) for n in range(100)], ["limit"]),
        ("rated", [(n, 5, 5) for n in range(11)], ["limit"]),
    ],
)
def test_a_key_that_breaks_its_order_or_its_limits_is_found(kind, runs, problems):
    assert group_problems(kind, runs) == problems


def test_a_process_that_was_taken_for_dead_may_run_beside_its_successor():
    frozen = Fault("freeze_a_host", 2, 6, frozenset([PID]), frozenset([PID]))
    assert group_problems("ordered", [(1, 1, 6.1), (1, 5, 5.1), (2, 5.2, 5.3)], frozen) == []


def test_with_partitions_the_load_pushes_each_keys_jobs_together_and_in_order():
    kinds = {
        0: "rated",
        1: "rated",
        2: "rated",
        3: "keyed",
        4: "keyed",
        5: "plain",
        6: "unique",
        7: "plain",
        13: "unique",
    }
    assert [list(block) for block in blocks_by_key(kinds)] == [[0, 2], [1], [3], [4], [5, 7], [6, 13]]
