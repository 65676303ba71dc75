"""`NonBlockingOutput`, on pipes of this process."""

import atexit
import os
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

from robin.system import output, platforms, prometheus

LINE = b"x" * 99 + b"\n"


@pytest.fixture
def pipe():
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    yield SimpleNamespace(reader=reader, writer=writer)
    os.close(reader)
    os.close(writer)


@pytest.fixture
def reports():
    return []


@pytest.fixture
def stream(pipe, reports, monkeypatch):
    made = output.NonBlockingOutput(pipe.writer, reports.append)
    own_descriptor = made.own_descriptor
    monkeypatch.setattr(output, "_outputs", [made])
    output.start_no_thread()
    yield made
    os.close(own_descriptor)


def read_all(pipe):
    """Read until nothing is left, in the pipe or in the buffer."""
    received = b""
    with suppress(BlockingIOError):
        while True:
            output.drain()
            received += os.read(pipe.reader, 2**20)
    return received


def test_it_stands_for_its_descriptor(stream, pipe):
    assert (stream.fileno(), stream.isatty(), stream.writable(), stream.write(b"")) == (pipe.writer, False, True, 0)


@pytest.mark.parametrize("has_own_descriptor", [True, False], ids=["Linux", "elsewhere"])
def test_what_the_pipe_has_no_room_for_arrives_later(stream, pipe, has_own_descriptor):
    if not has_own_descriptor:
        stream.own_descriptor = None
    assert stream.write(LINE * 2000) == 200_000
    assert read_all(pipe) == LINE * 2000


def test_lines_beyond_the_buffer_are_counted_and_reported_once(stream, pipe, reports, monkeypatch):
    monkeypatch.setattr(output, "MAX_BUFFERED_BYTES", 1)
    stream.write(LINE * 2000)
    stream.write(LINE * 3)
    assert (prometheus.output_samples(), reports) == ({prometheus.key("robin_log_lines_dropped_total"): 3}, [])
    assert (read_all(pipe), reports) == (LINE * 2000, [3])


def test_at_exit_it_writes_as_long_as_the_reader_takes_more(stream, pipe, monkeypatch):
    received = []
    monkeypatch.setattr(output, "_MAX_EXIT_SECONDS", 60)
    monkeypatch.setattr(stream, "has_room", lambda within: received.append(os.read(pipe.reader, 2**20)) or True)
    stream.write(LINE * 2000)
    output.finish()
    assert b"".join(received) + os.read(pipe.reader, 2**20) == LINE * 2000


def test_a_forked_process_writes_directly_and_leaves_its_parents_buffer(stream, pipe):
    stream.write(LINE * 2000)
    output.reset(blocking=True)
    assert len(os.read(pipe.reader, 2**20)) < 200_000
    stream.write(b"from the fork\n")
    assert read_all(pipe) == b"from the fork\n"


def test_a_thread_that_cannot_start_is_tried_again_at_the_next_write(stream, monkeypatch):
    tries = []

    def refuse(name, target):
        tries.append(name)
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(output, "start_thread", refuse)
    stream.may_start_thread = True
    stream.write(LINE * 2000)
    stream.write(LINE)
    assert tries == ["output", "output"]


def test_stack_dumps_go_where_they_cannot_block(monkeypatch):
    standard_error = SimpleNamespace(fileno=lambda: 2, own_descriptor=99, has_room=lambda: True)
    monkeypatch.setattr(output, "_outputs", [standard_error])
    assert output.descriptor_for_dumps() == 99
    standard_error.own_descriptor = None
    assert output.descriptor_for_dumps() == 2
    standard_error.has_room = lambda: False
    with open(output.descriptor_for_dumps(), "wb") as nowhere:
        assert os.path.samestat(os.fstat(nowhere.fileno()), os.stat(os.devnull))


@pytest.mark.parametrize("can_poll", [True, False], ids=["Unix", "Windows"])
def test_only_a_standard_stream_that_could_block_is_replaced(pipe, monkeypatch, can_poll):
    monkeypatch.setattr(output, "_outputs", installed := [])
    monkeypatch.setattr(platforms, "CAN_POLL_FILES", can_poll)
    monkeypatch.setattr(platforms, "reopen_without_blocking", lambda descriptor: None)
    with open(pipe.writer, "w", closefd=False) as piped, monkeypatch.context() as streams:
        for name, value in {"stdout": piped, "__stdout__": piped, "stderr": None}.items():
            streams.setattr(sys, name, value)
        output.install(print)
        print("hello", flush=True)
        was_replaced = sys.stdout is not piped
    for each in installed:
        atexit.unregister(each.finish)
    assert (was_replaced, len(installed), os.read(pipe.reader, 99)) == (can_poll, can_poll, b"hello\n")
