"""Robin's log lines, and formatters that add the running job to any logger's."""

import logging
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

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


def log_job_start(level: int) -> None:
    """Write the current job's start line."""
    if job_logger.isEnabledFor(level):
        _log_job_event(level, "start", job_fields())


def log_job_end(level: int, run: Run, result: Outcome) -> None:
    """Write the current job's end line, which is the only line of a job that was skipped."""
    if not job_logger.isEnabledFor(level):
        return
    fields = job_fields()
    if run.started_at is not None:
        fields["elapsed"] = round(time.monotonic() - run.started_at, 4)
    if isinstance(result, outcome.RetryLater | outcome.Reschedule):
        fields["next_in"] = round(result.delay, 1)
    _log_job_event(level, _END_EVENTS[type(result)], fields)


def _log_job_event(level: int, event: str, fields: dict[str, object]) -> None:
    log(level, f"{event} {_as_text(fields)}", fields={"event": event, **fields}, to=job_logger)


def job_fields() -> dict[str, object]:
    """The running job, as log lines show it. Arguments may be secret, so they are never part of it."""
    if (run := current_run.get()) is None:
        return {}
    payload = run.payload
    fields: dict[str, object] = {
        "job": payload.get("class", ""),
        "jid": str(payload.get("jid", "")),
        "queue": run.queue,
    }
    if retries := failures_of(payload):
        fields["retry"] = retries
    for name in run.environment.logged_fields:
        if value := payload.get(name):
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

    def _time(self, record: logging.LogRecord) -> str:
        second, text = self._second
        if second != int(record.created):
            text = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
            self._second = (int(record.created), text)
        return f"{text}.{int(record.msecs):03d}Z"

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
        line = f"{self._time(record)} {record.levelname} pid={record.process} {record.name}: {record.getMessage()}"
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
            "time": self._time(record),
            "level": record.levelname,
            "pid": record.process,
            "thread": record.threadName,
            "logger": record.name,
            "message": shorten(record.getMessage(), 100_000),
            **(getattr(record, "robin", None) or job_fields()),
        }
        if details := self._details(record):
            entry["traceback"] = without_passwords(shorten(details, 100_000))
        line = orjson.dumps(entry, default=str).decode()
        if line.isprintable():
            return line
        return "".join(each if each.isprintable() or each > "\uffff" else f"\\u{ord(each):04x}" for each in line)
