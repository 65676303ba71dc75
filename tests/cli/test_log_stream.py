import io
import logging
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from robin import logs
from robin.cli import log_stream
from robin.cli.log_stream import BatchingStreamHandler
from robin.model.outcome import DONE, RetryLater
from robin.model.run import Run, RunEnvironment
from tests.support.waiting import stays, until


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


def test_a_filter_may_drop_a_record_or_replace_it_where_python_allows(stream):
    stream.open.set()
    handler = BatchingStreamHandler()
    handler.setStream(stream)
    handler.addFilter(lambda record: record.msg != "noise" and logging.makeLogRecord({"msg": "redacted"}))
    for text in ("noise", "secret"):
        handler.handle(logging.makeLogRecord({"msg": text, "levelno": logging.INFO}))
    assert stream.getvalue() == ("redacted\n" if sys.version_info >= (3, 12) else "secret\n")


def test_a_broken_stream_is_reported_and_fails_no_caller(stream, say, capsys):
    stream.open.set()
    stream.close()
    say("lost")
    assert "closed file" in capsys.readouterr().err


@pytest.fixture
def install(stream, monkeypatch):
    """Make Robin's own handler the only one that a job's lines reach. pytest adds its own after the fixtures."""
    stream.open.set()
    own = BatchingStreamHandler()
    own.setStream(stream)
    own.setFormatter(logs.TextFormatter())
    monkeypatch.setattr(logs, "own_handler", own)
    for name, method in (("makeRecord", "_MAKE_RECORD"), ("handle", "_HANDLE"), ("callHandlers", "_CALL_HANDLERS")):
        monkeypatch.setattr(log_stream, method, getattr(logging.Logger, name))  # Sentry's tests leave one patched
    monkeypatch.setattr(logging, "_logRecordFactory", logging.LogRecord)
    level = logs.job_logger.level
    logs.job_logger.setLevel(logging.INFO)

    def install():
        monkeypatch.setattr(logs.logger, "handlers", [own])
        monkeypatch.setattr(logs.logger, "propagate", False)
        return own

    yield install
    logs.job_logger.setLevel(level)


def run_of(queue="default", **fields):
    run = Run({"class": "shop.ship", "jid": "a1", "args": ["secret"], **fields}, queue, RunEnvironment(lambda _: None))
    run.started_at = time.monotonic()
    return run


@pytest.mark.parametrize("formatter", [logs.TextFormatter, logs.JsonFormatter])
@pytest.mark.parametrize(
    ("run", "is_direct"),
    [
        (run_of(), True),
        (run_of("caf\xe9", tags=["vip", 7], retry_count=2, jid=7), True),
        (run_of(tags=[], retry_count="x"), True),
        (run_of(jid="0f-1e"), True),
        (run_of(jid="a" * 200_000), False),
        (run_of(**{"class": ["a"]}), False),
        (run_of(jid='a"b\\'), None),
        (run_of(tags=["\n"]), None),
        (run_of("a\nb\x7f\u2028"), False),
        (run_of("redis://me:hunter2@host"), False),
    ],
)
def test_a_line_with_no_record_is_the_same_as_one_with_a_record(
    install, stream, monkeypatch, formatter, run, is_direct
):
    handler = install()
    handler.setFormatter(formatter())
    records = []
    monkeypatch.setattr(handler, "format", lambda record: records.append(record) or handler.formatter.format(record))
    results = (None, DONE, RetryLater(b"", 12.34, ValueError()))
    for own in (handler, None):
        monkeypatch.setattr(logs, "own_handler", own)
        for result in results:
            logs.log_job_event(logging.INFO, run, result)
    lines = re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z|(?<=elapsed=)[\d.]+|(?<=elapsed.:)[\d.]+", "*", stream.getvalue())
    assert lines.split("\n")[:3] == lines.split("\n")[3:-1]
    assert is_direct is None or len(records) == (3 if is_direct else 6)


@pytest.mark.parametrize("formatter", [logs.TextFormatter, logs.JsonFormatter])
def test_a_job_that_changes_its_own_jid_or_its_threads_name_cannot_forge_a_line(
    install, stream, monkeypatch, formatter
):
    install().setFormatter(formatter())
    logs.log_job_event(logging.INFO, run := run_of())
    run.payload["jid"] = "x\nforged"
    monkeypatch.setattr(threading.current_thread(), "name", "y\nforged")
    logs.log_job_event(logging.INFO, run, DONE)
    assert len(stream.getvalue().splitlines()) == 2


def spy_on(seen, function):
    return lambda *args, **kwargs: seen.append(args) or function(*args, **kwargs)


class Spy(logging.Handler):
    def __init__(self, seen):
        super().__init__()
        self.emit = seen.append


class SpyingFormatter(logs.TextFormatter):
    def format(self, record):
        self.seen.append(record)
        return super().format(record)


@pytest.mark.parametrize(
    "hook_in",
    [
        lambda patch, own, seen: patch(logs.job_logger, "handlers", [Spy(seen)]),
        lambda patch, own, seen: patch(logs.logger, "handlers", [own, Spy(seen)]),
        lambda patch, own, seen: (patch(logs.logger, "propagate", True), patch(logging.root, "handlers", [Spy(seen)])),
        lambda patch, own, seen: patch(logs.job_logger, "filters", [spy_on(seen, bool)]),
        lambda patch, own, seen: own.addFilter(spy_on(seen, bool)),
        lambda patch, own, seen: (patch(SpyingFormatter, "seen", seen, False), own.setFormatter(SpyingFormatter())),
        lambda patch, own, seen: logging.setLogRecordFactory(spy_on(seen, logging.LogRecord)),
        lambda patch, own, seen: patch(logging.Logger, "callHandlers", spy_on(seen, logging.Logger.callHandlers)),
        lambda patch, own, seen: patch(logging.Logger, "handle", spy_on(seen, logging.Logger.handle)),
        lambda patch, own, seen: patch(logging.Logger, "makeRecord", spy_on(seen, logging.Logger.makeRecord)),
    ],
)
def test_whatever_the_app_adds_to_logging_sees_the_very_next_line(install, stream, monkeypatch, hook_in):
    handler = install()
    seen = []
    logs.log_job_event(logging.INFO, run_of())
    hook_in(monkeypatch.setattr, handler, seen)
    logs.log_job_event(logging.INFO, run_of(), DONE)
    assert (len(seen), stream.getvalue().count("job=shop.ship")) == (1, 2)


def test_a_flood_of_job_lines_shares_writes_keeps_its_order_and_needs_no_flush(install, stream):
    handler = install()
    count = 0
    while len(stream.writes) > count - 2000:
        logs.log_job_event(logging.INFO, run_of(jid=(count := count + 1)))
    until(lambda: not handler._gathering and stream.getvalue().count("\n") == count)
    assert re.findall(r"jid=(\d+)", stream.getvalue()) == [str(number + 1) for number in range(count)]
    logs.log_job_event(logging.INFO, run_of(jid="alone"))
    assert "jid=alone" in stream.writes[-1]
