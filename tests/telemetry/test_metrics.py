import json
import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin.store import metrics
from robin.telemetry import records
from robin.telemetry.records import BUCKET_BOUNDS, JobMetrics
from tests.support.clock import START
from tests.support.jobs import recording
from tests.support.waiting import until


def test_each_outcome_is_counted_by_job_and_queue_and_sent_at_exit(app, db, serve):
    @app.job(name="job", logging=False, retry=1)
    def job(what):
        time.sleep(0.03)
        if what:
            raise {"fail": ValueError, "kill": robin.Kill, "discard": robin.Discard}[what]

    @app.job(name="later", queue="async")
    async def later():
        pass

    job.perform_bulk([[None], [None], ["fail"], ["kill"], ["discard"]])
    job.set(expires_in=0.001).perform_async(None)
    later.perform_async()
    db.lpush(
        "robin:queue:default", "not a job", json.dumps({"class": "job", "args": [None], "enqueued_at": db.now() - 90})
    )
    server = serve(app, concurrency=1)
    until(lambda: db.total("processed") == 9)
    server.stop()
    for series in (app.metrics.recent(), app.metrics.hourly(), app.metrics.daily()):
        own, queue = series.jobs["job"], series.queues["default"]
        assert (own.succeeded, own.failed, series.jobs["later"].succeeded, len(series.jobs)) == (3, 2, 1, 2)
        assert 0.03 <= own.mean <= own.longest <= own.seconds
        assert sum(count for bound, count in own.histogram.items() if bound > 0.025) == 3
        assert (queue.ran, queue.retried, queue.died, queue.discarded) == (6, 1, 2, 2)
        assert 0 <= queue.wait_min < queue.wait_mean < 89 < queue.wait_max < 150
    assert [len(each.periods) for each in (app.metrics.recent(480), app.metrics.hourly(90 * 24))] == [480, 2160]
    assert (list(app.metrics.recent(job="later").jobs), list(app.metrics.recent(queue="async").queues)) == (
        ["later"],
        ["async"],
    )
    kept = {key.split(b":")[2]: db.ttl(key) // 3600 for key in db.keys("robin:metrics:*")}
    assert (kept[b"60"] in (7, 8), kept[b"3600"] in (2159, 2160)) == (True, True)


def test_metrics_go_with_the_heartbeat_and_the_leader_samples_the_queues(app, db, serve):
    record, _ = recording(app)
    record.perform_bulk([[1]] * 20_000)
    record.set(queue="waiting").perform_bulk([[1]] * 3)
    serve(app, heartbeat_interval=0.1, queues=["default"])
    until(lambda: (found := app.metrics.recent().jobs.get("record")) and found.succeeded == 20_000)
    waiting = until(lambda: app.metrics.recent().queues.get("waiting"))
    assert (waiting.size, waiting.latency > 0, waiting.ran, waiting.wait_mean) == (3, True, 0, None)


def test_with_metrics_off_nothing_is_stored(app, db, serve):
    record, ran = recording(app)
    record.perform_async(1)
    server = serve(app, metrics=False)
    until(lambda: ran)
    server.stop()
    assert db.keys("robin:metrics*") == []


some_records = st.dictionaries(
    st.sampled_from(["ran", "wait_min", "wait_max", "h3"]), st.integers(0, 10**9), min_size=1
)


@given(st.lists(some_records, min_size=1, max_size=5))
def test_redis_merges_records_as_python_does(app, db, clock, parts):
    db.delete(*db.keys("robin:*"), "none")
    store, total = app._store(), {}
    for part in parts:
        records.merge(total, part)
        metrics.add(store, store.connect(), START, {"q:a": part}, 1)
    assert [found for _, found in metrics.read(store, 60, 1, ())] == [{"q:a": total}]


def test_names_beyond_a_periods_limit_share_one(app, clock):
    store = app._store()
    metrics.add(store, store.connect(), START, {f"q:{n}": {"ran": 1} for n in range(2100)}, 1)
    queues = app.metrics.recent().queues
    assert (len(queues), queues["*"].ran) == (2001, 100)


def test_thousands_of_queues_leave_room_for_the_names_of_jobs(app, clock):
    store = app._store()
    metrics.add(store, store.connect(), START, {f"q:{n}": {"ran": 1} for n in range(2100)}, 1)
    metrics.add(store, store.connect(), START, {f"j:{n}": {"succeeded": 1} for n in range(1100)}, 1)
    jobs = app.metrics.recent().jobs
    assert (len(jobs), jobs["0"].succeeded, jobs["*"].succeeded) == (1000, 1, 101)


@given(st.lists(st.floats(0, 5000), min_size=1), st.integers(1, 100))
def test_a_percentile_is_in_the_bucket_of_the_true_one(times, percent):
    true = sorted(times)[math.ceil(len(times) * percent / 100) - 1]
    place = next(place for place, bound in enumerate(BUCKET_BOUNDS) if true <= bound)
    found = JobMetrics.of(records.from_durations(times))
    assert (
        (0, *BUCKET_BOUNDS)[place]
        <= found.percentile(percent)
        <= min(BUCKET_BOUNDS[place], max(times)) * (1 + 1e-9) + 1e-300
    )
    assert sum(found.histogram.values()) == len(times)


def test_a_deploy_is_marked_once_an_hour_and_kept_as_long_as_the_metrics(app, clock):
    assert [app.deploys.mark(label) for label in ("v1 abc", "v1 abc", "v1")] == [True, False, True]
    clock.advance(3601)
    assert (app.deploys.mark("v1"), len(list(app.deploys)), len(app.metrics.recent(10).deploys)) == (True, 3, 1)
    clock.advance(91 * 86_400)
    app.deploys.mark("v2")
    assert [(each.label, each.at.timestamp()) for each in app.deploys] == [("v2", START + 3601 + 91 * 86_400)]
    with pytest.raises(robin.ConfigError):
        app.deploys.mark("a\nb")


def test_gil_contention_is_low_for_io_and_high_with_a_warning_for_cpu(project):
    project.write(
        """
        @app.job(name="spin")
        def spin(value):
            while not is_open("spin"):
                sum(n * n for n in range(200_000))

        app.on_event(lambda name, data: mark(name, data))
        """,
        heartbeat_interval=0.3,
    )
    project.push_each("nap", range(2000), 0.02, logging=False)
    server = project.run("-c", 4)
    project.await_marks("end", 300)
    assert (project.client.processes[0].gil_contention <= 25, project.marks("gil.contended")) == (True, [])
    project.push_each("spin", range(4), priority=1)
    assert project.await_marks("gil.contended")[0].value["percent"] >= 50
    assert "more processes" in server.log
    until(lambda: project.client.processes[0].gil_contention >= 50)
