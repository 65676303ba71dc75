"""The data API, the metrics, the commands and the dashboard show a store's partitions as one system."""

import asyncio
import json
import random
import socket
import time
import warnings
from contextlib import closing
from functools import partial

import pytest
from click.testing import CliRunner
from werkzeug.test import Client

import robin
from robin.cli.main import main
from robin.cli.top_views import ClusterSnapshot
from robin.store import all_partitions, merged_ranks, queue_samples
from robin.store.backlog import read_all_backlogs
from robin.web import Dashboard, allow_all
from tests.support.waiting import until


@pytest.fixture
def app(partitioned_app, monkeypatch):
    monkeypatch.setattr(all_partitions, "PARTITION_TIMEOUT", 30)  # so that a busy machine makes no read partial
    return partitioned_app


@pytest.fixture
def work(app):
    return app.job(name="work")(lambda n: None)


@pytest.fixture
def web(app):
    class Web(Client):
        def read(self, route, **params):
            response = self.get(f"/api/{route}", query_string=params)
            assert response.status_code == 200, response.text
            return response.json

        def steps(self, route, **params):
            cursor = ""
            while cursor is not None:
                yield (step := self.read(route, cursor=cursor, **params)["data"])
                cursor = step["cursor"]

        def change(self, route, **body):
            return self.post(f"/api/{route}", json=body, headers={"X-Robin-Request": "1"})

    return Web(Dashboard(app, authorize=allow_all))


