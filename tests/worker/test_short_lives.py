"""A duty's readiness is the cluster's: it needs no long-lived process, and a break in heartbeats holds it for all."""

import json
import time
from contextlib import ExitStack

import pytest

import robin
from robin.features.batches import storage as batches
from robin.store import heartbeat, leader, schedule
from robin.store.inflight import InFlight
from robin.store.lanes import Lane
from robin.worker.services.recovery import Recovery
from tests.features.test_cron import ticker, ticks
from tests.support.clock import beat_for
from tests.support.jobs import gated, recording
from tests.support.waiting import stays, until


def hold_a_job(app, identity, ttl=60):
    """Register a process that fetches one job, and is never heard from again."""
    store = app._store()
    connection = store.connect()
    app.push("job", queue="held")
    heartbeat.beat(store, connection, identity, ttl, stopping=False, record={}, work={}, dead_limits={})
    InFlight(store, connection, identity, 1).fetch_and_ack([], [], [(Lane.named(store.keys, b"0:held"), 1)], 1)
    connection.close()


def recover_expired(app, identity):
    return heartbeat.recover(app._store(), app._store().connect(), identity, "expired").requeued


def test_a_dead_hosts_job_comes_back_although_no_leader_lives_long(app, db, redis_server, serve):
    hold_a_job(app, "dead:1:a", ttl=0.5)

    def one_short_life():
        server = serve(robin.Robin(redis_server.url), queues=["other"], heartbeat_interval=0.5, heartbeat_ttl=30)
        time.sleep(0.2)
        server.stop()
        return db.queued("held")

    assert len(until(one_short_life)) == 1


def test_an_expiry_is_trusted_at_once_while_heartbeats_keep_coming(app, db, clock):
    hold_a_job(app, "dead:1:a")
    beat_for(app, clock, 60, identity=None)
    db.delete("robin:dead:1:a")
    assert recover_expired(app, "dead:1:a") == 1


@pytest.mark.parametrize("step", [3600, 0, -3600])
def test_after_every_heartbeat_expires_at_once_the_living_get_three_intervals(app, db, clock, step):
    hold_a_job(app, "silent:1:a")
    beat_for(app, clock, 30)
    clock.advance(step)
    db.delete("robin:silent:1:a", "robin:live:1:a")
    assert recover_expired(app, "silent:1:a") == 0
    beat_for(app, clock, 10, identity=None)
    assert recover_expired(app, "silent:1:a") == 0
    beat_for(app, clock, 5, identity=None)
    assert recover_expired(app, "silent:1:a") == 1


@pytest.mark.slow
def test_no_running_job_starts_again_when_every_heartbeat_expires_at_once(app, db, redis_server, serve):
    job, started, gate = gated(app)
    job.perform_async()
    runner = serve(app, queues=["default"], leader_candidate=False, heartbeat_interval=0.45, heartbeat_ttl=30)
    leading = serve(robin.Robin(redis_server.url), queues=["other"], heartbeat_interval=0.45, heartbeat_ttl=30)
    hold_a_job(app, "dead:1:a")
    until(lambda: started)
    stays(lambda: len(db.in_flight()) == 2, 1.6)
    for _ in range(4):
        db.delete(*(b"robin:" + identity for identity in db.hkeys("robin:holders")))
        Recovery(leading.state).tick()  # the worst moment: no process has noticed yet
        until(lambda: db.exists(f"robin:{runner.state.identity}"))
    until(lambda: db.queued("held"))
    assert (len(started), db.hlen("robin:recoveries")) == (1, 1)
    gate.set()


def test_a_batchs_hold_outlasts_a_step_of_the_clock_unless_nobody_renews_it(app, clock):
    def abandoned():
        return list(batches.sweep(app._store(), app._store().connect()).abandoned)

    beat_for(app, clock, 30)
    block = ExitStack()
    batch = block.enter_context(app.batch())
    clock.advance(3600)
    assert abandoned() == []
    beat_for(app, clock, 10, identity=None)
    assert abandoned() == []
    beat_for(app, clock, 5, identity=None)
    assert abandoned() == [batch.bid]
    with pytest.raises(robin.BatchError, match="abandoned"):
        block.close()


def test_a_sweep_that_its_leader_left_unfinished_is_due_again_in_a_minute(app, clock):
    store = app._store()
    connection = store.connect()
    leader.acquire_lease(store, connection, "brief:1:a", 60)
    assert schedule.claim_sweep(store, connection, 3600) is None
    clock.advance(60)
    assert schedule.claim_sweep(store, connection, 3600) is None
    schedule.finish_sweep(store, connection)
    assert schedule.claim_sweep(store, connection, 3600) == 3600


def test_followers_that_each_live_for_a_second_push_the_tick_that_the_leader_leaves(app, db, clock):
    app.job(name="job", cron="* * * * *")(lambda: None)
    clock.advance(55)
    for _ in range(10):
        ticker(app, leading=False)
        clock.advance(1)
    assert ticks(db) == [60]


def test_a_leader_samples_the_queues_before_its_second_heartbeat(app, db, serve):
    app.push("job", queue="backlog")
    serve(app, queues=["other"], heartbeat_interval=600, heartbeat_ttl=3600)
    assert until(lambda: [key for key in db.keys("robin:metrics:*") if db.hexists(key, "q:backlog")])


def test_a_new_process_serves_a_queue_that_was_starved_before_it_began(app, db, serve):
    record, ran = recording(app, queue="high")
    record.perform_bulk([["high"]] * 5)
    starved = {"class": record.name, "args": ["low"], "enqueued_at": int((db.now() - 601) * 1000)}
    db.lpush("robin:queue:low", json.dumps(starved))
    serve(app, queues=["high", "low"], starvation_guard=600, concurrency=1)
    until(lambda: len(ran) == 6)
    assert ran[0] == "low"
