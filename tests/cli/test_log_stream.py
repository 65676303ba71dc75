import io
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from robin.cli.log_stream import BatchingStreamHandler
from tests.support.waiting import stays


class SlowStream(io.StringIO):
    def __init__(self):
        super().__init__()
        self.entered, self.open, self.writes = threading.Event(), threading.Event(), []

    def write(self, text):
        self.entered.set()
        assert self.open.wait(30)
        self.writes.append(text)
        return super().write(text)


@pytest.fixture
def stream():
    return SlowStream()


@pytest.fixture
def say(stream):
    handler = BatchingStreamHandler()
    handler.setStream(stream)
    return lambda text, level=logging.INFO: handler.handle(logging.makeLogRecord({"msg": text, "levelno": level}))


@pytest.fixture
def pool(stream):
    with ThreadPoolExecutor(8) as made:
        yield made
        stream.open.set()


def test_lines_that_come_during_a_write_go_out_together_after_it(stream, say, pool):
    writing = pool.submit(say, "first")
    assert stream.entered.wait(30)
    say("second")
    say("third")
    stream.open.set()
    writing.result(30)
    assert stream.writes == ["first\n", "second\nthird\n"]


@pytest.mark.parametrize(("waiting", "level"), [(0, logging.WARNING), (1000, logging.INFO)])
def test_a_warning_waits_until_it_is_written_and_so_does_any_line_once_many_wait(stream, say, pool, waiting, level):
    pool.submit(say, "first")
    assert stream.entered.wait(30)
    for _ in range(waiting):
        say("early")
    last = pool.submit(say, "last", level)
    stays(lambda: not last.done(), 0.1)
    stream.open.set()
    last.result(30)
    assert stream.getvalue().split() == ["first", *["early"] * waiting, "last"]


def test_every_threads_lines_arrive_once_and_in_order_with_no_flush(stream, say, pool):
    stream.open.set()
    list(pool.map(lambda thread: [say(f"{thread}:{line}") for line in range(2000)], range(8)))
    lines = [each.split(":") for each in stream.getvalue().split()]
    for thread in map(str, range(8)):
        assert [int(line) for name, line in lines if name == thread] == list(range(2000))


def test_a_broken_stream_is_reported_and_fails_no_caller(stream, say, capsys):
    stream.open.set()
    stream.close()
    say("lost")
    assert "closed file" in capsys.readouterr().err
