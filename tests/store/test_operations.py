"""Operations: when they run, in what order, and how they are merged."""

import json
import re
import sys

import pytest

import robin
from robin.app.features import LUA_FOLDERS
from robin.model.operation import Operation
from robin.store import cancellations, heartbeat
from robin.store.inflight import InFlight
from robin.store.lanes import Lane
from robin.store.push import NewJobs, push
from robin.store.scripts import LuaFile, LuaFolder
from robin.store.store import Store
from robin.store.transitions import Transition

HOOKS = """--@include errors
--@include hooks
local function log(name, key, args)
  redis.call('RPUSH', 'log', name .. '/' .. key .. ':' .. table.concat(args, ','))
end
for _, name in ipairs({'a', 'b'}) do operations[name] = {run = function(key, args) log(name, key, args) end} end
operations.count_retries = {run = function() log('retries', '', {redis.call('ZCARD', 'robin:retry')}) end}
operations.reject = {run = function(key) return key end}
operations.refuse = {check = function() raise_error('ArgumentError', 'Refused.') end}
add_hook('job_finished', 'watched', function(fields, _, how) log('finished', fields.jid, {how}) end)
"""


class Worker:
    def __init__(self, app, db):
        extra = LuaFolder("tests.store")
        extra.hooks = LuaFile("hooks.lua", HOOKS)
        self.db, self.store = db, Store(app._store().settings, [*LUA_FOLDERS, extra])
        connection = self.store.connect()
        heartbeat.beat(self.store, connection, "me", 60, stopping=False, record={}, work={}, dead_limits={})
        self.inflight = InFlight(self.store, connection, "me", 1)

    def fetch(self, count, **fields):
        """Push and fetch jobs with the jids "0", "1"..., and return their in-flight ids."""
        jobs = [json.dumps({"class": "job", "args": [], "jid": str(n), **fields}) for n in range(count)]
        self.db.lpush("robin:queue:default", *jobs)
        lane = Lane.named(self.store.keys, b"0:default")
        return self.inflight.fetch_and_ack([], [], [(lane, count)], count)[0].inflight_ids

    def finish(self, *transitions):
        self.inflight.fetch_and_ack([], transitions)

    @property
    def log(self):
        return [line.decode() for line in self.db.lrange("log", 0, -1)]


@pytest.fixture
def worker(app, db):
    return Worker(app, db)


def done(inflight_id, *operations):
    return Transition(inflight_id, "done", operations=operations)


def test_operations_with_the_same_position_name_and_key_are_one_call(worker):
    first, second, third = worker.fetch(3)
    worker.finish(
        done(first, Operation("b", "x", (1,)), Operation("a", "x", (2,))),
        done(second, Operation("b", "x", (3, 4)), Operation("a", "y", ())),
        done(third, Operation("b", "x", (5,))),
    )
    assert worker.log == ["b/x:1,3,4,5", "a/x:2", "a/y:"]


def test_the_operations_of_a_job_that_is_no_longer_in_flight_are_left_out(worker, db):
    ids = worker.fetch(3)
    transitions = [done(each, Operation("a", "", (n,) * (n + 1))) for n, each in enumerate(ids)]
    db.hdel("robin:inflight:me", ids[1])
    for _ in range(2):
        worker.finish(*transitions)
        assert (worker.log, db.total("processed"), db.in_flight()) == (["a/:0,2,2,2"], 2, [])


def test_operations_run_before_the_move(worker, db):
    [inflight_id] = worker.fetch(1)
    worker.finish(Transition(inflight_id, "retry", 5, b"{}", (Operation("count_retries", "", ()),)))
    assert (worker.log, db.zcard("robin:retry")) == (["retries/:0"], 1)


def test_more_operations_than_lua_can_unpack_are_all_run(worker, db):
    ids = worker.fetch(9000)
    worker.finish(*(done(each, Operation("a", "", (n,))) for n, each in enumerate(ids)))
    assert worker.log == ["a/:" + ",".join(map(str, range(9000)))]
    assert (db.total("processed"), db.in_flight()) == (9000, [])


def test_success_runs_no_hooks_with_or_without_operations(worker, db):
    first, second, third = worker.fetch(3, watched=True)
    worker.finish(done(first), done(second, Operation("a", "", ())), Transition(third, "skipped"))
    assert (worker.log, db.total("processed"), db.in_flight()) == (["a/:", "finished/2:skipped"], 3, [])


def test_an_unknown_operation_leaves_its_job_in_flight(worker, db):
    with pytest.raises(robin.RedisRefused, match='the operation "missing"'):
        worker.finish(done(*worker.fetch(1), Operation("missing", "", ())))
    assert len(db.in_flight()) == 1


@pytest.mark.parametrize(
    ("by_jid", "fields", "has_record"), [(True, {}, True), (False, {"keep_result": 5}, True), (False, {}, False)]
)
def test_a_cancelled_job_gets_a_record_only_if_someone_may_ask_for_it(worker, db, by_jid, fields, has_record):
    [inflight_id] = worker.fetch(1, **fields)
    if by_jid:
        cancellations.cancel(worker.store, ["0"])
        db.delete("robin:ending:0")
    worker.finish(Transition(inflight_id, "cancelled"))
    assert db.get("robin:ending:0") == (b'{"status":"cancelled"}' if has_record else None)
    assert (db.ttl("robin:ending:0") > 86_000, db.zcard("robin:cancelled")) == (has_record, 0)


