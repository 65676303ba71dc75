"""Surprises in Redis, Python and the libraries, and faults that other job systems have had."""

import json
import logging
import socket
import tempfile
import threading
import tracemalloc
import weakref
from contextlib import ExitStack, closing

import psutil
import pytest

import robin
from chaos.nodes import Node
from robin.supervisor.systemd import Systemd
from tests.support.jobs import gated, recording
from tests.support.project import title_of
from tests.support.relay import Relay
from tests.support.waiting import stays, until


def locks(db):
    return db.keys("robin:unique:*")


def test_a_connection_that_is_told_readonly_is_dropped_so_the_next_push_finds_the_new_primary(own_redis):
    old, new = own_redis(), own_redis()
    with closing(Relay(old.port)) as relay:
        app = robin.Robin(relay.url)
        app.push("job", ["before"])
        old.client.replicaof("127.0.0.1", new.port)
        relay._port = new.port  # as when a name is pointed elsewhere: open connections stay where they were
        with pytest.raises(robin.RedisUnavailable, match="READONLY"):
            app.push("job", ["refused"])
        app.push("job", ["after"])
    assert [job["args"] for job in new.client.queued()] == [["after"]]


def test_behind_a_sentinel_a_push_that_is_told_readonly_goes_to_the_new_primary_once(own_redis, tmp_path):
    old, new = own_redis(), own_redis()
    with ExitStack() as stack:
        sentinel = Node(stack, tmp_path, f"sentinel monitor jobs 127.0.0.1 {old.port} 2", sentinel=True)
        app = robin.Robin("redis://jobs", sentinels=f"127.0.0.1:{sentinel.port}")
        app.push("job", ["before"])
        sentinel.call("SENTINEL", "REMOVE", "jobs")
        sentinel.call("SENTINEL", "MONITOR", "jobs", "127.0.0.1", new.port, 2)
        old.client.replicaof("127.0.0.1", new.port)
        old.client.config_resetstat()
        app.push("job", ["after"])
    tried = old.client.info("commandstats")["cmdstat_evalsha"]
    assert (tried["calls"], tried["failed_calls"]) == (1, 1)
    assert [job["args"] for job in new.client.queued()] == [["after"]]


def test_a_worker_whose_redis_becomes_a_replica_moves_to_the_new_primary(own_redis, serve):
    old, new = own_redis(), own_redis()
    with closing(Relay(old.port)) as relay:
        app = robin.Robin(relay.url)
        record, ran = recording(app)
        server = serve(app, fetch_timeout=0.1, heartbeat_interval=0.1)
        record.perform_async("before")
        until(lambda: old.client.total("processed"))
        relay._port = new.port
        old.client.replicaof("127.0.0.1", new.port)
        robin.Robin(new.url).push("record", ["after"])
        until(lambda: new.client.total("processed"))
        server.stop()
    assert ran == ["before", "after"]


def test_a_wrong_password_is_no_outage_for_reliable_push(own_redis):
    app = robin.Robin(own_redis(password="right").url.replace("right", "wrong"), reliable_push=True)
    with pytest.raises(robin.RedisRefused, match="refused the login"):
        app.push("job")


def test_an_exhausted_pool_is_no_outage_for_reliable_push(relay):
    app = robin.Robin(relay.url, reliable_push=True, pool_size=1, pool_timeout=0.01, read_timeout=1)
    app.push("job")
    relay.silent = True
    relay.requests.clear()
    (first := threading.Thread(target=pytest.raises, args=[robin.ReplyLost, app.push, "job"])).start()
    until(lambda: relay.requests)
    with pytest.raises(robin.PoolTimeout):
        app.push("job")
    first.join()


def test_a_silent_redis_costs_a_few_lines_and_no_busy_loop(relay, serve, caplog):
    caplog.set_level(logging.INFO, "robin")
    app, events = robin.Robin(relay.url, read_timeout=0.2), []
    app.on_event(lambda name, data: events.append(name))
    serve(app, fetch_timeout=0.1, heartbeat_interval=0.1)
    until(lambda: "leader.elected" in events)
    caplog.clear()
    relay.silent = True
    until(lambda: "redis.down" in events)
    before = sum(psutil.Process().cpu_times()[:2])
    stays(lambda: "redis.up" not in events, 1.5)
    assert sum(psutil.Process().cpu_times()[:2]) - before < 0.5
    relay.silent = False
    until(lambda: "redis.up" in events)
    assert len(caplog.records) <= 6


