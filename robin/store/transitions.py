"""How jobs leave an in-flight hash when an acknowledgement is not enough, and their encoding for `complete.lua`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import compress
from operator import iadd, itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias

import orjson

from robin.model.operation import OperationFields
from robin.store.redis.connection import PackedPart
from robin.store.store import Argument

Destination: TypeAlias = Literal[
    "done", "unreported", "skipped", "cancelled", "dropped", "retry", "schedule", "dead", "back", "unstarted"
]

PUT_BACK = frozenset({"back", "unstarted"})
"""The destinations of jobs that have not finished."""


class Transition(NamedTuple):
    """How a job leaves the in-flight hash, when a plain acknowledgement is not enough.

    The destinations are:
        done: It succeeded. Redis runs its operations, and no hooks.
        unreported: It succeeded, and its process died before it could say so.
        skipped: It expired, or discarded itself.
        cancelled: It was cancelled.
        dropped: It failed for the last time, and has no dead set. `job` is the error's class and message, as JSON.
        retry: It failed, and goes to the retry set as `job`, for `delay` seconds.
        schedule: It goes to the schedule as `job`, for `delay` seconds. This is not a failure.
        dead: It goes to its dead set as `job`.
        back: It returns to the front of its lane: as `job`, or unchanged if that is empty.
        unstarted: It returns there unchanged, and no worker has started it.
    """

    inflight_id: bytes
    destination: Destination
    delay: float = 0.0
    job: bytes = b""
    operations: tuple[OperationFields, ...] = ()
    """They run in order, before the move, and only if the job is still in flight here."""


TransitionFields: TypeAlias = tuple[bytes, Destination, float, bytes, tuple[OperationFields, ...]]
"""A `Transition`, or a plain tuple of its fields, which is quicker to make and to unpack."""


class EncodedTransitions(NamedTuple):
    """Most of the arguments of one run of `complete.lua`, whose header describes them.

    For two jobs with one operation, `parts` holds `<operation's name>, <its key>, 2, 2, "[1,1]", <jid>, <jid>`.
    """

    transitions: Sequence[TransitionFields]
    inflight_ids: list[bytes]
    move_count: int
    parts: Sequence[Sequence[Argument]]  # the moves, and then the calls
    acks: list[bytes]  # the ids of the jobs that need only an acknowledgement after all

    def packed(self) -> "EncodedTransitions":
        """The same, with the work of packing it for Redis done."""
        return self._replace(inflight_ids=PackedPart(self.inflight_ids), parts=[*map(PackedPart, self.parts)])


def encode_transitions(transitions: Sequence[TransitionFields], hook_labels: Iterable[bytes]) -> EncodedTransitions:
    """Encode transitions. A job that contains one of `hook_labels` may concern a feature when it is rescheduled."""
    # This calls no function for each job, not even `append` or `len`: each would add 3% to a small job's calls.
    inflight_ids: list[bytes] = []
    moves: list[Argument] = []
    acks: list[bytes] = []
    for inflight_id, destination, delay, job, operations in transitions:
        if destination != "done":
            inflight_ids += (inflight_id,)
            moves += (destination, b"%d" % (delay * 1e6), job)  # a float takes three times as long to format
        elif not operations:
            acks += (inflight_id,)

    move_count = len(inflight_ids)
    if "retry" in (destinations := moves[::3]):
        jobs = b"".join(_column(transitions, 3))
        if not any(label in jobs for label in hook_labels):  # this search would cost Redis a tenth more
            moves[::3] = ["plain_retry" if each == "retry" else each for each in destinations]
    parts: list[Sequence[Argument]] = [moves]
    for (name, key), ids, args_of_each in _group_operations(transitions):
        inflight_ids += ids
        sizes = list(map(len, args_of_each))
        args: list[Argument] = reduce(iadd, args_of_each, [])  # unlike `chain`, this makes no iterator for each
        parts += ((name, key, len(sizes), len(args), orjson.dumps(sizes)), args)
    return EncodedTransitions(transitions, inflight_ids, move_count, parts, acks)


def _group_operations(
    transitions: Sequence[TransitionFields],
) -> Iterator[tuple[tuple[str, str], Sequence[bytes], Sequence[tuple[Argument, ...]]]]:
    """Yield each name and key, with the in-flight ids of the jobs that have that operation, and each one's arguments.

    Every job's first operation comes before any job's second, so each job's operations keep their order.
    """
    ids, operations_of_each = _column(transitions, 0), _column(transitions, 4)
    counts = set(map(len, operations_of_each))
    for position in range(max(counts)):
        if position in counts:  # some jobs have no more operations
            has_more = [count > position for count in map(len, operations_of_each)]
            ids, operations_of_each = list(compress(ids, has_more)), list(compress(operations_of_each, has_more))
        nth_operations = _column(operations_of_each, position)
        names, keys, args_of_each = (_column(nth_operations, field) for field in range(3))
        if names.count(names[0]) == keys.count(keys[0]) == len(ids):  # the usual case, which needs no loop in Python
            yield (names[0], keys[0]), ids, args_of_each
            continue
        places: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for place, name_and_key in enumerate(zip(names, keys, strict=True)):
            places[name_and_key] += (place,)
        for name_and_key, group in places.items():
            yield name_and_key, [ids[place] for place in group], [args_of_each[place] for place in group]


def _column(rows: Sequence[tuple[Any, ...]], index: int) -> list[Any]:
    """One field of each row. Unlike `zip(*rows)`, this makes no iterator for each."""
    return list(map(itemgetter(index), rows))
