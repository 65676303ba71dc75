"""Turns a job's outcome into the transition that Redis carries out."""

from typing import assert_never

from robin.features.batches.storage import JOBS_DONE
from robin.features.results.storage import store_operation
from robin.model import outcome, payload
from robin.model.operation import Operation
from robin.model.result import ResultRecord, failure_fields
from robin.store.inflight import Transition


def transition_for(inflight_id: bytes, result: outcome.Outcome) -> Transition:
    match result:
        case outcome.RetryLater():
            return Transition(inflight_id, "retry", result.delay, result.job)
        case outcome.MemberDone():
            return Transition(inflight_id, "done", operations=(Operation(JOBS_DONE, result.bid, (result.jid,)),))
        case outcome.Done():
            return Transition(inflight_id, "done", operations=_storing(result.ending) + result.operations)
        case outcome.Drop(failed=True):
            error = payload.encode(failure_fields(result.error))
            return Transition(inflight_id, "dropped", job=error, operations=_storing(result.ending))
        case outcome.Cancelled():
            return Transition(inflight_id, "cancelled", operations=_storing(result.ending))
        case outcome.Drop() | outcome.Expired():
            return Transition(inflight_id, "skipped", operations=_storing(result.ending))
        case outcome.Die():
            return Transition(inflight_id, "dead", job=result.job)
        case outcome.Reschedule():
            return Transition(inflight_id, "schedule", result.delay, result.job)
        case outcome.PushBack():
            return Transition(inflight_id, "back", job=result.job)
        case _:
            assert_never(result)


def _storing(record: ResultRecord | None) -> tuple[Operation, ...]:
    return (store_operation(record.jid, record.seconds, record.record),) if record else ()
