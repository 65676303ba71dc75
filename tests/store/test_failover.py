"""Sentinel and Cluster, with real servers."""

import threading
from contextlib import ExitStack

import pytest

import robin
from chaos.nodes import Node, claim_port
from chaos.topologies import PREFIX, Cluster, Sentinels
from tests.support.jobs import recording
from tests.support.waiting import stays, until


@pytest.fixture
def stack():
    with ExitStack() as made:
        yield made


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
