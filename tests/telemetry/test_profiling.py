import asyncio
import json
import sys
import time

import pytest

import robin
from robin.features.profiling import storage as profiles
from tests.support.jobs import gated
from tests.support.waiting import until


def slow_part():
    time.sleep(0.2)


def seconds_in(profile, function):
    return sum(seconds for stack, seconds in profile.stacks() if function in [frame.function for frame in stack])


def test_a_run_that_fails_is_profiled_and_its_retry_is_not(app, db, serve):
    @app.job(name="job", retry=1, backoff=robin.backoff.linear(0.01))
    def job():
        slow_part()
        if robin.current_job().retry_count == 0:
            raise ValueError

    jid = job.set(profile="big export").perform_async().jid
    job.perform_async()
    serve(app)
    until(lambda: db.total("processed") == 4)
    [profile] = app.profiles.values()
    assert (profile.jid, profile.name, profile.label, profile.failed) == (jid, "job", "big export", True)
    assert 0.19 < seconds_in(profile, "slow_part") <= seconds_in(profile, "job") <= profile.seconds
    assert {stack[0].function for stack, _ in profile.stacks()} == {"job"}
    assert 6 * 86_400 < db.ttl(f"robin:profile:{jid}") <= 7 * 86_400

    exported = json.loads(json.dumps(profile.firefox()))
    [thread] = exported["threads"]
    assert len(thread["samples"]["data"]) * exported["meta"]["interval"] == pytest.approx(
        seconds_in(profile, "job") * 1000, abs=1
    )
    node, names = thread["samples"]["data"][100][0], []
    while node is not None:
        node, frame = thread["stackTable"]["data"][node]
        names.append(thread["stringTable"][thread["frameTable"]["data"][frame][0]].split()[0])
    assert names[-1] == "job"


def test_an_async_jobs_profile_has_its_own_waits_and_not_its_neighbours_work(app, serve):
    @app.job(name="mine")
    async def mine():
        await asyncio.sleep(0.3)

    @app.job(name="other")
    async def other():
        slow_part()

    jid = mine.set(profile=True).perform_async().jid
    other.perform_async()
    serve(app, concurrency=1)
    profile = until(lambda: app.profiles.get(jid))
    assert (seconds_in(profile, "mine") > 0.28, seconds_in(profile, "slow_part")) == (True, 0)


def test_a_process_profiles_one_run_at_a_time(app, db, serve):
    job, started, gate = gated(app)
    job.set(profile=True).perform_bulk([[1], [2]])
    serve(app)
    until(lambda: len(started) == 2)
    gate.set()
    until(lambda: db.total("processed") == 2)
    assert len(app.profiles) == 1


def test_the_newest_hundred_are_kept(app, db):
    for n in range(105):
        profiles.save(app._store(), str(n), {"name": "job", "label": "", "seconds": 1, "failed": False}, b"")
    assert (list(app.profiles), len(db.keys("robin:profile:*"))) == ([str(n) for n in range(104, 4, -1)], 100)


def test_without_the_extra_the_job_runs_all_the_same(app, serve, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pyinstrument", None)
    handle = app.job(name="job", keep_result=60)(lambda: 7).set(profile=True).perform_async()
    serve(app)
    assert (handle.result(10), "Install robin-jobs[profile]" in caplog.text, len(app.profiles)) == (7, True, 0)
