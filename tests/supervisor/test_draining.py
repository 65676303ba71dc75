"""Replacing a child that has long jobs, or that has reached a limit."""

import signal
from collections import Counter
from urllib.request import urlopen

import pytest

import robin
from tests.support.installation import RELEASE, WORKING_TREE, Installation
from tests.support.project import is_gone, probe
from tests.support.waiting import free_port, stays, until

pytestmark = pytest.mark.usefixtures("without_coverage")


@pytest.mark.parametrize(("given", "stored"), [("none", "none"), (None, "none"), ("90", 90.0), ("Auto", "auto")])
def test_drain_timeout_is_seconds_or_a_word(given, stored):
    assert robin.Robin(drain_timeout=given).config.drain_timeout == stored


@pytest.mark.parametrize("setting", [{"drain_timeout": "never"}, {"drain_timeout": -1}, {"max_draining": 0}])
def test_a_bad_drain_setting_is_refused(setting):
    with pytest.raises(robin.ConfigError, match="must be"):
        robin.Robin(**setting)


def test_a_deploy_with_no_drain_timeout_shows_the_old_child_and_only_term_ends_its_job(project, db):
    port = free_port(2)
    swarm = project.swarm(1, "-t", 0.2, "--drain-timeout", "none", "--max-draining", 2, "--health-port", port)
    project.push("gated")
    (start,) = project.await_marks("start")
    swarm.roll()
    until(lambda: [child["state"] for child in probe(port)[1]["children"]] == ["draining", "running"])
    until(lambda: sorted(process.state for process in project.client.processes) == ["draining", "running"])
    with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        assert b'robin_process_draining{child="1"} 1.0' in response.read()
    swarm.roll()  # the next master takes the draining child over
    stays(lambda: len(project.marks("start")) == 1 and not is_gone(start.pid), 0.5)
    swarm.stop()
    assert [job.get("interrupted_count") for job in db.queued()] == [None]


def test_a_job_outlasts_shutdown_timeout_in_a_child_that_takes_no_more_than_max_jobs(project):
    project.write("""
        @app.job(name="long")
        def long():
            mark("start"); wait_at("main"); mark("end", robin.current_job().stopping)
    """)
    project.push("long")
    project.push_each("note", range(99))
    project.swarm(1, "-t", 0.2, "--max-jobs-per-child", 20)
    runs = Counter(mark.pid for mark in project.await_marks("note", 99) + project.marks("start"))
    stays(lambda: len(project.marks("start")) == 1, 0.5)
    project.open()
    assert [mark.value for mark in project.await_marks("end")] == [False]
    assert (max(runs.values()) <= 20, sum(runs.values())) == (True, 100), runs


def test_one_job_for_each_child_holds_over_capsules_and_async_jobs(project):
    project.write(
        "@app.job(name='later')\nasync def later(value):\n    mark('note', value)",
        capsules={"other": {"queues": ["other"]}},
    )
    project.push_each("note", range(4))
    project.push_each("later", range(4), queue="other")
    project.swarm(2, "--max-jobs-per-child", 1)
    assert len({mark.pid for mark in project.await_marks("note", 8)}) == 8


def test_a_child_over_its_memory_limit_takes_no_job_and_is_replaced_once_idle_while_another_drains(project, db):
    project.write("""
        kept = []

        @app.job(name="grow")
        def grow(gate):
            kept.append(b"x" * 150 * 2**20)
            mark("grew"); wait_at(gate)
    """)
    swarm = project.swarm(1, "--memory-limit-mb", 140, "--drain-timeout", "none", "--max-draining", 1)
    project.push("grow", "first")
    swarm.await_log("replaced and draining")
    project.push("grow", "second")
    first, second = project.await_marks("grew", 2)
    until(lambda: [process.state for process in project.client.processes] == ["draining"] * 2)
    project.push("note")
    stays(lambda: not project.marks("note") and swarm.children() == {first.pid, second.pid}, 0.5)
    project.open("second")
    assert project.await_marks("note")[0].pid not in (first.pid, second.pid)
    assert (is_gone(first.pid), is_gone(second.pid)) == (False, True)


@pytest.mark.parametrize("wait", ["wait_at('main')", "select.select([os.open(FIFO, os.O_RDWR)], [], [])"])
def test_a_job_that_replacements_keep_interrupting_is_left_to_finish(project, db, wait):
    project.write(f"""
        import select
        FIFO = f"{{HOME}}/fifo"
        os.mkfifo(FIFO)

        @app.job(name="long")
        def long():
            mark("start"); {wait}; mark("end")
    """)
    project.push("long")
    swarm = project.swarm(1, "--max-jobs-per-child", 1, "--drain-timeout", 0.1)
    swarm.await_log("has been interrupted too often")
    project.open()
    with (project.folder / "fifo").open("r+b", buffering=0) as fifo:
        fifo.write(b"go")
        until(lambda: db.total("processed") == 1)
    assert (len(project.marks("start")), db.members("dead")) == (4, [])


def test_a_job_that_crashes_a_draining_child_still_ends_as_poison(project):
    project.write("app.job(name='crash')(lambda: (time.sleep(0.4), os._exit(1)))", max_recoveries=1)
    project.push("crash")
    swarm = project.swarm(1, "--max-jobs-per-child", 1)
    until(lambda: len(project.client.dead))
    assert "died while it was draining" in swarm.log


def test_a_child_of_the_last_release_drains_too_and_its_master_can_end_a_draining_child(project):
    site = Installation(project.folder / "site", RELEASE)
    swarm = project.swarm(1, "-t", 0.2, env={**site.env, "ROBIN_DRAIN_TIMEOUT": "none"})
    project.push("gated", "old", "first")
    (old,) = project.await_marks("start")
    site.install(WORKING_TREE)
    swarm.roll()
    stays(lambda: len(project.marks("start")) == 1, 0.7)
    project.open("first")
    until(lambda: is_gone(old.pid))
    assert [mark.pid for mark in project.marks("end")] == [old.pid]

    project.push("gated", "new")
    new = project.await_marks("start", 2)[1]
    swarm.roll()
    site.install(RELEASE)
    swarm.signal(signal.SIGUSR2)
    until(lambda: is_gone(new.pid))
    assert project.await_marks("start", 3)[2].value == "new"
    swarm.stop()
