"""What batches do when a job runs. What they do inside Redis is in `lua/hooks.lua`."""

from collections.abc import Callable, Sequence, Set
from functools import partial
from typing import Any

from robin.features.batches import storage
from robin.features.batches.block import abandoned_bids
from robin.features.batches.status import BatchStatus
from robin.features.batches.sweeper import BatchSweeper
from robin.jobs.definition import Definition
from robin.jobs.feature import Feature, FeatureService, PayloadField, RunSteps, ServerContext
from robin.jobs.options import Options
from robin.model.operation import Operation
from robin.model.outcome import Cancelled, Done, Drop, Operations, Outcome
from robin.model.payload import Payload
from robin.model.run import Run
from robin.store.redis.connection import Connection
from robin.store.store import Store
from robin.telemetry.statsd import Statsd


class BatchesFeature(Feature):
    """Counts each job's success in its batch, and gives a callback the batch's status."""

    fields = (
        PayloadField("bid", affects_push=True, affects_run=True),
        PayloadField("callback", affects_run=True),
    )

    def run_steps(
        self, server: ServerContext, definition: Definition, options: Options, fields: Set[str]
    ) -> RunSteps | None:
        return RunSteps(
            wrap_function=partial(_pass_status, server.store) if "callback" in fields else None,
            operations=_operations if "bid" in fields else None,
        )

    def parent_id(self, payload: Payload) -> str | None:
        """A child batch's callbacks run even if the parent is cancelled, as they may have to clean up."""
        bid = payload.get("bid")
        return bid if type(bid) is str and "callback" not in payload else None

    def services(self, server: ServerContext) -> Sequence[FeatureService]:
        return [BatchSweeper(server)]

    def send_metrics(self, store: Store, connection: Connection, statsd: Statsd) -> None:
        for event in storage.take_events(store, connection):
            tags = [("tag", tag) for tag in event.tags]
            statsd.count(f"batch.{event.name}", 1, tags)
            if event.name == "complete":
                statsd.timing("batch.duration", event.age, 1, tags)
                statsd.distribution("batch.duration_dist", [event.age], tags)


def _pass_status(store: Store, run: Run, function: Callable[..., Any]) -> Callable[..., Any]:
    """A callback is stored with `None` as its first argument. The batch's status takes that place."""
    if "batch_status" not in run.payload:
        return function
    status = BatchStatus.of(run.payload["batch_status"], lambda: store)
    return lambda *args, **kwargs: function(status, *args[1:], **kwargs)


def _operations(run: Run, outcome: Outcome) -> Operations:
    """Tell the batch of a success. Redis learns of every other outcome through the Lua hooks."""
    operations: Operations = ()
    # A child batch that this job abandoned is forgiven only if the job can run again, and so make another.
    if run.feature_state and isinstance(outcome, Done | Drop | Cancelled):
        operations = tuple(map(storage.fail_parent_operation, abandoned_bids.get(run) or ()))
    bid, jid = run.payload.get("bid"), run.payload.get("jid")
    if type(outcome) is Done and type(bid) is str and type(jid) is str:
        operations += (Operation(storage.JOBS_DONE, bid, (jid,)),)
    return operations
