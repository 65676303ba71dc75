"""A running swarm can be upgraded in place from the last release, and taken back, with rolling restarts."""

import sys
from collections import Counter
from pathlib import Path

import pytest

import robin
from tests.support.installation import RELEASE, WORKING_TREE, Installation
from tests.support.waiting import until

APP = Path(__file__).with_name("upgraded_app.py")
CHILDREN = 2
FINISHED_BY_THE_OTHER_VERSION = [
    *("plain", "async", "priority", "unique", "encrypted", "scheduled", "debounced", "retried", "dead", "iterable"),
    *("child's job", "child's callback", "parent's callback"),
]


@pytest.mark.usefixtures("without_coverage")
def test_a_swarm_under_load_is_upgraded_in_place_and_taken_back(project):
    project.file("jobs.py", APP.read_text())
    site = Installation(project.folder / "site", RELEASE)
    swarm = project.swarm(CHILDREN, env=site.env)
    producers = [start_producer(project, version) for version in (RELEASE, WORKING_TREE)]
    check_children_run(RELEASE, project, swarm)

    for step, before, after in (("upgrade", RELEASE, WORKING_TREE), ("downgrade", WORKING_TREE, RELEASE)):
        ids = begin_work(project, step, before)
        site.install(after)
        check_children_run(before, project, swarm)  # new files alone change nothing
        restart = project.call("restart", "--wait", "--pid", swarm.pid, env=site.env)
        assert restart.status == 0, restart.output
        check_children_run(after, project, swarm)
        finish_work(project, step, ids, after)
        check_iterable_job_resumed(project, step, before, after)

    stop_load(project, producers)
    swarm.stop()
    check_every_job_ran_once(project)
    assert "died" not in swarm.log
    assert "Put back" not in swarm.log


def start_producer(project, version):
    """A producer has an installation of its own, like a web server that is deployed at another time."""
    site = Installation(project.folder / f"producer on {version}", version)
    return project.start("jobs.py", env=site.env, before=[sys.executable])


def check_children_run(version, project, swarm):
    """Every child booted with that version, and they go on to run cron's jobs and both producers' jobs with it."""
    children = swarm.children(CHILDREN)
    booted_with = {mark.pid: mark.version for mark in project.marks("startup") if mark.pid in children}
    assert booted_with == dict.fromkeys(children, version)
    loads, ticks = len(project.marks("load")), len(project.marks("tick"))
    until(lambda: {label.partition(" from ")[2] for label in project.values("load")[loads:]} == {RELEASE, WORKING_TREE})
    later = project.await_marks("tick", ticks + 1)[ticks:] + project.marks("load")[loads:]
    assert {mark.version for mark in later} == {version}


def begin_work(project, step, version):
    client = project.client
    client.queues["held"].pause()
    project.push("begin", step)
    (begun,) = project.await_marks(f"{step} begun")
    early = project.await_marks(f"{step} early", 2) + project.await_marks(f"{step} item", 2)
    until(lambda: len(client.dead) == 1 and list(client.retries.filter(queue="slow")))
    assert {mark.version for mark in (begun, *early)} == {version}
    assert project.values(step) == []
    return begun.value


def finish_work(project, step, ids, version):
    project.push("finish", step, ids)
    (found,) = project.await_marks(f"{step} found")
    assert found.value == {
        "kept result": "kept result",
        "duplicate was pushed": False,
        "daily limit": [True, False],
        "batch is complete": False,
        "dead jobs": 1,
    }
    finished = project.await_marks(step, len(FINISHED_BY_THE_OTHER_VERSION))
    assert {mark.value: mark.version for mark in finished} == dict.fromkeys(FINISHED_BY_THE_OTHER_VERSION, version)
    assert found.version == version
    until(lambda: project.client.queues["held"].size == 0)
    until(lambda: project.client.handle(ids["cancelled"]).status() == robin.Status.CANCELLED)
    assert project.client.batches.get(ids["batch"]).status().success


def check_iterable_job_resumed(project, step, before, after):
    items = project.marks(f"{step} item")
    assert [item.value for item in items] == list(range(len(items)))
    assert [item.version for item in items] == [before] * (len(items) - 3) + [after] * 3


def stop_load(project, producers):
    project.file("stop-load", "")
    assert [producer.wait() for producer in producers] == [0, 0]
    project.client.cron["tick"].pause()
    project.await_marks("load", len(project.marks("pushed")))
    until(lambda: {run.jid for run in project.client.cron["tick"].history()} <= set(project.values("tick")))


def check_every_job_ran_once(project):
    pushed, ran = Counter(project.values("pushed")), Counter(project.values("load"))
    assert {"lost": list(pushed - ran), "ran twice": list(ran - pushed)} == {"lost": [], "ran twice": []}
    for step in ("upgrade", "downgrade"):
        assert sorted(project.values(step)) == sorted(FINISHED_BY_THE_OTHER_VERSION)
        assert sorted(project.values(f"{step} early")) == ["kept result", "parent's job"]
    assert {mark.version for mark in project.marks("load")} == {RELEASE, WORKING_TREE}

    history = project.client.cron["tick"].history()
    assert len({run.tick for run in history}) == len(history), "A cron tick fired twice."
    assert max(Counter(project.values("tick")).values()) == 1, "A cron job ran twice."

    stats = project.client.stats()
    left = {name: getattr(stats, name) for name in ("enqueued", "scheduled", "retries", "dead", "busy")}
    assert left == dict.fromkeys(left, 0)
    assert stats.failed == 4 + sum(label.startswith("retried") for label in pushed), "A job failed unexpectedly."
