"""`HistoryEntry`: one job that has ended."""

import heapq
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from robin.client.handle import Handle
from robin.client.registry import Registry
from robin.client.template import PushTemplate
from robin.data.context import DataContext
from robin.data.entries import positional_parameters
from robin.data.search import Displayed
from robin.errors import ArgumentError
from robin.features.history import records
from robin.features.history.records import Facts, Record
from robin.features.history.storage import HistoryLog
from robin.features.history.summaries import ARGS_KEPT, GROUP_FIELDS, ArgumentsKept
from robin.jobs import options
from robin.jobs.feature import Lifetime
from robin.model import payload
from robin.model.attempt import Attempt
from robin.model.payload import Payload
from robin.model.status import Status
from robin.model.text import quoted
from robin.store.store import Store
from robin.system.threads import off_loop

_MAX_CLOCK_LAG = 1.0
_PUSH_OPTIONS = ("queue", "priority", "tags")
_GROUP_OPTIONS = {"group": "group_name", "group_key": "group_key"}  # each with its field in a payload
# These are about the job's earlier life, or are given anew by a push.
_NOT_PUSHED_AGAIN = {
    *("class", "jid", "args", "kwargs", payload.TYPED_ARGS, "created_at", "enqueued_at", "spread", *_PUSH_OPTIONS),
    *("retry_count", "failed_at", "retried_at", "error_class", "error_message", "error_backtrace"),
    *(payload.GUARDED, *GROUP_FIELDS),
}
# The fields of features are left out too, except these, from which a job gets its real arguments: the status for a
# batch's callback, and the message of a Celery task.
_ARGUMENT_SOURCES = ("callback", "kombu")


class HistoryEntry:
    """A job that has ended, as `app.history` keeps it.

    Attributes:
        status: How it ended: done, dead, discarded, cancelled or expired.

    Example:
        >>> with app.embed():
        ...     send_receipt.perform_async(7).result(timeout=10)
        'sent'
        >>> [(entry.args, str(entry.status)) for entry in app.history]
        [([7], 'done')]
    """

    def __init__(self, context: DataContext, record: Record) -> None:
        self.status = Status(record.facts["status"])
        self._data = context
        self._record = record
        self._facts = record.facts

    @cached_property
    def payload(self) -> Payload:
        """The job's decoded JSON, or as much of it as was kept."""
        return self._record.payload()

    @property
    def jid(self) -> str:
        """The job's ID."""
        return str(self.payload.get("jid", ""))

    @property
    def name(self) -> str:
        """The job's name."""
        return str(self.payload["class"])

    @property
    def queue(self) -> str:
        """The name of the job's queue."""
        return str(self.payload.get("queue", "default"))

    @property
    def tags(self) -> list[str]:
        """The job's tags."""
        return list(map(str, tags)) if isinstance(tags := self.payload.get("tags"), list) else []

    @property
    def args(self) -> list[Any]:
        """The job's positional arguments, as far as `args_kept` says."""
        return list(self._rebuilt["args"])

    @property
    def kwargs(self) -> dict[str, Any]:
        """The job's keyword arguments, as far as `args_kept` says."""
        return dict(self._rebuilt.get("kwargs", ()))

    @property
    def args_kept(self) -> ArgumentsKept:
        """What was kept of the arguments: `"whole"`, `"shortened"` or `"none"`, or `"encrypted"` for none of those."""
        kept: ArgumentsKept = self.payload.get(ARGS_KEPT, "whole")
        return kept if kept in ("shortened", "encrypted", "none") else "whole"

    @property
    def reason(self) -> str | None:
        """`"deleted"`, or `"replaced"` by a later push, if that is why the job was discarded. Otherwise `None`."""
        return self._facts.get("reason")

    @property
    def created_at(self) -> datetime | None:
        """When the job was pushed."""
        return _as_datetime(payload.seconds_of(self.payload.get("created_at")))

    @property
    def started_at(self) -> datetime | None:
        """When its last run started, or `None` if it ended without running."""
        return _as_datetime(self._facts.get("started_at"))

    @property
    def ended_at(self) -> datetime:
        """When the job ended."""
        return datetime.fromtimestamp(self._facts["ended_at"], UTC)

    @property
    def process(self) -> str | None:
        """The identity of the process in which it ended, or `None` if it ended in none, as when it was deleted."""
        return self._facts.get("process")

    @property
    def error_class(self) -> str | None:
        """The class name of the exception that ended it, if one did."""
        return _text(self._facts.get("error_class"))

    @property
    def error_message(self) -> str | None:
        """That exception's message. It is not kept for an encrypted job."""
        return _text(self._facts.get("error_message"))

    @property
    def pushed_by(self) -> str | None:
        """The jid of the job that pushed this one, if a job did."""
        return _text(self.payload.get("pushed_by"))

    @property
    def bid(self) -> str | None:
        """The ID of the job's batch, if it was in one."""
        return _text(self.payload.get("bid"))

    @property
    def workflow_id(self) -> str | None:
        """The ID of the workflow of which the job was a step, an undo or a callback, if it was one."""
        return _text(self.payload.get("workflow_id"))

    @property
    def aio(self) -> "AsyncHistoryEntry":
        """The same methods, to await."""
        return AsyncHistoryEntry(self)

    def attempts(self) -> list[Attempt]:
        """Read the job's runs, from the first. See `Handle.attempts`."""
        return attempts_of(self._data.store(), self.jid)

    def run_again(self) -> Handle[Any]:
        """Push a new job with this one's name, arguments, queue, options and context. It joins no batch.

        Returns:
            The new job's handle.

        Raises:
            ArgumentError: The arguments were not kept whole or no longer fit the job, or it was part of a workflow.

        Example:
            >>> for entry in app.history.filter(status="discarded"):
            ...     entry.run_again()
        """
        if self.args_kept != "whole":
            raise ArgumentError(f"Job {quoted(self.jid)} can't be run again, as its arguments were not kept whole.")
        if self.workflow_id is not None:
            raise ArgumentError(
                f"Job {quoted(self.jid)} can't be run again alone, as it is part of the workflow "
                f"{quoted(self.workflow_id)}. Retry the workflow."
            )
        client = self._data.registry.client
        template = _template_like(self.payload, self._data.registry)
        with client.using(self._data.store().partitions.home):
            return client.push(template, self.args, self.kwargs)

    def __repr__(self) -> str:
        return f"<HistoryEntry {self.name!r} jid={self.jid!r} {self.status}>"

    @cached_property
    def _rebuilt(self) -> Payload:
        if self.args_kept != "whole":  # a part of a typed value would be rebuilt as another value
            return self.payload
        return self._data.registry.with_rebuilt_arguments(self.payload)


