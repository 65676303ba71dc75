"""Robin's log lines, and formatters that add the running job to any logger's."""

import logging
import os
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

import orjson

from robin.model import outcome
from robin.model.outcome import Outcome
from robin.model.payload import failures_of
from robin.model.run import Run, current_run
from robin.model.text import class_name, message_of, printable, shorten, without_passwords
from robin.model.tracebacks import format_traceback

__all__ = ["JsonFormatter", "TextFormatter"]

logger = logging.getLogger("robin")
job_logger = logging.getLogger("robin.job")

_MAX_MESSAGE = 100_000
_MAX_PLAIN_TEXT = 10_000  # so that the parts of a job's line stay under that together
_MAX_PLAIN_NAMES = 50_000
_END_EVENTS = {
    outcome.Done: "done",
    outcome.Cancelled: "cancelled",
    outcome.Expired: "expired",
    outcome.RetryLater: "retry",
    outcome.Die: "dead",
    outcome.Drop: "discarded",
    outcome.Reschedule: "rescheduled",
    outcome.PushBack: "interrupted",
}


class JobLineHandler(Protocol):
    """A handler that can write a job's line with no `LogRecord`, which would cost more than a short job does."""

    def take_job_line(self, level: int, run: Run, result: Outcome | None) -> bool:
        """Write the line and return `True`, unless something of the app's would have seen its record."""


own_handler: JobLineHandler | None = None
"""Robin's own handler, in a process that has it."""


def log(
    level: int,
    message: str,
    *,
    error: BaseException | None = None,
    lines: str | None = None,
    fields: Mapping[str, object] | None = None,
    to: logging.Logger = logger,
) -> None:
    """Write one entry, with `lines` indented under it. The message stays one line, and this never raises."""
    if not to.isEnabledFor(level):
        return
    try:
        failure = None if error is None else (type(error), error, error.__traceback__)
        # Making the record here skips logging's search for the caller, a quarter of a line's cost.
        record = to.makeRecord(to.name, level, "robin", 0, printable(message), (), failure)
        # An app's own formatter prints these two as they stand.
        record.exc_text = None if error is None else _indent(format_error(error))
        record.stack_info = _indent(lines) if lines else None
        record.robin = fields
        to.handle(record)
    except BaseException as broken:
        with suppress(Exception):
            print(f"A log handler raised {broken!r} on: {printable(message)}", file=sys.stderr)


def log_job_event(level: int, run: Run, result: Outcome | None = None) -> None:
    """Write a run's start line, or with a `result` its end line, which is the only line of a job that was skipped."""
    if job_logger.isEnabledFor(level) and not (own_handler and own_handler.take_job_line(level, run, result)):
        event, more = _event_of(run, result)
        fields = _main_fields(run) | more
        log(level, f"{event} {_as_text(fields)}", fields={"event": event, **fields}, to=job_logger)


def _event_of(run: Run, result: Outcome | None) -> tuple[str, dict[str, object]]:
    """Return a job line's first word, and its fields beyond the job's name, jid and queue."""
    more = _optional_fields(run)
    if result is None:
        return "start", more
    if run.started_at is not None:
        more["elapsed"] = round(time.monotonic() - run.started_at, 4)
    if isinstance(result, outcome.RetryLater | outcome.Reschedule):
        more["next_in"] = round(result.delay, 1)
    return _END_EVENTS[type(result)], more


def job_fields() -> dict[str, object]:
    """The running job, as log lines show it. Arguments may be secret, so they are never part of it."""
    return {} if (run := current_run.get()) is None else _main_fields(run) | _optional_fields(run)


def _main_fields(run: Run) -> dict[str, object]:
    return {"job": run.payload.get("class", ""), "jid": str(run.payload.get("jid", "")), "queue": run.queue}


def _optional_fields(run: Run) -> dict[str, object]:
    fields: dict[str, object] = {}
    if retries := failures_of(run.payload):
        fields["retry"] = retries
    for name in run.environment.logged_fields:
        if value := run.payload.get(name):
            fields[name] = value
    return fields


def _as_text(fields: Mapping[str, object]) -> str:
    return " ".join([f"{name}={value}" for name, value in fields.items()])


def _indent(text: str) -> str:
    """Lines under an entry start with a space, so that none can pass for an entry of its own."""
    lines = (printable(shorten(line, 2000)) for line in text.rstrip().split("\n", 500))
    return "\n".join(line if line.startswith(" ") else f"  {line}" for line in lines)


def format_error(error: BaseException, *, messages: bool = True) -> str:
    """An exception's traceback, shortened, with any password in a URL hidden. See `format_traceback`."""
    try:
        return without_passwords(format_traceback(error, messages=messages))
    except BaseException:
        return f"{class_name(type(error))}: {message_of(error)}"


