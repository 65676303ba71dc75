"""What needs an operator's attention."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest
from werkzeug.test import Client

import robin
from robin.data import attention
from robin.data.flow import QueueFlow
from robin.web import Dashboard
from tests.support.waiting import until


def kinds(app):
    return [(each.kind, each.subject) for each in app.attention()]


def test_the_urgent_come_first_and_a_healthy_cluster_has_none(app, serve):
    app.push("job", queue="held")
    app.queues["held"].pause()
    app.push("job", queue="typo")
    assert kinds(app) == [("no_server", ""), ("unworked_queue", "typo"), ("paused_queue", "held")]
    for name in ("held", "typo"):
        app.queues[name].clear()
    serve(app)
    until(lambda: asyncio.run(app.aio.attention()) == [])


def test_a_silent_process_is_named_and_no_longer_counts_as_a_worker(app, db, clock, serve):
    server = serve(app, heartbeat_interval=40, heartbeat_ttl=400)
    until(lambda: app.attention() == [])
    clock.advance(100)
    until(lambda: ("silent_process", server.state.identity) in kinds(app))
    assert app.queues["default"].workload().threads == 0
    web = Client(Dashboard(app, authorize=lambda request, action, resource: resource != "busy"))
    queue = web.get("/api/queue?name=default").json["data"]
    assert (queue["threads"], [each["silent"] for each in queue["workers"]]) == (0, [True])
    assert web.get("/api/queue_contents?name=default").json["data"]["workload"] is None
    overview = web.get("/api/overview").text
    assert ("silent_process" in overview, server.state.identity in overview) == (True, False)


def test_processes_with_no_leader_among_them():
    follower = SimpleNamespace(leader=False, is_silent=lambda now: False)
    assert [each.kind for each in attention.about_processes([follower], None)] == ["no_leader"]


@pytest.mark.parametrize(
    ("trend", "rate_out", "latency", "wanted"),
    [
        ("growing", 5, 40, ["growing_queue"]),
        ("growing", 5, 10, []),
        ("not_draining", 0, 400, ["stuck_queue"]),
        ("not_draining", None, 400, []),
        ("draining", 5, 400, []),
    ],
)
def test_a_worked_queue_is_a_concern_only_once_its_jobs_are_late(trend, rate_out, latency, wanted):
    totals = SimpleNamespace(queues={"mail": 9}, latency={"mail": latency}, paused=[], unworked=[])
    flows = {"mail": QueueFlow(trend, 7, rate_out, 2, None, 60)}
    assert [each.kind for each in attention.about_queues(totals, flows)] == wanted


def test_a_full_redis_is_reported_and_its_dashboard_still_works(own_redis):
    redis = own_redis()
    # Since 7.4, Lua's garbage counts as used memory. It must be a small share of the whole.
    redis.client.setrange("ballast", 200_000_000, "x")
    redis.client.config_set("maxmemory", redis.client.info()["used_memory"] + 3_000_000)
    app = robin.Robin(redis.url)
    with suppress(robin.RedisFull):
        while True:
            app.push("job", ["x" * 10_000])
    assert ("redis_full", "") in kinds(app)
    web = Client(Dashboard(app, authorize=lambda *_: True))
    for route in ("overview", "queues", "queue_contents?name=default", "busy", "cron", "limiters", "since_deploy"):
        assert web.get(f"/api/{route}").status_code == 200, route
    redis.client.config_set("maxmemory", int(redis.client.info()["used_memory"] / 0.94))
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    assert kinds(app)[-2:] == [("redis_nearly_full", ""), ("redis_evicts", "")]


def test_a_cron_entry_is_late_when_no_server_pushes_it_unless_it_is_paused(app, clock, serve):
    app.job(name="report", cron="0 * * * *")(lambda: None)
    clock.advance(1800)
    server = serve(app)
    until(lambda: "report" in robin.Robin(app.config.url).cron)
    server.stop()
    assert kinds(app) == [("no_server", "")]
    clock.advance(1900)
    assert [(each.kind, each.subject, each.amount) for each in app.attention()][1:] == [("late_cron", "report", 100)]
    app.cron["report"].pause()
    assert kinds(app) == [("no_server", "")]
