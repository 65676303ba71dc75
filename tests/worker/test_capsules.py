import os
import re
import signal
import threading
from collections import Counter

import pytest

import robin
from tests.support.jobs import fill, gated, recording
from tests.support.waiting import stays, until


def placed(app):
    ran = []

    @app.job(name="where", logging=False)
    def where(value):
        ran.append((value, robin.current_job().capsule.name))

    return where, ran


def test_a_capsule_has_its_own_threads_and_the_default_leaves_its_queues_alone(app, serve):
    job, started, gate = gated(app)
    app.capsule("serial", concurrency=1, queues=["ledger"])
    fill(job, "ledger", 3)
    fill(job, "other", 3)
    serve(app, concurrency=5)
    until(lambda: len(started) == 4)
    stays(lambda: Counter(started) == {"ledger": 1, "other": 3}, 0.1)
    gate.set()


def test_the_most_exact_claim_on_a_job_wins(app, serve):
    where, ran = placed(app)
    app.capsule("tenants", queues=["imports.*"])
    app.capsule("large", queues=["imports.acme"])
    app.capsule("urgent", queues=["mail"], min_priority=50)
    for queue in ("imports.acme", "imports.small", "importsX", "mail"):
        fill(where, queue, 50)
    where.set(queue="mail", priority=50).perform_bulk([["urgent mail"]] * 50)
    serve(app)
    until(lambda: len(ran) == 250)
    assert set(ran) == {
        ("imports.acme", "large"),
        ("imports.small", "tenants"),
        ("importsX", "default"),
        ("mail", "default"),
        ("urgent mail", "urgent"),
    }


def test_flags_choose_a_capsule_from_the_file_and_leave_queues_out(project, db):
    project.file("config/robin.yml", "capsules:\n  serial:\n    Concurrency: 1\n    queues: [ledger]\n")
    project.write("app.capsule('serial', concurrency=9, queues=['overridden'])")
    for queue in ("ledger", "default", "slow.video"):
        project.push("note", queue, queue=queue)
    assert "of 10 busy" in project.run("--capsule", "default", "--exclude-queue", "slow.*").title
    until(lambda: db.total("processed"))
    stays(lambda: project.values("note") == ["default"], 0.2)
    assert "of 1 busy" in project.run("--capsule", "serial").title
    project.await_marks("note", 2)
    assert project.client.stats().unworked == ["slow.video"]


def test_one_tenants_backlog_does_not_delay_the_others(app, serve):
    record, ran = recording(app)
    fill(record, "imports.large", 5000)
    for tenant in range(20):
        fill(record, f"imports.{tenant}", 5)
    serve(app, concurrency=1, queues=["imports.*"])
    until(lambda: len(ran) == 5100)
    assert set(ran[200:]) == {"imports.large"}


def test_a_patterns_queues_share_one_weight(app, serve):
    record, ran = recording(app)
    for queue in ("t.1", "t.2", "t.3", "own"):
        fill(record, queue, 3000)
    serve(app, concurrency=1, queues="t.*,3,own,3")
    until(lambda: len(ran) >= 3000)
    assert Counter(ran[:3000]) == pytest.approx({"own": 1500, "t.1": 500, "t.2": 500, "t.3": 500}, rel=0.05)


def test_only_a_star_is_special_in_a_pattern(app, serve):
    record, ran = recording(app)
    for queue in ("a[1]?.x", "a1b.x"):
        fill(record, queue, 1)
    serve(app, queues=["a[1]?.*"])
    until(lambda: ran)
    stays(lambda: ran == ["a[1]?.x"], 0.1)


def test_empty_queues_are_forgotten_and_a_push_brings_one_back(app, db, serve):
    record, ran = recording(app)
    for tenant in range(1200):
        fill(record, f"t.{tenant}", 1, priority=tenant % 2)
    fill(record, "waiting", 1, priority=3)
    serve(app, queues=["t.*"], sweep_interval=0.1, fetch_timeout=600)
    until(lambda: len(ran) == 1200 and list(app.queues) == ["waiting"])
    assert db.zrange("robin:lanes", 0, -1) == [b"waiting 3"]
    fill(record, "t.1", 1, priority=1)
    until(lambda: len(ran) == 1201)


def test_a_paused_queue_gives_no_job_of_any_priority_until_it_is_resumed(app, serve):
    record, ran = recording(app)
    serve(app, fetch_timeout=600)
    queue = app.queues["mail"]
    queue.pause()
    for priority in (0, 5):
        fill(record, "mail", 2, priority=priority)
    fill(record, "default", 1)
    until(lambda: ran)
    stays(lambda: ran == ["default"], 0.1)
    assert (queue.paused, queue.size, app.stats().paused) == (True, 4, ["mail"])
    queue.resume()
    until(lambda: len(ran) == 5)


def test_a_range_grows_with_the_backlog_and_shrinks_when_idle(app, serve):
    job, started, gate = gated(app)
    server = serve(app, concurrency="2-6", shrink_after=0.1, fetch_timeout=0.05)
    assert len(server.runners()) == 2
    fill(job, "default", 20)
    until(lambda: len(started) == 6)
    stays(lambda: len(started) == len(server.runners()) == 6, 0.3)
    gate.set()
    until(lambda: len(started) == 20 and len(server.runners()) == 2)
    stays(lambda: len(server.runners()) == 2, 0.3)


