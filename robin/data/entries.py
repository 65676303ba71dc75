"""One job as it lies in Redis, and the moves of such jobs."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import orjson

from robin import errors, events
from robin.data.context import DataContext
from robin.features.encryption import cipher
from robin.jobs.serialization import as_stored
from robin.model import payload, validators
from robin.model.payload import Payload
from robin.model.queues import queue_name
from robin.model.result import Status
from robin.model.validators import Duration
from robin.store import cancellations, listing
from robin.store.listing import JobContainer, Target


class Entry:
    """A job as it was when it was read. Each change is atomic, and returns False if the job had moved on by then."""

    def __init__(
        self, source: DataContext, raw: bytes, status: Status, shelf: JobContainer | None, score: float | None = None
    ) -> None:
        self.raw = raw
        self.status = status
        self._source = source
        self._shelf = shelf  # None while it runs
        self._score = score

    @cached_property
    def payload(self) -> Payload:
        """Empty if the entry is not a job, whose bytes are then in `raw`."""
        try:
            return payload.decode(self.raw)
        except errors.CorruptJob:
            return {}

    @property
    def jid(self) -> str:
        return str(self.payload.get("jid", ""))

    @property
    def name(self) -> str:
        return str(self.payload.get("class", ""))

    @property
    def args(self) -> list[Any]:
        return list(self.payload.get("args", ()))

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(self.payload.get("kwargs", ()))

    @property
    def encrypted(self) -> bool:
        """If so, `args` and `kwargs` are empty."""
        return "encrypted" in self.payload

    @property
    def queue(self) -> str:
        return str(self.payload.get("queue", "default"))

    @property
    def at(self) -> datetime | None:
        """When it is due, or when it died."""
        return None if self._score is None else datetime.fromtimestamp(min(max(self._score, 0), 2.5e11), UTC)

    @property
    def error_class(self) -> str | None:
        return self.payload.get("error_class")

    @property
    def error_message(self) -> str | None:
        return self.payload.get("error_message")

    @property
    def error_backtrace(self) -> list[str] | None:
        return payload.unpack_backtrace(self.payload.get("error_backtrace"))

    def retry(self, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None) -> bool:
        """Queue it now, with new arguments if any are given. This run uses none of its retries."""
        return bool(shift([self], "queue", lambda entry: entry._retried(args, kwargs)))

    def add_to_queue(self) -> bool:
        """Queue it now, as it is."""
        payload.decode(self.raw)
        return bool(shift([self], "queue"))

    def move_to(self, queue: str) -> bool:
        """Put it at the back of another queue, now."""
        name = queue_name("The queue", queue)
        return bool(shift([self], "queue", lambda entry: entry._moved(name)))

    def reschedule(self, wait: Duration) -> bool:
        """Put it in the schedule, to run after `wait`."""
        seconds = validators.interval("The delay", wait)
        payload.decode(self.raw)
        return bool(shift([self], "queue", wait=lambda _: seconds))

    def kill(self) -> bool:
        """Move it to its dead set, and call this app's death handlers."""
        return bool(kill([self]))

    def delete(self) -> bool:
        """Remove it. A running job is cancelled, and is then neither retried nor recovered."""
        if self._shelf is None:
            if not self._source.store().run("holder", [jid_text(self.jid)]):
                return False
            cancellations.cancel(self._source.store(), [self.jid])
            return True
        return bool(shift([self], "away"))

    def __repr__(self) -> str:
        return f"<Entry {self.name!r} jid={self.jid!r} {self.status}>"

    def _moved(self, queue: str) -> bytes:
        return payload.encode({**payload.decode(self.raw), "queue": queue})

    def _retried(
        self, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None, stamps: Payload | None = None
    ) -> bytes:
        job = payload.decode(self.raw) | (stamps or {})
        if args is not None or kwargs is not None:
            job = self._with_arguments(job, args, kwargs)
        if (failures := payload.failures_of(job)) > 1:
            job["retry_count"] = failures - 2
        else:
            job.pop("retry_count", None)
        for name in ("unknown_at", "recovered_at", "expires_at", "limited_count"):
            job.pop(name, None)
        return payload.encode(job)

    def _with_arguments(self, job: Payload, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None) -> Payload:
        """The job with new arguments, under the rules of a push. Encrypted ones stay so."""
        if not isinstance(args, list | tuple | None) or not isinstance(kwargs, Mapping | None):
            raise errors.ArgumentError("retry takes args as a list and kwargs as a dict, as in retry(args=[1]).")
        client = self._source.registry.client
        route = client.route(self._source.registry.to_push(self.name) or self.name, {})
        keys, partly = client.config.encryption_keys, args is None or kwargs is None
        old = cipher.open_arguments(keys, job) if self.encrypted and partly else job
        given = old["args"] if args is None else args, dict(old.get("kwargs", ()) if kwargs is None else kwargs)
        new = as_stored(route.payload(self.jid, *given, client.config), client.config)
        for name in ("kwargs", "iteration", "unique_key"):  # a cursor and a lock belong to the old arguments
            job.pop(name, None)
        job |= {name: new[name] for name in ("args", "kwargs") if name in new}
        return cipher.seal_arguments(keys, job) if self.encrypted or "encrypt" in route.terms else job


def shift(
    entries: Sequence[Entry],
    to: Target,
    rewrite: Callable[[Entry], bytes] = lambda entry: b"",
    wait: Callable[[int], float] = lambda index: 0,
) -> list[Entry]:
    """Move entries that lie on one shelf, and return those that were still there."""
    if not entries or (shelf := entries[0]._shelf) is None or shelf.kind == to:
        return []
    moves = [(entry.raw, rewrite(entry), wait(index)) for index, entry in enumerate(entries)]
    return [entries[index] for index in listing.shift(entries[0]._source.store(), shelf, to, moves)]


def kill(entries: Sequence[Entry]) -> list[Entry]:
    killed = shift(entries, "dead")
    for entry in killed:
        if entry.payload:
            entry._source.hooks.emit(events.JOB_DIED, job=entry.payload)
            entry._source.hooks.fire("death", entry.payload, errors.Kill("It was killed through the data API."))
    return killed


def jid_text(jid: str) -> bytes:
    """What the bytes of a job with this jid are sure to hold."""
    return orjson.dumps(validators.label("A jid", jid))
