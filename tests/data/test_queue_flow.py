"""A queue's rates and time to drain, its jobs by name, and what its workers are running."""

import asyncio
import threading
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robin.data.flow import current_samples, flow_of
from robin.data.job_counts import parts_of
from robin.store import queue_samples
from robin.store.queue_samples import QueueSample
from tests.support.jobs import gated, recording
from tests.support.waiting import until


def samples_of(sizes, departures):
    """One every 5 s, with the same number of departures between each two."""
    return [
        QueueSample(5.0 * index, 5.0, {"mail": size} if size else {}, {"mail": departures})
        for index, size in enumerate(sizes)
    ]


def flow(sizes, departures, *, latency=60, stopped=False, counted=True):
    samples = samples_of(sizes, departures)
    return flow_of("mail", samples, size=sizes[-1], latency=latency, stopped=stopped, counted=counted)


@pytest.mark.parametrize(
    ("sizes", "departures", "options", "wanted"),
    [
        ([1000, 900, 800], 150, {}, ("draining", 10, 30, 40)),
        ([0, 0, 1000, 900, 800], 100, {}, ("draining", 0, 20, 40)),
        ([800, 900, 1000], 50, {}, ("growing", 30, 10, None)),
        ([1000, 1001, 999], 500, {}, ("not_draining", 99.9, 100, None)),
        ([3, 5, 4], 500, {"latency": 0.1}, ("keeping_up", 100.1, 100, None)),
        ([0, 0, 0], 50, {}, ("empty", 10, 10, 0)),
        ([1000, 990], 500, {}, ("draining", 98, 100, 495)),
        ([2, 1], 0, {}, ("draining", 0, 0.2, 5)),
        ([1, 2], 0, {"latency": 5}, ("growing", 0.2, 0, None)),
        ([1, 2], 0, {"stopped": True}, ("growing", 0.2, 0, None)),
        ([7, 7], 0, {"stopped": True}, ("not_draining", 0, 0, None)),
        ([0, 1000], 0, {}, ("unknown", 200, 0, None)),
        ([1000], 0, {}, ("unknown", None, None, None)),
        ([1000, 900, 800], 100, {"stopped": True}, ("not_draining", 0, 20, None)),
        ([800, 900, 1000], 0, {"stopped": True}, ("growing", 20, 0, None)),
        ([1000, 900, 800], 0, {"counted": False}, ("draining", None, None, 40)),
    ],
)
def test_the_trend_and_the_rates_follow_from_the_samples(sizes, departures, options, wanted):
    found = flow(sizes, departures, **options)
    assert (found.trend, found.rate_in, found.rate_out, found.drain_seconds) == pytest.approx(wanted)


@given(st.lists(st.integers(0, 10**6), min_size=2, max_size=13), st.integers(0, 10**6))
def test_rates_are_never_negative_and_differ_by_the_growth(sizes, departures):
    found = flow(sizes, departures)
    assert min(found.rate_in, found.rate_out) >= 0
    assert found.rate_in - found.rate_out == pytest.approx(found.growth, abs=1e-6)
    assert (found.drain_seconds is not None) == (found.trend in ("draining", "empty"))


def test_samples_that_are_old_or_from_before_a_step_of_the_clock_are_not_used():
    samples = samples_of([3, 2, 1], 1)
    assert (current_samples(samples, 12), current_samples(samples, 26)) == (samples, [])
    assert current_samples([QueueSample(3600, 5, {}, {}), *samples], 12) == samples
    assert current_samples([samples[0], *samples], 12) == samples


@pytest.mark.parametrize(("interval", "age", "count"), [(1, 15, 1), (1, 15.1, 0), (10, 30, 1), (10, 30.1, 0)])
def test_a_sample_is_current_for_three_intervals_and_at_least_15_seconds(interval, age, count):
    assert len(current_samples([QueueSample(100, interval, {}, {})], 100 + age)) == count