def test_a_remote_resize_grows_at_once_and_shrinks_without_interrupting(app, db, serve):
    job, started, gate = gated(app)
    events = []
    app.on_event(lambda name, data: name == "workers.resized" and events.append(data))
    app.capsule("slow", concurrency=2, queues=["slow"])
    fill(job, "slow", 30)
    server = serve(app, concurrency=1, heartbeat_interval=30)
    [process] = app.processes
    assert process.resize(8, capsule="slow")
    until(lambda: len(started) == 8 and app.processes[0].capsules == {"default": 1, "slow": 8})
    process.resize(1, capsule="slow")
    until(lambda: len(events) == 2)
    assert server.busy == 8
    gate.set()
    until(lambda: db.total("processed") == 30 and len(server.runners()) == 2)
    assert (db.total("failed"), events[1]) == (0, {"capsule": "slow", "concurrency": 1})


def test_a_resize_that_cannot_be_done_is_refused_with_the_reason(app, db, serve, caplog):
    server = serve(app, concurrency=2, pool_size=5)
    [process] = app.processes
    for wrong, message in (((0,), "from 1 to 1,000"), ((1001,), "from 1 to 1,000"), ((2, "defualt"), '"default"')):
        with pytest.raises(robin.ConfigError, match=message):
            process.resize(*wrong)
    process.resize(4)
    db.lpush(f"robin:{process.identity}-signals", b"DANCE \xff")
    process.quiet()
    process.resize(3)
    until(lambda: "This process is quiet" in caplog.text)
    assert "4 workers need 6" in caplog.text
    assert 'unknown remote command "DANCE' in caplog.text
    until(lambda: app.processes[0].state == "quiet")
    server.stop()
    assert not process.stop()
    assert not db.keys("*-signals")


def test_a_remote_stop_ends_a_single_process(project):
    process = project.run()
    project.client.processes[0].stop()
    assert process.wait() == 0


def test_a_child_that_is_stopped_remotely_stays_away_until_a_roll_and_the_last_ends_the_swarm(project):
    swarm = project.swarm(2)
    swarm.children(2)
    project.client.processes[0].stop()
    swarm.await_log("was stopped remotely. It stays away until the next rolling restart")
    swarm.children(1)
    stays(lambda: len(swarm.children()) == 1, 0.5)
    swarm.roll()
    swarm.children(2)
    for process in project.client.processes:
        process.stop()
    assert swarm.wait() == 0


def test_a_child_that_is_sent_term_is_replaced(project):
    swarm = project.swarm(1)
    [child] = swarm.children(1)
    os.kill(child, signal.SIGTERM)
    until(lambda: swarm.children() - {child})


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (
            lambda app: app.capsule("a", concurrency="10-5"),
            'concurrency of capsule "a" must be a range from fewer to more',
        ),
        (lambda app: app.capsule("a", concurrency="0-5"), "within 1 to 1,000"),
        (lambda app: app.capsule("a", concurrency="5-"), 'such as "5-10"'),
        (lambda app: app.capsule("a", concurrency=-1), "a whole number from 1 to 1,000"),
        (lambda app: app.capsule("two words"), "A capsule's name must be"),
        (lambda app: app.capsule("a", queue=["b"]), 'Did you mean "queues"'),
        (lambda app: app.capsule("a", queues={"b": 0}), 'The weight of queue "b"'),
        (lambda app: app.embed(only_capsules="defalt"), 'Unknown capsule "defalt". Did you mean "default"?'),
        (lambda app: app.embed(min_priority=5, max_priority=1), "min_priority (5) is above max_priority (1)"),
        (lambda app: app.embed(url="redis://other"), "Give it to Robin()"),
        (lambda app: app.push("a", priority=101), "priority must be a whole number from -100 to 100"),
        (lambda app: app.push("a", queue="imports.*"), "no *, comma or whitespace"),
    ],
)
def test_a_wrong_range_priority_weight_or_name_is_refused(wrong, message):
    with pytest.raises(robin.ConfigError, match=re.escape(message)):
        wrong(robin.Robin())


def test_an_embedded_server_works_and_leaves_the_hosts_signals_and_settings_alone(app, db):
    job, started, gate = gated(app)
    hooks = []
    app.configure_server(lambda config: setattr(config, "tag", "embedded"))
    for event in ("startup", "shutdown"):
        app.on(event)(lambda event=event: hooks.append(event))
    handlers, threads = [signal.getsignal(number) for number in signal.valid_signals()], set(threading.enumerate())
    fill(job, "default", 3)
    with app.embed(concurrency=2, queues=["default"]):
        until(lambda: len(started) == 2)
        assert handlers == [signal.getsignal(number) for number in signal.valid_signals()]
        assert (app.processes[0].tag, app.config.tag, app.config.concurrency) == ("embedded", None, 10)
        gate.set()
        until(lambda: len(started) == 3)
    assert (hooks, app.processes, db.total("processed")) == (["startup", "shutdown"], [], 3)
    until(lambda: set(threading.enumerate()) <= threads)


def test_an_embedded_server_can_start_again_and_obeys_a_remote_stop(app):
    record, ran = recording(app)
    server = app.embed()
    server.start().stop()
    server.start()
    with pytest.raises(robin.ConfigError, match="already running"):
        server.start()
    record.perform_async(1)
    until(lambda: ran)
    app.processes[0].stop()
    until(lambda: not app.processes)
    server.stop()


def test_an_embedded_server_finishes_its_job_when_the_host_exits(project, db):
    project.push("nap", 1, 0.3)
    script = "from jobs import *\napp.embed().start()\nwhile not os.path.getsize('marks'): time.sleep(0.01)"
    assert project.python("-c", script).status == 0
    assert (project.values("end"), db.total("processed"), db.exists("robin:processes")) == ([1], 1, 0)
