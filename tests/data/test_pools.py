"""`app.pools`, from made-up heartbeats. `tests/supervisor/test_pools.py` has real swarms."""

import json
import time
from dataclasses import asdict, replace

import pytest
from werkzeug.test import Client

import robin
from robin.model.pool_messages import PoolStatus
from robin.model.queues import Selection, WeightedQueue
from robin.web import Dashboard, allow_all

VIDEO = PoolStatus("video", 0, 0, 0, 4, False, 5.0, True, None, 0.0)


def beat(db, pid, pools, changed_at=1.0, **info):
    info = {"hostname": "a", "pid": pid, "swarm": 7, "pools": pools, "pools_changed_at": changed_at, **info}
    db.sadd("robin:processes", f"a:{pid}:x")
    db.hset(f"robin:a:{pid}:x", mapping={"info": json.dumps(info), "beat": time.time()})


def test_each_swarm_has_its_own_pools_as_its_best_informed_child_saw_them(app, db):
    beat(db, 8, [asdict(VIDEO)], service=True)
    beat(db, 9, [asdict(replace(VIDEO, count=1))], changed_at=2.0, pool="video")
    beat(db, 21, [asdict(VIDEO)], swarm=20, service=True)
    found = [(pool.swarm, pool.count, [child.pid for child in pool.processes]) for pool in app.pools]
    assert found == [(7, 1, [9]), (20, 0, [])]


@pytest.mark.parametrize("odd", [None, 3, "video", [None], [{"name": "video"}], [{**asdict(VIDEO), "count": "4"}]])
def test_an_odd_record_breaks_no_listing(app, db, odd):
    beat(db, 8, odd, changed_at=odd, pool=odd, standby=odd)
    assert (app.pools, app.stats().unworked) == ([], [])
    assert Client(Dashboard(app, authorize=allow_all)).get("/api/busy").json["data"]["pools"] == []


@pytest.mark.parametrize(("state", "unworked"), [("running", ["mail"]), ("quiet", ["mail", "video"])])
def test_the_queue_of_a_pool_at_zero_counts_as_worked(app, db, state, unworked):
    beat(db, 8, [asdict(VIDEO)], state=state, standby=[asdict(Selection((WeightedQueue("video"),)))])
    for queue in ("mail", "video"):
        app.push("any", queue=queue)
    assert sorted(app.stats().unworked) == unworked


def test_scaling_says_so_if_the_swarm_does_not_confirm_and_sends_nothing_that_is_invalid(app, db):
    beat(db, 8, [asdict(VIDEO)])
    (pool,) = app.pools
    with pytest.raises(robin.ConfigError, match="a range from fewer to more"):
        pool.scale("4-2")
    assert pool.scale(1.5, timeout=0.06) is False
    assert [command.split()[2:] for command in db.lrange("robin:a:8:x-signals", 0, -1)] == [[b"1.5", b"video"]]
