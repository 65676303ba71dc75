"""What history keeps of each way in which a job, or one of its runs, can end."""

import asyncio
import threading
import uuid
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

import pytest

import robin
import robin.testing
from robin.features.history.entry import displayed
from robin.store import heartbeat
from robin.store.inflight import InFlight
from robin.store.lanes import Lane
from robin.store.transitions import Transition
from tests.support.waiting import until

AT_ONCE = robin.backoff.linear(0.001)
KEY = "k" * 43 + "="


def ended(app, handle):
    return until(lambda: app.history.find(handle.jid))


def outcomes(handle):
    return [attempt.outcome for attempt in handle.attempts()]


def stored_history(db):
    return b"".join(value for key in db.keys("*history:*") for value in db.hvals(key))


def fail(*args, **kwargs):
    raise ValueError(f"It failed with {args}.")


def hold_in_flight(app, identity, *, stopping=False):
    """Fetch the next job as a process that will never finish it."""
    store = app._store()
    connection = store.connect()
    heartbeat.beat(store, connection, identity, 60, stopping=stopping, record={}, work={}, dead_limits={})
    InFlight(store, connection, identity, 1).fetch_and_ack([], [], [(Lane.named(store.keys, b"0:held"), 1)], 1)
    return store, connection


def test_a_success_is_kept_with_its_arguments_times_and_process(app, serve):
    @app.job(name="ship", queue="mail", tags=["eu"])
    def ship(items, *, order):
        items.clear()

    before, order = datetime.now(UTC) - timedelta(seconds=1), uuid.uuid4()
    handle = ship.perform_async([1, 2**70], order=order)
    assert (handle.attempts(), app.history.find(handle.jid)) == ([], None)
    server = serve(app, queues=["mail"])
    entry = ended(app, handle)
    assert (entry.name, entry.queue, entry.tags, entry.status) == ("ship", "mail", ["eu"], "done")
    assert (entry.args, entry.kwargs, entry.args_kept) == ([[1, 2**70]], {"order": order}, "whole")
    assert before < entry.created_at < datetime.now(UTC)
    assert before < entry.started_at <= entry.ended_at < datetime.now(UTC) + timedelta(seconds=1)
    assert (entry.process, entry.error_class, entry.pushed_by) == (server.state.identity, None, None)
    assert handle.attempts() == [robin.Attempt(entry.started_at, entry.ended_at, entry.process, "done")]
    assert handle.status() == ship.handle(handle.jid).status() == app.handle(handle.jid).status() == "done"
    assert repr(entry) == f"<HistoryEntry 'ship' jid='{handle.jid}' done>"
    assert server.state.success_records == {}


def test_each_attempt_keeps_its_own_error_and_traceback(app, serve):
    errors = [KeyError("first"), ValueError("second")]

    @app.job(backoff=AT_ONCE)
    async def flaky():
        if errors:
            raise errors.pop(0)

    serve(app)
    handle = flaky.perform_async()
    entry = ended(app, handle)
    first, second, last = entry.attempts()
    assert [(each.outcome, each.error_class, each.error_message) for each in (first, second, last)] == [
        ("failed", "KeyError", "'first'"),
        ("failed", "ValueError", "second"),
        ("done", None, None),
    ]
    assert (first.error_backtrace[-1], second.error_backtrace[-1]) == ("KeyError: 'first'", "ValueError: second")
    assert first.started_at <= first.ended_at <= second.started_at
    assert (len(app.history), entry.error_class) == (1, None)


