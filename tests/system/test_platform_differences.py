"""What `platforms` does on a system that lacks something. tests/platforms runs whole servers that way."""

import os
import select
import signal
import socket
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from robin.system import descriptors, platforms, subprocesses
from robin.system.green import patches


@pytest.fixture
def macos(monkeypatch):
    for name, value in {"_LINUX": False, "_MACOS": True, "CAN_TAG_SUBPROCESSES": False}.items():
        monkeypatch.setattr(platforms, name, value)


@pytest.fixture
def windows(monkeypatch):
    for name, value in {"_LINUX": False, "_WINDOWS": True, "CAN_FORK": False}.items():
        monkeypatch.setattr(platforms, name, value)


@pytest.fixture
def sockets():
    first, second = socket.socketpair()
    with first, second:
        yield first, second


def fail(*arguments, **options):
    raise AssertionError("This system does not have that.")


@pytest.mark.parametrize("is_green", ["threads_are_gevents", "threads_are_eventlets"])
def test_a_green_thread_has_no_cpu_clock(monkeypatch, is_green):
    assert time.clock_gettime(platforms.thread_cpu_clock()) > 0
    monkeypatch.setattr(patches, is_green, lambda: True)
    assert platforms.thread_cpu_clock() is None


def test_windows_uses_nothing_that_only_unix_has(windows, monkeypatch, sockets):
    monkeypatch.setattr(platforms, "signal", SimpleNamespace())
    monkeypatch.setattr(os, "register_at_fork", fail)
    platforms.set_signal_mask([signal.SIGTERM])
    platforms.restart_calls_after(signal.SIGTERM)
    platforms.at_fork(before=fail)
    platforms.InterruptTimer().set(0.001)
    sockets[0].settimeout(3)
    platforms.use_kernel_timeouts(sockets[0], 1, 1)
    assert (platforms.unused_timers(), sockets[0].gettimeout()) == ([], 3)


def test_macos_never_imports_setproctitle_and_tags_no_subprocess(macos, monkeypatch):
    for module in ("setproctitle", "resource"):
        monkeypatch.setitem(sys.modules, module, None)  # importing it now raises
    platforms.set_process_title("robin")
    platforms.tag_subprocesses()
    assert platforms.may_have_started_processes()
    assert subprocesses.find([gone := 2**22 + 1]) == {gone: []}


def test_outside_linux_a_masters_socket_is_a_file_and_its_peer_is_unknown(macos, sockets):
    assert os.path.isabs(platforms.local_address(7))
    assert platforms.peer_of(sockets[0]) is None


def test_an_anonymous_file_needs_no_memfd(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # some builds of Python lack it already
    with platforms.anonymous_file() as file:
        file.write(b"kept")
        assert os.pread(file.fileno(), 9, 0) == b"kept"


def test_sockets_are_polled_without_poll(monkeypatch, sockets):
    monkeypatch.setattr(platforms, "select", SimpleNamespace(select=select.select))
    poller = platforms.poller(sockets[0].fileno())
    assert poller.poll(0) == []
    sockets[1].send(b"x")
    assert poller.poll() == [(sockets[0].fileno(), 0)]


def test_keepalive_leaves_out_a_timing_that_the_system_lacks(monkeypatch):
    monkeypatch.delattr(socket, "TCP_KEEPIDLE")
    with socket.socket() as sock:
        platforms.keep_alive(sock, idle=30, interval=7, probes=3)
        assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 7


def test_a_windows_consoles_keys_are_spelt_as_a_terminals(windows, monkeypatch):
    pressed = ["q", "\xe0", "H", "\x00", "?"]
    console = SimpleNamespace(kbhit=lambda: bool(pressed), getwch=lambda: pressed.pop(0))
    monkeypatch.setitem(sys.modules, "msvcrt", console)
    with platforms.keyboard() as read:
        assert [read(0) for _ in range(4)] == ["q", "\x1b[A", "", ""]


def test_a_view_of_a_socket_leaves_it_blocking_without_sock_nonblock(monkeypatch, sockets):
    monkeypatch.setattr(platforms, "SOCK_NONBLOCK", 0)
    socket.setdefaulttimeout(60)
    try:
        view = descriptors.socket_view(sockets[0].fileno())
    finally:
        socket.setdefaulttimeout(None)
    with closing(view):
        assert os.get_blocking(sockets[0].fileno())


def test_a_process_that_has_gone_uses_no_memory():
    gone = 2**22 + 1  # above Linux's highest PID
    assert subprocesses.memory_mb(gone, [], limit_mb=1) == 0
    assert subprocesses.memory_mb(os.getpid(), [gone], limit_mb=1) > 1