def test_a_redis_that_forgets_its_scripts_under_running_jobs_settles_each_once(app, db, serve):
    job, started, gate = gated(app, keep_result=60)
    fails = app.job(name="fails")(lambda: (started.append("fails"), gate.wait(60), 1 / 0))
    handle = job.perform_async("succeeds")
    fails.perform_async()
    serve(app)
    until(lambda: len(started) == 2)
    db.script_flush()
    gate.set()
    assert handle.result(30) == "succeeds"
    until(lambda: not db.in_flight())
    assert (len(started), len(db.members("retry")), db.total("processed"), db.total("failed")) == (2, 1, 2, 1)


def test_a_full_redis_is_drained_of_jobs_with_locks_results_and_batches(own_redis, serve):
    full = own_redis()
    app = robin.Robin(full.url)
    record, ran = recording(app, keep_result=60, unique_for=60)
    dies = app.job(name="dies", retry=0)(lambda: 1 / 0)
    with app.batch() as batch:
        batch.on("complete", app.job(name="told")(lambda status: ran.append("told")))
        record.perform_async("locked")
        record.set(unique_until="start", priority=5).perform_async("locked until it starts")
        dies.perform_async()
    full.client.config_set("maxmemory", 1)
    serve(app)
    until(lambda: full.client.total("processed") == 4)
    assert sorted(ran) == ["locked", "locked until it starts", "told"]
    assert (len(full.client.members("dead")), locks(full.client)) == (1, [])


def test_an_atomic_batch_may_have_more_jobs_than_lua_can_unpack(app, db):
    record, _ = recording(app)
    with app.batch(atomic=True) as batch:
        for number in range(9000):
            record.perform_async(number)
    assert (batch.status().pending, db.llen("robin:queue:default")) == (9000, 9000)


@pytest.mark.parametrize(("kind", "period"), [("window", ["hour"]), ("concurrent", [])])
def test_a_limiter_may_grant_more_uses_at_once_than_lua_can_unpack(app, kind, period):
    limiter = getattr(app.limiter, kind)("api", 10_000, *period)
    with limiter.within_limit(used=9000):
        assert limiter.usage().in_use == 9000


def test_a_small_job_that_waits_in_memory_does_not_keep_orjsons_buffer(app):
    record, _ = recording(app)
    with app.together():
        record.perform_async(0)
        tracemalloc.start()
        try:
            for number in range(1000):
                record.perform_async(number)
            held = tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
    assert held / 1000 < 2000


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_file_name_that_is_not_utf_8_can_be_logged_shown_as_progress_and_in_a_backtrace(project, db, log_format):
    project.write("""
        import logging

        @app.job(name="reads", backtrace=True)
        def reads():
            name = os.fsdecode(b"caf\\xe9.py")
            logging.getLogger("shop").warning("Reading %s", name)
            robin.current_job().progress(50, name)
            wait_at("main")
            exec(compile("1 / 0", name, "exec"))
    """)
    handle = project.push("reads")
    process = project.run("--log-format", log_format)
    assert (
        until(lambda: [each.progress for each in project.client.running if each.progress])[0].message == "caf\\udce9.py"
    )
    project.open()
    until(lambda: db.members("retry"))
    assert "caf\\udce9.py" in "".join(project.client.retries.find(handle.jid).error_backtrace)
    process.stop()
    assert "Reading caf\\" in process.log
    assert "Logging error" not in process.log


