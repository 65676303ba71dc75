"""Runs one job, and says what is to become of it."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from robin import errors
from robin.context import Place, RunningJob, running
from robin.features import encryption
from robin.features.batches.status import BatchStatus
from robin.jobs import options
from robin.jobs.definition import Definition
from robin.jobs.registry import Registry
from robin.jobs.running import call, call_async
from robin.outcome import DONE, Die, MemberDone, Outcome, PushBack, Reschedule, Retry
from robin.payload import Payload, decode_to_run, encode, seconds_of
from robin.store import cancellations
from robin.store.batches import step
from robin.text import quoted
from robin.worker import checkpoints, job_log
from robin.worker.loop import Handed
from robin.worker.seat import Seat, TaskSeat, ThreadSeat
from robin.worker.shared import Shared
from robin.worker.timeouts import Timeouts
from robin.worker.verdicts import Verdicts

_LOCK_AGAIN_IN = 1.0
_OF_LOCK = frozenset({"jid", "bid", "unique_key", "unique_for", "unique_until", "expires_in", "expires_at"})

# The fields that change how a job runs. The other options in a payload matter only once it has failed.
_OPTIONS = frozenset({"timeout", "logging", "log_level", "keep_result", "validate", "max_iteration_runtime"})
_ARGUMENTS_ELSEWHERE = frozenset({"encrypted", "callback"})
_TIDIED_AFTER = frozenset({"recovered_at", "unique_key"})  # its strikes or its lock must go with it
_UNUSUAL = _OPTIONS | _TIDIED_AFTER | {"timed_out_at", "expires_at"} | _ARGUMENTS_ELSEWHERE


@dataclass(frozen=True, slots=True)
class _Known:
    definition: Definition
    function: Callable[..., Any]
    options: Mapping[str, Any]
    is_async: bool
    iterable: bool
    bare: bool  # there is nothing to do before it runs
    in_bulk: bool  # a plain acknowledgement will do when it returns

    @classmethod
    def of(cls, definition: Definition, chosen: Mapping[str, Any], fields: Collection[str] = ()) -> "_Known":
        bare = not (chosen["logging"] or chosen["timeout"] or chosen["validate"] or definition.iterable)
        bare = bare and _ARGUMENTS_ELSEWHERE.isdisjoint(fields)
        in_bulk = not (chosen["keep_result"] or chosen["validate"]) and _TIDIED_AFTER.isdisjoint(fields)
        return cls(
            definition, definition.function, chosen, definition.is_async, bool(definition.iterable), bare, in_bulk
        )


class Executor:
    def __init__(
        self, shared: Shared, registry: Registry, timeouts: Timeouts, place: Place, hand: Callable[[Handed], None]
    ) -> None:
        self.verdicts = Verdicts(shared, place)
        self._shared = shared
        self._registry = registry
        self._middleware = registry.client.server_middleware
        self._timeouts = timeouts
        self._place = place
        self._hand = hand
        self._cancelled = shared.cancelled.jids
        self._known: dict[str, _Known] = {}

    def run(self, seat: ThreadSeat, field: bytes, raw: bytes, queue: str) -> Outcome | None:
        """Returns None for an async job, which it hands to the loop."""
        # Every job passes through here, and each call or allocation is a few percent of what it costs.
        try:
            payload = decode_to_run(raw)
        except errors.CorruptJob as corrupt:
            return self.verdicts.corrupt(raw, queue, corrupt)
        job = RunningJob(payload, queue, self._place)
        token = running.set(job)
        try:
            known = self._known.get(payload["class"]) or self._learn(payload["class"])
            if self._cancelled and (job._batch_cancelled() or (job.jid in self._cancelled and self._is_marked(job))):
                return self._skip(known, self.verdicts.cancelled(known.options if known else {}, job))
            if known is None:
                return self.verdicts.unknown(job, raw, f"This process has no job named {quoted(job.name)}.")
            if known.iterable or not _UNUSUAL.isdisjoint(payload):
                chosen = known.options if _OPTIONS.isdisjoint(payload) else options.for_run(known.options, payload)
                known = _Known.of(known.definition, chosen, payload)
                if instead := self._prepare(known, job, raw):
                    return instead
            if known.is_async:
                self._hand((known, job, field, raw, time.monotonic()))
                return None

            if known.bare and not self._middleware.layers:
                started, error = 0.0, seat.call(known.function, job, field, raw)
                if error is None and known.in_bulk and not job._saw_cancel:
                    return DONE if "bid" not in payload else self._own_up(job, _done(payload))
            else:
                started = self._begin(known, seat, field)
                error = seat.call(self._wrapped(known, job), job, field, raw)
                self._timeouts.end(seat)
            return self._end(known, seat, job, raw, error, started)
        finally:
            running.reset(token)

    async def run_async(self, seat: TaskSeat, handed: Handed) -> Outcome | Callable[[], Outcome]:
        """If the outcome may need the app's handlers, which can block, returns a function that gives it."""
        known, job, field, raw, _ = handed
        running.set(job)
        if known.bare and not self._middleware.layers:
            started, error = 0.0, await seat.call(known.function, job, field, raw)
            if error is None and known.in_bulk and not job._saw_cancel:
                return self._own_up(job, _done(job.payload))
        else:
            started = self._begin(known, seat, field)
            error = await seat.call(self._wrapped(known, job), job, field, raw)
            self._timeouts.end(seat)
        if error is None and not (job._saw_cancel or known.iterable):
            return self._end(known, seat, job, raw, None, started)
        return lambda: self._end(known, seat, job, raw, error, started)

    def _learn(self, name: str) -> _Known | None:
        if (definition := self._registry.to_run(name)) is None:
            return None
        known = self._known[name] = _Known.of(definition, self._registry.client.options_of(definition))
        return known

    def _is_marked(self, job: RunningJob) -> bool:
        """Retrying a dead job takes its mark away."""
        with suppress(errors.StoreError):
            if not cancellations.is_marked(self._shared.store, job.jid):
                self._cancelled.discard(job.jid)
        return job.jid in self._cancelled

    def _prepare(self, known: _Known, job: RunningJob, raw: bytes) -> Outcome | None:
        """Do what its fields ask for before it runs. Returns its outcome if it is not to run."""
        payload, shared = job.payload, self._shared
        if "timed_out_at" in payload:
            ended = errors.Timeout("The job ran past its timeout, and its process was replaced to end it.")
            return self.verdicts.raised(known.definition, known.options, job, raw, ended)
        if "expires_at" in payload and shared.now() > (seconds_of(payload["expires_at"]) or math.inf):
            return self._skip(known, self.verdicts.expired(known.options, job))
        try:
            if "encrypted" in payload:
                job._decrypted = encryption.open_arguments(shared.config.encryption_keys, payload)
            if known.iterable:
                job._position = checkpoints.position_in(job, known.options, shared.config)
        except errors.DecryptionError as error:
            return self._skip(known, self.verdicts.unreadable(known.options, job, raw, error))
        if "callback" in payload and "batch_status" in payload:
            job._batch_status = BatchStatus.of(payload["batch_status"], lambda: shared.store)
        if "unique_for" in payload and (payload.get("unique_until") == "start" or "expires_at" in payload):
            try:
                shared.store.run("lock_start", [encode({name: payload[name] for name in _OF_LOCK & payload.keys()})])
            except errors.StoreError as error:
                shared.outage.failed(error)
                return Reschedule(raw, _LOCK_AGAIN_IN)  # it must not run with its lock in the wrong state
        return None

    def _skip(self, known: _Known | None, result: Outcome) -> Outcome:
        if known and known.options["logging"]:
            job_log.end(known.options["log_level"], 0.0, result)
        return result

    def _begin(self, known: _Known, seat: Seat, field: bytes) -> float:
        chosen = known.options
        started = job_log.start(chosen["log_level"]) if chosen["logging"] else 0.0
        if chosen["timeout"] is not None:
            self._timeouts.begin(seat, field, chosen["timeout"])
        return started

    def _wrapped(self, known: _Known, job: RunningJob) -> Callable[..., Any]:
        layers, validate = self._middleware.layers, known.options["validate"]
        if not (layers or validate or job._decrypted or job._batch_status):
            return known.function
        # Middleware may change the arguments, so they are read from the job afterwards.
        return lambda *_, **__: (call_async if known.is_async else call)(
            known.definition, layers, job, validate=validate
        )

    def _end(
        self, known: _Known, seat: Seat, job: RunningJob, raw: bytes, error: BaseException | None, started: float
    ) -> Outcome:
        paused = None
        if position := job._position:
            raw, paused = checkpoints.with_mark(raw, position.mark, self._shared.config), position.paused
        if error is None and paused:
            result = self.verdicts.interrupted(job, raw, to_back=paused == "turn")
        elif error is None:
            plain = known.in_bulk and not job._saw_cancel
            result = _done(job.payload) if plain else self.verdicts.returned(known.definition, known.options, job)
        elif seat.aimed is errors.Shutdown:
            result = self.verdicts.interrupted(job, raw if position else b"")
        else:
            result = self.verdicts.raised(known.definition, known.options, job, raw, error)
        if started:
            job_log.end(known.options["log_level"], started, result)
        return self._own_up(job, result)

    def _own_up(self, job: RunningJob, result: Outcome) -> Outcome:
        """A child batch that a job abandons is excused only if the job runs again, to make another."""
        if job._abandoned and not isinstance(result, Retry | Reschedule | PushBack | Die):
            self._shared.store.run("push", [part for bid in job._abandoned for part in step("blame", bid)])
        return result


def _done(payload: Payload) -> Outcome:
    bid, jid = payload.get("bid"), payload.get("jid")
    # This spares the class's own constructor, a tenth of what the job costs.
    return tuple.__new__(MemberDone, (bid, jid)) if type(bid) is str and type(jid) is str else DONE