def test_a_flow_says_how_long_it_was_measured_for():
    assert [flow(sizes, 0).measured_seconds for sizes in ([9], [0, 9, 8], [9, 8, 0])] == [0, 5, 10]


def test_samples_cover_every_priority_and_only_the_last_minute(app, db, clock):
    store = app._store()
    with closing(store.connect()) as connection:
        for _ in range(20):
            app.push("job", queue="mail")
            app.push("job", queue="mail", priority=1)
            queue_samples.add_departures(store, connection, {"mail": 10}, 5)
            clock.advance(5)
            queue_samples.take(store, connection, 5)
            queue_samples.take(store, connection, 5)  # as a new leader would
    found = app.queues["mail"].flow()
    assert (found.trend, found.rate_in, found.rate_out, found.measured_seconds) == ("growing", 2.4, 2, 60)
    assert asyncio.run(app.queues.aio.flows()) == {"mail": asyncio.run(app.queues["mail"].aio.flow())}
    clock.advance(60)
    assert app.queues["mail"].flow().rate_in is None


def test_a_server_counts_each_job_that_leaves_once_however_it_ends(app, db, serve):
    @app.job(name="job", logging=False)
    def job(fails):
        if fails:
            raise ValueError

    app.queues["default"].pause()
    job.perform_bulk([[False]] * 30 + [[True]] * 2)
    db.lpush("robin:queue:default", "not a job")
    server = serve(app, heartbeat_interval=0.1)
    until(lambda: app.queues["default"].flow().rate_out == 0)
    app.queues["default"].resume()
    counted = {}

    def all_counted():
        counted.update({each.at: each.departures.get("default", 0) for each in queue_samples.read(app._store())})
        return sum(counted.values()) >= 33

    until(all_counted)
    server.stop()
    assert (sum(counted.values()), db.exists("robin:departures")) == (33, 0)


def test_a_short_queues_names_are_counted_and_a_long_ones_estimated(app, db):
    record, _ = recording(app)
    record.perform_bulk([[1]] * 45)
    app.push("urgent", priority=5)
    db.lpush("robin:queue:default", "not a job")
    found = asyncio.run(app.queues["default"].aio.job_counts())
    assert (found.counts, found.exact) == ({"record": 45, "": 1, "urgent": 1}, True)
    for name, count in (("first", 15_000), ("last", 5000)):
        db.lpush("robin:queue:long", *[f'{{"class":"{name}","args":[]}}'] * count)
    found = app.queues["long"].job_counts()
    assert (found.counts, found.read, found.exact) == (
        pytest.approx({"first": 15_000, "last": 5000}, abs=400),
        1000,
        False,
    )
    assert app.queues["empty"].job_counts().counts == {}


@given(st.integers(0, 10**7))
def test_the_parts_of_a_queue_cover_it_without_overlap(size):
    parts = sorted(parts_of(size))
    assert [start for start, _ in parts] + [size] == [0] + [start + length for start, length in parts]


def test_the_workload_has_jobs_from_other_queues_and_counts_async_ones_apart(app, serve):
    job, _, gate = gated(app, queue="reports")
    ended = threading.Event()

    @app.job(name="poll", queue="mail", logging=False)
    async def poll():
        while not ended.is_set():
            await asyncio.sleep(0.05)

    poll.perform_bulk([[]] * 5)
    serve(app, heartbeat_interval=0.1, concurrency=2)
    until(lambda: len(app.running) == 5)
    job.perform_bulk([[1], [2]])
    until(lambda: len(app.running) == 7)
    found, process = asyncio.run(app.queues["mail"].aio.workload()), app.processes[0]
    gate.set()
    ended.set()
    assert (found.threads, found.busy_threads, found.async_jobs) == (2, 2, 5)
    assert [(each.name, each.queue, each.count, each.is_async) for each in found.running] == [
        ("gated", "reports", 2, False),
        ("poll", "mail", 5, True),
    ]
    assert (process.busy, process.async_jobs, process.all_queues) == (7, 5, True)
