"""Workflows in Redis: one typed function for each script and operation.

A workflow is one hash. `lua/include/workflow_records.lua` says what a node and a block are. Its fields are:

    about               JSON that never changes: its name, how long to keep it, and how many callbacks it has
    head                JSON that Lua keeps: its phase, counts, times and failure
    step:<node>         A step's definition, as `graph.py` writes it
    undo:<node>         The definition of that step's undo
    on:<event>:<n>      A callback's definition
    state:<node>        JSON that Lua keeps: a step's state, times and error
    result:<node>       The record of its result, as `values.py` writes it
    items:<node>:<n>    A chunk of a list that a map goes over, with one record to a line
    task:<n>            Work that a script had no time for

A signal is kept as the state and the result of the node `signal:<name>`.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

import orjson

from robin.errors import WorkflowNotFound
from robin.features.workflows.redis_keys import WorkflowKey
from robin.model.operation import Operation, OperationFields
from robin.model.text import quoted
from robin.store.clock import redis_time
from robin.store.store import Argument, Store

STATES = ("running", "undoing", "succeeded", "failed", "cancelled")
DONE = "workflow.done"

_STEPS_PER_CALL = 500
_RESULTS_PER_CALL = _IDS_PER_CALL = 1000


class StoredStep(NamedTuple):
    """One step or block, with its JSON decoded. `result` is a record, or a reference to one."""

    node: str
    definition: dict[str, Any]
    state: dict[str, Any]
    result: Any
    undo: dict[str, Any] | None


class StoredWorkflow(NamedTuple):
    about: dict[str, Any]
    head: dict[str, Any]
    steps: list[StoredStep]


class WorkflowTotals(NamedTuple):
    kept: dict[str, int]  # by state
    ended: dict[str, int]  # by state, since the first workflow
    stuck: int


def not_found(workflow_id: str) -> WorkflowNotFound:
    """The same error as `lua/include/workflow_control.lua` raises."""
    return WorkflowNotFound(
        f"There is no workflow {quoted(workflow_id)}. It has expired, was never stored, or still waits for a commit "
        "or in an outbox."
    )


def partition_of(store: Store, workflow_id: str) -> Store:
    """The partition that has the workflow. An id that the app has chosen is a key."""
    return store.partitions.named_by(workflow_id) or store.partitions.for_key(f"workflow:{workflow_id}")


def start_operation(
    workflow_id: str, uid: str, size: int, on_failure: str, about: bytes, fields: Sequence[Argument]
) -> Operation:
    """Store and start a workflow. If its id is taken, the push reports its `uid` as rejected.

    The `uid` is random, and tells it from other workflows that have had its id. `fields` are names and values in turn.
    """
    return Operation("workflow.start", workflow_id, (uid, size, on_failure, about, *fields))


def signal_operation(
    workflow_id: str, name: str, record: bytes, value: dict[str, object], fields: Sequence[Argument]
) -> Operation:
    """Store a signal. If it does not count, the push reports something as rejected."""
    return Operation("workflow.signal", workflow_id, (name, record, orjson.dumps(value), *fields))


def done_operation(
    job: dict[str, Any], record: bytes, details: dict[str, object], fields: Sequence[Argument] = ()
) -> OperationFields:
    """Record that the job of a step or an undo has returned.

    `details` has `run_ms`, and perhaps `is_undo`, the result's `value`, the number of `steps` that it adds, or an
    `error_class` and an `error_message` if it fails all the same. Most steps send only `run_ms`, as a number.
    """
    outcome = orjson.dumps({**details, "fields": len(fields)})
    return DONE, "", (job["workflow_id"], job["workflow_run"], job["workflow_step"], outcome, record, *fields)


def cancel(store: Store, workflow_id: str) -> bool:
    return bool(store.run("workflow_cancel", [workflow_id]))


def retry(store: Store, workflow_id: str) -> None:
    store.run("workflow_retry", [workflow_id])


def report_deaths(store: Store, dead_set: bytes, jobs: Sequence[bytes]) -> None:
    """Tell the workflows of these dead jobs, if they have not been told."""
    store.run("workflow_report_deaths", [dead_set, *jobs])


def has_unended(store: Store) -> bool:
    return bool(store.read([("EXISTS", index_key(store, "running"), index_key(store, "undoing"))])[0])


def read(store: Store, workflow_id: str, *, with_steps: bool) -> StoredWorkflow:
    """Read a workflow. Up to 500 steps are read in one step, and more a page at a time."""
    steps: list[StoredStep] = []
    block, number = 0, 0
    while reply := store.run("workflow_read", [workflow_id, block, number, _STEPS_PER_CALL if with_steps else 0]):
        about, head, has_more, *page = reply
        for node, definition, state, result, undo in page:
            steps.append(StoredStep(node.decode(), _json(definition), _json(state) or {}, _json(result), _json(undo)))
        if not (with_steps and has_more):
            return StoredWorkflow(_json(about), _json(head), steps)
        block, last = map(int, steps[-1].node.split("."))
        number = last + 1
    raise not_found(workflow_id)


def listed(
    partitions: Sequence[Store], states: Sequence[str], offset: int, limit: int | None
) -> Iterator[tuple[Store, str, StoredWorkflow]]:
    """Yield the partition, the id and the record, with no steps, of the workflows in these states, newest first."""
    skipped = offset if len(states) == len(partitions) == 1 else 0  # one index can be entered anywhere
    size = _IDS_PER_CALL if limit is None else max(1, min(offset - skipped + limit, _IDS_PER_CALL))
    indexes = (_indexed(each, state, skipped, size) for each in partitions for state in states)
    newest = heapq.merge(*indexes, key=lambda each: each[:2], reverse=True)
    places = islice(
        (each[1:] for each in newest), offset - skipped, None if limit is None else offset - skipped + limit
    )
    seen = set[bytes]()
    while page := list(islice(places, _IDS_PER_CALL)):
        found: dict[bytes, StoredWorkflow] = {}
        for partition in {partition for _, partition in page}:
            found |= _read_unexpired(partition, [workflow_id for workflow_id, each in page if each is partition])
        for workflow_id, partition in page:
            if workflow_id in found and workflow_id not in seen:
                seen.add(workflow_id)
                yield partition, workflow_id.decode(), found[workflow_id]


def _read_unexpired(store: Store, ids: Sequence[bytes]) -> dict[bytes, StoredWorkflow]:
    prefix, now_ms = store.keys.of(WorkflowKey.workflow), redis_time(store) * 1000
    replies = store.read([("HMGET", prefix + each, "about", "head") for each in ids])
    return {
        workflow_id: StoredWorkflow(_json(about), head, [])
        for workflow_id, (about, stored_head) in zip(ids, replies, strict=True)
        if (head := _json(stored_head)) and head.get("expires_at", math.inf) > now_ms
    }


def _indexed(store: Store, state: str, start: int, size: int) -> Iterator[tuple[float, bytes, Store]]:
    while True:
        (page,) = store.read([("ZREVRANGE", index_key(store, state), start, start + size - 1, "WITHSCORES")])
        yield from zip(map(float, page[1::2]), page[::2], repeat(store))
        if len(page) < 2 * size:
            return
        start += size


def read_states(store: Store, workflow_id: str, nodes: Sequence[str]) -> list[dict[str, Any]]:
    key = store.keys.of(WorkflowKey.workflow) + workflow_id.encode()
    (states,) = store.read([("HMGET", key, *(f"state:{node}" for node in nodes))])
    return [_json(state) or {} for state in states]


def read_results(store: Store, workflow_id: str, uid: str, nodes: Sequence[str]) -> list[Any]:
    """The records of these steps' results, decoded."""
    records: list[Any] = []
    while len(records) < len(nodes):
        page = nodes[len(records) : len(records) + _RESULTS_PER_CALL]
        if not (reply := store.run("workflow_read_results", [workflow_id, uid, *page])):
            raise not_found(workflow_id)
        records += map(orjson.loads, reply)
    return records


