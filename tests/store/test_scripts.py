"""The scripts' arithmetic and moves, with Redis's clock in the test's hands."""

import json
from datetime import UTC, datetime

import orjson
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import robin
from robin.store import heartbeat, leader, schedule, suspects
from robin.store.inflight import InFlight, slot_of
from robin.store.lanes import Lane
from robin.store.transitions import Transition
from tests.support.clock import Clock

WEEK = 7 * 86_400


class Rig:
    def __init__(self, app, db):
        self.app, self.db, self.store = app, db, app._store()
        self.set_clock = Clock(app, db).set
        self.connection = self.store.connect()
        self.reset()

    def reset(self, seconds=1_800_000_000, microseconds=0):
        self.db.flushall()
        self.set_clock(seconds, microseconds)

    def process(self, identity="host:1:a"):
        heartbeat.beat(
            self.store, self.connection, identity, 60, stopping=False, record={"busy": 0}, work={}, dead_limits={}
        )
        return InFlight(self.store, self.connection, identity, 1)

    def fetch(self, flight, count, is_suspect=False):
        results = flight.fetch_and_ack(
            [], [], [(Lane.named(self.store.keys, b"s0:default" if is_suspect else b"0:default"), count)], count
        )
        return results and results[0]

    def recover(self, reason="died"):
        return heartbeat.recover(self.store, self.connection, "host:1:a", reason)

    def promote(self):
        return schedule.promote(self.store, self.connection)[1]


@pytest.fixture
def rig(app, db):
    return Rig(app, db)


@given(seconds=st.integers(10**9, 5 * 10**9), microseconds=st.integers(0, 999_999))
@example(seconds=1_835_481_599, microseconds=999_999)  # the last moment of 29 February 2028
@example(seconds=4_107_542_400, microseconds=5)  # 1 March 2100, which follows the 28th
def test_stamps_and_daily_counters_follow_rediss_clock(rig, db, seconds, microseconds):
    rig.reset(seconds, microseconds)
    rig.app.push("job")
    fetched = rig.fetch(flight := rig.process(), 1)
    flight.fetch_and_ack(fetched.inflight_ids, [])
    assert json.loads(fetched.jobs[0])["enqueued_at"] == seconds * 1000 + microseconds // 1000
    day = f"robin:stat:processed:{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"
    assert (db.get(day), db.ttl(day) > 0) == (b"1", True)


def test_a_job_scheduled_a_week_ahead_moves_once_and_not_a_moment_early(rig, db):
    rig.app.push("job", wait=WEEK)
    assert rig.promote() == WEEK
    rig.set_clock(1_800_000_000 + WEEK - 1, 999_990)
    assert (rig.promote() > 0, db.queued()) == (True, [])
    rig.set_clock(1_800_000_000 + WEEK)
    assert (rig.promote(), rig.promote(), len(db.queued())) == (None, None, 1)


KEYS = st.sampled_from(["enqueued_at", "recovered_at", "}", '"enqueued_at":1'])
VALUES = st.recursive(st.integers() | KEYS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=5)


@given(args=st.lists(VALUES, max_size=3), stamped=st.booleans(), order=st.randoms(), spaced=st.booleans())
def test_splicing_a_stamp_into_any_job_changes_nothing_else(rig, db, args, stamped, order, spaced):
    rig.reset()
    items = [("class", "job"), ("args", args), ("jid", "j"), *([("enqueued_at", 1.5)] if stamped else [])]
    order.shuffle(items)
    db.zadd("robin:schedule", {json.dumps(dict(items), separators=None if spaced else (",", ":")): 0})
    rig.promote()
    for _ in range(2):
        rig.fetch(rig.process(), 1)
        rig.recover()
    job = json.loads(db.lindex("robin:lane:s0:default", 0))
    assert job.pop("enqueued_at") in ((1.5, 1_800_000_000_000) if stamped else (1_800_000_000_000,))
    assert job == {"class": "job", "args": args, "jid": "j", "recovered_at": 1_800_000_000_000}


LOOKALIKES = st.sampled_from(
    ["queue", 'queue":"other', ',"queue":"other","jid":', 'created_at":1800000000000}', "priority", "\\", "é", "{", "a"]
)


