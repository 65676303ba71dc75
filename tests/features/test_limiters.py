import asyncio
import os
import signal
import sys
import threading
import time
from datetime import timedelta
from itertools import accumulate

import pytest

import robin
from robin.features.limiters import storage
from tests.support.waiting import until

KINDS = ["concurrent", "bucket", "window", "leaky", "points"]


def make(owner, kind, limit=1, period="hour", name="api", **options):
    return getattr(owner.limiter, kind)(name, limit, *([] if kind == "concurrent" else [period]), **options)


def filled(app, kind="window", **options):
    limiter = make(app, kind, **{"wait_timeout": 0, **options})
    make(app, kind).within_limit().__enter__()
    return limiter


@pytest.mark.parametrize("kind", KINDS)
def test_over_the_limit_a_call_raises_or_is_skipped_and_is_counted(app, clock, kind):
    strict, lax = make(app, kind, 3, wait_timeout=0), make(app, kind, 3, wait_timeout=0, policy="skip")
    assert strict.call(max, 1, 2) == 2
    with strict.within_limit(used=3 if kind == "concurrent" else 2):
        with pytest.raises(robin.OverLimit, match='"api" has no room') as over:
            strict.call(pytest.fail, "ran")
        assert (lax.call(pytest.fail, "ran"), asyncio.run(lax.aio.call(pytest.fail, "ran"))) == (None, None)
        (usage,) = app.limiter.usage()
    assert (usage.name, usage.kind, usage.limit, usage.in_use) == ("api", kind, 3, 3)
    assert (usage.granted, usage.over_limit, usage.waited) == (2, 3, 0)
    waits = {"concurrent": None, "bucket": 3600, "window": 3600, "leaky": 1200, "points": 1200}
    assert (over.value.limiter, over.value.retry_after) == ("api", waits[kind])


def test_a_skipping_limiter_does_not_hide_another_that_its_function_hits(app):
    with pytest.raises(robin.OverLimit):
        make(app, "leaky", policy="skip").call(filled(app).call, print)