def index_key(store: Store, state: str) -> bytes:
    return store.keys.of(WorkflowKey.workflows) + state.encode()


def end_key(store: Store, workflow_id: str) -> bytes:
    return store.keys.of(WorkflowKey.workflow_end) + workflow_id.encode()


def counts(store: Store) -> dict[str, int]:
    return dict(zip(STATES, store.read([("ZCARD", index_key(store, state)) for state in STATES]), strict=True))


def read_totals(store: Store) -> WorkflowTotals | None:
    """The figures for the metrics, or None if the store has never had a workflow."""
    endings, keys = STATES[2:], store.keys
    ended, stuck, *kept = store.read(
        [
            ("HMGET", keys.of(WorkflowKey.workflow_totals), *endings),
            ("SCARD", keys.of(WorkflowKey.workflows_stuck)),
            *(("ZCARD", index_key(store, state)) for state in STATES),
        ]
    )
    if not any((*ended, *kept)):
        return None
    by_ending = {state: int(count or 0) for state, count in zip(endings, ended, strict=True)}
    return WorkflowTotals(dict(zip(STATES, kept, strict=True)), by_ending, stuck)


def next_timer(store: Store) -> float | None:
    """When the first sleep or timeout is due, in epoch seconds."""
    (first,) = store.read([("ZRANGE", store.keys.of(WorkflowKey.workflow_timers), 0, 0, "WITHSCORES")])
    return float(first[1]) if first else None


def stuck_ids(store: Store, limit: int) -> list[str]:
    """Some of the workflows that have a dead undo."""
    (ids,) = store.read([("SRANDMEMBER", store.keys.of(WorkflowKey.workflows_stuck), limit)])
    return sorted(each.decode() for each in ids)


def _json(text: bytes | None) -> Any:
    return orjson.loads(text) if text else None
