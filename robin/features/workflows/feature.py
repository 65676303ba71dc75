"""What workflows do when a job runs. What they do inside Redis is in `lua/hooks.lua`."""

from collections.abc import Iterator, Sequence, Set

from robin.client.registry import Registry
from robin.errors import Interrupt, Timeout
from robin.features.workflows import storage
from robin.features.workflows.redis_keys import WorkflowKey
from robin.jobs.definition import Definition
from robin.jobs.feature import Feature, Gauge, PayloadField, RunSteps, ServerContext
from robin.jobs.options import Options
from robin.model.concern import Concern
from robin.model.payload import Payload
from robin.model.run import Run
from robin.model.text import quoted
from robin.store.listing import JobContainer, pages
from robin.store.redis.connection import Connection
from robin.store.store import Store
from robin.telemetry.statsd import Statsd

_FIELDS_TO_FILL_FROM = ("workflow_templates", "workflow_item", "workflow_status")
_MAX_CONCERNS = 20
_DEATHS_PER_CALL = 100


class WorkflowsFeature(Feature):
    """Gives a step the results that it needs, and stores its own. `jobs.py` describes the payload's fields."""

    reports_in_each_partition = True
    fields = (
        PayloadField("workflow_id", logged=True),
        *(PayloadField(name, affects_run=True) for name in ("workflow_step", "workflow_undo", *_FIELDS_TO_FILL_FROM)),
    )

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def run_steps(
        self, server: ServerContext, definition: Definition, options: Options, field_names: Set[str]
    ) -> RunSteps | None:
        if "workflow_step" not in field_names and "workflow_status" not in field_names:
            return None
        from robin.features.workflows.running import ArgumentFiller, OutcomeReporter

        filler = ArgumentFiller(server, self._registry, definition, options)
        reporter = OutcomeReporter(server, definition, options, is_secret="encrypted" in field_names)
        report = reporter.of_undo if "workflow_undo" in field_names else reporter.of_step
        return RunSteps(
            before=None if field_names.isdisjoint(_FIELDS_TO_FILL_FROM) else filler.before,
            operations=report if "workflow_step" in field_names else None,
        )

    def on_error(self, server: ServerContext, run: Run, error: BaseException) -> None:
        if "workflow_step" in run.payload and (isinstance(error, Timeout) or not isinstance(error, Interrupt)):
            from robin.features.workflows.running import raised

            raised.set(run, error)

    def parent_id(self, payload: Payload) -> str | None:
        """An undo runs after its workflow's run has been cancelled."""
        run_id = payload.get("workflow_run")
        return run_id if type(run_id) is str and "workflow_undo" not in payload else None

    def timer_keys(self, store: Store) -> Sequence[bytes]:
        return [store.keys.of(WorkflowKey.workflow_timers)]

    def gauges(self, store: Store) -> Iterator[Gauge]:
        if totals := storage.read_totals(store):
            yield from (Gauge("workflows", count, {"state": state}) for state, count in totals.kept.items())
            yield from (
                Gauge("workflows_ended_total", count, {"state": state}) for state, count in totals.ended.items()
            )
            yield Gauge("workflows_stuck", totals.stuck, {})

    def send_metrics(self, store: Store, connection: Connection, statsd: Statsd) -> None:
        if totals := storage.read_totals(store):
            for name, counts in (("kept", totals.kept), ("ended", totals.ended)):
                for state, count in counts.items():
                    statsd.gauge(f"workflows.{name}", count, [("state", state)])
            statsd.gauge("workflows.stuck", totals.stuck)

    def sweep(self, store: Store) -> None:
        """A release that has no workflows sends a step to the dead set after `unknown_job_grace`, and tells no one."""
        if not storage.has_unended(store):
            return
        named = store.read([("HKEYS", store.keys.dead_sets)])[0]
        for dead_set in {store.keys.dead, *(store.keys.named_dead + name for name in named if name)}:
            for page in pages(store, JobContainer(dead_set, "dead"), b'"workflow_step":'):
                for start in range(0, len(page), _DEATHS_PER_CALL):
                    storage.report_deaths(store, dead_set, [job.raw for job in page[start : start + _DEATHS_PER_CALL]])

    def concerns(self, store: Store, now: float) -> Sequence[Concern]:
        return [
            Concern("dead_undo", f"An undo of the workflow {quoted(each)} has died. Retry it, or it never ends.", each)
            for each in storage.stuck_ids(store, _MAX_CONCERNS)
        ]
