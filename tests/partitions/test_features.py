"""Each feature keeps its guarantee across the partitions, or refuses by name."""

import threading
import time
from collections import Counter
from unittest.mock import Mock

import pytest

import robin
from robin.features.cron import storage as cron_storage
from robin.features.cron.redis_keys import CronKey
from robin.features.groups.patrol import PatrolService
from robin.features.results import metadata
from robin.features.results import storage as results_storage
from tests.support.waiting import until


def partitions_of(app, ids):
    return {app._store().partitions.for_id(each).number for each in ids}


def test_a_batch_has_its_jobs_children_and_callbacks_in_one_partition(app, serve):
    ran, ended = [], []
    leaf = app.job(name="leaf")(lambda n: ran.append(robin.current_job().jid))
    report = app.job(name="report")(lambda status: ended.append((status.bid, robin.current_job().jid)))

    @app.job(name="parent")
    def parent():
        with app.batch():
            leaf.perform_bulk([[1], [2]])

    bids = []
    for _ in range(4):
        with app.batch() as batch:
            batch.on("success", report)
            parent.perform_async()
            with app.batch():
                leaf.perform_async(0)
        bids.append(batch.bid)
    serve(app)
    until(lambda: len(ended) == 4)
    assert (len(ran), len(partitions_of(app, bids))) == (12, 4)
    assert partitions_of(app, ran) == partitions_of(app, bids)
    assert all(len(partitions_of(app, pair)) == 1 for pair in ended)
    assert [len(app.batches.get(bid).children()) for bid in bids] == [2] * 4


def test_workflows_are_found_by_their_ids(app, serve):
    double = app.job(name="double")(lambda n: 2 * n)
    add = app.job(name="add")(lambda numbers: sum(numbers))

    def start(id):
        with app.workflow("sums", id=id) as flow:
            flow.wait_for("go")
            flow.step(add.prepare(flow.map(double, [1, 2, 3]).result))
        return flow

    flows = [start(id) for id in (None, None, "order:1", "order:2")]
    assert not start("order:1").started
    serve(app)
    for flow in flows:
        app.workflows.get(flow.id).signal("go")
    assert [app.workflows.get(flow.id).result(20) for flow in flows] == [12] * 4


@pytest.mark.parametrize(
    ("options", "named"),
    [({"unique_for": 60}, "its uniqueness"), ({"group": "tenants", "group_key": "a"}, "its group")],
)
def test_a_job_that_needs_two_partitions_is_always_refused(app, options, named):
    app.group("tenants", concurrency=1)
    job = app.job(name="work", **options)(lambda n=0: None)
    for n in range(20):
        with pytest.raises(robin.PartitionConflict, match=named) as raised, app.batch():
            job.perform_async(n)
        assert "its batch" in str(raised.value)
    with pytest.raises(robin.PartitionConflict, match=named), app.batch():
        job.perform_bulk([[1]])
    with pytest.raises(robin.PartitionConflict, match="callback it is and its group"):
        app.batch().on("success", job.set(group="tenants", group_key="a"))
    with pytest.raises(robin.PartitionConflict, match=f"its workflow and {named}"), app.workflow("w") as flow:
        flow.step(job.prepare(1))


def test_a_map_whose_items_are_its_groups_keys_is_refused_by_name(app):
    app.group("tenants", concurrency=1)
    job = app.job(name="work", group="tenants", group_by="key")(lambda key: None)
    with pytest.raises(robin.PartitionConflict, match="its workflow and its group"), app.workflow("w") as flow:
        flow.map(job, ["a", "b"])


def test_an_encrypted_job_stays_unique_while_its_keys_are_rotated(cluster):
    old, new = b"o" * 32, b"n" * 32
    for n in range(8):
        handles = [
            robin.Robin(cluster.url, partitions=16, encryption_keys=keys)
            .job(name="work", unique_for=60, encrypt=True)(lambda n: None)
            .perform_async(n)
            for keys in ({1: old}, {1: old, 2: new})
        ]
        assert handles[1].duplicate_of == handles[0].jid


def test_each_key_of_a_group_keeps_its_order(app, serve):
    app.group("accounts", ordered=True)
    ran = []
    job = app.job(name="work", group="accounts", group_by="key")(lambda key, n: ran.append((key, n)))
    jids = job.perform_bulk(([key, n] for n in range(10) for key in "abcdef"), keep_jids=True).jids
    serve(app)
    until(lambda: len(ran) == 60)
    assert all([n for each, n in ran if each == key] == list(range(10)) for key in "abcdef")
    assert len(partitions_of(app, jids)) > 2


def test_a_limiters_release_calls_the_jobs_that_wait_in_other_partitions(app, serve):
    limiter, ran = app.limiter.concurrent("erp", 1, wait_timeout=0), []

    @app.job(name="work")
    def work(n):
        with limiter.within_limit():
            ran.append(n)

    with limiter.within_limit():
        for n in range(8):
            work.perform_async(n)
        serve(app, concurrency=1)
        until(lambda: limiter.usage().rescheduled == 8)
    until(lambda: len(ran) == 8)  # their backoff is minutes long


