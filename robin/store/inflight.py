"""Moving jobs into and out of a process's in-flight hash, which holds each job from its fetch until its outcome.

A job's field in that hash is its *in-flight id*: `<capsule>.<number>:<lane>`. The part before the colon is its *slot*.
"""

from collections import deque
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from robin.model.operation import Operation, RecordPacker, SuccessRecords
from robin.store.lanes import Lane
from robin.store.redis.connection import Connection
from robin.store.store import Argument, Invocation, Store
from robin.store.transitions import PUT_BACK, EncodedTransitions, TransitionFields, encode_transitions

FIRST_NUMBER = 100  # of an in-flight id: the script needs two digits or more
MAX_FETCH_BYTES = 4 * 2**20
_LARGE_JOB_BYTES = 2**16
_MAX_IDS_TO_SEARCH = 1000
_NEEDS_SCREENING = 2  # from `fetch_and_ack.lua`, in place of whether the process is registered

FetchPlan: TypeAlias = Sequence[tuple[Lane, int | None]]
"""The steps of a fetch: a lane, and how many jobs to take at most. None means what the previous step did not use."""


@dataclass(frozen=True, slots=True)
class FetchResult:
    """The jobs that a fetch took from one lane."""

    lane: Lane
    inflight_ids: list[bytes]
    jobs: list[bytes]
    remaining: int  # jobs still in the lane, or -1 if its key is not a list
    first_number: int  # of its first job's slot; the others follow in order


class InFlightJob(NamedTuple):
    process: str  # the identity of the process that has it
    inflight_id: bytes
    job: bytes


def slot_of(inflight_id: bytes) -> bytes:
    return inflight_id.partition(b":")[0]


def numbers_of(inflight_id: bytes) -> tuple[int, int]:
    """The two numbers in a job's slot: its capsule's, and its own."""
    capsule, _, number = slot_of(inflight_id).partition(b".")
    return int(capsule), int(number)


def is_suspect(inflight_id: bytes) -> bool:
    """Whether the job was fetched from a lane of suspects."""
    return inflight_id.partition(b":")[2].startswith(b"s")


def clear_recoveries_operation(raw: bytes) -> Operation:
    """Reset a recovered job's count of recoveries. Only "done" needs this: other destinations do it themselves."""
    return Operation("clear_recoveries", "", (raw,))


def find_inflight(store: Store, text: bytes) -> list[InFlightJob]:
    """The in-flight jobs, of every process, whose JSON contains `text`. Each command reads only a few megabytes."""
    identities = store.read([("HKEYS", store.keys.registrations)])[0]
    ids_of_each = store.read([("HKEYS", store.keys.inflight + identity) for identity in identities])
    places = [(identity, each) for identity, ids in zip(identities, ids_of_each, strict=True) for each in ids]
    found: list[InFlightJob] = []
    while places:
        searched, matches = store.run("find_inflight", [text, *chain.from_iterable(places[:_MAX_IDS_TO_SEARCH])])
        found += [InFlightJob(identity.decode(), inflight_id, job) for identity, inflight_id, job in matches]
        del places[:searched]
    return found


