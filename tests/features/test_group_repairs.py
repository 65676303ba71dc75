"""Groups beside the first release, which does not know them, and after other programs have damaged their keys."""

import sys
from collections import Counter

import pytest

import robin
from robin.features.groups.patrol import free_lost_slots
from robin.model.payload import decode
from robin.store import heartbeat
from robin.store.backlog import read_backlogs
from robin.store.inflight import InFlight
from robin.store.lanes import Lane
from tests.features.test_groups import group_keys_in, keyed
from tests.support.installation import RELEASE, Installation
from tests.support.jobs import recording
from tests.support.waiting import until

OLD_APP = """
@app.job(name="keyed")
def keyed(key, value=None):
    mark("ran on old code")
"""

OLD_OPERATOR = """
import robin, sys
app = robin.Robin()
for entry in list(app.queues["default"]) if sys.argv[1] == "remove" else ():
    entry.delete() if entry.args[0] == "deleted" else entry.kill()
if sys.argv[1] == "retry":
    app.dead.retry_all()
"""


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("release"), RELEASE).env


def test_old_servers_run_no_grouped_job_and_leave_none_stuck(app, db, serve, project, old):
    group = app.group("g", ordered=True, rate=(1, 0.05))
    job, ran = keyed(app, group)
    job.perform_bulk([["a", 1], ["a", 2], ["a", 3]])
    project.write(OLD_APP)
    worker = project.run(env=old)
    until(lambda: any("unknown_at" in entry.payload for entry in app.scheduled))
    worker.destroy()
    db.delete("robin:leader")
    heartbeat.recover(app._store(), app._store().connect(), db.hkeys("robin:holders")[0].decode(), "stopped")

    # An old leader puts due jobs straight in their queues, and wakes no keys.
    project.run("-q", "other", env=old)
    leader = until(lambda: db.hget("robin:leader", "holder"))
    unadmitted = job.perform_in(0.001, "a", 4)
    until(lambda: app.queues["default"].find(unadmitted.jid))
    serve(app, heartbeat_interval=0.1)
    until(lambda: not group_keys_in(db))
    assert [value for _, value in ran] == [1, 2, 3, 4]
    assert (project.marks("ran on old code"), db.hget("robin:leader", "holder")) == ([], leader)


@pytest.mark.unpartitioned("the last release has no partitions")
def test_what_an_old_operator_does_is_repaired(app, db, serve, project, old):
    group = app.group("g", ordered=True, on_death="block")
    job, ran = keyed(app, group)
    job.perform_bulk([[key, n] for key in ("deleted", "killed") for n in (1, 2)])

    def operate(action):
        result = project.call(project.file("operate.py", OLD_OPERATOR), action, program=sys.executable, env=old)
        assert result.status == 0, result.output

    operate("remove")
    serve(app, sweep_interval=0.05)
    until(lambda: ran and group["killed"].status().reason == "dead_job")
    assert ran == [("deleted", 2)]
    operate("retry")
    until(lambda: not group_keys_in(db))
    assert ran[1:] == [("killed", 1), ("killed", 2)]


def fetch(app, count):
    store = app._store()
    link = store.connect()
    heartbeat.beat(store, link, "me", 600, stopping=False, record={"busy": 0}, work={}, dead_limits={})
    lane = Lane.named(store.keys, b"0:default")
    return InFlight(store, link, "me", 1).fetch_and_ack((), (), [(lane, count)], count)[0].jobs


def test_the_search_frees_only_the_slots_of_jobs_that_are_gone(app, db, caplog):
    group = app.group("g", ordered=True, on_death="block")
    job, _ = keyed(app, group)
    keys = ["running", "queued", "later", "dead", "trimmed", "lost"]
    job.perform_bulk([[key] for key in keys * 2])
    fetch(app, 1)
    _, later, dead, trimmed, lost = app.queues["default"]
    assert all([later.reschedule(600), dead.kill(), trimmed.kill()])
    db.zrem("robin:dead", trimmed.raw)
    db.lrem("robin:queue:default", 1, lost.raw)
    free_lost_slots(app._data, held_for=600)
    assert [group[key].waiting for key in keys] == [1, 1, 1, 1, 0, 1]
    free_lost_slots(app._data, held_for=0)
    assert [group[key].waiting for key in keys] == [1, 1, 1, 1, 0, 0]
    assert "Freed 1 slots" in caplog.text