def test_jobs_of_different_partitions_get_different_turns_at_a_rate_limiter(app, cluster, serve):
    limiter = app.limiter.window("api", 1, 100, wait_timeout=0)
    job = app.job(name="work")(lambda: limiter.call(int))
    for _ in range(6):
        job.perform_async()
    serve(app, concurrency=1)

    def due_times():
        pairs = ((cluster.client_of(each), each.keys.schedule) for each in app._store().partitions)
        return [due for client, key in pairs for _, due in client.zrange(key, 0, -1, withscores=True)]

    until(lambda: len(due_times()) == 5)
    assert sorted(round((due - time.time()) / 100) for due in due_times()) == [1, 2, 3, 4, 5]


def test_jobs_are_cancelled_and_interrupted_in_every_partition(app, serve):
    started = []

    @app.job(name="spin", keep_result=60)
    def spin():
        started.append(1)
        while True:
            time.sleep(0.005)

    waiting = [spin.perform_async() for _ in range(16)]
    app.cancel(*(each.jid for each in waiting))
    running = [spin.perform_async() for _ in range(3)]
    serve(app)
    until(lambda: len(started) == 3)
    app.cancel(*(each.jid for each in running), interrupt=True)
    until(lambda: {app.handle(each.jid).status() for each in waiting + running} == {"cancelled"})
    assert len(started) == 3


def test_a_jobs_metadata_is_with_its_result(app, serve):
    job, home = app.job(name="work", keep_result=60)(lambda: 7), app._store()
    handles = [job.perform_async() for _ in range(4)]
    for each in handles:
        metadata.write(home, each.jid, "note", {"a": 1})
    serve(app)
    assert [each.result(20) for each in handles] == [7] * 4
    records = results_storage.read_records(home, [each.jid for each in handles])
    found = [metadata.read(home, each.jid) for each in handles]
    assert [(each.entries["note"].value, each.record) for each in found] == [
        ({"a": 1}, records[h.jid]) for h in handles
    ]


def test_history_events_progress_and_checkpoints_follow_the_job(app, cluster, serve):
    gate = threading.Event()

    @app.job(name="items", keep_result=60)
    class Items(robin.IterableJob):
        def build_iterator(self, cursor):
            return robin.iterate.sequence([1, 2], cursor=cursor)

        def each_iteration(self, item):
            robin.current_job().emit(item)
            if item == 2:
                robin.current_job().progress(50)
                gate.wait(20)

    serve(app, checkpoint_interval=0.02)
    handles = [Items.perform_async() for _ in range(3)]

    def saved():
        held = [
            job for node in cluster.nodes for key in node.client.keys("*inflight:*") for job in node.client.hvals(key)
        ]
        return sum(b'"iteration"' in job for job in held)

    until(lambda: saved() == 3 and all(each.progress() for each in handles))
    gate.set()
    for each in handles:
        assert [event.value for event in app.handle(each.jid).events(timeout=20)] == [1, 2]
        assert [attempt.outcome for attempt in each.attempts()] == ["done"]


@pytest.mark.parametrize("options", [{}, {"unique_for": 60}], ids=["plain", "unique"])
def test_each_cron_tick_fires_once(cluster, serve, options):
    ticks = []
    for _ in range(2):
        app = robin.Robin(cluster.url, partitions=16)
        job = app.job(name="tick", **options)(lambda: ticks.append(robin.current_job().payload["tick_at"]))
        app.cron.register("* * * * * *", job, name="each-second")
        serve(app)
    until(lambda: sum(run.status == "done" for run in app.cron["each-second"].history()) >= 2)
    assert set(Counter(ticks).values()) == {1}


@pytest.mark.parametrize("why", ["paused", "not due", "claimed"])
def test_a_tick_that_cannot_be_claimed_is_not_delivered_to_another_partition(app, cluster, why):
    from robin.features.cron import ticks

    app.group("tenants", concurrency=5)
    job = app.job(name="tick", group="tenants", group_key="a")(lambda: None)
    client, store = app._client, app._store()
    claim = cron_storage.TickClaim("entry", int(time.time()) + 3600 if why == "not due" else 1000)
    if why == "paused":
        cluster.client_of(store).sadd(store.keys.of(CronKey.cron_paused), "entry")
    elif why == "claimed":
        assert cron_storage.claim(store, [(claim, "", ())]) == [{}]
    assert ticks.push_one(client, store, ticks.TickPush(claim, client.template(job._definition, {}), (), {})) is None
    assert not any(node.client.keys("*:queue:*") for node in cluster.nodes)


def test_a_tick_that_was_delivered_and_not_claimed_is_not_pushed_again(app, cluster):
    from robin.features.cron import ticks

    app.group("tenants", concurrency=5)
    job = app.job(name="tick", group="tenants", group_key="a")(lambda: None)
    client, store = app._client, app._store()
    push = ticks.TickPush(cron_storage.TickClaim("entry", 1000), client.template(job._definition, {}), (), {})
    first = ticks._deliver(ticks._collect(client, store, push))  # and then its process dies
    assert first.partition is not store
    assert ticks.push_one(client, store, push).jid == first.jid
    assert cluster.client_of(first.partition).llen(first.partition.keys.queue + b"default") == 1
    assert [run.jid for run in cron_storage.history(store, "entry")] == [first.jid]


def test_only_the_home_partition_has_its_groups_patrolled_at_each_heartbeat(app):
    def seconds_to_next_patrol(partition):
        server = Mock(config=app.config, store=partition)
        return PatrolService(server, app._data.only(partition)).tick()

    home, other, *_ = app._store().partitions
    assert [seconds_to_next_patrol(each) for each in (home, other)] == [app.config.heartbeat_interval, 30]