class AsyncHistoryEntry:
    """A history entry's `.aio`. Neither of its methods blocks the event loop."""

    def __init__(self, entry: HistoryEntry) -> None:
        self._entry = entry

    async def attempts(self) -> list[Attempt]:
        """Read the job's runs. See `Handle.attempts`."""
        return await off_loop(self._entry.attempts)

    async def run_again(self) -> Handle[Any]:
        """Push a new job like this one. See `HistoryEntry.run_again`."""
        return await off_loop(self._entry.run_again)


def displayed(entry: HistoryEntry) -> Displayed:
    """Return what the dashboard and the commands show of an entry, which is also all that a search looks at."""
    return Displayed(
        jid=entry.jid,
        name=entry.name,
        queue=entry.queue,
        args=entry.payload["args"],
        kwargs=entry.payload.get("kwargs"),
        tags=entry.tags,
        error_class=entry.error_class or "",
        error_message=entry.error_message or "",
        is_typed=payload.TYPED_ARGS in entry.payload,
        labels=lambda: entry._data.registry.client.features.search_labels(entry.payload),
        parameters=lambda: positional_parameters(entry._data.registry, entry.name),
    )


def last_ending(store: Store, jid: str) -> Record | None:
    """Return the record of a job's end. A job that was retried from a dead set has several, and this is the last."""
    found = (next(records.find(store, log, jid), None) for log in (HistoryLog.ENDED, HistoryLog.FAILED))
    return max(filter(None, found), key=lambda record: record.facts["ended_at"], default=None)


def attempts_of(store: Store, jid: str) -> list[Attempt]:
    """Return a job's runs, from the first."""
    # In this order, a job that ends during the search has no gap in its attempts.
    ended, failed, others = (
        [record.facts for record in records.find(store, log, jid) if "outcome" in record.facts][::-1]
        for log in (HistoryLog.ENDED, HistoryLog.FAILED, HistoryLog.ATTEMPTS)
    )
    return [*map(_attempt, heapq.merge(others, failed, ended, key=_time_for_order))]


def _time_for_order(facts: Facts) -> float:
    """Each log is in the true order, and this orders the logs' records among each other.

    A worker's estimate of Redis's clock lags a little, so a success may bear an earlier time than the crash before it.
    """
    return float(facts["ended_at"]) + (_MAX_CLOCK_LAG if facts["outcome"] == "done" else 0)


def _template_like(job: Payload, registry: Registry) -> PushTemplate:
    """Return the template for a new job that has the options and the context of an ended one."""
    client, definition = registry.client, registry.to_push(job["class"])
    carried = {name: job[name] for name in job.keys() - _NOT_PUSHED_AGAIN}
    for lifetime in Lifetime:
        client.features.remove_fields(carried, lifetime)
    carried |= {name: job[name] for name in _ARGUMENT_SOURCES if name in job}
    given = {name: job[name] for name in _PUSH_OPTIONS if name in job}
    if "group_rules" in job and definition:
        given |= {option: job[field] for option, field in _GROUP_OPTIONS.items()}
    template = client.template(definition or job["class"], options.check(given, options.PUSH_OPTIONS))
    if "group_rules" in job and not definition:
        # A program that lacks the job's code, such as `robin web`, has not declared its group either.
        carried |= {name: job[name] for name in (payload.GUARDED, *GROUP_FIELDS)}
        template = replace(template, needs_push_hooks=True)
    return template.with_fields(carried)


def _attempt(facts: Facts) -> Attempt:
    return Attempt(
        started_at=_as_datetime(facts.get("started_at")),
        ended_at=datetime.fromtimestamp(facts["ended_at"], UTC),
        process=facts["process"],
        outcome=facts["outcome"],
        error_class=facts.get("error_class"),
        error_message=facts.get("error_message"),
        error_backtrace=payload.unpack_backtrace(facts.get("error_backtrace")),
    )


def _as_datetime(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds is not None and 0 <= seconds < 2.5e11 else None


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