@pytest.mark.parametrize("kind", KINDS)
def test_acquiring_is_one_round_trip_and_every_key_expires(relay, db, kind):
    limiter = make(robin.Robin(relay.url), kind, 5, 10, ttl=100)
    limiter.call(str)
    before = len(relay.requests)
    with limiter.within_limit():
        assert len(relay.requests) - before == 1
        assert all(99 < db.ttl(key) <= 130 for key in db.keys("*"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_an_unused_limiter_leaves_nothing(app, db, kind):
    make(
        app, kind, period=0.01, name="customer 7: *", ttl=0.2, **({"lock_timeout": 1} if kind == KINDS[0] else {})
    ).call(str)
    assert [each.name for each in app.limiter.usage()] == ["customer 7: *"]
    until(lambda: not db.keys())


@pytest.mark.parametrize("kind", KINDS[1:])
def test_waiters_for_a_rate_ask_once_and_sleep(relay, kind):
    limiter = make(robin.Robin(relay.url), kind, 1, 0.1, wait_timeout=30)
    limiter.call(str)
    before, began = len(relay.requests), time.monotonic()
    for _ in range(2):
        limiter.call(str)
    asyncio.run(limiter.aio.call(asyncio.sleep, 0))
    assert len(relay.requests) - before == 3
    assert time.monotonic() - began > 0.19


def test_waiters_for_a_slot_are_served_in_order_and_do_not_spin(relay, db):
    limiter, order, threads = make(robin.Robin(relay.url), "concurrent", wait_timeout=30), [], []
    with limiter.within_limit():
        for number in range(5):
            threads.append(threading.Thread(target=limiter.call, args=(order.append, number)))
            threads[-1].start()
            until(lambda: db.llen("robin:limiter_line:concurrent:0:api") == len(threads))
        before, began = len(relay.requests), time.monotonic()
        time.sleep(0.5)
        assert len(relay.requests) - before <= 10 + 10 * (time.monotonic() - began)
    limiter.call(order.append, "newcomer")
    for thread in threads:
        thread.join()
    assert (order, limiter.usage().in_use) == ([0, 1, 2, 3, 4, "newcomer"], 0)
    assert limiter.usage().waited >= 5


def test_a_waiter_gives_up_after_wait_timeout_and_leaves_the_line(app, db):
    limiter, began = filled(app, "concurrent", wait_timeout=0.2), time.monotonic()
    with pytest.raises(robin.OverLimit):
        limiter.call(print)
    assert time.monotonic() - began >= 0.2
    assert not db.exists("robin:limiter_line:concurrent:0:api")


def test_tasks_share_slots_without_blocking_their_loop_and_cancelled_ones_hold_none(app):
    limiter, inside, counts = make(app, "concurrent", 3, wait_timeout=30), set(), []

    async def work(number, seconds):
        async with limiter.within_limit():
            inside.add(number)
            counts.append(len(inside))
            try:
                await asyncio.sleep(seconds)
            finally:
                inside.remove(number)

    async def main():
        await asyncio.gather(*(work(number, 0.05) for number in range(40)))
        for delay in (0, 0.001, 0.1):
            tasks = [asyncio.create_task(work(number, 60)) for number in range(10)]
            await asyncio.sleep(delay)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            assert limiter.usage().in_use == 0

    asyncio.run(main())
    assert max(counts) == 3


def test_the_slot_of_a_killed_process_comes_back(app, project):
    code = "from jobs import *; app.limiter.concurrent('api', 1, lock_timeout=2).call(gated)"
    holder = project.start("-c", code, before=[sys.executable])
    (held,) = project.await_marks("start")
    holder.signal(signal.SIGKILL)
    assert make(app, "concurrent", wait_timeout=20).call(time.monotonic) - held.at > 1.5


def test_holding_a_slot_for_too_long_is_warned_about_and_frees_no_one_elses(app, clock, caplog):
    limiter = make(app, "concurrent", wait_timeout=0)
    with limiter.within_limit():
        clock.advance(31)
        limiter.within_limit().__enter__()
    assert (limiter.usage().in_use, limiter.usage().overruns) == (1, 1)
    assert "held past its lock_timeout" in caplog.text


def test_a_redis_that_goes_away_during_the_block_does_not_fail_it(own_redis):
    server = own_redis()
    assert make(robin.Robin(server.url), "concurrent").call(lambda: server.stop() or "done") == "done"


def test_points_are_refunded_in_part_or_in_full(app, clock):
    limiter = make(app, "points", 100)

    async def later():
        async with limiter.costing(20).within_limit() as claim:
            await claim.aio.adjust(30.5)

    with limiter.within_limit(points=60) as claim:
        claim.refund(10)
        assert limiter.usage().in_use == 50
        asyncio.run(later())
        claim.refund()
        claim.refund(10)
    assert limiter.usage().in_use == 30.5


def test_the_unlimited_limiter_stands_in_for_any_and_needs_no_redis():
    limiter = robin.Robin().limiter.unlimited()
    with limiter.within_limit(points=10**9) as claim:
        claim.adjust(5)
    assert (limiter.call(str, 1), asyncio.run(limiter.aio.call(asyncio.sleep, 0, 2))) == ("1", 2)


def test_a_limiter_may_have_a_redis_of_its_own(app, db, own_redis):
    other = own_redis(password="hunter2")
    shard = app.shard(other.url, key_prefix="limits:")
    make(app, "window", shard=shard).call(str)
    assert (db.keys(), len(other.client.keys("limits:*"))) == ([], 3)
    assert [each.granted for each in app.limiter.usage(shard)] == [1]
    assert app.shard(other.url, key_prefix="limits:") is shard
    assert "hunter2" not in repr(shard)


def test_a_package_makes_limiters_before_there_is_an_app(app):
    jobs = robin.Jobs()
    limiter = make(jobs, "window")
    with pytest.raises(robin.DefinitionError, match="no app has included"):
        limiter.call(str)
    app.include(jobs)
    limiter.call(str)
    assert make(app, "window").usage().in_use == 1


def test_one_name_may_have_a_limit_for_each_period(app, clock):
    with make(app, "window", 1, "second").within_limit(), make(app, "window", 1, "hour").within_limit():
        assert sorted(each.period for each in app.limiter.usage()) == [1, 3600]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda app: make(app, "bucket", 5).within_limit(used=6), "6 can never fit"),
        (lambda app: make(app, "points", 5).costing(5.5), "5.5 can never fit"),
        (lambda app: make(app, "window", 5).within_limit(used=0), "1 or more"),
        (lambda app: make(app, "points", 5).within_limit(points=float("nan")), "a number"),
        (lambda app: make(app, "window", policy="skip").within_limit(), r"Use limiter\.call"),
        (lambda app: make(app, "window").within_limit().refund(), "Only a points limiter"),
        (lambda app: make(app, "window").call(asyncio.sleep, 0), r"limiter\.aio\.call"),
        (lambda app: make(app, "window", 0), "limit must be"),
        (lambda app: make(app, "window", 1, "fortnight"), '"second" or "minute"'),
        (lambda app: make(app, "window", 1, 0), "a millisecond"),
        (lambda app: make(app, "window", name=""), "name must be"),
        (lambda app: make(app, "window", wait_timout=1), 'Did you mean "wait_timeout"'),
        (lambda app: make(app, "window", shard=2), r"must come from app\.shard\(url\)"),
        (lambda app: app.shard("redis://r2", concurrency=3), "Unknown setting of a shard"),
    ],
)
def test_a_wrong_use_is_refused_at_once(use, message):
    with pytest.raises(robin.ConfigError, match=message):
        use(robin.Robin())