def test_every_way_to_end_has_its_status_once(app, serve):
    def discard():
        raise robin.Discard("Not needed.")

    @app.server_middleware
    def hold_back(job):
        if job.name != "held":
            yield

    nothing = app.job(lambda: None, name="nothing")
    debounced = app.job(lambda: None, name="debounced", debounce=60)
    cancelled = nothing.perform_async()
    cancelled.cancel()
    expired = nothing.set(expires_in=0.001).perform_async()
    until(lambda: app.queues["default"].latency > 0.01)
    serve(app, unknown_job_grace=0)
    deleted, killed, replaced = nothing.perform_in(60), nothing.perform_in(60), debounced.perform_async()
    app.locate(deleted.jid).delete()
    app.locate(killed.jid).kill()
    debounced.perform_async()
    expected = {
        app.job(fail, name="dies", retry=0).perform_async(): ("dead", None, "ValueError", ["failed"]),
        app.job(fail, name="dropped", retry=False).perform_async(): ("discarded", None, "ValueError", ["failed"]),
        app.job(discard).perform_async(): ("discarded", None, "robin.Discard", ["discarded"]),
        app.job(lambda: None, name="held").perform_async(): ("discarded", None, None, ["discarded"]),
        app.push("unknown"): ("dead", None, "robin.UnknownJob", []),
        cancelled: ("cancelled", None, None, []),
        expired: ("expired", None, None, []),
        deleted: ("discarded", "deleted", None, []),
        killed: ("dead", None, None, []),
        replaced: ("discarded", "replaced", None, []),
    }
    entries = {handle: ended(app, handle) for handle in expected}
    assert {
        key: (each.status, each.reason, each.error_class, outcomes(key)) for key, each in entries.items()
    } == expected
    assert [handle.status() for handle in expected] == [status for status, *_ in expected.values()]
    assert sorted(entry.jid for entry in app.history) == sorted(handle.jid for handle in expected)


def test_a_dead_job_that_is_retried_has_both_endings(app, serve):
    errors = [ValueError()]

    @app.job(retry=0)
    def flaky():
        if errors:
            raise errors.pop()

    serve(app)
    handle = flaky.perform_async()
    until(lambda: app.dead.find(handle.jid)).retry()
    until(lambda: handle.status() == "done")
    assert ([entry.status for entry in app.history], outcomes(handle)) == (["done", "dead"], ["failed", "done"])


@pytest.mark.parametrize(("stopping", "outcome"), [(False, "crashed"), (True, "interrupted")])
@pytest.mark.unpartitioned("its helper works in one store")
def test_a_run_whose_process_is_gone_says_so(app, serve, stopping, outcome):
    serve(app, queues=["other"])
    handle = app.job(lambda: None, name="held", queue="held").perform_async()
    store, connection = hold_in_flight(app, "gone:1:a", stopping=stopping)
    heartbeat.recover(store, connection, "gone:1:a", "died")
    (attempt,) = handle.attempts()
    assert (attempt.outcome, attempt.process, attempt.started_at) == (outcome, "gone:1:a", None)
    assert (handle.status(), len(app.history)) == ("queued", 0)


@pytest.mark.unpartitioned("its helper works in one store")
def test_a_success_that_the_master_reports_for_a_dead_child_is_kept(app, db, serve):
    serve(app, queues=["other"])
    handle = app.job(lambda: None, name="held", queue="held").perform_async()
    inflight = InFlight(*hold_in_flight(app, "gone:1:a"), "gone:1:a", 0)
    inflight.fetch_and_ack((), [Transition(each, "unreported") for each in inflight.ids_of_process()])
    assert (handle.status(), outcomes(handle), db.total("processed")) == ("done", ["done"], 1)


def test_a_run_that_a_shutdown_ends_is_interrupted(app, serve, caplog):
    started = threading.Event()

    @app.job
    async def long():
        started.set()
        await asyncio.sleep(60)

    handle, server = long.perform_async(), serve(app, shutdown_timeout=0.05)
    assert started.wait(10)
    server.stop()
    (attempt,) = handle.attempts()
    assert (attempt.outcome, attempt.started_at < attempt.ended_at) == ("interrupted", True)
    (warning,) = [each.message for each in caplog.records if each.levelname == "WARNING" and handle.jid in each.message]
    assert f'Job "{long.name}" jid={handle.jid} was interrupted' in warning
    assert "raise shutdown_timeout" in warning


def test_encrypted_arguments_and_those_of_no_args_are_nowhere_in_history(app, db, serve):
    app.config.encryption_keys = {1: KEY}
    secret = app.job(fail, name="secret", encrypt=True, retry=1, backoff=AT_ONCE)
    private = app.job(lambda value: None, name="private", history="no_args")
    serve(app)
    died, done = secret.perform_async("hunter2"), app.push("private", args=["hunter2"])
    kept = [(entry.args, entry.args_kept, entry.error_message) for entry in (ended(app, died), ended(app, done))]
    assert kept == [([], "encrypted", None), ([], "none", None)]
    assert ([each.error_class for each in died.attempts()], private.name) == (["ValueError"] * 2, "private")
    assert "hunter2" not in f"{stored_history(db)} {died.attempts()}"
    with pytest.raises(robin.ArgumentError, match="not kept whole"):
        ended(app, done).run_again()


