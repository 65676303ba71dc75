import os
import signal
import time
from collections import Counter

import pytest

import robin
from tests.support.jobs import fill, recording
from tests.support.waiting import stays, until


def push(job, *pairs):
    for queue, priority in pairs:
        job.set(queue=queue, priority=priority).perform_async([queue, priority])


def test_with_no_queue_named_the_highest_priority_of_any_queue_goes_first(app, serve):
    record, ran = recording(app)
    push(record, ("a", 0), ("a", -100), ("b", 5), ("a", 100), ("b", -1), ("a", 7))
    serve(app, concurrency=1)
    until(lambda: len(ran) == 6)
    assert [priority for _, priority in ran] == [100, 7, 5, 0, -1, -100]


def test_equal_priorities_share_equally(app, serve):
    record, ran = recording(app)
    for queue, priority in (("a", 5), ("b", 5), ("c", 0)):
        fill(record, queue, 2000, priority=priority)
    serve(app, concurrency=1)
    until(lambda: len(ran) >= 2000)
    assert Counter(ran[:2000]) == pytest.approx({"a": 1000, "b": 1000}, abs=20)


def test_in_a_strict_list_the_queue_counts_first_and_then_the_priority(app, serve):
    record, ran = recording(app)
    push(record, ("low", 100), ("high", -5), ("low", 0), ("high", 3))
    serve(app, concurrency=1, queues=["high", "low"])
    until(lambda: len(ran) == 4)
    assert ran == [["high", 3], ["high", -5], ["low", 100], ["low", 0]]


def test_a_weighted_queues_priorities_are_strict_within_its_one_share(app, serve):
    record, ran = recording(app)
    for priority in (0, 10, 20):
        record.set(queue="a", priority=priority).perform_bulk([[priority]] * 700)
    fill(record, "b", 3000)
    serve(app, concurrency=1, queues="a,1,b,1")
    until(lambda: len(ran) == 5100)
    assert [each for each in ran if each != "b"] == [20] * 700 + [10] * 700 + [0] * 700
    assert ran[:3000].count("b") == pytest.approx(1500, abs=30)


def test_a_priority_that_appears_later_wakes_an_idle_server(app, serve):
    record, ran = recording(app)
    serve(app, queues=["default"], fetch_timeout=600)
    for count, priority in enumerate((0, 9, -9, 9), 1):
        push(record, ("default", priority))
        until(lambda count=count: len(ran) == count)


def test_priority_is_kept_through_scheduling_and_retry(app, db, serve):
    fails = app.job(name="fails", priority=9, retry_queue="held", backoff=robin.backoff.constant(0))(lambda: 1 / 0)
    fails.perform_in(0.01)
    serve(app, queues=["default"], min_priority=9)
    until(lambda: db.llen("robin:lane:9:held"))


def test_priority_is_kept_through_recoveries(project, db):
    project.swarm(1, "--min-priority", 7, "--max-priority", 7)
    project.push("gated", priority=7)
    for count in (1, 2, 3):
        os.kill(project.await_marks("start", count)[-1].pid, signal.SIGKILL)
    project.await_marks("start", 4)


def test_a_range_of_priorities_leaves_the_rest_and_stats_says_so(app, serve):
    record, ran = recording(app)
    push(record, *(("default", priority) for priority in (-1, 0, 10, 11)))
    serve(app, min_priority=0, max_priority=10)
    until(lambda: len(ran) == 2)
    stays(lambda: sorted(ran) == [["default", 0], ["default", 10]], 0.1)
    assert app.stats().unworked == ["default"]


@pytest.mark.parametrize("starved", [{"queue": "low"}, {"queue": "high", "priority": -1}])
@pytest.mark.parametrize("guard", [0.1, None])
def test_the_starvation_guard_serves_what_strict_order_would_not(app, serve, starved, guard):
    ran = []
    work = app.job(name="work", logging=False)(lambda value: (ran.append(value), time.sleep(0.005)))
    fill(work, "high", 200)
    work.set(**starved).perform_bulk([["starved"]] * 200)
    serve(app, concurrency=1, queues=["high", "low"], starvation_guard=guard)
    until(lambda: len(ran) >= 200)
    places = [place for place, value in enumerate(ran[:200]) if value == "starved"]
    if guard is None:
        assert places == []
    else:
        assert max(after - before for before, after in zip([0, *places], [*places, 200], strict=True)) <= 20
        assert len(places) < 100


@pytest.mark.parametrize("seconds", [0, 0.003, 0.04])
def test_weighted_levels_in_a_capsule_get_their_shares(app, serve, seconds):
    ran, count = [], 400 if seconds else 8000
    send = app.job(name="send", logging=False)(lambda level: (ran.append(level), seconds and time.sleep(seconds)))
    app.capsule("sms", concurrency="5-10", queues={"sms.critical": 6, "sms.high": 4, "sms.low": 2})
    for level in ("critical", "high", "low"):
        fill(send, f"sms.{level}", count)
    serve(app)
    total = count * 3 // 2
    until(lambda: len(ran) >= total)
    shares = {"sms.critical": total / 2, "sms.high": total / 3, "sms.low": total / 6}
    assert Counter(ran[:total]) == pytest.approx(shares, rel=0.05)


def test_priority_groups_as_capsules_each_keep_their_own_order(app, serve):
    record, ran = recording(app)
    app.capsule("billing", concurrency=1, queues=["charges", "invoices"])
    app.capsule("media", concurrency=1, queues=["thumbnails", "videos"])
    for queue in ("invoices", "videos", "charges", "thumbnails"):
        fill(record, queue, 100)
    serve(app)
    until(lambda: len(ran) == 400)
    for first, second in (("charges", "invoices"), ("thumbnails", "videos")):
        assert [each for each in ran if each in (first, second)] == [first] * 100 + [second] * 100
