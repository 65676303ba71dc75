"""A server process's control loop, with a real server. The test is its master, and sends its signals."""

import os
import queue
import signal
import socket
import threading

import pytest

from robin.model.orders import Order
from robin.model.pool_messages import PoolStatus, SwarmView
from robin.model.pools import DEFAULT_POOL
from robin.store import remote_commands
from robin.worker import process, startup_checks
from robin.worker.pools import Membership
from robin.worker.server import Server
from tests.support.jobs import gated
from tests.support.waiting import stays, until


def take_all(items):
    return [items.get() for _ in range(items.qsize())]


class Outside:
    """Stands for both the `Signals` and the `ProcessMonitor` of a process."""

    pid, supervised, abandoned = os.getpid(), True, False

    def __init__(self):
        self.app_handlers, self.exits, self.is_ready = {}, [], False
        self.signals, self.orders = queue.SimpleQueue(), queue.SimpleQueue()
        self.never_readable = socket.socketpair()

    def read(self):
        return take_all(self.signals)

    def take_orders(self):
        return take_all(self.orders)

    def fileno(self):
        return self.never_readable[0].fileno()

    def descriptors(self):
        return []

    def ready(self):
        self.is_ready = True

    def exit(self, *, stopped_cleanly):
        self.exits.append(stopped_cleanly)

    def wake(self, *arguments, **keywords):
        """The loop's ticks are short enough."""

    report = publish = wake

    def drain(self, timeout):
        self.orders.put(Order("drain", timeout))
        self.signals.put(signal.SIGTERM)


@pytest.fixture
def outside(monkeypatch):
    monkeypatch.setattr(process, "_TICK_SECONDS", 0.005)
    monkeypatch.setattr(process.faulthandler, "dump_traceback_later", lambda *arguments, **keywords: None)
    monkeypatch.setattr(process.platforms, "set_process_title", lambda title: None)
    monkeypatch.setattr(process, "kill_descendants", lambda pid: None)
    made = Outside()
    yield made
    for each in made.never_readable:
        each.close()


@pytest.fixture
def start(app, outside, caplog):
    caplog.set_level("INFO")
    threads = []

    def start(**keywords):
        server = Server(app._parts, **keywords)
        server.register()
        threads.append(threading.Thread(target=process.ServerProcess(server, outside, outside).run, daemon=True))
        threads[-1].start()
        return server

    yield start
    outside.abandoned = True
    for thread in threads:
        thread.join(60)


def test_a_term_during_the_boot_stops_it_before_any_job(app, db, outside, start):
    job, started, _ = gated(app)
    job.perform_async()
    outside.signals.put(signal.SIGTERM)
    start()
    assert until(lambda: outside.exits) == [True]
    assert (outside.is_ready, started, len(db.queued())) == (False, [], 1)


def test_a_child_carries_on_after_a_usr2_and_an_order_that_it_does_not_know(outside, start, caplog):
    outside.orders.put(Order("from a newer master"))
    outside.signals.put(signal.SIGUSR2)
    server = start()
    until(lambda: outside.is_ready)
    assert "Got SIGUSR2, which is for this swarm's master." in caplog.text
    assert server.status()["state"] == "running"


def test_a_job_that_was_interrupted_too_often_is_waited_for_after_the_drain_is_over(app, db, outside, start, caplog):
    _, started, gate = gated(app)
    db.lpush("robin:queue:default", '{"class": "gated", "args": [1], "jid": "j", "interrupted_count": 3}')
    start()
    until(lambda: started)
    outside.drain(600)
    until(lambda: "replaced and draining" in caplog.text)
    outside.orders.put(Order("drain", 0))  # a second order only changes the time
    until(lambda: "a job has been interrupted too often" in caplog.text)
    stays(lambda: not outside.exits, 0.05)
    gate.set()
    until(lambda: outside.exits)
    assert [caplog.text.count(text) for text in ("interrupted too often", "Interrupting")] == [1, 0]


def test_it_exits_when_a_handler_holds_up_the_shutdown(app, outside, start, monkeypatch, caplog):
    monkeypatch.setattr(process, "OVERTIME", 0.01)
    app.config.shutdown_timeout, release = 0.01, threading.Event()
    app.on("shutdown")(lambda: release.wait(60))
    outside.signals.put(signal.SIGTERM)
    earlier = set(threading.enumerate())
    start()
    try:
        assert until(lambda: outside.exits) == [False]
    finally:
        release.set()
    assert "The shutdown is taking too long" in caplog.text
    until(lambda: "robin-shutdown" not in [thread.name for thread in set(threading.enumerate()) - earlier])


@pytest.mark.parametrize(
    ("command", "answer", "requests"),
    [
        ("SCALE 5.0 1-4 default", "", {"default": (5.0, "1-4")}),
        ("SCALE 5.0 1-4 another", "", None),
        ("SCALE 5.0 many default", "The count must be a whole number from 0 to 1,000, not 'many'.", None),
        ("RESIZE 2 serial", 'Unknown capsule "serial". Choose from: default.', None),
    ],
)
def test_a_child_passes_on_only_a_valid_command_to_scale_one_of_its_pools(app, start, command, answer, requests):
    view = SwarmView((PoolStatus(DEFAULT_POOL, 1, 0, 1, 1, False, 5.0, False, None, 0.0),))
    capsules = {DEFAULT_POOL: startup_checks.capsules_of(app._parts, app.config)}
    server, store = start(membership=Membership(DEFAULT_POOL, capsules, view, lambda: None)), app._store()
    token = remote_commands.ask(store, server.state.identity, command)
    assert until(lambda: remote_commands.read_answers(store, [token])) == {token: answer}
    assert server.status().get("scale") == requests