def test_a_job_with_history_off_leaves_nothing(app, redis_server, db, serve):
    unseen = app.job(fail, name="unseen", history=False, retry=1, backoff=AT_ONCE)
    serve(app)
    robin.Robin(redis_server.url).push("unseen")
    app.locate(unseen.perform_in(60).jid).delete()
    app.job(lambda: None, name="seen").set(history=False).perform_async()
    until(lambda: db.total("processed") == 3)
    assert stored_history(db) == b""
    with pytest.raises(robin.ConfigError, match='true, false or "no_args"'):
        unseen.set(history="some")


def test_with_history_off_nothing_is_written(app, db, serve):
    child = app.job(lambda: None, name="child")
    parent = app.job(lambda: child.perform_in(60) and None, name="parent")
    serve(app, history_max_jobs=0)
    handle = parent.perform_async()
    until(lambda: db.total("processed") == 1)
    assert ["pushed_by" in entry.payload for entry in app.scheduled] == [False]
    app.scheduled.clear()
    assert (db.keys("*history*"), handle.status()) == ([], "unknown")


def test_long_arguments_are_shortened_and_a_failure_keeps_more(app, db, serve):
    text, url = "x" * 3000, "redis://me:" + "hunter2" * 20 + "@host"
    serve(app)
    large = app.job(lambda *args, **kwargs: None, name="large")
    entry = ended(app, large.perform_async(text, list(range(500)), url, [[[[[1]]]]], order=7))
    assert (entry.args_kept, entry.kwargs) == ("shortened", {"order": 7})
    assert entry.args[1:] == [[*range(10), "…"], "redis://***@host", [[["…"]]]]
    assert (len(entry.args[0]) <= 80, len(stored_history(db)) < 1000) == (True, True)
    assert ended(app, app.job(fail, retry=0).perform_async(text)).args == [text]


def test_shortened_arguments_are_shown_and_searched_with_their_types(app, serve):
    order = uuid.uuid4()
    serve(app)
    entry = ended(app, app.job(lambda order, text: None, name="large").perform_async(order, "x" * 3000))
    assert displayed(entry).arguments_text().startswith(f'UUID("{order}"), "xxx')
    assert [found.jid for found in app.history.search(f"order={order}")] == [entry.jid]
    assert entry.args[0] == {"$uuid": str(order)}  # no value is rebuilt from what may be a part of it


def test_a_large_job_is_kept_as_it_was_stored_and_not_as_its_run_left_it(app, serve):
    @app.server_middleware
    def decrypt(job):
        if job.name == "changed":
            job.payload["args"][0] = "hunter2"
        yield

    serve(app)
    for name in ("changed", "unchanged"):
        entry = ended(app, app.job(lambda text, number: None, name=name).perform_async("x" * 3000, 7))
        assert (entry.args[0][:5], entry.args[1], entry.args_kept) == ("xxxxx", 7, "shortened")


def test_a_job_names_the_job_that_pushed_it_and_its_batch(app, serve):
    child = app.job(lambda number: None, name="child")

    @app.job
    def parent():
        child.perform_async(1)
        with app.batch() as batch:
            child.perform_bulk([[2]])
        bids.append(batch.bid)

    bids = []
    serve(app)
    handle = parent.perform_async()
    until(lambda: len(app.history) == 3)
    found = {entry.args[0]: (entry.pushed_by, entry.bid) for entry in app.history.filter(name="child")}
    assert found == {1: (handle.jid, None), 2: (handle.jid, bids[0])}


@pytest.mark.unpartitioned("a batch's job with a key would need two partitions")
def test_run_again_pushes_a_new_job_with_the_same_arguments_and_context(app, serve):
    tenant, seen = app.carry(ContextVar("tenant")), []

    @app.job(retry=False)
    def charge(order):
        seen.append((order, tenant.get(), robin.current_job().queue))
        raise ValueError

    serve(app, queues=["urgent"])
    token, order = tenant.set("acme"), uuid.uuid4()
    with app.batch():
        handle = charge.set(queue="urgent", tags=["a"], idempotency_key="once").perform_async(order)
    tenant.reset(token)
    again = ended(app, asyncio.run(ended(app, handle).aio.run_again()))
    assert seen == [(order, "acme", "urgent")] * 2
    assert (again.jid != handle.jid, again.bid, again.tags) == (True, None, ["a"])