def test_encoding_transitions_calls_no_function_for_each_job(worker):
    def calls_to_finish(count):
        transitions, events = [done(each, Operation("a", "", (1,))) for each in worker.fetch(count)], []
        sys.setprofile(lambda frame, event, _: events.append(event))
        try:
            worker.finish(*transitions)
        finally:
            sys.setprofile(None)
        return events.count("call") + events.count("c_call")

    calls_to_finish(1)  # loads the script
    assert calls_to_finish(200) < calls_to_finish(1) + 20


def test_a_failed_operation_stops_no_move(worker, db, caplog):
    broken, retried, returned, dead = worker.fetch(4)
    db.rpush("robin:unique:aa", "wrong type")
    worker.finish(
        done(broken, Operation("unique.release", "", ("aa", "0"))),
        Transition(retried, "retry", 5, b"{}"),
        Transition(returned, "back"),
        Transition(dead, "dead", 0, b"{}"),
    )
    assert (db.zcard("robin:retry"), len(db.queued()), db.zcard("robin:dead"), db.in_flight()) == (1, 1, 1, [])
    assert re.search(r"WRONGTYPE.* robin/features/unique/lua/include/unique_locks\.lua:\d+", caplog.text), caplog.text


def test_a_failed_operation_is_still_run_for_the_other_jobs_of_its_call(worker, db):
    ids, digests = worker.fetch(3), ("aa", "bb", "cc")
    db.mset({"robin:unique:aa": "9 0 ", "robin:unique:cc": "9 2 "})
    db.rpush("robin:unique:bb", "wrong type")
    worker.finish(*(done(ids[n], Operation("unique.release", "", (digests[n], str(n)))) for n in range(3)))
    assert db.keys("robin:unique:*") == [b"robin:unique:bb"]


def test_a_failed_hook_stops_no_move_and_no_other_hook(worker, db, caplog):
    retried, dead = worker.fetch(2)
    job = b'{"class":"job","args":[],"jid":"1","bid":"b","watched":true}'
    db.set("robin:batch_jobs:b", "wrong type")
    worker.finish(Transition(retried, "retry", 5, job), Transition(dead, "dead", 0, job))
    assert (db.zcard("robin:retry"), db.zcard("robin:dead"), worker.log) == (1, 1, ["finished/1:dead"])
    assert caplog.text.count("WRONGTYPE") == 1


def test_a_failed_hook_does_not_stop_a_recovery(worker, db):
    cancelled, _ = worker.fetch(2)
    db.hset("robin:inflight:me", cancelled, '{"class":"job","args":[],"jid":"0","unique_key":"aa"}')
    db.rpush("robin:unique:aa", "wrong type")
    cancellations.cancel(worker.store, ["0"])
    assert tuple(heartbeat.recover(worker.store, worker.store.connect(), "me", "stopped")) == (1, 0)
    assert (len(db.queued()), db.in_flight()) == (1, [])


def test_a_failed_hook_does_not_stop_a_move_through_the_data_api(app, db):
    db.zadd("robin:schedule", {'{"class":"job","args":[],"jid":"1","queue":"default","unique_key":"aa"}': 1})
    db.rpush("robin:unique:aa", "wrong type")
    [entry] = app.scheduled
    assert (entry.kill(), db.zcard("robin:dead")) == (True, 1)


def test_a_failed_hook_before_a_push_refuses_it(worker, db):
    db.rpush("robin:unique:aa", "wrong type")
    with pytest.raises(robin.RedisRefused, match="another type"):
        worker.store.run(
            "push",
            ["jobs_with_features", "0:default", "", 1, '{"class":"j","jid":"1","unique_key":"aa","unique_for":5'],
        )
    assert db.queued() == []


def test_a_push_returns_what_its_operations_rejected(worker):
    assert push(worker.store, [Operation("a", "x", (1, 2)), Operation("reject", "name", ())]) == {"name": ""}
    assert worker.log == ["a/x:1,2"]


def test_a_push_checks_every_operation_before_it_writes(worker, db):
    jobs = NewJobs(b"0:default", [b'{"class":"job","args":[]'])
    with pytest.raises(robin.ArgumentError, match="Refused"):
        push(worker.store, [jobs, Operation("a", "", ()), Operation("refuse", "", ())])
    assert (db.queued(), worker.log) == ([], [])


@pytest.mark.parametrize(
    ("ahead", "sent", "log"),
    [
        ([0, 1], [0, 1], ["a/:0,1"]),
        ([0, 1], [0, 1, 2], ["a/:0,1", "a/:2"]),
        ([1], [0, 1, 2], ["a/:0,1,2"]),
        ([0, 1], [0], ["a/:0"]),
    ],
)
def test_what_was_encoded_ahead_is_used_only_if_the_round_trip_begins_with_it(worker, ahead, sent, log):
    done = [Transition(each, "done", operations=(Operation("a", "", (n,)),)) for n, each in enumerate(worker.fetch(3))]
    worker.inflight.encode_ahead([done[n] for n in ahead])
    worker.finish(*[done[n] for n in sent])
    assert (worker.log, len(worker.inflight.inflight_ids())) == (log, 3 - len(sent))


def test_jobs_go_back_in_order_even_if_some_were_offered_for_encoding_ahead(worker, db):
    back = [Transition(each, "unstarted") for each in worker.fetch(4)]
    worker.inflight.encode_ahead(back[:2])
    worker.finish(*back)
    assert [job["jid"] for job in db.queued()] == ["0", "1", "2", "3"]
