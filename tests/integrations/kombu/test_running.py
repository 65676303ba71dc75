"""Celery's tracer on Robin's server."""

import sys
import threading
import time
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise

import pytest
import redis
from celery import chord, signals
from celery.app import trace
from celery.backends.redis import RedisBackend
from celery.exceptions import (
    Ignore,
    NotRegistered,
    Reject,
    SoftTimeLimitExceeded,
    TaskRevokedError,
    TimeLimitExceeded,
    WorkerLostError,
)
from celery.worker.request import Request
from kombu import serialization
from kombu.exceptions import ContentDisallowed

import robin
from robin.errors import ConfigError
from robin.integrations.kombu import robin_app, running
from robin.integrations.kombu.messages import TaskJob
from robin.integrations.kombu.worker import Worker
from tests.support.waiting import PATIENCE, until


@pytest.fixture
def echo(celery):
    @celery.task(name="echo", shared=False)
    def echo(value):
        return value

    return echo


@pytest.fixture
def received():
    """Connects to a signal, and returns the list of the keywords that it is sent with."""
    connected = []

    def connect(signal):
        calls = []
        connected.append((signal, signal.connect(lambda **keywords: calls.append(keywords), weak=False)))
        return calls

    yield connect
    for signal, receiver in connected:
        signal.disconnect(receiver)


