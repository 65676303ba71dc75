"""One server works every partition."""

import threading
from collections import Counter

import pytest

import robin
from tests.support.cluster import keys_like
from tests.support.waiting import until


@pytest.fixture
def patient(monkeypatch):
    """No node counts as slow, however busy the machine is."""
    monkeypatch.setattr("robin.worker.partitions.fetcher.NODE_TIMEOUT", 30)


def noting(app, **options):
    """A job that adds its argument to a list, and that list."""
    ran = []
    return app.job(name="work", **options)(lambda n=0: ran.append(n)), ran


def push_to(partition, job, *args):
    with job._client().placer.preferring(partition):
        return job.perform_async(*args)


def test_each_job_of_every_partition_runs_once(app, cluster, serve):
    job, ran = noting(app)
    job.perform_bulk([n] for n in range(3000))
    server = serve(app)
    for n in range(3000, 3064):
        job.perform_async(n)
    until(lambda: len(ran) >= 3064 and not keys_like(cluster, "*inflight:*"))
    assert sorted(ran) == list(range(3064))
    assert server.stop()
    assert keys_like(cluster, "*holders") == []


def test_scheduled_jobs_retries_and_async_jobs_run_in_every_partition(app, serve):
    tries = Counter()

    @app.job(name="flaky", retry=1, backoff=robin.backoff.constant(0.01), keep_result=60)
    async def flaky(n):
        tries[n] += 1
        return n // (tries[n] - 1)

    serve(app)
    handles = [flaky.perform_in(0.05, n) for n in range(16)]
    assert [each.result(20) for each in handles] == list(range(16))


def test_threads_and_connections_grow_with_the_nodes_and_not_the_partitions(cluster, serve):
    def count(partitions):
        def used():
            return set(threading.enumerate()), {
                (n.port, c["id"]) for n in cluster.nodes for c in n.client.client_list()
            }

        app = robin.Robin(cluster.url, partitions=partitions, key_prefix=f"p{partitions}:")
        threads, connections = used()
        job, ran = noting(app)
        serve(app, concurrency=2)
        [job.perform_async() for _ in range(partitions)]
        until(lambda: len(ran) == partitions)
        return [len(now - before) for now, before in zip(used(), (threads, connections), strict=True)]

    assert all(many <= few + 8 for few, many in zip(count(8), count(64), strict=True))


@pytest.mark.parametrize("settings", [{}, {"queues": ["urgent", "default"]}], ids=["priority", "queue order"])
@pytest.mark.usefixtures("patient")
def test_what_comes_first_does_so_across_the_partitions(app, serve, settings):
    job, ran = noting(app)
    gate, first = threading.Event(), job.set(queue="urgent") if settings else job.set(priority=5)
    app.job(name="hold")(lambda: gate.wait(20)).perform_async()
    server = serve(app, concurrency=1, **settings)
    until(lambda: server.busy)
    for _ in range(32):
        job.perform_async("later")
    for _ in range(5):
        first.perform_async("first")
    lanes = server._capsules[0]._queues
    until(lambda: sorted(map(len, list(lanes._holders.values()))) == [5, 16])
    gate.set()
    until(lambda: len(ran) == 37)
    assert ran == ["first"] * 5 + ["later"] * 32


@pytest.mark.usefixtures("patient")
def test_weights_hold_for_queues_in_different_partitions_and_no_partition_starves(app, serve):
    job, ran = noting(app)
    partitions, gate = app._store().partitions, threading.Event()
    app.job(name="hold", queue="a")(lambda: gate.wait(20)).perform_async()
    server = serve(app, concurrency=1, fetch_batch=1, queues=["a,3", "b,1"])
    until(lambda: server.busy)
    for number, queue, count in [(1, "a", 200), (2, "b", 200), (9, "a", 1)]:
        for _ in range(count):
            push_to(partitions[number], job.set(queue=queue), f"{queue}{number}")
    until(lambda: sum(map(len, list(server._capsules[0]._queues._holders.values()))) == 3)
    gate.set()
    until(lambda: len(ran) >= 200)
    assert 48 <= ran[:200].count("b2") <= 52
    assert "a9" in ran[:200]