@pytest.fixture
def command(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(main, args, env={"ROBIN_REDIS_URL": cluster.url, "ROBIN_PARTITIONS": "16"})


@pytest.fixture
def down(app, cluster):
    return lambda number: cluster.not_serving(app._store().partitions[number])


def numbers(entries):
    return [entry.args[0] for entry in entries]


def partition_of(app, handle):
    return app._store().partitions.for_id(handle.jid).number


def test_counts_add_up_every_partition(app, work):
    for n in range(32):
        work.perform_async(n)
        work.perform_in(600, n)
    work.set(queue="mail").perform_async(0)
    stats = app.stats()
    assert (stats.queues, stats.scheduled, stats.missing_partitions) == ({"default": 32, "mail": 1}, 32, [])
    assert (len(app.queues["default"]), len(app.scheduled), list(app.queues)) == (32, 32, ["default", "mail"])
    assert app.queues["default"].job_counts().counts == {"work": 32}
    assert stats.unworked == ["default", "mail"]


def test_a_queue_is_read_by_priority_and_then_by_age(app, work):
    for n in range(40):
        work.set(priority=n % 2).perform_async(n)
    entries = list(app.queues["default"])
    turns = [(-entry.payload.get("priority", 0), entry.payload["enqueued_at"]) for entry in entries]
    assert sorted(numbers(entries)) == list(range(40))
    assert turns == sorted(turns)


def test_a_set_is_read_and_paged_in_order_of_time(app, work, web):
    for n in random.Random(1).sample(range(60), 60):
        work.perform_in(1000 * (n + 1), n)
    assert numbers(app.scheduled) == list(range(60))
    rows = web.read("jobs", **{"in": "scheduled", "offset": 25})["data"]["rows"]
    assert [row["id"] for row in rows] == [entry.jid for entry in app.scheduled][25:50]
    steps = list(web.steps("matches", **{"in": "scheduled", "q": "job:work", "limit": 7}))
    assert sum(step["count"] for step in steps) == 60


@pytest.mark.parametrize("sizes", [[400] * 16, [5000] + [0] * 15, [3000, 1, 0, 700] * 4])
def test_any_position_of_a_spread_set_is_found(app, cluster, sizes):
    store, rng, whole = app._store(), random.Random(2), []
    for partition, size in zip(store.partitions, sizes, strict=True):
        scores = sorted(rng.randrange(900) for _ in range(size))  # many are equal
        whole += [(score, partition.number, rank) for rank, score in enumerate(scores)]
        if size:
            cluster.client_of(partition).zadd(partition.keys.dead, dict(enumerate(scores)))
    whole.sort()
    for start, count in [(0, 25), (1234, 1001), (len(whole) - 2000, 25), (len(whole) - 3, 25), (len(whole), 25)]:
        ranks = merged_ranks.ranks_of(store, lambda each: each.keys.dead, start, count)
        found = {(partition.number, rank) for partition, own in ranks.items() for rank in own}
        assert found == {(number, rank) for _, number, rank in whole[start : start + count]}


def test_bulk_changes_reach_every_partition(app, work):
    died = []
    app.on_death(lambda job, error: died.append(job["args"][0]))
    handles = [work.perform_async(n) for n in range(48)]
    assert app.queues["default"].search("arg:7").clear() == 1
    assert app.queues["default"].move_to("mail") == 47
    assert app.queues["mail"].kill_all() == len(app.dead) == len(set(died)) == 47
    assert {app.locate(handle.jid).status for handle in handles[8:24]} == {"dead"}
    assert app.dead.find(handles[0].jid).delete()
    assert app.dead.retry_all() == 46
    assert app.queues["mail"].delete_by_class("work") == 46
    assert app.stats().enqueued == 0


def test_the_async_forms_read_every_partition(app, work):
    for n in range(20):
        work.perform_in(100 * (n + 1), n)

    async def read_and_clear():
        assert sum(node.jobs for node in await app.aio.nodes()) == 20
        return [entry.args[0] async for entry in app.scheduled.aio], await app.scheduled.aio.clear()

    assert asyncio.run(read_and_clear()) == (list(range(20)), 20)


def test_the_dashboard_shows_and_changes_a_job_of_any_partition(app, work, web):
    jids = [work.set(priority=1).perform_async(n).jid for n in range(16)]
    assert {web.read("job", jid=jid)["data"]["place"] for jid in jids} == {"queue:default"}
    rows = [[row["id"], row["offset"]] for row in web.read("jobs", **{"in": "queue:default"})["data"]["rows"]]
    assert web.change("jobs/kill", **{"in": "queue:default", "rows": rows}).json == {"count": 16}
    [step] = web.steps("fingerprints", **{"in": "dead"})
    assert web.change("counted/retry", **{"in": "dead", "fingerprints": step["fingerprints"]}).json == {"count": 16}


def test_history_and_the_daily_counts_are_whole(app, work, web, serve):
    handles = [work.perform_async(n) for n in range(40)]
    serve(app)
    until(lambda: len(app.history) == app.stats().processed == 40)
    times = [entry.ended_at for entry in app.history]
    assert (len(times), times[0]) == (40, max(times))
    assert {app.history.find(handle.jid).args[0] for handle in handles} == set(range(40))
    assert sum(step["count"] for step in web.steps("history", q="job:work", limit=7)) == 40
    assert sum(day.processed for day in app.stats().history(2)) == 40
    assert 'robin_history_records{log="ended"} 40.0' in app.metrics.prometheus()
    assert sum(node.processed for node in app.nodes()) == 40
    assert app.history.clear() == 40


def test_a_running_job_of_another_partition_is_listed_and_cancelled(app, web, serve):
    held = app.job(name="held")(lambda n: until(lambda: release))
    release, handle = [], next(each for n in range(2) if partition_of(app, each := held.perform_async(n)))
    serve(app, heartbeat_interval=0.1)
    [work] = until(lambda: [each for each in app.running if each.jid == handle.jid])
    assert work.delete()
    assert web.read("job", jid=handle.jid)["data"]["cancelRequested"]
    assert web.read("busy")["totals"]["processes"] == 1
    release.append(True)


def test_a_groups_keys_are_listed_and_controlled_in_their_partitions(app, work, web):
    group = app.group("host", concurrency=1)
    for key in range(8):
        for n in range(key + 1):
            work.set(group=group, group_key=key).perform_async(n)
    assert (group.waiting, group.key_count, len(app.waiting), app.stats().waiting) == (28, 8, 28, 28)
    assert [(each.key, each.waiting) for each in group.statuses(limit=3, offset=1)] == [("6", 6), ("5", 5), ("4", 4)]
    assert sum(step["count"] for step in web.steps("matches", **{"in": "group:host", "q": "work", "limit": 15})) == 28
    assert len(web.read("jobs", **{"in": "group:host"})["data"]["rows"]) == 25
    assert 'robin_group_keys{group="host"} 8.0' in app.metrics.prometheus()
    for key in group.keys(limit=8):
        key.pause()
    assert [(each.paused, each.waiting) for each in group.statuses()] == [(True, n) for n in range(7, -1, -1)]
    assert (group[7].clear(), group.jobs.clear()) == (7, 21)


def test_batches_workflows_and_limiters_are_listed(app, work, web):
    bids = []
    for n in range(30):
        with app.batch(f"batch {n}", tags=["odd"] * (n % 2)) as batch:
            work.perform_async(n)
        bids.insert(0, batch.bid)
    assert [each.bid for each in app.batches.list()] == bids
    assert [row["bid"] for row in web.read("batches", offset=25)["data"]["rows"]] == bids[25:]
    assert [row["bid"] for row in web.read("batches", tag="odd")["data"]["rows"]] == bids[::2]
    assert {web.read("batch", bid=bid)["data"]["pending"] for bid in bids[:4]} == {1}
    for n in range(8):
        with app.workflow("approval", id=f"order:{n}") as flow:
            flow.wait_for("approved")
        with app.limiter.window(f"limit{n}", 5, "minute").within_limit():
            pass
    assert app.workflows.counts()["running"] == 8
    assert [each.id for each in app.workflows.list(limit=3, offset=2)] == ["order:5", "order:4", "order:3"]
    assert 'robin_workflows{state="running"} 8.0' in app.metrics.prometheus()
    for sort in ("name", "-granted"):
        usages = [row["usage"] for row in web.read("limiters", sort=sort)["data"]["rows"]]
        assert [(each["name"], each["granted"]) for each in usages] == [(f"limit{n}", 1) for n in range(8)]


def test_pools_and_rates_see_the_whole_backlog(app, work):
    for n in range(32):
        work.perform_async(n)
    with closing((store := app._store()).connect()) as connection:
        until(lambda: sum(each.size for each in read_all_backlogs(store, connection)[0].values()) == 32)
        queue_samples.take(store, connection, 5)
    assert queue_samples.read(store)[0].sizes == {"default": 32}


def test_the_leader_sends_statsd_the_sums_and_the_nodes(app, work, serve):
    group, lines = app.group("host", concurrency=1), set()
    app.queues["default"].pause()
    for n in range(16):
        work.set(group=group, group_key=n % 8).perform_async(n)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as agent:
        agent.bind(("127.0.0.1", 0))
        agent.settimeout(30)
        serve(app, statsd={"host": "127.0.0.1", "port": agent.getsockname()[1], "dogstatsd": True})
        while not any("cluster.busy" in line for line in lines):
            lines.update(agent.recv(2000).decode().splitlines())
    assert {"robin.group.keys:8|g|#group:host", "robin.cluster.partitions_missing:0|g"} <= lines
    assert sum(line.startswith("robin.node.up:1|") for line in lines) == 3


def test_each_node_has_its_share(app, cluster, work, web, command):
    for n in range(16):
        work.perform_async(n)
    nodes = app.nodes()
    assert {node.address for node in nodes} == {f"127.0.0.1:{node.port}" for node in cluster.nodes}
    assert sorted(number for node in nodes for number in node.partitions) == list(range(16))
    assert all(node.jobs == len(node.partitions) and node.used_memory and node.replicas == 0 for node in nodes)
    assert [node["jobs"] for node in web.read("nodes")["data"]["nodes"]] == [node.jobs for node in nodes]
    assert [node["jobs"] for node in json.loads(command("nodes", "--json").stdout)] == [node.jobs for node in nodes]
    assert f"{nodes[0].address} (home)" in command("nodes").stdout
    assert "The 16 partitions are on 3 primaries." in command("doctor").stdout
    assert len(ClusterSnapshot("", nodes=nodes).table(3)[1]) == 3
    assert f'robin_node_jobs{{node="{nodes[1].address}"}} {nodes[1].jobs}.0' in app.metrics.prometheus()


def test_reads_say_that_they_are_partial(app, work, web, command, down):
    for n in range(16):
        work.perform_async(n)
    with down(8) as lost:
        for read in (lambda: len(app.queues["default"]), lambda: sum(1 for _ in app.queues["default"])):
            with pytest.warns(robin.PartialRead, match=f"{len(lost)} of 16 partitions") as caught:
                assert read() == 16 - len(lost)
            assert caught[0].message.partitions == lost
        with pytest.warns(robin.PartialRead):
            assert app.stats().missing_partitions == lost
        assert (app.attention()[0].kind, app.attention()[0].amount) == ("node_down", len(lost))
        assert [node.partitions for node in app.nodes() if node.status == "down"] == [lost]
        assert web.read("queues")["partial"] == {"missing": len(lost), "total": 16}
        assert web.get("/health").json == {"ok": True, "partial": True}
        text = app.metrics.prometheus()
        assert f"robin_partitions_missing {len(lost)}.0" in text
        assert "robin_processed_total" not in text
        stats = command("stats")
        assert json.loads(stats.stdout)["missing_partitions"] == lost
        assert "Warning: this is partial." in stats.stderr
        assert command("nodes").exit_code == command("doctor").exit_code == 1
        with pytest.raises(robin.RedisUnavailable, match=f"{16 - len(lost)} were changed"):
            app.queues["default"].clear()
    assert "partial" not in web.read("queues")
    assert len(app.queues["default"]) == len(lost)


def test_nothing_is_concluded_about_processes_without_the_home(app, work, web, down):
    for n in range(16):
        work.perform_async(n)
    with down(0):
        assert [concern.kind for concern in app.attention()] == ["node_down"]
        assert "robin_processes" not in app.metrics.prometheus()
        assert web.read("overview")["totals"]["unworked"] == 0
        assert web.read("queue_contents", name="default")["partial"]
        assert web.get("/api/busy").status_code == 503


def test_a_frozen_node_is_given_up_and_holds_one_connection(app, cluster, work, monkeypatch):
    app.stats()
    monkeypatch.setattr(all_partitions, "PARTITION_TIMEOUT", 0.5)
    store, asked = app._store(), []
    frozen = store.partitions[8]

    def read(partition):
        asked.append(partition.topology.node)
        return partition.read([("EXISTS", partition.keys.placeholder)])

    with cluster.frozen(cluster.owner_of(frozen)), warnings.catch_warnings():
        warnings.simplefilter("error", robin.PartialRead)
        for _ in range(3):
            with pytest.raises(robin.PartialRead, match="did not answer in time"):
                all_partitions.read_all(store, read)
    assert asked.count(frozen.topology.node) == 1


def test_many_partitions_are_sampled_at_every_third_heartbeat(cluster):
    app = robin.Robin(cluster.url, partitions=64)
    app.push("work")
    store = app._store()
    cluster.client_of(store).rpush(
        store.keys.queue_samples, f'{time.time() - 200} 300 {{"sizes":{{}},"departures":{{}}}}'
    )
    for heartbeat_interval, sizes in [(100, {}), (60, {"default": 1})]:
        store.on_pooled_connection(partial(queue_samples.take, store, interval=heartbeat_interval))
        assert queue_samples.read(store)[-1].sizes == sizes
    assert queue_samples.read(store)[-1].interval == 180
