"""Finding the job that kills its process, with no harm to the others."""

import json
import threading
import time

import pytest

import robin
from robin.store import heartbeat
from robin.worker.execute import executor
from robin.worker.fetch import suspect_policy
from tests.support.jobs import gated, recording
from tests.support.waiting import stays, until

CRASHES = """
    import asyncio

    @app.job(name="crash")
    def crash(value):
        time.sleep(0.02)
        os._exit(1)

    @app.job(name="doze")
    async def doze(value, seconds):
        mark("start", value)
        await asyncio.sleep(seconds)
        mark("end", value)
"""


def make_suspect(db, name, value, tag="s0", queue="default"):
    job = json.dumps({"class": name, "args": [value], "jid": value, "queue": queue})
    with db.pipeline() as at_once:  # or a new leader's sweep may find the lane empty, and forget it
        at_once.sadd("robin:queues", queue).zadd("robin:lanes", {f"{queue} {tag}": 0})
        at_once.lpush(f"robin:lane:{tag}:{queue}", job).execute()


def is_marked_alone(db):
    return bool(db.keys("robin:alone:*"))


@pytest.mark.usefixtures("without_coverage")
@pytest.mark.parametrize("max_recoveries", [0, 3])
def test_of_two_guilty_jobs_among_many_in_two_capsules_only_they_die(project, db, max_recoveries):
    capsules = {"second": {"queues": ["second"], "concurrency": 3}}
    project.write(CRASHES, max_recoveries=max_recoveries, capsules=capsules)
    for number in range(24):
        queue = "second" if number % 3 else "default"
        if number in (5, 6):
            project.push("crash", number, queue=queue)
        else:
            project.push("doze" if number % 2 else "nap", number, 0.1, queue=queue)
    project.start("swarm", "-n", 2)
    for left in (12, 0):
        until(lambda left=left: len(set(project.values("end"))) + len(db.members("dead")) >= 24 - left)
    assert sorted(job["args"][0] for job in db.members("dead")) == [5, 6]


@pytest.fixture
def poisoned(app, db):
    """The dead entry of a job that failed once, and then crashed its process while it ran alone."""
    store = app._store()
    job = {"class": "crash", "args": [2**60], "jid": "j", "error_class": "KeyError", "error_message": "Earlier."}
    db.hset("robin:inflight:gone", "1.100:s0:default", json.dumps(job))
    db.hset("robin:recoveries", "j", 9)
    db.set("robin:alone:gone", 1)
    heartbeat.recover(store, store.connect(), "gone", "died")
    [entry] = app.dead
    return entry


def test_a_poison_job_shows_that_as_its_error(app, poisoned):
    assert (poisoned.error_class, poisoned.error_message) == ("robin.PoisonJob", "Its process died under it too often.")
    assert [entry.args for entry in app.dead.filter(error_class=robin.PoisonJob)] == [[2**60]]


def test_a_poison_job_that_is_revived_and_dies_another_way_is_not_shown_as_poison(app, poisoned):
    poisoned.add_to_queue()
    time.sleep(0.005)
    [queued] = app.queues["default"]
    queued.kill()
    assert [entry.error_class for entry in app.dead] == ["KeyError"]


def test_suspects_run_together_up_to_their_groups_size_and_the_rest_can_be_seen(app, db, serve):
    job, started, gate = gated(app)
    for number in range(6):
        make_suspect(db, job.name, f"suspect {number}", tag="sss0")
    serve(app, concurrency=10)
    until(lambda: len(started) == 4)
    stays(lambda: len(started) == 4, 0.2)
    assert [entry.args for entry in app.queues["default"]] == [["suspect 4"], ["suspect 5"]]
    assert app.stats().queues == {"default": 2}
    gate.set()
    until(lambda: db.total("processed") == 6)


@pytest.mark.parametrize("attempt", range(4))  # which capsule first sees the empty process is a race
def test_a_suspect_runs_alone_once_every_capsule_is_empty(app, db, serve, attempt):
    neighbour_may_end, (job, started, gate), ran = threading.Event(), gated(app), []
    # It looks as it runs. Afterwards the process is empty, and may mark itself again to look for another suspect.
    later = app.job(name="later", queue="second")(lambda: ran.append(is_marked_alone(db)))
    app.job(name="neighbour", queue="second")(lambda: neighbour_may_end.wait(30)).perform_async()
    server = serve(app, capsules={"second": {"queues": ["second"], "concurrency": 2}})
    until(lambda: server.busy)
    make_suspect(db, job.name, "suspect")
    until(lambda: db.keys("robin:waiter:*"))
    later.perform_async()
    stays(lambda: not (started or ran), 0.2)
    neighbour_may_end.set()
    until(lambda: started)
    stays(lambda: is_marked_alone(db) and not ran, 0.2)
    gate.set()
    assert until(lambda: ran) == [False]


def test_a_long_neighbour_neither_idles_the_process_nor_starves_the_suspect(app, db, serve, monkeypatch):
    monkeypatch.setattr(suspect_policy, "FIRST_TIME_LIMIT", 0.3)
    (job, started, gate), (record, ran) = gated(app), recording(app)
    job.perform_async("long")
    serve(app)
    until(lambda: started)
    make_suspect(db, record.name, "suspect")
    until(lambda: db.keys("robin:waiter:*"))
    record.perform_async("ordinary")
    until(lambda: sorted(ran) == ["ordinary", "suspect"])
    gate.set()


def test_only_one_process_stops_taking_jobs_for_a_suspect(app, db, serve):
    (job, started, gate), (record, ran) = gated(app), recording(app)
    job.perform_async("long")
    serve(app)
    until(lambda: started)
    db.set("robin:waiter:s0:default", "another:1:a")
    make_suspect(db, record.name, "suspect")
    for number in range(3):
        record.perform_async(number)
        until(lambda number=number: number in ran, within=suspect_policy.FIRST_TIME_LIMIT / 2)
    assert ran == [0, 1, 2]
    gate.set()


@pytest.mark.parametrize("reason", ["died", "over_memory_limit"])
def test_a_long_suspect_lets_others_in_and_is_then_not_blamed_for_them(app, db, serve, monkeypatch, reason):
    monkeypatch.setattr(suspect_policy, "FIRST_TIME_LIMIT", 0.2)
    (job, started, gate), (record, _) = gated(app), recording(app)
    make_suspect(db, job.name, "suspect")
    db.hset("robin:recoveries", "suspect", 9)
    server = serve(app)
    until(lambda: started)
    record.perform_async("leaks")
    until(lambda: db.total("processed") == 1)
    server.quiet()
    assert heartbeat.recover(app._store(), app._store().connect(), server.state.identity, reason) == (1, 0)
    assert db.llen("robin:lane:s00:default") == 1
    gate.set()


def test_a_job_on_which_robins_own_code_always_fails_ends_in_the_dead_set(app, db, serve, monkeypatch, caplog):
    def out_of_memory(raw):
        raise MemoryError

    faults = []
    app.on_error(lambda error, context: faults.append(context["source"]))
    monkeypatch.setattr(executor, "decode_to_run", out_of_memory)
    monkeypatch.setattr("robin.worker.execute.outcomes._DELAY_AFTER_OWN_FAULT", 0.0)
    handle = app.push("job", [{"fault_count": 3}])
    serve(app)
    [dead] = until(lambda: db.members("dead"))
    assert (dead["jid"], dead["args"], faults) == (handle.jid, [{"fault_count": 3}], ["robin"] * 26)
    caplog.clear()