class InFlight:
    """One capsule's part of its process's in-flight hash. For one thread at a time.

    The `records` of the jobs that it acknowledges are taken out, packed, and sent in the same step.
    """

    def __init__(
        self,
        store: Store,
        connection: Connection,
        identity: str,
        capsule: int,
        records: SuccessRecords | None = None,
        pack_records: RecordPacker | None = None,
    ) -> None:
        self._records = {} if records is None else records
        self._pack_records = pack_records
        self._unconfirmed: list[bytes] = []  # the ids whose records were sent, if no reply came
        self._store = store
        self._connection = connection
        self._identity = identity.encode()
        self._prefix = b"%d." % capsule
        self._is_screened = False
        self.next_number = FIRST_NUMBER  # what the next fetch gives to its first job
        self._pop_sizes: dict[bytes, int] = {}  # for the lanes in which the last fetch left jobs
        self._recovered: set[bytes] = set()  # jobs that still run here, though Redis has given them to others
        self._large_jobs: dict[bytes, int] = {}  # their sizes, by in-flight id
        self._encoded_ahead: EncodedTransitions | None = None
        self.cancellation_stamp = b""  # the stamp of the last cancellation, as of the last fetch

    def fetch_and_ack(
        self, acks: Sequence[bytes], transitions: Sequence[TransitionFields], plan: FetchPlan = (), count: int = 0
    ) -> list[FetchResult] | None:
        """In one round trip, record the jobs that have finished, and fetch up to `count` more by following `plan`.

        `acks` are the in-flight ids of jobs that succeeded and need nothing else. Recording is harmless to repeat.
        Returns None if the process is not registered, in which case nothing was fetched.
        """
        invocations = self._prepare(acks, transitions, plan, count)
        return self._read_replies(self._store.run_all(self._connection, invocations), acks, transitions, plan, count)

    def begin_fetch_and_ack(
        self, acks: Sequence[bytes], transitions: Sequence[TransitionFields], plan: FetchPlan, count: int
    ) -> Callable[[], list[FetchResult] | None]:
        """Send what `fetch_and_ack` would, and return a function that waits for its result. Call that next."""
        receive = self._store.send_all(self._connection, self._prepare(acks, transitions, plan, count))
        return lambda: self._read_replies(receive(), acks, transitions, plan, count)

    def encode_ahead(self, transitions: list[TransitionFields]) -> None:
        """While a reply is awaited, encode the transitions with which the next round trip will probably begin."""
        # Jobs that go back keep their order only if one run of the script has them all.
        if not self._large_jobs and PUT_BACK.isdisjoint(map(itemgetter(1), transitions)):
            self._encoded_ahead = encode_transitions(transitions, self._store.scripts.reschedule_labels).packed()

    def find_recovered(self, held_ids: Set[bytes]) -> None:
        """Find which of these jobs are no longer in flight here, so that their records are never sent.

        A shared call can't leave out some of its jobs, and would store theirs along with those of newer jobs.
        """
        if self._pack_records:
            self._recovered = set(held_ids).difference(self.ids_of_process())

    def inflight_ids(self) -> list[bytes]:
        """The ids of this capsule's in-flight jobs, read from Redis."""
        return [inflight_id for inflight_id in self.ids_of_process() if inflight_id.startswith(self._prefix)]

    def ids_of_process(self) -> list[bytes]:
        """The ids of the in-flight jobs of all of the process's capsules, read from Redis."""
        return list(self._connection.call("HKEYS", self._store.keys.inflight + self._identity))

    def read(self, inflight_id: bytes) -> bytes | None:
        """An in-flight job's bytes, or None if it is no longer in flight here."""
        job: bytes | None = self._connection.call("HGET", self._store.keys.inflight + self._identity, inflight_id)
        return job

    def _prepare(
        self, acks: Sequence[bytes], transitions: Sequence[TransitionFields], plan: FetchPlan, count: int
    ) -> list[Invocation]:
        """Return the scripts of one round trip."""
        first_number = self.next_number
        self.next_number += count  # before sending: if the reply is lost, these numbers may be in use
        if self._unconfirmed:
            self._forget_stored_records()
        if self._recovered:
            for inflight_id in self._recovered.intersection([*acks, *(each[0] for each in transitions)]):
                self._recovered.remove(inflight_id)
                self._records.pop(inflight_id, None)
        invocations = []
        for encoded in self._encode(transitions) if transitions else ():
            if encoded.inflight_ids:
                invocations.append(self._invocation_for(encoded))
            acks = [*acks, *encoded.acks]
        bare_acks = acks
        if self._records and (call := self._call_for_records(acks)):
            invocations.append(Invocation("complete", ((self._identity, len(acks), 0), acks, call)))
            bare_acks = ()
        if bare_acks or plan:
            steps: list[Argument] = []
            for lane, limit in plan:
                steps += (lane.name, b"" if limit is None else limit, self._pop_sizes.get(lane.name, 1))
            header = (self._identity, self._prefix, first_number, count, MAX_FETCH_BYTES, len(plan))
            if self._is_screened and plan:
                invocations.append(Invocation("fetch_screened", ([*header, *steps], bare_acks)))
            else:
                invocations.append(Invocation("fetch_and_ack", ([*header, *steps], bare_acks)))
        return invocations

    def _read_replies(
        self,
        replies: list[Any],
        acks: Sequence[bytes],
        transitions: Sequence[TransitionFields],
        plan: FetchPlan,
        count: int,
    ) -> list[FetchResult] | None:
        """Return the result of the round trip that `_prepare` last made, with the same arguments."""
        first_number = self.next_number - count
        if self._unconfirmed:
            deque(map(self._records.pop, self._unconfirmed, repeat(None)), maxlen=0)  # a loop with no Python in it
            self._unconfirmed = []
        if self._large_jobs:
            for inflight_id in (*acks, *(transition[0] for transition in transitions)):
                self._large_jobs.pop(inflight_id, None)
        if not plan:
            return []
        registered, self.cancellation_stamp, *lanes = replies[-1]
        if registered == _NEEDS_SCREENING:
            self._is_screened, self.next_number = True, first_number
            return self.fetch_and_ack((), (), plan, count)
        return self._decode(lanes, plan, first_number) if registered else None

    def _call_for_records(self, inflight_ids: Sequence[bytes]) -> Sequence[Argument]:
        """The shared call, as `complete.lua` reads it, for these jobs' records. It is empty if they have none."""
        if not (self._pack_records and (records := [*filter(None, map(self._records.get, inflight_ids))])):
            return ()
        self._unconfirmed += inflight_ids
        name, key, args = self._pack_records(records)
        return name, key, len(inflight_ids), len(args), b"", *args

    def _forget_stored_records(self) -> None:
        """After a lost reply, drop the records that did reach Redis. A shared call can't leave out some of its jobs."""
        for inflight_id in set(self._unconfirmed).difference(self.ids_of_process()):
            self._records.pop(inflight_id, None)
        self._unconfirmed = []

    def _split_by_size(self, transitions: Sequence[TransitionFields]) -> list[Sequence[TransitionFields]]:
        """`complete.lua` reads each job that it is given. So that no run of it takes long, large jobs are shared out.

        The job that was fetched last comes first, so that those which go back to a queue keep their order.
        """
        if not self._large_jobs:
            return [transitions]
        groups: list[list[TransitionFields]] = []
        room = 0
        for transition in sorted(transitions, key=lambda each: -int(slot_of(each[0]).removeprefix(self._prefix))):
            if room <= 0:
                groups.append([])
                room = MAX_FETCH_BYTES
            groups[-1].append(transition)
            room -= self._large_jobs.get(transition[0], 0)
        return [*groups]

    def _encode(self, transitions: Sequence[TransitionFields]) -> list[EncodedTransitions]:
        """Return the arguments for each run of `complete.lua`, using any that `encode_ahead` has made."""
        ahead, self._encoded_ahead = self._encoded_ahead, None
        encoded = []
        if ahead and list(transitions[: len(ahead.transitions)]) == ahead.transitions:
            encoded, transitions = [ahead], transitions[len(ahead.transitions) :]
        for some in self._split_by_size(transitions) if transitions else ():
            encoded.append(encode_transitions(some, self._store.scripts.reschedule_labels))
        return encoded

    def _invocation_for(self, encoded: EncodedTransitions) -> Invocation:
        """Return the run of `complete.lua`, with a last call for the records of the jobs that have succeeded."""
        ids, with_records = encoded.inflight_ids, []
        if self._records:
            with_records = [*filter(self._records.__contains__, dict.fromkeys(ids[encoded.move_count :]))]
        header = self._identity, len(ids) + len(with_records), encoded.move_count
        return Invocation("complete", [header, ids, with_records, *encoded.parts, self._call_for_records(with_records)])

    def _decode(self, lanes: list[Any], plan: FetchPlan, number: int) -> list[FetchResult]:
        """The reply has no in-flight ids. The script numbers its jobs in order, so they can be worked out here."""
        results = []
        self._pop_sizes = {}
        for step, remaining, pop_size, chunks in lanes:
            jobs = list(chain.from_iterable(chunks))
            lane = plan[step - 1][0]
            pattern = self._prefix + b"%d:" + lane.name.replace(b"%", b"%%")
            inflight_ids = [pattern % each for each in range(number, number + len(jobs))]
            results.append(FetchResult(lane, inflight_ids, jobs, remaining, number))
            number += len(jobs)
            if remaining > 0:
                self._pop_sizes[lane.name] = pop_size
            if max(map(len, jobs), default=0) > _LARGE_JOB_BYTES:
                sizes = zip(inflight_ids, map(len, jobs), strict=True)
                self._large_jobs |= {inflight_id: size for inflight_id, size in sizes if size > _LARGE_JOB_BYTES}
        return results
