"""Batches in Redis: their operations, and a function for each of their scripts.

A *hold*, `<bid> <token>`, keeps a batch from completing while a `with` block adds jobs to it. It expires unless its
process renews it, and the batch is then *abandoned*: its jobs run, but it can't succeed.
"""

import json
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict

from robin.features.batches.redis_keys import BatchKey
from robin.model.operation import Operation
from robin.model.run import RunState
from robin.store.all_partitions import by_id, read_some
from robin.store.merged_ranks import newest_members
from robin.store.push import NewJobs, encode_due_time
from robin.store.redis.connection import Connection
from robin.store.store import Store

JOBS_DONE = "batch.jobs_done"
"""The operation for a batch's job that has succeeded: `Operation(JOBS_DONE, bid, (jid,))`."""

_PAGE = 500

abandoned_bids: RunState[tuple[str, ...]] = RunState()
"""The batches whose blocks have raised during a run."""


class BatchRecord(TypedDict):
    """A batch's status, as `describe_batch` in Lua writes it. Times are epoch seconds, as text."""

    bid: str
    description: str
    tags: str  # each after a line break
    pending: int
    failures: int
    children: int
    created_at: str
    parent: NotRequired[str]
    total: NotRequired[str]
    skipped: NotRequired[str]
    completed_at: NotRequired[str]
    succeeded_at: NotRequired[str]
    died_at: NotRequired[str]
    cancelled_at: NotRequired[str]
    abandoned_at: NotRequired[str]
    settled_at: NotRequired[str]


class FailureRecord(TypedDict, total=False):
    batch: bool  # true if the member is a child batch, and not a job
    name: str
    error_class: str
    error_message: str
    dead: bool
    settled: bool  # true for a child batch in which nothing more will run
    callback: str  # the event, if the job is one of the batch's own callbacks


class Outstanding(NamedTuple):
    other_members: int  # children that have not succeeded, and their callbacks
    dead_callbacks: dict[str, FailureRecord]  # the batch's own, by jid


class BatchEvent(NamedTuple):
    name: str
    age: float  # the batch's, in seconds, when it happened
    tags: list[str]


class SweepResult(NamedTuple):
    abandoned: list[str]  # bids
    more_to_do: bool


def create_operation(
    bid: str,
    description: str,
    tags: Sequence[str],
    parent: str | None,
    created_by_parents_job: bool,
    keep_for: float,
    keep_failed_for: float,
) -> Operation:
    """Create a batch. `created_by_parents_job` says that one of the parent's own jobs is creating it.

    Once it is complete, it is kept for `keep_for` seconds, or for `keep_failed_for` if it has failures.
    """
    stored_tags = "".join(f"\n{tag}" for tag in tags)
    args = (description, stored_tags, parent or "", int(created_by_parents_job), keep_for, keep_failed_for)
    return Operation("batch.create", bid, args)


def hold_operation(bid: str, hold: str, seconds: float) -> Operation:
    """Take a hold for `seconds`. If the batch has succeeded or expired, the whole push raises `BatchError`."""
    return Operation("batch.hold", bid, (hold, seconds))


def release_operation(bid: str, hold: str, abandoned: bool) -> Operation:
    """End a hold, and abandon the batch if its block raised. If the hold had expired, the push reports it rejected."""
    return Operation("batch.release", bid, (hold, int(abandoned)))


def callback_operation(bid: str, event: str, group: NewJobs) -> Operation:
    """Have the group's one job pushed when the event happens, or now if it has happened.

    If the batch does not exist, the whole push raises `BatchNotFound`.
    """
    (body,) = group.bodies
    return Operation("batch.on", bid, (b" ".join((event.encode(), group.lane, encode_due_time(group), body)),))


def join_operation(bid: str, jids: Sequence[str]) -> Operation:
    """Add jobs of the same push to the batch. Jobs in a group with `needs_push_hooks` join by themselves."""
    return Operation("batch.join", bid, tuple(jids))


def fail_parent_operation(bid: str) -> Operation:
    """Count an abandoned batch as a failure in its parent, because the job that abandoned it will not run again."""
    return Operation("batch.fail_parent", bid, ())


def index_key(store: Store, *, parent: str | None = None, tag: str | None = None) -> bytes:
    """The key of the index of a batch's children, or else of the batches with a tag, or else of all batches."""
    if parent:
        return store.keys.of(BatchKey.batch_children) + parent.encode()
    return store.keys.of(BatchKey.batch_tag) + tag.encode() if tag else store.keys.of(BatchKey.batches)


def index_size(store: Store, index: bytes) -> int:
    return int(store.read([("ZCARD", index)])[0])


def statuses(store: Store, bids: Sequence[str | bytes]) -> list[BatchRecord | None]:
    """Each batch's status, or None if it does not exist."""
    return [record and json.loads(record) for record in store.run("batch_status", bids)]


def listed(store: Store, index: bytes, *, newest_first: bool) -> Iterator[BatchRecord]:
    """The statuses of the batches in an index, except those that have expired."""
    start, seen = 0, set[bytes]()
    while bids := store.read([("ZREVRANGE" if newest_first else "ZRANGE", index, start, start + _PAGE - 1)])[0]:
        yield from filter(None, statuses(store, [bid for bid in bids if bid not in seen]))
        start, seen = start + _PAGE, set(bids)  # a new batch can push some of this page onto the next