def test_a_server_that_declares_no_group_still_runs_and_repairs_them(app, db, serve):
    producer = robin.Robin(app.config.url)
    producer.group("g", ordered=True)
    for value in (1, 2, 3):
        producer.push("record", [value], group="g")
    db.delete("robin:queue:default")
    _, ran = recording(app)
    serve(app, sweep_interval=0.05)
    until(lambda: not db.keys("robin:group*"))
    assert ran == [2, 3]


def test_a_key_goes_on_after_its_waiting_list_is_deleted_or_has_junk(app, db, serve):
    job, ran = keyed(app, app.group("g", ordered=True))
    job.perform_bulk([[key, n] for key in "ab" for n in (1, 2)])
    db.delete("robin:group_waiting:g:* a")
    db.lset("robin:group_waiting:g:* b", 0, "junk")
    job.perform_async("b", 3)
    serve(app, sweep_interval=0.05)
    until(lambda: not group_keys_in(db))
    assert (sorted(ran), [entry.raw for entry in app.dead]) == ([("a", 1), ("b", 1), ("b", 3)], [b"junk"])


def test_one_damaged_key_costs_the_others_nothing(app, db, serve, caplog):
    job, ran = keyed(app, app.group("g", ordered=True))
    job.perform_bulk([[key, n] for key in "abc" for n in (1, 2)])
    db.set("robin:group_waiting:g:* b", "not a list")
    serve(app)
    until(lambda: len(ran) == 5 and "WRONGTYPE" in caplog.text)
    assert ("b", 2) not in ran


def test_a_job_whose_queue_is_not_a_list_dies_and_frees_its_key(app, db, serve):
    job, ran = keyed(app, app.group("g", ordered=True))
    for value, queue in enumerate(["default", "broken", "default"]):
        job.set(queue=queue).perform_async("a", value)
    db.set("robin:queue:broken", "not a list")
    serve(app)
    until(lambda: len(ran) == 2)
    assert [entry.args for entry in app.dead] == [["a", 1]]


def test_an_unknown_job_holds_its_key_until_it_dies(app, serve):
    job, ran = keyed(app, app.group("g", ordered=True))
    app.push("gone", group="g", group_key="a")
    job.perform_async("a", 1)
    serve(app, unknown_job_grace=0.05)
    until(lambda: ran)
    assert [(entry.name, entry.error_class) for entry in app.dead] == [("gone", "robin.UnknownJob")]


def test_a_full_redis_is_still_drained(own_redis, serve):
    server = own_redis()
    app = robin.Robin(server.url)
    job, ran = keyed(app, app.group("g", ordered=True, rate=(20, 0.01)))
    job.perform_bulk([["a", n] for n in range(50)])
    app.queues["default"].pause()
    serve(app)
    server.client.config_set("maxmemory", 1)
    app.queues["default"].resume()
    until(lambda: len(ran) == 50)
    server.client.config_set("maxmemory", 0)
    assert [value for _, value in ran] == list(range(50))


def test_a_swarm_sees_only_the_backlog_that_more_workers_would_help(app):
    for name, limits in {"fair": {}, "ordered": {"ordered": True}, "rated": {"rate": (1, 60)}}.items():
        job, _ = keyed(app, app.group(name, **limits), name=name)
        job.perform_bulk([["a"]] * 10)
    store = app._store()
    assert [each.size for each in read_backlogs(store, store.connect())[0].values()] == [12]