@pytest.mark.parametrize("in_group", [False, True])
def test_a_job_over_a_limit_is_rescheduled_and_keeps_its_retries(app, db, serve, in_group):
    limiter, told = filled(app, reschedule=2), []
    app.on_error(lambda error, context: told.append("error"))
    app.on_event(lambda name, data: name.startswith("job") and told.append((name, data["limiter"])))

    async def grouped():
        async with asyncio.TaskGroup() as group:
            group.create_task(limiter.aio.call(print))

    app.job(name="job", retry=1)(grouped if in_group else lambda: limiter.call(print)).perform_async()
    serve(app)
    for count in (1, 2):
        (waiting,) = until(lambda: [each for each in db.members("schedule") if each["limited_count"] == count])  # noqa: B023
        assert "retry_count" not in waiting
        assert 3500 < db.due_in("schedule")[0] <= 3675
        assert (told, db.total("failed")) == ([("job.rate_limited", "api")] * count, 0)
        db.make_due("schedule")
    assert until(lambda: db.members("retry"))[0]["retry_count"] == 0


@pytest.mark.parametrize(
    ("own", "usual", "least", "most"),
    [
        (lambda count, error, payload: 100 * count + payload["args"][0], lambda *_: 1, 107, 107),
        (None, lambda count, error, payload: 50, 50, 50),
        (lambda *_: None, None, 5, 6.25),
        (lambda *_: 1 / 0, None, 5, 6.25),
    ],
)
def test_a_backoff_chooses_the_wait(app, serve, own, usual, least, most):
    limiter, delays = filled(app, "concurrent", backoff=own), []
    app.on_event(lambda name, data: name == "job.rate_limited" and delays.append(data["delay"]))
    app.job(name="job")(lambda number: limiter.call(print)).perform_async(7)
    serve(app, rate_limit_backoff=usual)
    assert least <= until(lambda: delays)[0] <= most


@pytest.mark.parametrize("kind", ["concurrent", "window"])
def test_a_timeout_reaches_a_job_that_waits(app, db, serve, kind):
    limiter = filled(app, kind, wait_timeout=7200)
    app.job(name="job", timeout=0.1)(lambda: limiter.call(print)).perform_async()
    serve(app)
    assert until(lambda: db.members("retry"))[0]["error_class"] == "robin.Timeout"
    assert not db.exists("robin:limiter_line:concurrent:0:api")


RACE = """
from jobs import *
limiter = app.limiter.{limiter}

def use():
    mark("use", 1)
    time.sleep({hold})
    mark("use", -1)

def press():
    while True:
        limiter.call(use)

mark("ready"); wait_at("main")
for _ in range(3):
    threading.Thread(target=press).start()
"""


def race(project, limiter, hold, marks):
    project.file("race.py", RACE.format(limiter=limiter, hold=hold))
    for _ in range(4):
        project.start("race.py", before=[sys.executable])
    project.await_marks("ready", 4)
    project.open()
    return project.await_marks("use", marks)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_four_racing_processes_never_get_ahead_of_a_rate(project, kind):
    uses = race(project, f"{kind}('api', 5, 0.25, wait_timeout=60)", 0, 100)
    opened = os.stat(project.folder / "gate-main").st_mtime - time.time() + time.monotonic() - 0.01
    # A use can be seen late, and never early. A bucket's first interval may be nearly over.
    free = 10 if kind == "bucket" else 5
    for count, at in enumerate(sorted(each.at for each in uses if each.value == 1), 1):
        assert count <= free + (at - opened) * 20
    assert len({each.pid for each in uses}) == 4


def test_four_racing_processes_fill_the_slots_and_no_more(project):
    uses = race(project, "concurrent('api', 3, wait_timeout=60)", 0.03, 200)
    assert max(accumulate(each.value for each in uses)) == 3
    assert len({each.pid for each in uses}) == 4


@pytest.mark.parametrize(("given", "least"), [("30", 30), (timedelta(minutes=1), 60), ("Fri, 1 Jan", 5)])
def test_a_job_may_say_for_itself_that_it_is_over_a_limit(app, db, serve, given, least):
    @app.job
    def job():
        raise robin.OverLimit(retry_after=given)

    job.perform_async()
    serve(app)
    assert until(lambda: db.members("schedule"))[0]["limited_count"] == 1
    assert least - 4 < db.due_in("schedule")[0] <= least * 1.25


def test_dead_waiters_do_not_each_take_a_turn(app, clock):
    limiter = make(app, "concurrent", wait_timeout=0)
    with limiter.within_limit():
        for token in "abcdef":
            storage.hold(app._store(), limiter._config.rule, 1, token, b"", max_wait=600, hold_for=30, waited=0)
    clock.advance(3)
    assert limiter.call(str, "ran") == "ran"


@pytest.mark.parametrize(("kind", "period"), [("window", ["hour"]), ("concurrent", [])])
def test_a_limiter_may_grant_more_uses_at_once_than_lua_can_unpack(app, kind, period):
    limiter = getattr(app.limiter, kind)("api", 10_000, *period)
    with limiter.within_limit(used=9000):
        assert limiter.usage().in_use == 9000


def test_a_job_whose_tasks_are_over_several_limits_waits_for_the_longest(app, db, serve):
    @app.job
    def job():
        raise ExceptionGroup("tasks", [robin.OverLimit(retry_after=30), robin.OverLimit(retry_after=3600)])

    job.perform_async()
    pushed_at = db.now()
    serve(app)
    [(_, due_at)] = until(lambda: db.zrange("robin:schedule", 0, -1, withscores=True))
    assert due_at >= pushed_at + 3600