def test_a_batchs_callback_that_is_run_again_gets_the_batchs_status(app):
    totals = []
    callback = app.job(lambda status: totals.append(status.total), name="callback")
    with robin.testing.fake(app) as jobs:
        with app.batch() as batch:
            batch.on("success", callback)
            app.job(lambda: None, name="member").perform_async()
        jobs.drain()
        next(iter(app.history.filter(name="callback"))).run_again()
        jobs.drain()
    assert totals == [1, 1]


def test_filters_searches_and_their_async_forms(app):
    mail, dies = app.job(lambda to: None, name="mail", tags=["eu"]), app.job(fail, name="dies", retry=0, queue="slow")
    with robin.testing.fake(app) as jobs:
        first = mail.perform_async("ann")
        jobs.drain()
        jobs.advance(100)
        middle = app.history.find(first.jid).ended_at + timedelta(seconds=50)
        second = dies.perform_async()
        with pytest.raises(ValueError, match="It failed"):
            jobs.drain()
        third = mail.perform_async("bob")
        jobs.drain()

        def found(view):
            return [(first, second, third).index(handles[entry.jid]) for entry in view]

        history, handles = app.history, {each.jid: each for each in (first, second, third)}
        assert (found(history), len(history), len(history.filter(name="mail"))) == ([2, 1, 0], 3, 2)
        assert found(history.filter(queue="slow")) == found(history.filter(status=robin.Status.DEAD)) == [1]
        assert found(history.filter(tag="eu").filter(since=middle)) == found(history.search("to=bob")) == [2]
        assert (found(history.filter(until=middle)), found(history.search("error:ValueError"))) == ([0], [1])
        assert history.filter(status="dead").find(first.jid) is None
        with pytest.raises(robin.ConfigError, match='"done" or "dead"'):
            history.filter(status="queued")
        with pytest.raises(robin.ConfigError, match="A part of history"):
            history.search("ann").clear()

        async def read():
            entry = await history.aio.find(first.jid)
            attempts = await entry.aio.attempts(), await first.aio.attempts()
            return found([each async for each in history.aio]), await history.aio.count(), attempts

        assert asyncio.run(read()) == ([2, 1, 0], 3, (first.attempts(), first.attempts()))
        assert (asyncio.run(history.aio.clear()), len(history), first.status()) == (3, 0, "unknown")


def test_a_swarm_records_a_crash_against_the_job_that_was_running_and_no_other(project, app):
    project.write(
        """
        @app.job(name="job")
        def job(crashes):
            if crashes and not os.path.exists("crashed"):
                open("crashed", "w").close()
                os._exit(1)
        """
    )
    with app.together():
        handles = [app.push("job", args=[number == 30]) for number in range(40)]
    project.swarm(1, "--isolated")
    until(lambda: len(app.history) == 40)
    assert [outcomes(handle) for handle in handles] == [["done"]] * 30 + [["crashed", "done"]] + [["done"]] * 9
    assert len({attempt.process for attempt in handles[30].attempts()}) == 2


def test_attempts_are_in_order_although_the_workers_clock_falls_behind(app, serve):
    runs = []

    @app.job(name="job", backoff=AT_ONCE)
    def job():
        runs.append(1)
        server.state.clock_offset -= 0.3
        if len(runs) < 3:
            raise ValueError(len(runs))

    server = serve(app, heartbeat_interval=30, heartbeat_ttl=120)
    ended(app, handle := job.perform_async())
    found = [(attempt.outcome, attempt.error_message) for attempt in handle.attempts()]
    assert found == [("failed", "1"), ("failed", "2"), ("done", None)]


def test_a_job_that_was_recovered_while_it_ran_is_not_recorded_along_with_a_newer_one(app, db, serve):
    gate, started = threading.Event(), []
    job = app.job(name="job", logging=False)(lambda: started.append(1) or gate.wait())
    job.perform_async()
    server = serve(app)
    until(lambda: started)
    (capsule,) = server._capsules
    with capsule.fetcher._io_lock:
        db.delete(f"robin:inflight:{server.state.identity}")  # as a recovery does, after a silence
        capsule.fetcher._sent_at -= app.config.heartbeat_ttl
    newer = job.perform_async()
    until(lambda: len(started) == 2)
    with capsule.fetcher._io_lock:  # so that both are acknowledged together
        gate.set()
        until(lambda: len(capsule.fetcher._acks) == 2)
    assert [entry.jid for entry in until(lambda: list(app.history))] == [newer.jid]
