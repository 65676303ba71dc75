import os
import signal
import socket
import tempfile
import time

import pytest

from robin.supervisor.systemd import Systemd
from tests.support.waiting import stays, until


class Listener:
    """Stands where systemd does."""

    def __init__(self, address):
        self.env = {"NOTIFY_SOCKET": address}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0", 1))
        self.socket.setblocking(False)
        self._lines = []

    def lines(self):
        try:
            while True:
                self._lines += self.socket.recv(4096).decode().split("\n")
        except BlockingIOError:
            return self._lines

    def phases(self):
        return [line for line in self.lines() if line.startswith(("READY", "RELOADING", "STOPPING"))]


@pytest.fixture(params=["path", "abstract"])
def systemd(request):
    with tempfile.TemporaryDirectory() as folder:
        listener = Listener(f"{folder}/notify" if request.param == "path" else f"@{folder}")
        yield listener
        listener.socket.close()


def test_a_swarm_is_ready_once_its_children_are_and_reports_each_reload(project, systemd):
    project.write("app.on('startup')(lambda: (mark('booting'), wait_at('boot')))")
    swarm = project.start("swarm", "-n", 2, env=systemd.env)
    project.await_marks("booting", 2)
    stays(lambda: systemd.phases() == [], 0.3)
    project.open("boot")
    until(lambda: "STATUS=running, 2 of 2 children ready" in systemd.lines())
    assert systemd.phases() == ["READY=1"]

    swarm.signal(signal.SIGUSR2)
    until(lambda: len(systemd.phases()) == 3)
    stamp = systemd.lines()[systemd.lines().index("RELOADING=1") + 1]
    assert int(stamp.removeprefix("MONOTONIC_USEC=")) / 1e6 == pytest.approx(time.monotonic(), abs=30)
    project.write("raise ValueError('naïve ☃')")
    swarm.signal(signal.SIGUSR2)
    until(lambda: "the last restart failed: ValueError: na\\xefve \\u2603" in systemd.lines()[-1])
    swarm.stop()
    assert systemd.phases() == ["READY=1", "RELOADING=1", "READY=1", "RELOADING=1", "READY=1", "STOPPING=1"]


@pytest.mark.quick
def test_a_single_process_reports_too(project, systemd):
    process = project.run(env={**systemd.env, "WATCHDOG_USEC": "1000000"})
    until(lambda: systemd.lines().count("WATCHDOG=1") >= 2)
    process.stop()
    assert systemd.phases() == ["READY=1", "STOPPING=1"]
    assert "STATUS=running, 0 of 10 busy" in systemd.lines()


def test_the_watchdog_is_fed_through_the_slow_import_of_a_reload(project, systemd):
    swarm = project.start("swarm", "-n", 1, env={**systemd.env, "WATCHDOG_USEC": "400000"})
    until(systemd.phases)
    project.write(f"os.getsid(0) == {swarm.pid} and (mark('held'), wait_at('never'))")
    swarm.signal(signal.SIGUSR2)
    until(lambda: systemd.lines() and project.marks("held"))
    fed = systemd.lines().count("WATCHDOG=1")
    until(lambda: systemd.lines().count("WATCHDOG=1") >= fed + 3)


def test_a_full_socket_blocks_nothing_and_what_was_missed_is_sent_later(systemd, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", systemd.env["NOTIFY_SOCKET"])
    notifier = Systemd()
    assert "NOTIFY_SOCKET" not in os.environ
    for number in range(2000):
        notifier.update("starting", str(number))
    notifier.update("running", "up")
    assert systemd.phases() == []
    notifier.update("running", "up")
    assert systemd.phases() == ["READY=1"]


def test_a_notification_reaches_a_systemd_that_has_made_its_socket_anew(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{folder}")
        notifier = Systemd()
        for phase, line in (("running", b"READY=1"), ("stopping", b"STOPPING=1")):
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
                listener.bind(f"\0{folder}")
                notifier.update(phase, "")
                assert listener.recv(4096, socket.MSG_DONTWAIT) == line