def test_servers_that_run_one_job_each_do_not_all_begin_with_the_same_partition(app, cluster, serve):
    gate, ran, firsts = threading.Event(), [], set()
    job = app.job(name="work")(lambda number: (ran.append(number), gate.wait(30)))
    home = app._store()
    for partition in (each for each in home.partitions if cluster.owner_of(each) is cluster.owner_of(home)):
        for _ in range(50):
            push_to(partition, job, partition.number)
    for _ in range(20):
        ran.clear(), gate.clear()
        server = serve(app, concurrency=1)
        firsts.add(until(lambda: ran)[0])
        server.quiet()
        gate.set()
        server.stop()
        if len(firsts) > 1:
            break
    assert len(firsts) > 1


def test_a_paused_queue_waits_in_every_partition(app, serve):
    job, ran = noting(app)
    app.queues["default"].pause()
    serve(app)
    for n in range(16):
        job.perform_async(n)
    for _ in range(16):
        job.set(queue="other").perform_async("other")
    until(lambda: len(ran) >= 16)
    assert ran == ["other"] * 16
    app.queues["default"].resume()
    until(lambda: len(ran) == 32)


def test_a_frozen_node_stalls_only_its_own_partitions(app, cluster, serve):
    job, ran = noting(app)
    partitions, gate = app._store().partitions, threading.Event()
    frozen = cluster.owner_of(partitions.home)
    others = [each for each in partitions if cluster.owner_of(each) is not frozen]
    push_to(others[0], app.job(name="hold")(lambda: gate.wait(20)))
    server = serve(app, concurrency=1)
    until(lambda: server.busy)
    for each in partitions:
        push_to(each, job, each.number)
    until(lambda: sum(map(len, list(server._capsules[0]._queues._holders.values()))) == 16)
    with cluster.frozen(frozen):
        gate.set()
        for each in others:
            with job._client().placer.preferring(each):
                job.perform_in(0.01, each.number)
        until(lambda: len(ran) == 2 * len(others))
    until(lambda: len(ran) == 16 + len(others))
    assert Counter(ran) == {each.number: 1 + (each in others) for each in partitions}


def test_a_server_starts_while_the_home_is_down_and_works_it_once_it_is_back(own_cluster, serve):
    cluster = own_cluster(2)
    nodes = [("127.0.0.1", node.port) for node in cluster.nodes]
    app = robin.Robin(cluster.url, partitions=4, cluster_nodes=nodes, connect_timeout=0.2)
    job, ran = noting(app)
    for n in range(4):
        job.perform_async(n)
    (down := cluster.owner_of(app._store())).stop(save=True)
    assert serve(app).check_redis() == []
    until(lambda: len(ran) == 2)
    down.start()
    until(lambda: len(ran) == 4)
    assert sorted(ran) == [0, 1, 2, 3]


def test_moving_partitions_under_load_loses_and_doubles_nothing(own_cluster, serve):
    cluster = own_cluster(2)
    app = robin.Robin(cluster.url, partitions=4)
    job, ran = noting(app)
    server, pushed, done = serve(app, fetch_timeout=0.2), [], threading.Event()

    def keep_pushing():
        while not done.wait(0.002):
            job.perform_async(len(pushed))
            pushed.append(len(pushed))

    def wait_for_more():
        before = len(ran)
        until(lambda: len(ran) > before + 10)

    (pusher := threading.Thread(target=keep_pushing)).start()
    try:
        new = cluster.add_node()
        for number in (0, 1):
            cluster.move(app._store().partitions[number], new, half_way=lambda: done.wait(0.15))
            wait_for_more()
    finally:
        done.set()
        pusher.join()
    last = [push_to(each, job, -1 - each.number) for each in app._store().partitions]
    until(lambda: len(ran) >= len(pushed) + len(last) and not keys_like(cluster, "*inflight:*"))
    assert sorted(ran) == [-4, -3, -2, -1, *pushed]
    assert server.stop()


def test_the_jobs_of_a_dead_process_come_back_from_every_partition(app, serve):
    from robin.store import heartbeat
    from robin.store.inflight import InFlight
    from robin.store.lanes import Lane

    job, ran = noting(app)
    for partition in app._store().partitions:
        push_to(partition, job, partition.number)
        link = partition.connect()
        heartbeat.beat(partition, link, "gone:1:a", 0.01, stopping=False, record={}, work={}, dead_limits={})
        InFlight(partition, link, "gone:1:a", 1).fetch_and_ack(
            (), (), [(Lane.named(partition.keys, b"0:default"), 1)], 1
        )
    serve(app, heartbeat_interval=0.2)
    until(lambda: len(ran) == 16)
    assert sorted(ran) == list(range(16))
