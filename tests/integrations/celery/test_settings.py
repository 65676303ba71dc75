import re
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import create_autospec

import celery.schedules
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin.features.cron.schedule import Schedule
from robin.integrations.celery import Celery, Task, adapter, exceptions, group, shared_task
from robin.integrations.celery.schedules import crontab
from tests.support.waiting import until


def nothing(*args):
    pass


@pytest.mark.parametrize(
    ("use", "named"),
    [
        (lambda app: app.conf.update(task_serializer="pickle"), "task_serializer = 'pickle'"),
        (lambda app: app.conf.update(result_backend="django-db"), "result backend django-db"),
        (lambda app: app.conf.update(worker_pool="gevent"), "worker_pool"),
        (lambda app: app.conf.update(CELERYBEAT_SCHEDULER="x"), "CELERYBEAT_SCHEDULER"),
        (lambda app: app.conf.update(broker_transport_options={"master_name": "m"}), "master_name"),
        (lambda app: Celery(broker="amqp://guest:secret@rabbit").robin, "broker amqp"),
        (lambda app: Celery(loader="x"), "loader"),
        (lambda app: Celery(task_routes={"a": {"exchange": "x"}}).robin, "exchange of the route a"),
        (lambda app: (app.task(nothing, exchange="x"), app.finalize()), "exchange of the task"),
        (lambda app: (app.task(nothing, serializer="yaml"), app.finalize()), "serializer yaml"),
        (lambda app: app.task(nothing).apply_async(shadow="x"), "shadow"),
        (lambda app: app.task(nothing).apply_async(serializer="pickle"), "serializer pickle"),
        (lambda app: app.task(nothing).chunks, "chunks"),
        (lambda app: app.task(nothing).retry(shadow="x"), "shadow of retry"),
        (lambda app: app.control.inspect, "control.inspect"),
        (lambda app: app.control.revoke("id", terminate=True), "terminate"),
        (lambda app: app.worker_main, "worker_main"),
        (lambda app: app.AsyncResult("id").children, "children"),
        (lambda app: app.AsyncResult("id").get(on_message=print), "on_message"),
        (lambda app: app.add_periodic_task(5, group(app.task(nothing).s())), "group as a beat entry"),
        (lambda app: (app.add_periodic_task(0.5, app.task(nothing).s()), app.finalize()), "schedule 0.5"),
        (lambda app: app.signature({"task": "celery.map", "subtask_type": "xmap"}), "xmap"),
        (lambda app: crontab(nowfun=print), "nowfun"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(celery_app, use, named):
    with pytest.raises(robin.Unsupported, match=re.escape(named)) as refusal:
        use(celery_app)
    assert "secret" not in str(refusal.value)


def test_a_name_that_robin_lacks_can_not_be_imported():
    with pytest.raises(ImportError, match="solar"):
        from robin.integrations.celery.schedules import solar  # noqa: F401


def test_settings_are_read_under_a_namespace_and_by_their_old_names(celery_app, monkeypatch):
    source = SimpleNamespace(CELERY_TASK_DEFAULT_QUEUE="main", CELERY_WORKER_CONCURRENCY=3, DEBUG=True)
    monkeypatch.setenv("SETTINGS", "tests.nowhere")
    celery_app.config_from_envvar("SETTINGS", silent=True)
    assert celery_app.conf.task_default_queue == "celery"
    celery_app.config_from_object(source, namespace="CELERY")
    celery_app.conf.update(
        CELERYD_MAX_MEMORY_PER_CHILD=512_000, CELERY_ALWAYS_EAGER=True, robin={"shutdown_timeout": 7}
    )
    config = celery_app.robin.config
    assert (celery_app.conf.task_default_queue, celery_app.conf.task_always_eager, "debug" in celery_app.conf) == (
        "main",
        True,
        False,
    )
    assert (config.concurrency, config.memory_limit_mb, config.shutdown_timeout) == (3, 500, 7)


def test_old_names_hold_under_a_namespace_and_a_refusal_holds_at_every_read(celery_app):
    old = {
        "CELERY_DEFAULT_QUEUE": "old",
        "CELERYD_TASK_TIME_LIMIT": 5,
        "CELERY_TASK_RESULT_EXPIRES": 9,
        "BROKER_FEE": 1,
    }
    celery_app.config_from_object({**old, "CELERY_TASK_TIME_LIMIT": 6}, namespace="CELERY")
    assert [celery_app.conf[name] for name in ("task_default_queue", "task_time_limit", "result_expires")] == [
        "old",
        6,
        9,
    ]
    celery_app.config_from_object({"CELERYBEAT_SCHEDULER": "other"}, namespace="CELERY")
    for _ in range(2):
        with pytest.raises(robin.Unsupported, match="CELERYBEAT_SCHEDULER"):
            celery_app.conf.get("timezone")


def test_djangos_override_settings_is_heeded(celery_app, shop):
    from django.test import override_settings

    celery_app.config_from_object("django.conf:settings", namespace="CELERY")
    task = celery_app.task(name="one")(lambda: 1)
    assert task.delay().state == "PENDING"
    with override_settings(CELERY_TASK_ALWAYS_EAGER=True):
        assert task.delay().state == "SUCCESS"
    assert task.delay().state == "PENDING"


def test_a_task_can_be_mocked_and_given_a_request(celery_app):
    task = celery_app.task(name="tries", bind=True)(lambda self: self.request.retries)
    assert (isinstance(task, Task), create_autospec(task).delay.called) == (True, False)
    task.request.retries = 2
    task.push_request(retries=3)
    assert task.run() == 3
    task.pop_request()
    assert task.run() == 2


def test_an_encrypted_tasks_arguments_stay_secret_in_workflows_and_retries(celery_app, db, serve):
    celery_app.conf.robin = {"encryption_keys": {1: b"k" * 32}}

    @celery_app.task(bind=True, robin={"encrypt": True})
    def charge(self, *cards):
        if cards == ("card-old",):
            self.retry(args=[cards[0].replace("old", "new")], countdown=1)
        return cards[-1].upper()[-3:]

    flow = (group(charge.s("card-old") | charge.s("card-two"), charge.s("card-six")) | charge.s("card-ten"))()
    first = charge.apply_async(["card-old"], link=charge.s("card-one"))
    assert re.findall(b".{0,80}card-.{0,30}", db.everything()) == []
    serve(celery_app.robin)
    until(lambda: first.state == "RETRY" or first.ready())
    assert re.findall(b".{0,80}card-.{0,30}", db.everything()) == []
    assert (first.get(20), flow.get(20)) == ("NEW", "TEN")


def test_a_chord_may_outlast_its_results_which_then_expire(celery_app, db, serve):
    celery_app.conf.result_expires = 60
    echo = celery_app.task(name="echo")(lambda value: value)
    result = (group(echo.s(1), echo.s(2).set(countdown=3600)) | echo.s())()
    serve(celery_app.robin)
    key = f"robin:ending:{result.parent[0].id}"
    until(lambda: db.ttl(key) > 86_400)
    db.make_due("schedule")
    assert result.get(20) == [1, 2]
    until(lambda: 0 < db.ttl(key) <= 60)


@pytest.mark.parametrize(("skew", "seconds_left", "state"), [(7200, 3600, "SUCCESS"), (-7200, -3600, "REVOKED")])
def test_the_workers_clock_does_not_decide_expiry(celery_app, serve, monkeypatch, skew, seconds_left, state):
    task = celery_app.task(nothing, name="a")
    result = task.apply_async(expires=datetime.now(UTC) + timedelta(seconds=seconds_left))
    monkeypatch.setattr(adapter, "time", SimpleNamespace(time=lambda: time.time() + skew))
    serve(celery_app.robin)
    until(result.ready)
    assert result.state == state


def test_routers_annotations_and_priorities_decide_where_a_task_goes(celery_app, db):
    celery_app.conf.task_routes = [
        lambda name, args, *more, **others: "big" if args[0] > 9 else None,
        {re.compile("a"): "b"},
    ]
    celery_app.conf.task_annotations = {"*": {"max_retries": 9}}
    task = celery_app.task(nothing, name="a")
    task.delay(10), task.delay(1), task.apply_async([2], priority=9)
    assert (task.max_retries, len(db.queued("big"))) == (9, 1)
    assert [(each.args, each.payload.get("priority", 0)) for each in celery_app.robin.queues["b"]] == [
        ([1], 0),
        ([2], -9),
    ]
    assert celery_app.control.purge() == 3


def test_a_shared_task_belongs_to_an_app_that_is_made_later(redis_server, db):
    task = shared_task(name="later")(nothing)
    Celery(broker=redis_server.url)
    with pytest.raises(NotImplementedError, match="No result backend"):
        task.delay(1).get()
    assert db.queued("celery")[0]["class"] == "later"


def test_a_task_that_fails_is_kept_in_the_dead_set(celery_app, serve):
    task = celery_app.task(name="divide")(lambda: 1 / 0)
    result = task.delay()
    serve(celery_app.robin)
    with pytest.raises(ZeroDivisionError):
        result.get(20)
    assert until(lambda: [each.jid for each in celery_app.robin.dead]) == [result.id]


def test_a_rejected_task_that_asks_to_be_requeued_uses_no_retry(celery_app, serve):
    runs = []

    @celery_app.task(bind=True)
    def picky(self):
        runs.append(self.request.retries)
        if len(runs) < 3:
            raise exceptions.Reject("not yet", requeue=True)

    result = picky.delay()
    serve(celery_app.robin)
    result.get(20)
    assert runs == [0, 0, 0]


def test_a_task_can_not_wait_for_another(celery_app, serve):
    result = celery_app.task(name="waiter")(lambda: celery_app.AsyncResult("other").get()).delay()
    serve(celery_app.robin)
    with pytest.raises(RuntimeError, match="Never call"):
        result.get(20)


def test_beat_entries_become_cron_entries(celery_app, serve):
    ran = []
    record = celery_app.task(name="record")(lambda when: ran.append(when))
    moment = datetime(2026, 1, 1, tzinfo=UTC)
    celery_app.conf.timezone = "Europe/Paris"
    celery_app.conf.beat_schedule = {
        "often": {"task": "record", "schedule": timedelta(seconds=1), "args": [moment], "options": {"expires": 60}},
        "elsewhere": {"task": "other.app", "schedule": crontab(minute="*/15", day_of_week="fri-sun")},
    }
    celery_app.on_after_configure.connect(
        lambda sender, **others: sender.add_periodic_task(3600, record.s(1), name="added")
    )
    celery_app.finalize()
    serve(celery_app.robin)
    assert until(lambda: [each for each in ran if each != 1])[0] == moment
    assert {each.name: each.expression for each in celery_app.robin.cron.values()} == {
        "often": "@every 1s",
        "elsewhere": "*/15 * * * 0,5,6",
        "added": "@every 3600s",
    }


def fields(lowest, highest):
    number = st.integers(lowest, highest)
    step = st.sampled_from(["", "/2", "/3", "/7"])
    span = st.builds("{}-{}{}".format, number, number, step)
    part = st.one_of(number.map(str), span, step.map("*{}".format))
    return st.one_of(st.just("*"), number, st.lists(part, min_size=1, max_size=3).map(",".join))


@given(st.tuples(fields(0, 59), fields(0, 23), fields(0, 6), fields(1, 28), fields(1, 12)))
def test_a_crontab_fires_when_celerys_does(spec):
    theirs, ours = celery.schedules.crontab(*spec), Schedule(crontab(*spec).expression, UTC)
    start = datetime(2026, 3, 1, 10, 30, tzinfo=UTC)
    days = (start.date() + timedelta(days=ahead) for ahead in range(20_000))
    expected = (
        datetime(day.year, day.month, day.day, hour, minute, tzinfo=UTC)
        for day in days
        if day.day in theirs.day_of_month
        and day.month in theirs.month_of_year
        and day.isoweekday() % 7 in theirs.day_of_week
        for hour in sorted(theirs.hour)
        for minute in sorted(theirs.minute)
    )
    tick = start.timestamp()
    for _, each in zip(range(3), (each for each in expected if each > start), strict=False):
        assert (tick := ours.after(tick)) == each.timestamp()


@pytest.mark.parametrize("spec", [{"minute": 60}, {"hour": "x"}, {"day_of_week": 7}, {"minute": "*/0"}, {"hour": []}])
def test_a_bad_crontab_is_refused(spec):
    with pytest.raises(ValueError, match="crontab"):
        crontab(**spec)
