"""The moves into and out of a process's in-flight hash.

A field there is `<capsule>.<number>:<lane>`, and its part before the first colon is its *slot*.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias, assert_never

from robin.model import outcome, payload
from robin.model.result import ResultRecord, failure_fields
from robin.store.lanes import Lane
from robin.store.redis.connection import Connection
from robin.store.scripts import Invocation
from robin.store.store import Store

MAX_FETCH_BYTES = 4 * 2**20
_BID = itemgetter(1)

Member: TypeAlias = tuple[bytes, str, str]
"""The in-flight field, bid and jid of a batch's job that needs only an acknowledgement."""

FetchPlan: TypeAlias = Sequence[tuple[Lane, int | None]]
"""Lanes to take from in turn, each with the most to take, or None for what the step before left of its own."""


class Transition(NamedTuple):
    """A job's way out of flight, other than a plain acknowledgement."""

    field: bytes
    to: str
    delay: float = 0.0
    job: bytes = b""
    ending: ResultRecord | None = None


@dataclass(frozen=True, slots=True)
class FetchResult:
    """What one lane gave."""

    lane: Lane
    fields: list[bytes]
    jobs: list[bytes]
    left: int  # -1 if its key is not a list


def slot_of(field: bytes) -> bytes:
    return field.partition(b":")[0]


def checkpoint(
    store: Store, connection: Connection, identity: str, field: bytes, job: bytes, *, advanced: bool
) -> bool:
    """Replace a running job's bytes. Returns False if it is no longer in flight here."""
    return bool(store.scripts.run(connection, "checkpoint", [identity, field, job, int(advanced)]))


def transition_for(field: bytes, result: outcome.Outcome) -> Transition:
    match result:
        case outcome.RetryLater():
            return Transition(field, "retry", result.delay, result.job)
        case outcome.MemberDone():
            return Transition(field, "done")
        case outcome.Done():
            return Transition(field, "done", ending=result.ending)
        case outcome.Drop(failed=True):
            return Transition(field, "dropped", job=payload.encode(failure_fields(result.error)), ending=result.ending)
        case outcome.Drop() | outcome.Cancelled() | outcome.Expired():
            return Transition(field, "skipped", ending=result.ending)
        case outcome.Die():
            return Transition(field, "dead", job=result.job)
        case outcome.Reschedule():
            return Transition(field, "schedule", result.delay, result.job)
        case outcome.PushBack():
            return Transition(field, "back", job=result.job)
        case _:
            assert_never(result)


class InFlight:
    """One capsule's share of the in-flight hash."""

    def __init__(self, store: Store, connection: Connection, identity: str, capsule: int) -> None:
        self._store = store
        self._connection = connection
        self._identity = identity.encode()
        self._prefix = b"%d." % capsule
        self._next_number = 100  # the script needs three digits or more
        self.cancelled_at = b""  # the stamp of the last cancellation, as the last fetch saw it

    def exchange(
        self,
        acks: Sequence[bytes],
        moves: Sequence[Transition],
        steps: FetchPlan = (),
        count: int = 0,
        members: Sequence[Member] = (),
    ) -> list[FetchResult] | None:
        """In one round trip, record what has finished, and fetch up to `count` jobs: at most so many at each step.

        Returns None if the process is not registered, in which case nothing was fetched.
        """
        first = self._next_number
        self._next_number += count  # before sending: if the reply is lost, these numbers may be in use
        invocations = [self._settle(moves)] if moves else []
        invocations += [self._acknowledge(members)] if members else []
        if acks or steps:
            plan = [part for lane, limit in steps for part in (lane.name, b"" if limit is None else limit)]
            head = (self._identity, self._prefix, first, count, MAX_FETCH_BYTES, len(steps))
            invocations.append(("exchange", [*head, *plan, *acks]))
        reply = self._store.scripts.run_all(self._connection, invocations)[-1]
        if not steps:
            return []
        self.cancelled_at = reply[1]
        return self._hauls(reply[2:], steps, first) if reply[0] else None

    def fields(self) -> list[bytes]:
        """This capsule's fields, as Redis has them."""
        everyone = self._connection.call("HKEYS", self._store.keys.inflight + self._identity)
        return [field for field in everyone if field.startswith(self._prefix)]

    def _settle(self, moves: Sequence[Transition]) -> Invocation:
        parts: list[str | bytes | float] = [self._identity, len(moves)]
        endings: list[str | bytes | float] = []
        for field, to, delay, job, ending in moves:
            parts += (field, to, b"%d" % (delay * 1e6), job)  # a float takes three times as long to write
            if ending:
                endings += (field, ending.jid, ending.seconds, ending.record)
        return "settle", parts + endings

    def _acknowledge(self, members: Sequence[Member]) -> Invocation:
        parts: list[str | bytes | int] = [self._identity]
        for bid, of_batch in groupby(sorted(members, key=_BID), _BID):
            fields, _, jids = zip(*of_batch, strict=True)
            parts += (bid, len(jids), *fields, *jids)
        return "batch_ack", parts

    def _hauls(self, rows: list[Any], steps: FetchPlan, number: int) -> list[FetchResult]:
        hauls = []
        for step, left, chunks in rows:
            jobs = list(chain.from_iterable(chunks))
            lane = steps[step - 1][0]
            pattern = self._prefix + b"%d:" + lane.name.replace(b"%", b"%%")
            hauls.append(FetchResult(lane, [pattern % each for each in range(number, number + len(jobs))], jobs, left))
            number += len(jobs)
        return hauls
