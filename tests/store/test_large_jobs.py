"""No script handles many large jobs at once, and none handles a job more often at a higher concurrency."""

import orjson
import pytest

from robin.store import heartbeat
from robin.store.inflight import InFlight, find_inflight
from robin.store.lanes import Lane, lane_name
from robin.store.transitions import Transition

MIB = 2**20


def job(number, size=4 * MIB):
    return orjson.dumps({"class": "job", "args": ["x" * size], "queue": "default", "jid": f"jid{number}"})


def calls(db, command):
    return db.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


@pytest.fixture
def store(app):
    return app._store()


@pytest.fixture
def connection(store):
    made = store.connect()
    yield made
    made.close()


@pytest.fixture
def inflight(store, connection, db):
    db.hset("robin:holders", "worker", "working")
    return InFlight(store, connection, "worker", 0)


def fetch_all(store, inflight, queues=("default",)):
    """Fetch as a process with 50 idle workers does, and return the in-flight ids."""
    plan, ids = [(Lane.named(store.keys, lane_name(queue)), 50) for queue in queues], []
    while more := [each for result in inflight.fetch_and_ack((), (), plan, 50) for each in result.inflight_ids]:
        ids += more
    return ids


@pytest.mark.parametrize("earlier", ["nothing", "small jobs that ran out", "small jobs on another queue"])
def test_no_large_job_is_popped_and_pushed_back(store, inflight, db, earlier):
    if earlier != "nothing":
        db.lpush("robin:queue:default", *(job(number, 1) for number in range(220)))
    if earlier == "small jobs that ran out":
        fetch_all(store, inflight)
    queue = "large" if earlier == "small jobs on another queue" else "default"
    db.lpush(f"robin:queue:{queue}", *map(job, range(4)))
    db.config_resetstat()
    fetch_all(store, inflight, ("default", "large"))
    assert (db.llen(f"robin:queue:{queue}"), calls(db, "rpush")) == (0, 0)


@pytest.mark.parametrize("is_screened", [False, True])
def test_a_fetch_that_pops_too_much_loses_nothing_if_the_set_of_queues_is_damaged(store, inflight, db, is_screened):
    db.lpush("robin:queue:default", job(0, 1), job(1), job(2, 1), job(3, 1))
    db.set(store.keys.queues, "not a set")
    if is_screened:
        db.set(store.keys.screened, 1)
    [result] = inflight.fetch_and_ack((), (), [(Lane.named(store.keys, lane_name("default")), 50)], 50)
    assert [orjson.loads(each)["jid"] for each in result.jobs] == ["jid0", "jid1"]
    assert [each["jid"] for each in db.queued()] == ["jid2", "jid3"]


def test_small_jobs_are_soon_popped_all_at_once(store, inflight, db):
    db.lpush("robin:queue:default", *(job(number, 1) for number in range(1000)))
    db.config_resetstat()
    assert len(fetch_all(store, inflight)) == 1000
    assert calls(db, "rpop") <= 1000 / 50 + 6


def test_large_jobs_go_back_one_to_a_script_and_in_order(store, inflight, db):
    db.lpush("robin:queue:default", *map(job, range(4)))
    ids = fetch_all(store, inflight)
    db.config_resetstat()
    inflight.fetch_and_ack((), [Transition(each, "back") for each in ids])
    assert (calls(db, "rpush"), [each["jid"] for each in db.queued()]) == (4, ["jid0", "jid1", "jid2", "jid3"])


def test_large_jobs_in_flight_are_searched_one_to_a_script(store, inflight, db):
    db.lpush("robin:queue:default", *map(job, range(4)))
    ids = fetch_all(store, inflight)
    db.config_resetstat()
    assert [each.inflight_id for each in find_inflight(store, b"jid2")] == [ids[2]]
    assert calls(db, "evalsha") == 4


def test_large_jobs_are_promoted_one_to_a_script(store, db):
    db.zadd("robin:schedule", {job(number): 1 for number in range(3)})
    store.run("promote")
    assert (db.llen("robin:queue:default"), db.zcard("robin:schedule")) == (1, 2)


def test_notices_of_large_jobs_are_taken_one_at_a_time(store, connection, db):
    db.lpush("robin:recovered", *(b"0 gone " + job(number) for number in range(3)))
    assert len(heartbeat.find_dead_processes(store, connection).notices) == 1