class _Formatter(logging.Formatter):
    """What both formatters share. The time's text is cached for each second."""

    _second = (0, "")

    def _time(self, created: float, milliseconds: float) -> str:
        second, text = self._second
        if second != int(created):
            text = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(created))
            self._second = (int(created), text)
        return f"{text}.{int(milliseconds):03d}Z"

    def _details(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        failure = record.exc_text or (format_error(error) if error is not None else "")
        return "\n".join(filter(None, (failure, record.stack_info)))


class TextFormatter(_Formatter):
    """Writes the time, level, process, message and running job on one line. A traceback is indented under it.

    Example:
        >>> import logging
        >>> logging.StreamHandler().setFormatter(robin.logs.TextFormatter())
    """

    def format(self, record: logging.LogRecord) -> str:
        """Return the entry's text, with control characters spelled out.

        Args:
            record: A record from any logger.
        """
        moment = self._time(record.created, record.msecs)
        line = f"{moment} {record.levelname} pid={record.process} {record.name}: {record.getMessage()}"
        if record.name != job_logger.name and (fields := job_fields()):
            line = f"{line} {_as_text(fields)}"
        details = self._details(record)
        return f"{printable(line)}\n{_indent(details)}" if details else printable(line)


class JsonFormatter(_Formatter):
    """Writes each entry as one JSON object on one line, with the running job's name, jid and queue in it.

    Example:
        >>> import logging
        >>> logging.StreamHandler().setFormatter(robin.logs.JsonFormatter())
    """

    def format(self, record: logging.LogRecord) -> str:
        """Return the entry's JSON.

        Args:
            record: A record from any logger.
        """
        entry: dict[str, Any] = {
            "time": self._time(record.created, record.msecs),
            "level": record.levelname,
            "pid": record.process,
            "thread": record.threadName,
            "logger": record.name,
            "message": shorten(record.getMessage(), _MAX_MESSAGE),
            **(getattr(record, "robin", None) or job_fields()),
        }
        if details := self._details(record):
            entry["traceback"] = without_passwords(shorten(details, 100_000))
        line = orjson.dumps(entry, default=str).decode()
        if line.isprintable():
            return line
        return "".join(each if each.isprintable() or each > "\uffff" else f"\\u{ord(each):04x}" for each in line)


class _ElapsedTails(dict[int, tuple[str, str]]):
    """How a success's line ends, as text and as JSON, by the ten-thousandths of a second that the job took.

    Formatting a float is a fifth of a line's cost.
    """

    def __missing__(self, ticks: int) -> tuple[str, str]:
        seconds = str(ticks / 10_000)
        tails = f" elapsed={seconds}", f',"elapsed":{seconds}}}'
        return self.setdefault(ticks, tails) if ticks < 1000 else tails


def _needs_no_escaping(text: str) -> bool:
    """Whether both formatters would write this text as it stands."""
    return text.isprintable() and len(text) <= _MAX_PLAIN_TEXT and not ('"' in text or "\\" in text or "://" in text)


class JobLineFormatter(_Formatter):
    """Gives what one of the formatters above would give for a job's line, with no record of it."""

    _heads = (0.0, 0.0, 0, "", "")
    _elapsed_tails = _ElapsedTails()

    def __init__(self) -> None:
        super().__init__()
        self._plain_names: set[str] = set()  # of the jobs, queues and threads that need no escaping

    def format_line(self, level: int, run: Run, result: Outcome | None, as_json: bool) -> str | None:
        """Return the line for `log_job_event`'s arguments, or `None` if it needs escaping, and so needs a record.

        Most lines are the start or the success of a job with no optional field. They are made with no further call.
        """
        payload, queue, plain_names = run.payload, run.queue, self._plain_names
        if run.logged_as:
            name, jid = run.logged_as
        else:
            name, jid = payload.get("class", ""), payload.get("jid", "")
            if type(name) is not str:
                return None
            jid = jid if type(jid) is str else str(jid)
            is_plain = name in plain_names and queue in plain_names and jid.isalnum() and len(jid) <= _MAX_PLAIN_TEXT
            if not (is_plain or (self._learn(name, queue) and _needs_no_escaping(jid))):
                return None
            run.logged_as = name, jid
        since, until, known_level, text_head, json_head = self._heads
        if not (since <= (now := time.time()) < until and level == known_level):
            text_head, json_head = self._renew_heads(now, level)

        is_usual = "retry_count" not in payload and payload.keys().isdisjoint(run.environment.logged_fields)
        if is_usual and result is None:
            if not as_json:
                return f"{text_head}start job={name} jid={jid} queue={queue}"
            event, text_tail, json_tail = "start", "", "}"
        elif is_usual and type(result) is outcome.Done and run.started_at is not None:
            text_tail, json_tail = self._elapsed_tails[round((time.monotonic() - run.started_at) * 1e4)]
            event = "done"
        else:
            event, more = _event_of(run, result)
            if not _needs_no_escaping(text_tail := f" {_as_text(more)}" if more else ""):
                return None
            json_tail = f",{orjson.dumps(more, default=str).decode()[1:]}" if more and as_json else "}"
        if not as_json:
            return f"{text_head}{event} job={name} jid={jid} queue={queue}{text_tail}"

        if (thread := threading.current_thread().name) not in plain_names and not self._learn(thread):
            return None
        return (
            f'{json_head}{thread}","logger":"robin.job","message":"{event} job={name} jid={jid} queue={queue}'
            f'{text_tail}","event":"{event}","job":"{name}","jid":"{jid}","queue":"{queue}"{json_tail}'
        )

    def _learn(self, *names: str) -> bool:
        """Return whether none of these names needs escaping, and if so remember them."""
        if not all(map(_needs_no_escaping, names)):
            return False
        if len(self._plain_names) >= _MAX_PLAIN_NAMES:
            self._plain_names.clear()
        self._plain_names.update(names)
        return True

    def _renew_heads(self, now: float, level: int) -> tuple[str, str]:
        """Return how a line of text and one of JSON begin, and keep both for the rest of this millisecond."""
        milliseconds, name, pid = int(now * 1000), logging.getLevelName(level), os.getpid()
        moment = self._time(*divmod(milliseconds, 1000))
        text_head = printable(f"{moment} {name} pid={pid} {job_logger.name}: ")
        json_head = orjson.dumps({"time": moment, "level": name, "pid": pid}).decode()[:-1] + ',"thread":"'
        self._heads = milliseconds / 1000, (milliseconds + 1) / 1000, level, text_head, json_head
        return text_head, json_head
