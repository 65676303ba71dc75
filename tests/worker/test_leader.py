import json
import os
import signal
import time
from datetime import UTC, datetime, timedelta

import robin
from tests.support.jobs import gated
from tests.support.waiting import stays, until

QUICK = {"heartbeat_interval": 0.1, "heartbeat_ttl": 1, "leader_ttl": 1}


def leaders(servers):
    return [server for server in servers if server.status()["leader"]]


def test_one_process_leads_and_a_successor_follows_at_once_with_the_next_term(redis_server, serve):
    terms, servers = [], []
    for _ in range(3):
        app = robin.Robin(redis_server.url)
        app.on_event(lambda name, data: name == "leader.elected" and terms.append(data["term"]))
        servers.append(serve(app, leader_ttl=600))
    [first] = until(lambda: leaders(servers))
    stays(lambda: leaders(servers) == [first], 0.2)
    first.stop()
    until(lambda: len(terms) == 2)
    assert terms == [1, 2]
    assert len(leaders(servers)) == 1


def test_a_leader_keeps_its_lease_and_its_hook_runs_once(app, db, serve):
    elected = []
    app.on("leader")(lambda: elected.append(1))
    serve(app, leader_ttl=0.6)
    until(lambda: elected)
    stays(lambda: db.hget("robin:leader", "term") == b"1" and elected == [1], 1.3)


def test_a_process_that_is_no_candidate_never_leads(app, db, serve):
    app.push("any", wait=0.01)
    serve(app, leader_candidate=False)
    stays(lambda: not db.exists("robin:leader") and db.zcard("robin:schedule") == 1, 0.3)


def test_a_scheduled_job_is_never_early_and_does_not_wait_for_a_poll(app, serve):
    lateness = []
    check = app.job(name="check")(lambda due: lateness.append(time.time() - due))
    serve(app, poll_interval=600)
    check.perform_in(3600, 0)
    for count, wait in enumerate([0.05, 0.001, 0.2, 0.05], 1):
        due = datetime.now(UTC) + timedelta(seconds=wait)
        check.perform_at(due, due.timestamp())
        until(lambda count=count: len(lateness) == count)
    assert min(lateness) >= 0


def test_many_due_jobs_reach_their_own_queues_once_and_in_order(app, db, serve):
    jobs = {json.dumps({"class": "j", "args": [n], "queue": "ab"[n % 2]}): n for n in range(9000)}
    db.zadd("robin:schedule", jobs)
    serve(app, queues=["other"])
    until(lambda: not db.exists("robin:schedule"))
    assert [job["args"][0] for job in db.queued("b")] == list(range(1, 9000, 2))
    assert all("enqueued_at" in job for job in db.queued("a"))


def test_a_due_entry_that_is_not_a_job_dies_and_blocks_nothing(app, db, serve):
    db.set("robin:queue:broken", "text")
    bad = {b"junk": 1, b'{"class":"j","queue":5}': 2, b'{"class":"j","queue":"broken"}': 3}
    db.zadd("robin:retry", {**bad, b'{"class":"j","queue":"fine"}': 4})
    serve(app, queues=["other"])
    until(lambda: db.queued("fine"))
    assert set(db.zrange("robin:dead", 0, -1)) == set(bad)


def test_the_leader_puts_a_dead_processs_jobs_at_the_front_and_tells_the_handlers(project, db):
    project.write("app.on_recovery(lambda job, poison: mark('recovered', [job['args'], poison]))", **QUICK)
    project.push_each("gated", range(5))
    doomed = project.run("-c", 3)
    project.await_marks("start", 3)
    until(lambda: len(db.in_flight()) == 3)  # a fourth may have been fetched ahead, and is soon given back
    doomed.signal(signal.SIGKILL)
    project.run("-q", "other")
    project.await_marks("recovered", 3)
    assert [job["args"][0] for job in db.queued()] == [0, 1, 2, 3, 4]
    assert sorted(project.values("recovered")) == [[[n], False] for n in range(3)]
    assert db.scard("robin:processes") == db.hlen("robin:holders") == 1


def test_a_process_that_was_taken_for_dead_changes_nothing_and_then_works_again(project, db):
    project.write("@app.job(name='late')\ndef late():\n    mark('start'); wait_at('main'); 1 / 0", **QUICK)
    project.push("late")
    frozen = project.run("-c", 1, "-q", "default", "-q", "second")
    project.await_marks("start")
    project.run("-q", "other")
    frozen.signal(signal.SIGSTOP)
    until(lambda: db.queued())
    db.rename("robin:queue:default", "robin:queue:parked")
    project.open()
    frozen.signal(signal.SIGCONT)
    project.push("note", queue="second")
    assert project.await_marks("note")[0].pid == frozen.pid
    assert (db.members("retry"), db.total("failed"), len(db.queued("parked"))) == ([], 0, 1)
    frozen.await_log("may run twice")


def test_a_dead_leaders_lease_runs_out(project, db):
    project.write(**QUICK)
    first = project.run()
    first.await_log("Elected leader (term 1)")
    second = project.run()
    os.kill(first.pid, signal.SIGKILL)
    second.await_log("Elected leader (term 2)")


def test_cpu_bound_jobs_on_every_thread_do_not_cost_the_heartbeat_or_the_lease(project, db):
    spin = "@app.job(name='spin')\ndef spin(n):\n    mark('start')\n    while True: pass"
    project.write(spin, heartbeat_interval=0.5, heartbeat_ttl=3, leader_ttl=3)
    project.run().await_log("Elected leader")
    project.push_each("spin", range(10))
    project.await_marks("start", 10)
    [identity] = db.smembers("robin:processes")
    stays(lambda: db.exists(b"robin:" + identity) and float(db.hget("robin:leader", "deadline")) > db.now(), 5)


def test_a_job_that_outlasts_every_heartbeat_lease_and_orphan_check_runs_once(app, db, serve):
    job, started, gate = gated(app)
    job.perform_async()
    serve(app, heartbeat_interval=0.1, heartbeat_ttl=2, leader_ttl=1, orphan_check_interval=0.05, sweep_interval=0.1)
    until(lambda: started)
    stays(lambda: len(started) == len(db.in_flight()) == 1, 2.5)
    gate.set()
    until(lambda: db.total("processed") == 1)
    assert (len(started), db.queued()) == (1, [])