def spin(seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(0.005)


def dead(celery):
    return until(lambda: list(robin_app(celery).dead))


def test_a_canvas_runs(celery, echo, work):
    @celery.task(shared=False)
    def total(values):
        return sum(values)

    @celery.task(bind=True, shared=False)
    def doubled(self, value):
        return self.replace(chord([echo.s(value), echo.s(value)], total.s()))

    work(celery)
    assert (chord([echo.s(1), echo.s(2)], total.s()) | doubled.s()).delay().get(PATIENCE) == 6


@pytest.mark.parametrize("options", [{}, {"serializer": "pickle"}, {"compression": "gzip"}, {"argsrepr": "hidden"}])
def test_arguments_and_headers_arrive_with_their_types(make_celery, work, options):
    celery, seen = make_celery(accept_content=["json", "pickle"]), []
    value = [datetime(2030, 1, 1, tzinfo=UTC), Decimal("1.10"), 2**70, {"$uuid": "x"}, b"\xff"]

    @celery.task(bind=True, shared=False)
    def look(self, value, *, again):
        seen.extend([value, again, self.request.headers["sent"]])

    work(celery)
    look.apply_async((value,), {"again": value}, headers={"sent": value[0]}, **options).get(PATIENCE)
    assert seen == [value, value, value[0]]


def test_an_apps_own_json_decoder_is_used(celery, echo, work, monkeypatch):
    result = echo.delay(7)
    decode = serialization.registry._decoders["application/json"]
    replaced = lambda text: decode(text.replace("[[7]", "[[8]") if isinstance(text, str) else text)  # noqa: E731
    monkeypatch.setitem(serialization.registry._decoders, "application/json", replaced)
    work(celery)
    assert result.get(PATIENCE) == 8


class Unpickled:
    def __reduce__(self):
        return pytest.fail, ("It was unpickled.",)


@pytest.mark.parametrize(("accepted", "serializer", "value"), [("json", "pickle", Unpickled()), ("yaml", "json", 1)])
def test_only_accept_content_is_decoded(celery, echo, work, received, accepted, serializer, value):
    celery.conf.update(accept_content=[accepted], result_accept_content=["json"])
    rejections = received(signals.task_rejected)
    work(celery)
    with pytest.raises(ContentDisallowed):
        echo.apply_async((value,), serializer=serializer).get(PATIENCE)
    assert (dead(celery)[0].error_class, len(rejections)) == ("kombu.exceptions.ContentDisallowed", 1)


def test_a_failed_task_is_dead_and_can_be_retried_with_other_arguments_after_it_has_expired(celery, work, caplog):
    @celery.task(shared=False)
    def invert(number):
        return 1 / number

    work(celery)
    result = invert.apply_async((0,), expires=600)
    [job] = dead(celery)
    assert (result.state, job.error_class) == ("FAILURE", "ZeroDivisionError")
    assert "return 1 / number" in "".join(job.error_backtrace)
    assert [record.name for record in caplog.records if record.levelname == "ERROR"] == ["celery.app.trace"]
    job.retry(args=[4])
    assert until(lambda: celery.AsyncResult(result.id).result == 0.25)


def test_editing_arguments_that_are_only_a_description_runs_nothing(celery, work):
    @celery.task(shared=False)
    def charge(card):
        raise ValueError

    work(celery)
    charge.apply_async(("4111",), argsrepr="('****',)")
    dead(celery)[0].retry(args=["5500"])
    assert "only describe" in dead(celery)[0].error_message


def test_only_the_task_decides_on_retries_and_only_its_last_failure_is_dead(celery, work):
    tries = []

    @celery.task(bind=True, shared=False, autoretry_for=(KeyError,), max_retries=2, default_retry_delay=0)
    def flaky(self):
        tries.append((self.request.id, self.request.retries))
        raise KeyError

    announced = []
    robin_app(celery).on_event(lambda name, data: announced.append(name))
    server = work(celery)
    result = flaky.delay()
    assert len(dead(celery)) == 1
    assert tries == [(result.id, 0), (result.id, 1), (result.id, 2)]
    server.stop()
    counts = robin_app(celery).metrics.recent(minutes=10).queues["celery"]
    assert (counts.retried, counts.died, counts.discarded) == (2, 1, 0)
    assert [name for name in announced if name.startswith("job.")] == ["job.died"]


@pytest.mark.parametrize(("error", "status"), [(Ignore(), "done"), (KeyError(), "discarded")])
def test_an_ignored_task_or_an_expected_error_is_not_dead(celery, work, error, status):
    @celery.task(shared=False, throws=(KeyError,))
    def stop():
        raise error

    work(celery)
    stop.delay()
    assert until(lambda: [entry.status for entry in robin_app(celery).history]) == [status]


def test_reject_requeues_a_limited_number_of_times(celery, work, monkeypatch):
    monkeypatch.setattr(running, "MAX_REJECTIONS", 2)
    redelivered = []

    @celery.task(bind=True, shared=False, acks_late=True)
    def picky(self):
        redelivered.append(self.request.delivery_info["redelivered"])
        raise Reject("not now", requeue=True)

    work(celery)
    result = picky.delay()
    dead(celery)
    assert (redelivered, result.state) == ([False, True, True], "FAILURE")


def test_reject_with_no_requeue_goes_to_the_dead_set(celery, work):
    @celery.task(shared=False)
    def picky():
        raise Reject("never", requeue=False)

    work(celery)
    picky.delay()
    assert dead(celery)[0].error_class == "celery.exceptions.Reject"


def test_a_task_whose_result_could_not_be_stored_runs_again(celery, work, monkeypatch):
    runs, store_result = [], RedisBackend._store_result

    def unreachable_at_first(*args, **kwargs):
        if len(runs) == 1:
            raise redis.ConnectionError
        return store_result(*args, **kwargs)

    @celery.task(shared=False)
    def count():
        runs.append(1)
        return len(runs)

    monkeypatch.setattr(RedisBackend, "_store_result", unreachable_at_first)
    monkeypatch.setattr(trace, "warn", lambda warning: None)
    work(celery)
    assert count.delay().get(PATIENCE) == 2


@pytest.mark.parametrize("error", [robin.RedisUnavailable, robin.StoreError])
def test_a_task_whose_retry_could_not_be_sent_runs_again(make_celery, work, monkeypatch, error):
    celery, tries, push = make_celery(task_publish_retry=False), [], TaskJob.push

    def unreachable_at_first(job, app):
        if tries == [0]:
            raise error("Redis is away.")
        return push(job, app)

    @celery.task(bind=True, shared=False)
    def succeed_on_retry(self):
        tries.append(self.request.retries)
        if not self.request.retries:
            raise self.retry(countdown=0)
        return tries

    monkeypatch.setattr(TaskJob, "push", unreachable_at_first)
    monkeypatch.setattr(running, "_OUTAGE_BACKOFF", robin.backoff.constant(0.01))
    work(celery)
    assert succeed_on_retry.delay().get(PATIENCE) == [0, 0, 1]


def test_a_task_that_exits_fails(celery, work):
    @celery.task(shared=False)
    def leave():
        sys.exit(3)

    work(celery)
    with pytest.raises(WorkerLostError, match="SystemExit"):
        leave.delay().get(PATIENCE)


def test_the_soft_limit_is_raised_in_the_task_and_the_hard_one_fails_it(celery, echo, work):
    caught, timeouts = [], []

    class Watched(Request):
        def on_timeout(self, soft, timeout):
            timeouts.append((soft, timeout))
            super().on_timeout(soft, timeout)

    @celery.task(shared=False, soft_time_limit=0.05, Request=Watched)
    def stubborn():
        try:
            spin()
        except SoftTimeLimitExceeded:
            caught.append(True)
            spin()

    work(celery)
    assert echo.apply_async((1,), soft_time_limit=600).get(PATIENCE) == 1
    with pytest.raises(TimeLimitExceeded):
        stubborn.apply_async(time_limit=1).get(PATIENCE)
    assert dead(celery)[0].error_class.endswith("TimeLimitExceeded")
    assert (caught, timeouts) == ([True], [(False, 1)])


def test_a_revocation_holds_though_no_worker_heard_it(celery, echo, work, received):
    revocations = received(signals.task_revoked)
    by_id, expired, kept = echo.delay(1), echo.apply_async((2,), expires=0.001), echo.s(3)
    stamped = echo.s(4)
    stamped.stamp(customer=7)
    kept.stamp(customer=8)
    by_stamp = stamped.delay()
    by_id.revoke()
    celery.control.revoke_by_stamped_headers({"customer": [7, 9]})
    work(celery)
    for result in (by_id, expired, by_stamp):
        with pytest.raises(TaskRevokedError):
            result.get(PATIENCE)
    assert kept.delay().get(PATIENCE) == 3
    until(lambda: len(revocations) == 3)
    assert {each["request"].id: each["expired"] for each in revocations} == {
        by_id.id: False,
        expired.id: True,
        by_stamp.id: False,
    }


def test_a_task_that_robin_cancels_as_it_runs_is_revoked(celery, work, received):
    revocations, started = received(signals.task_revoked), threading.Event()

    @celery.task(shared=False)
    def long():
        started.set()
        spin()

    result, app = long.delay(), robin_app(celery)
    [job] = app.queues["celery"]
    work(celery)
    started.wait(PATIENCE)
    app.cancel(job.jid, interrupt=True)
    assert (until(lambda: revocations)[0]["terminated"], result.state) == (True, "REVOKED")


def test_a_rate_limit_spaces_starts_and_holds_no_worker(celery, echo, work):
    starts = []

    @celery.task(shared=False, rate_limit="10/s")
    def call():
        starts.append(time.monotonic())

    @celery.task(shared=False, rate_limit="1/h")
    def rare():
        pass

    results, began = [task.delay() for task in (rare, rare, rare, *[call] * 5)], time.monotonic()
    work(celery, concurrency=1)
    results[-1].get(PATIENCE)
    until(lambda: len(starts) == 5)
    assert starts[-1] - began >= 0.4
    assert [result.state for result in results[:3]] == ["SUCCESS", "PENDING", "PENDING"]
    turns = [datetime.now(UTC), *sorted(job.at for job in robin_app(celery).scheduled)]
    assert [round((later - earlier).total_seconds() / 3600) for earlier, later in pairwise(turns)] == [1, 1]


def test_a_raised_rate_limit_does_not_wait_for_the_turns_of_the_old_one(make_celery, work):
    def deploy(limit):
        celery = make_celery()

        @celery.task(name="call", shared=False, rate_limit=limit)
        def call():
            return limit

        return celery, work(celery)

    celery, server = deploy("1/h")
    celery.send_task("call"), celery.send_task("call")
    until(lambda: len(robin_app(celery).scheduled) == 1)
    server.stop()
    celery, _ = deploy("100/s")
    assert celery.send_task("call").get(PATIENCE) == "100/s"


def test_a_bad_rate_limit_stops_the_boot(celery):
    @celery.task(name="call", shared=False, rate_limit="10/week")
    def call():
        pass

    with pytest.raises(ConfigError, match='rate_limit of the task "call"'):
        Worker.of(celery).load()


def test_a_task_that_no_worker_knows_fails_after_the_grace(celery, work, received):
    unknown = received(signals.task_unknown)
    work(celery, unknown_job_grace=0)
    with pytest.raises(NotRegistered):
        celery.send_task("missing").get(PATIENCE)
    assert until(lambda: unknown)[0]["name"] == "missing"


def test_a_task_that_must_not_rerun_does_not_repeat_a_success_but_can_be_retried_by_hand(celery, work, db):
    runs = []

    @celery.task(shared=False, rerun_if_lost=False)
    def once():
        runs.append(1)
        if len(runs) == 1:
            raise ValueError

    once.delay()
    work(celery)
    [job] = dead(celery)
    job.retry()
    history = robin_app(celery).history
    until(lambda: len(history.filter(status="done")) == 1)
    db.lpush("robin:queue:celery", job.raw)  # as if its acknowledgement had been lost
    until(lambda: len(history.filter(status="done")) == 2)
    assert runs == [1, 1]


def test_an_embedded_server_runs_tasks_and_native_jobs_that_push_each_other(celery, echo):
    app = robin_app(celery)

    @app.job(keep_result=60)
    def native(value):
        return echo.delay(value).id

    with app.embed(concurrency=2):
        assert celery.AsyncResult(native.perform_async(5).result(PATIENCE)).get(PATIENCE) == 5
        assert celery.AsyncResult(app.push("echo", [6]).jid).get(PATIENCE) == 6


def test_the_rpc_backend(make_celery, work):
    celery = make_celery(backend="rpc://")

    @celery.task(shared=False)
    def answer():
        return 42

    work(celery)
    assert answer.delay().get(PATIENCE) == 42
