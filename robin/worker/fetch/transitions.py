"""Translates an outcome into the move that Redis makes."""

from typing import assert_never

from robin.model import payload
from robin.model.outcome import (
    Cancelled,
    Die,
    Done,
    Drop,
    Expired,
    Outcome,
    PushBack,
    Reschedule,
    RetryLater,
    error_fields,
)
from robin.store.transitions import Transition


def transition_for(inflight_id: bytes, outcome: Outcome) -> Transition:
    """Return where a job with this outcome goes, after what delay, and as which bytes."""
    operations = outcome.operations
    match outcome:
        case Done():
            return Transition(inflight_id, "done", 0.0, b"", operations)
        case RetryLater():
            return Transition(inflight_id, "retry", outcome.delay, outcome.job, operations)
        case Reschedule():
            return Transition(inflight_id, "schedule", outcome.delay, outcome.job, operations)
        case Die():
            return Transition(inflight_id, "dead", 0.0, outcome.job, operations)
        case Drop(failed=True):
            return Transition(inflight_id, "dropped", 0.0, payload.encode(error_fields(outcome.error)), operations)
        case Drop() | Expired():
            # A Drop that did not fail raised `Discard`. "dropped" would count that as a failure, as in its batch.
            return Transition(inflight_id, "skipped", 0.0, b"", operations)
        case Cancelled():
            return Transition(inflight_id, "cancelled", 0.0, b"", operations)
        case PushBack():
            return Transition(inflight_id, "back", 0.0, outcome.job, operations)
        case _:
            assert_never(outcome)