def test_a_notification_reaches_a_systemd_that_has_made_its_socket_anew(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{folder}")
        notifier = Systemd()
        for phase, line in (("running", b"READY=1"), ("stopping", b"STOPPING=1")):
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
                listener.bind(f"\0{folder}")
                notifier.update(phase, "")
                assert listener.recv(4096, socket.MSG_DONTWAIT) == line


def test_each_child_seeds_numpys_global_generator_anew(project):
    """A stand-in for NumPy, whose generator also keeps its state through a fork."""
    project.file("numpy/__init__.py", "")
    project.file(
        "numpy/random.py", "from random import Random\nstate = Random()\nseed, rand = state.seed, state.random"
    )
    project.write("import numpy.random as drawn\ndrawn.seed(1)\napp.on('fork')(lambda: mark('drew', drawn.rand()))")
    project.swarm(2)
    assert len(set(project.values("drew"))) == 2


def test_what_the_import_printed_to_a_buffered_standard_output_is_written_once(project):
    project.write("print('from the import')\napp.on('fork')(lambda: print('from a child'))")
    swarm = project.swarm(2, env={"PYTHONUNBUFFERED": ""})
    swarm.stop()
    assert (swarm.log.count("from the import"), swarm.log.count("from a child")) == (1, 2)


def test_a_password_in_a_flag_is_in_no_title_of_a_swarm(project, own_redis):
    swarm = project.swarm(1, "-v", "--shard", own_redis(password="hunter2").url)
    swarm.roll()
    assert "hunter2" not in "".join([swarm.log, swarm.title, *map(title_of, swarm.children(1))])


def test_a_job_that_outlasts_every_heartbeat_lease_and_orphan_check_runs_once(app, db, serve):
    job, started, gate = gated(app)
    job.perform_async()
    serve(app, heartbeat_interval=0.1, heartbeat_ttl=2, leader_ttl=1, orphan_check_interval=0.05, sweep_interval=0.1)
    until(lambda: started)
    stays(lambda: len(started) == len(db.in_flight()) == 1, 2.5)
    gate.set()
    until(lambda: db.total("processed") == 1)
    assert (len(started), db.queued()) == (1, [])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_job_with_a_new_keyword_waits_for_newer_code_without_using_a_retry(app, db, serve, is_async):
    async def older(one):
        pass

    app.job(name="older", retry=False)(older if is_async else lambda one: None)
    db.lpush("robin:queue:default", json.dumps({"class": "older", "args": [1], "kwargs": {"copy": True}}))
    serve(app, leader_candidate=False)
    [waiting] = until(lambda: db.members("schedule"))
    assert ("retry_count" in waiting, waiting["kwargs"], db.total("failed")) == (False, {"copy": True}, 0)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_variables_behind_a_failures_cause_are_freed_though_a_handler_keeps_it(app, serve, is_async):
    class Large:
        pass

    kept, made = [], []
    app.on_error(lambda error, context: kept.append(error))

    def holds():
        large = Large()
        made.append(weakref.ref(large))
        raise ValueError

    def wraps():
        try:
            holds()
        except ValueError as error:
            raise RuntimeError from error

    async def wraps_async():
        wraps()

    app.job(name="wraps")(wraps_async if is_async else wraps).perform_async()
    serve(app)
    until(lambda: kept and made[0]() is None, within=10)


def test_a_unique_job_that_dies_as_poison_takes_its_lock_with_it(project, db):
    project.write("app.job(name='poison')(lambda: os._exit(1))", max_recoveries=0)
    project.push("poison", unique_for=600)
    assert locks(db)
    project.start("swarm", "-n", 1)
    until(lambda: db.members("dead"))
    assert locks(db) == []


def test_a_django_task_is_enqueued_and_read_on_threads_that_each_have_their_own_backend(project):
    project.file(
        "shop_settings.py",
        """
        INSTALLED_APPS = ["robin.integrations.django"]
        TASKS = {"default": {"BACKEND": "robin.integrations.django.tasks.RobinBackend"}}
        """,
    )
    project.file(
        "threads.py",
        """
        import os
        from concurrent.futures import ThreadPoolExecutor
        import django

        os.environ["DJANGO_SETTINGS_MODULE"] = "shop_settings"
        django.setup()
        try:
            from django.tasks import task
        except ImportError:
            from django_tasks import task

        @task()
        def add(number):
            pass

        def on_a_new_thread(function, *args):
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(function, *args).result()

        ids = [on_a_new_thread(add.enqueue, number).id for number in range(2)]
        print([on_a_new_thread(add.get_result, each).args for each in ids])
        """,
    )
    assert project.python("threads.py").output == "[[0], [1]]\n"
    assert len({job.name for job in project.client.queues["default"]}) == 1
