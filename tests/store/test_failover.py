"""Sentinel and Cluster, with real servers."""

import threading
from contextlib import ExitStack, closing

import pytest

import robin
from chaos.nodes import Node, claim_port
from chaos.topologies import PREFIX, Cluster, Sentinels
from tests.support.jobs import recording
from tests.support.relay import Relay
from tests.support.waiting import stays, until


@pytest.fixture
def stack():
    with ExitStack() as made:
        yield made


@pytest.mark.slow
def test_pushes_and_workers_follow_a_sentinels_failover(stack, tmp_path, serve):
    servers = Sentinels(stack, tmp_path)
    sentinels = [f"127.0.0.1:{claim_port(stack)}", *servers.settings["sentinels"]]  # the first is down
    app = robin.Robin(**{**servers.settings, "sentinels": sentinels})
    job, ran = recording(app)
    server = serve(app)
    job.perform_async("before")
    job.perform_in(600, "waiting")
    until(lambda: app.stats().processed == 1)
    servers.fail_over()
    job.perform_async("after")
    app.scheduled.retry_all()
    until(lambda: sorted(ran) == ["after", "before", "waiting"])
    server.stop()


def test_a_sentinels_word_is_checked_and_its_mistakes_are_explained(stack, tmp_path):
    primary, port = Node(stack, tmp_path), claim_port(stack)
    sentinel = Node(stack, tmp_path, f"sentinel monitor Jobs 127.0.0.1 {primary.port} 2", sentinel=True)
    sentinel.call("ACL", "SETUSER", "default", "resetpass", ">hunter2")

    def push(url="redis://ignored", **more):
        given = {"sentinels": f"127.0.0.1:{sentinel.port}", "sentinel_password": "hunter2", "master_name": "Jobs"}
        return robin.Robin(url, **{**given, **more}).push("job")

    assert push().pushed
    with pytest.raises(robin.RedisRefused, match=r"the Sentinel at .* refused the login"):
        push(sentinel_password="wrong")
    with pytest.raises(robin.RedisRefused, match='watches no master named "jobs"'):
        push(master_name="jobs")
    with pytest.raises(robin.ConfigError, match="points at a Sentinel"):
        push(f"redis://:hunter2@127.0.0.1:{sentinel.port}", sentinels=[], master_name=None)
    primary.call("REPLICAOF", "127.0.0.1", port)
    with pytest.raises(robin.RedisUnavailable, match="is a replica"):
        push()


def test_a_cluster_holds_a_shard_on_each_primary_and_every_feature_works_there(stack, tmp_path):
    servers = Cluster(stack, tmp_path, replicated=False)
    url = servers.settings["url"]
    with pytest.raises(robin.ConfigError, match=r'Set key_prefix="\{robin\}:"'):
        robin.Robin(url).push("job")
    for tag in "abc":
        app = robin.Robin(url, shards={tag: {"key_prefix": f"{{{tag}}}:"}}, shard=tag, encryption_keys={1: bytes(32)})
        job, ran = recording(app, keep_result=60, encrypt=True, queue="{odd}")
        app.cron.register("* * * * * *", job, args=["tick"], shard=tag)
        with app.batch() as batch:
            batch.on("success", app.job(name="told")(lambda status, ran=ran: ran.append("told")))
            handles = [job.set(**each).perform_async(1) for each in ({"unique_for": 9, "priority": 5}, {"wait": 0.01})]
            job.perform_async("cancelled").cancel()
        with app.embed():
            assert [app.limiter.concurrent("api", 1).call(each.result, 20) for each in handles] == [None, None]
            until(lambda: set(ran) == {1, "tick", "told"})  # noqa: B023
            assert (app.stats().processes, app.locate("0" * 24)) == (1, None)
    assert all(node.client.dbsize() for node in servers.nodes)


@pytest.mark.slow
def test_nothing_moves_while_a_slot_does_and_pushes_wait_for_it(stack, tmp_path, serve):
    servers = Cluster(stack, tmp_path, replicated=False)
    app = robin.Robin(servers.settings["url"], key_prefix=PREFIX, connect_timeout=30)
    job, ran = recording(app)
    job.perform_bulk([n] for n in range(100))
    app.queues["default"].pause()
    server, pusher = (
        serve(app),
        threading.Thread(target=lambda: (app.queues["default"].resume(), job.perform_async(100))),
    )

    def half_way():
        pusher.start()
        stays(lambda: pusher.is_alive() and not ran, 0.5)
        with pytest.raises(robin.RedisUnavailable, match="is moving Robin's slot"):
            robin.Robin(app.config.url, key_prefix=PREFIX, connect_timeout=0.2).push("job")

    servers.move_the_slot(half_way)
    pusher.join()
    until(lambda: sorted(ran) == list(range(101)))
    server.stop()


def test_a_connection_that_is_told_readonly_is_dropped_so_the_next_push_finds_the_new_primary(own_redis):
    old, new = own_redis(), own_redis()
    with closing(Relay(old.port)) as relay:
        app = robin.Robin(relay.url)
        app.push("job", ["before"])
        old.client.replicaof("127.0.0.1", new.port)
        relay._port = new.port  # as when a name is pointed elsewhere: open connections stay where they were
        with pytest.raises(robin.RedisUnavailable, match="READONLY"):
            app.push("job", ["refused"])
        app.push("job", ["after"])
    assert [job["args"] for job in new.client.queued()] == [["after"]]


def test_behind_a_sentinel_a_push_that_is_told_readonly_goes_to_the_new_primary_once(own_redis, tmp_path):
    old, new = own_redis(), own_redis()
    with ExitStack() as stack:
        sentinel = Node(stack, tmp_path, f"sentinel monitor jobs 127.0.0.1 {old.port} 2", sentinel=True)
        app = robin.Robin("redis://jobs", sentinels=f"127.0.0.1:{sentinel.port}")
        app.push("job", ["before"])
        sentinel.call("SENTINEL", "REMOVE", "jobs")
        sentinel.call("SENTINEL", "MONITOR", "jobs", "127.0.0.1", new.port, 2)
        old.client.replicaof("127.0.0.1", new.port)
        old.client.config_resetstat()
        app.push("job", ["after"])
    tried = old.client.info("commandstats")["cmdstat_evalsha"]
    assert (tried["calls"], tried["failed_calls"]) == (1, 1)
    assert [job["args"] for job in new.client.queued()] == [["after"]]


def test_a_worker_whose_redis_becomes_a_replica_moves_to_the_new_primary(own_redis, serve):
    old, new = own_redis(), own_redis()
    with closing(Relay(old.port)) as relay:
        app = robin.Robin(relay.url)
        record, ran = recording(app)
        server = serve(app, fetch_timeout=0.1, heartbeat_interval=0.1)
        record.perform_async("before")
        until(lambda: old.client.total("processed"))
        relay._port = new.port
        old.client.replicaof("127.0.0.1", new.port)
        robin.Robin(new.url).push("record", ["after"])
        until(lambda: new.client.total("processed"))
        server.stop()
    assert ran == ["before", "after"]