@given(
    args=st.lists(st.recursive(LOOKALIKES, lambda inner: st.lists(inner, max_size=2), max_leaves=3), max_size=2),
    kwargs=st.just({}) | st.dictionaries(LOOKALIKES, LOOKALIKES, max_size=1),
    queue=st.sampled_from(["default", "queue", "créé", "a.b-c"]),
    priority=st.sampled_from([0, 0, 0, 5]),
    failed=st.none() | LOOKALIKES,
)
def test_a_due_job_moves_the_same_whether_or_not_it_needs_decoding(rig, db, args, kwargs, queue, priority, failed):
    rig.reset()
    rig.app.push("job", args, kwargs, queue=queue, priority=priority, wait=1)
    job = db.zpopmin("robin:schedule")[0][0]
    if failed:
        job = orjson.dumps(json.loads(job) | {"enqueued_at": 1, "error_message": failed})
    rig.set_clock(1_800_000_060)
    db.zadd("robin:retry", {job: 0, b" " + job: 1})  # no job that starts with a space is read as plain
    rig.promote()
    second, first = db.lrange(f"robin:lane:5:{queue}" if priority else f"robin:queue:{queue}", 0, -1)
    assert b" " + first == second
    assert json.loads(first) == json.loads(job) | {"enqueued_at": 1_800_000_060_000}


def test_repeating_a_move_changes_nothing(rig, db):
    for number in range(4):
        rig.app.push("job", [number])
    inflight_ids = rig.fetch(flight := rig.process(), 4).inflight_ids
    moves = [
        Transition(inflight_ids[1], "retry", 5, b"1"),
        Transition(inflight_ids[2], "dead", job=b"2"),
        Transition(inflight_ids[3], "back"),
    ]
    for _ in range(2):
        flight.fetch_and_ack(inflight_ids[:1], moves)
        assert (db.members("retry"), db.members("dead"), len(db.queued())) == ([1], [2], 1)
        assert (db.total("processed"), db.total("failed"), db.in_flight()) == (3, 2, [])


def test_ten_thousand_jobs_in_flight_are_recovered_in_order_and_their_process_fetches_no_more(rig, db):
    rig.app.job(name="job")(lambda n: None).perform_bulk([n] for n in range(10_010))
    flight = rig.process()
    for _ in range(2):
        rig.fetch(flight, 5000)
    assert rig.recover("expired") == (0, 0)  # its heartbeat is still there
    assert rig.recover() == (10_000, 0)
    assert [job["args"][0] for job in db.queued()] == list(range(10_010))
    assert rig.fetch(flight, 1) is None


def test_a_job_is_a_suspect_from_its_second_recovery_and_dies_after_the_third(rig, db):
    rig.app.push("job")
    results = []
    for is_suspect in (False, False, True, True):
        assert rig.app.stats().queues == {"default": 1}
        assert rig.fetch(rig.process(), 1, is_suspect).jobs
        suspects.mark_alone(rig.store, rig.connection, "host:1:a", is_suspect)
        results.append(rig.recover())
    assert results == [(1, 0), (1, 0), (1, 0), (0, 1)]
    assert (len(db.members("dead")), db.exists("robin:recoveries")) == (1, 0)


def test_a_job_that_had_not_started_goes_back_unchanged_and_with_no_strike(rig, db):
    started, _ = rig.app.push("started"), rig.app.push("unstarted")
    fetched = rig.fetch(rig.process(), 2)
    heartbeat.recover(rig.store, rig.connection, "host:1:a", "died", unstarted=[slot_of(fetched.inflight_ids[1])])
    assert db.hgetall("robin:recoveries") == {started.jid.encode(): b"1"}
    assert fetched.jobs[1] in db.lrange("robin:queue:default", 0, -1)


def test_extending_a_heartbeat_holds_off_recovery_and_never_undoes_it(rig, db):
    rig.process()
    heartbeat.extend_heartbeat(rig.store, rig.connection, "host:1:a", 600)
    assert db.ttl("robin:host:1:a") > 500
    db.delete("robin:host:1:a")
    heartbeat.extend_heartbeat(rig.store, rig.connection, "host:1:a", 600)
    assert (heartbeat.find_dead_processes(rig.store, rig.connection), rig.app.processes) == (([], [], False), [])
    rig.recover()
    heartbeat.extend_heartbeat(rig.store, rig.connection, "host:1:a", 600)
    assert not db.exists("robin:host:1:a")


def test_a_move_that_cannot_finish_moves_nothing(rig, db):
    rig.app.push("job")
    [inflight_id] = rig.fetch(flight := rig.process(), 1).inflight_ids
    db.set("robin:retry", "text")
    with pytest.raises(robin.RedisRefused, match='"robin:retry" holds a string'):
        flight.fetch_and_ack([], [Transition(inflight_id, "retry", 5, b"{}")])
    assert len(db.in_flight()) == 1


def test_a_lease_passes_on_only_when_its_deadline_has(rig):
    def acquire(identity):
        result = leader.acquire_lease(rig.store, rig.connection, identity, 15)
        return result.held, result.term

    assert [acquire("a"), acquire("b"), acquire("a")] == [(True, 1), (False, 1), (True, 1)]
    leader.resign(rig.store, rig.connection, "b")
    assert acquire("b") == (False, 1)
    rig.set_clock(1_800_000_015)
    assert [acquire("b"), acquire("a")] == [(True, 2), (False, 2)]