@pytest.mark.unpartitioned("its helper works in one store")
class TestFetching:
    def test_keys_with_no_limit_share_a_large_fetch(self, app):
        job, _ = keyed(app, app.group("g"))
        job.perform_bulk([["a"]] * 300 + [["b"]] * 300 + [["c"]] * 3)
        counts = Counter(decode(raw)["group_key"] for raw in fetch(app, 200))
        assert (counts.total(), counts["c"], abs(counts["a"] - counts["b"]) <= 2) == (200, 3, True)

    def test_a_new_key_goes_before_a_busy_one_but_only_once(self, app):
        job, _ = keyed(app, app.group("g"))
        job.perform_bulk([["busy"]] * 5)
        fetch(app, 1)
        for key in ("first", "second"):
            job.perform_async(key)
        assert [decode(raw)["group_key"] for raw in fetch(app, 4)] == ["first", "busy", "second", "busy"]

    def test_a_fetch_of_large_jobs_stops_at_its_size(self, app):
        job, _ = keyed(app, app.group("g"))
        job.perform_bulk([["a", ""]] * 30 + [["a", "x" * 500_000]] * 20)
        assert len(fetch(app, 50)) == 39
        assert app.queues["default"].size + app.groups["g"].waiting == 11

    @pytest.mark.parametrize("damaged", ["groups", "group_keys:g", "group_starts:g:a"])
    def test_a_job_that_cannot_be_checked_waits_until_its_key_is_repaired(self, app, db, caplog, damaged):
        job, _ = keyed(app, app.group("g", concurrency=2, rate=(2, 600)))
        job.perform_bulk([["a", 1], ["a", 2]])
        app.push("plain")
        saved = db.dump(f"robin:{damaged}")
        db.set(f"robin:{damaged}", "of another type")
        assert [decode(raw)["class"] for raw in fetch(app, 10)] == ["plain"]
        assert [entry.args for entry in app.scheduled] == [["a", 1], ["a", 2]]
        assert "WRONGTYPE" in caplog.text

        db.delete(f"robin:{damaged}")
        if saved:
            db.restore(f"robin:{damaged}", 0, saved)
        for entry in list(app.scheduled):
            entry.add_to_queue()
        assert [decode(raw)["args"] for raw in fetch(app, 10)] == [["a", 1], ["a", 2]]

    def test_a_damaged_key_lets_no_other_key_past_its_pause(self, app, db):
        job, _ = keyed(app, group := app.group("g", concurrency=1))
        app.push("plain")
        job.perform_bulk([["damaged"], ["paused"], ["free"]])
        group["paused"].pause()
        db.hset("robin:group_keys:g", "damaged", "not JSON")
        assert [decode(raw)["args"] for raw in fetch(app, 10)] == [[], ["free"]]
        assert ([entry.args for entry in app.scheduled], group["paused"].waiting) == ([["damaged"]], 1)

    def test_a_paused_keys_job_does_not_run_when_its_waiting_list_is_damaged(self, app, db):
        job, _ = keyed(app, group := app.group("g", ordered=True))
        job.perform_async("a")
        group["a"].pause()
        db.set("robin:group_waiting:g:* a", "not a list")
        assert (fetch(app, 10), [entry.args for entry in app.scheduled]) == ([], [["a"]])

    def test_a_damaged_key_loses_none_of_the_jobs_that_others_add_to_a_fetch(self, app, db):
        job, _ = keyed(app, app.group("g"))
        job.perform_bulk([["a"]] * 50 + [["b"]] * 50)
        db.set("robin:group_waiting:g:0:default b", "not a list")
        assert Counter(decode(raw)["group_key"] for raw in fetch(app, 100)) == {"a": 50, "b": 1}
        assert db.zrange("robin:group_wakes", 0, -1) == [b"g:b"]  # so that it goes on once it is repaired

    def test_a_lane_of_paused_keys_is_cleared_in_slices(self, app):
        group = app.group("g", concurrency=1500)
        job, _ = keyed(app, group)
        job.perform_bulk([["a", n] for n in range(1500)])
        group["a"].pause()
        assert (fetch(app, 100), 0 < app.queues["default"].size < 1500) == ([], True)
        assert (fetch(app, 100), group["a"].waiting) == ([], 1500)
