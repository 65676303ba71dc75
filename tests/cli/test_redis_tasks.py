"""What a master has done in Redis for a child that is silent or has exited."""

import sys
import threading

import pytest

from robin.cli.errand import ChildIdentity, run_redis_task
from robin.store.inflight import numbers_of, slot_of
from robin.supervisor.redis_tasks import EXTEND_HEARTBEAT, RECOVER_AFTER_CRASH, RECOVER_AFTER_STOP, RedisTask
from tests.support.waiting import until


@pytest.fixture
def holder(app, db, serve):
    """The identity of a server that is stuck in a job, and that job's in-flight id."""
    started, released = threading.Event(), threading.Event()
    app.job(name="stuck", retry=3)(lambda: started.set() or released.wait()).perform_async()
    server = serve(app, concurrency=1)
    until(started.is_set)
    app.queues["default"].pause()  # so that it does not take the job again
    [inflight_id] = db.hkeys(f"robin:inflight:{server.state.identity}")
    yield ChildIdentity.of(app, server.state.identity, app._store().settings).to_json(), inflight_id
    released.set()


def test_a_job_that_a_silent_child_has_not_started_goes_back_to_its_queue(holder, db):
    identity, inflight_id = holder
    capsule, number = numbers_of(inflight_id)
    run_redis_task(RedisTask(EXTEND_HEARTBEAT, identity, [], unstarted=[(capsule, number, number + 1)]))
    assert ([job["class"] for job in db.queued()], db.in_flight()) == (["stuck"], [])


def test_a_job_whose_time_to_drain_ended_goes_back_with_that_counted(holder, db):
    run_redis_task(RedisTask(RECOVER_AFTER_STOP, holder[0], [], replaced=True))
    assert [job["interrupted_count"] for job in db.queued()] == [1]


def test_a_doubtful_timeout_of_the_only_running_job_is_no_interruption(holder, db):
    identity, inflight_id = holder
    run_redis_task(RedisTask(RECOVER_AFTER_STOP, identity, [], [slot_of(inflight_id).decode()], replaced=True))
    assert [job.get("interrupted_count") for job in db.queued()] == [None]


@pytest.mark.parametrize(("failed_tries", "strikes"), [(0, 1), (1, 0)])
def test_a_second_try_spares_an_unstarted_job_even_if_no_other_is_left(app, holder, db, failed_tries, strikes):
    identity, inflight_id = holder
    capsule, number = numbers_of(inflight_id)
    unstarted = [(capsule, number, number + 1)]
    run_redis_task(RedisTask(RECOVER_AFTER_CRASH, identity, [], unstarted=unstarted, failed_tries=failed_tries))
    assert (db.in_flight(), db.hlen(app._store().keys.recoveries)) == ([], strikes)


@pytest.mark.parametrize(("failed_tries", "is_blamed"), [(0, True), (1, False)])
def test_a_second_try_does_not_take_the_last_job_for_the_only_one(holder, caplog, failed_tries, is_blamed):
    run_redis_task(RedisTask(RECOVER_AFTER_CRASH, holder[0], [], failed_tries=failed_tries))
    assert ("was the only one running" in caplog.text) is is_blamed


def test_a_second_try_leaves_a_doubtful_timeout_in_doubt(holder, db):
    identity, inflight_id = holder
    doubtful = [slot_of(inflight_id).decode()]
    run_redis_task(RedisTask(RECOVER_AFTER_STOP, identity, [], doubtful, replaced=True, failed_tries=1))
    assert [job.get("interrupted_count") for job in db.queued()] == [1]


def test_without_the_app_that_has_the_credentials_it_says_so(app, caplog, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    identity = ChildIdentity("host:7", 60, app._store().settings, {"app": "nowhere"})
    run_redis_task(RedisTask(RECOVER_AFTER_STOP, identity.to_json(), []))
    assert "Can't act for host:7 without the app's credential_provider" in caplog.text