def window(store: Store, index: bytes, start: int, count: int, *, newest_first: bool) -> list[BatchRecord | None]:
    """The statuses at `count` positions of an index, with None for a batch that has expired."""
    bids = store.read([("ZREVRANGE" if newest_first else "ZRANGE", index, start, start + count - 1)])[0]
    return statuses(store, bids) if bids else []


def newest_of_all(store: Store, tag: str, start: int, count: int) -> list[BatchRecord | None]:
    """What `window` gives from the newest, for the batches of every partition, or those that have a tag."""
    if not store.is_partitioned:
        return window(store, index_key(store, tag=tag), start, count, newest_first=True)
    bids = [bid.decode() for _, bid in newest_members(store, partial(index_key, tag=tag), start, count)]
    found = read_some(store, by_id(store, bids), statuses).values()
    by_bid = {record["bid"]: record for records in found for record in records if record}
    return list(map(by_bid.get, bids))


def failures(store: Store, bid: str, enough: float = math.inf) -> dict[str, FailureRecord]:
    """A batch's failures, by jid or by a child's bid. It stops reading once it has `enough`."""
    key, cursor = store.keys.of(BatchKey.batch_failures) + bid.encode(), None
    found: dict[str, FailureRecord] = {}
    while cursor != b"0" and len(found) < enough:
        cursor, flat = store.read([("HSCAN", key, cursor or 0, "COUNT", min(_PAGE, enough))])[0]
        for member, record in zip(flat[::2], flat[1::2], strict=True):
            # Lua shortens a long message by bytes, which may split a character.
            found[member.decode()] = json.loads(record.decode(errors="ignore"))
    return found


def other_members(store: Store, bid: str, most: int) -> list[bytes]:
    """Some of the children that a batch waits for, and of their callbacks."""
    members: list[bytes] = store.read([("SRANDMEMBER", _other_members_key(store, bid), most)])[0]
    return members


def outstanding(store: Store, bids: Sequence[str]) -> list[Outstanding]:
    """What each batch's status leaves out."""
    counts = [("SCARD", _other_members_key(store, bid)) for bid in bids]
    callbacks = [("HGET", store.keys.of(BatchKey.batch) + bid.encode(), "dead_callbacks") for bid in bids]
    replies = store.read([*counts, *callbacks]) if bids else []
    return [
        Outstanding(count, json.loads(dead.decode(errors="ignore")) if dead else {})
        for count, dead in zip(replies[: len(bids)], replies[len(bids) :], strict=True)
    ]


def _other_members_key(store: Store, bid: str) -> bytes:
    return store.keys.of(BatchKey.batch_other_members) + bid.encode()


def cancel(store: Store, bid: str) -> bool | None:
    """Cancel a batch and its descendants. Returns whether that changed anything, or None if it does not exist."""
    reply = store.run("batch_cancel", [bid])
    if reply > 0:
        skip_cancelled(store, slices=10)
    return None if reply < 0 else bool(reply)


def skip_cancelled(store: Store, connection: Connection | None = None, *, slices: int = 1) -> None:
    """Finish batches' cancelled jobs that wait in the schedule or the retry set. Each slice reads up to 500 jobs.

    Whoever cancels does the first slices, and the leader does the rest.
    """
    for _ in range(slices):
        if not store.run("batch_skip_cancelled", (), connection):
            return


def settle(store: Store, connection: Connection) -> bool:
    """Settle the batches that no job's end will. It does a slice of that, and returns whether there is more to do."""
    return bool(store.run("batch_settle", (), connection))


def has_unfinished_search(store: Store) -> bool:
    """Whether a batch had too many failures to search when its last job ended, so that it waits for `settle`."""
    return bool(store.read([("ZCOUNT", store.keys.of(BatchKey.batch_settling), 0, 0)])[0])


def renew(store: Store, connection: Connection, holds: Sequence[str], seconds: float) -> None:
    """Extend holds to `seconds` from now, except those that have ended."""
    store.run("batch_renew", [seconds, *holds], connection)


def index_keys(store: Store) -> list[bytes]:
    """One of these exists if the store has a batch, or anything left of one."""
    indexes = (BatchKey.batches, BatchKey.batch_holds, BatchKey.batch_expiries, BatchKey.batch_settling)
    return list(map(store.keys.of, indexes))


def sweep(store: Store, connection: Connection) -> SweepResult:
    """Abandon the batches whose holds have expired, and remove expired batches from the indexes."""
    abandoned, more_to_do = store.run("batch_sweep", (), connection)
    return SweepResult([bid.decode() for bid in abandoned], bool(more_to_do))


def take_events(store: Store, connection: Connection) -> Iterator[BatchEvent]:
    """Remove and return the events since the last call by any process. Redis keeps them for a day after each call."""
    while events := store.run("batch_take_events", (), connection):
        for event in events:
            first_line, *tags = event.decode().split("\n")
            name, age = first_line.split()
            yield BatchEvent(name, float(age), tags)
