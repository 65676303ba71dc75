"""What groups do at a push, after a run and in the background. Admission itself is in Redis: see `lua/hooks.lua`."""

from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from typing import TYPE_CHECKING

from robin import backoff
from robin.data.context import DataContext
from robin.errors import ConfigError
from robin.features.groups import storage
from robin.features.groups.redis_keys import GroupsKey
from robin.features.groups.storage import FORGET_START, PAUSE, RELEASE
from robin.jobs.definition import Definition
from robin.jobs.feature import Feature, FeatureService, Gauge, PayloadField, Placement, RunSteps, ServerContext
from robin.jobs.options import Options
from robin.model.concern import Concern
from robin.model.outcome import Done, Operations, Outcome
from robin.model.payload import GUARDED, Payload
from robin.model.run import Run, RunState
from robin.model.text import quoted, without_passwords
from robin.store.listing import JobContainer
from robin.store.redis.connection import Connection
from robin.store.store import Store
from robin.telemetry.statsd import Statsd

if TYPE_CHECKING:
    from robin.features.groups.declarations import Declarations

_pause_seconds: RunState[float] = RunState()


class GroupsFeature(Feature):
    """`group`, `group_by` and `group_key`."""

    reports_in_each_partition = True
    fields = (PayloadField("group_rules", affects_push=True, affects_run=True),)

    def __init__(self, data: DataContext) -> None:
        self._data = data

    @cached_property
    def declarations(self) -> "Declarations":
        """The app's groups. An app that has none never needs this."""
        from robin.features.groups.declarations import Declarations

        return Declarations(self._data.registry)

    @property
    def _declared(self) -> dict[str, str]:
        """The stored form of each declared group's rules."""
        declared = self.declarations.rules if "declarations" in vars(self) else {}
        return {name: rules.stored for name, rules in declared.items()}

    def template_fields(self, job: str, definition: Definition | None, options: Options) -> Payload:
        if options.group is None:
            own = self._data.registry.client.options_of(definition)
            for name in ("group_by", "group_key"):
                # With `set(group=None)`, a push leaves the group that its job's own `group_by` is for.
                if (value := getattr(options, name)) is not None and not (own.group and value == getattr(own, name)):
                    raise ConfigError(
                        f'Job {quoted(job)} has "{name}", which is a key in a group. Give it "group" too.'
                    )
            return {}
        rules = self.declarations.rules_of(options.group, job)
        self.declarations.check_secrecy(job, definition, options)
        return {"group_name": options.group, "group_rules": rules.stored}

    def before_push(self, payload: Payload, definition: Definition | None, options: Options) -> Payload:
        if options.group is None:
            return payload
        header = {  # in the order that `HEADER` in lua/include/group_jobs.lua expects
            "class": payload["class"],
            "group_name": options.group,
            "group_key": self.declarations.key_for(options.group, payload, definition, options),
            "jid": payload["jid"],
            "queue": options.queue,
            "priority": options.priority,
            GUARDED: True,
        }
        return {**header, **payload, **header}

    def placement(self, stored: Payload) -> Placement | None:
        if "group_key" not in stored:
            return None
        return Placement("its group", storage.placement_key(stored["group_name"], stored["group_key"]))

    def run_steps(
        self, server: ServerContext, definition: Definition, options: Options, field_names: Set[str]
    ) -> RunSteps | None:
        return RunSteps(operations=_operations) if "group_rules" in field_names else None

    def on_error(self, server: ServerContext, run: Run, error: BaseException) -> Outcome | None:
        """An `OverLimit` with `retry_after` pauses the job's key. What becomes of the job is not decided here."""
        if "group_rules" in run.payload and (seconds := backoff.least_delay(error)):
            _pause_seconds.set(run, seconds)
        return None

    def check(self) -> None:
        client = self._data.registry.client
        for definition in self._data.registry.definitions():
            if (group := client.options_of(definition).group) is not None:
                self.declarations.rules_of(group, definition.name)

    def prepare(self, server: ServerContext) -> None:
        if declared := self._declared:
            storage.declare(server.store, declared)

    def services(self, server: ServerContext) -> Sequence[FeatureService]:
        if not self._declared:
            return ()
        from robin.features.groups.patrol import PatrolService

        return [PatrolService(server, self._data.only(server.store))]

    def partition_services(self, server: ServerContext) -> Sequence[FeatureService]:
        return self.services(server)

    def timer_keys(self, store: Store) -> Sequence[bytes]:
        return [store.keys.of(GroupsKey.group_wakes)]

    def waiting_lists(self, store: Store) -> Iterator[JobContainer]:
        for group in sorted({group for group, _ in storage.read_waiting_counts(store)}):
            yield from storage.waiting_lists_of_group(store, group)

    def search_labels(self, payload: Payload) -> dict[str, str]:
        if "group_rules" not in payload:
            return {}
        return {"group": str(payload.get("group_name")), "key": without_passwords(str(payload.get("group_key")))}

    def concerns(self, store: Store, now: float) -> Sequence[Concern]:
        from robin.features.groups import reporting

        return list(reporting.concerns(store))

    def gauges(self, store: Store) -> Iterator[Gauge]:
        from robin.features.groups import reporting

        for each in reporting.read_totals(store):
            yield Gauge("group_waiting", each.waiting, {"group": each.name})
            yield Gauge("group_keys", each.key_count, {"group": each.name})

    def send_metrics(self, store: Store, connection: Connection, statsd: Statsd) -> None:
        for gauge in self.gauges(store) if self._declared else ():
            statsd.gauge(gauge.name.replace("_", "."), gauge.value, list(gauge.labels.items()))

    def sweep(self, store: Store) -> None:
        if storage.forget_unused(store, self._declared) and not self._declared:  # otherwise the service does this
            from robin.features.groups.patrol import free_lost_slots

            free_lost_slots(self._data.only(store), held_for=0)


def _operations(run: Run, outcome: Outcome) -> Operations:
    """Free the slot after a success. Redis learns of every other way out through the Lua hooks."""
    job = run.payload
    group, key, jid = job.get("group_name"), job.get("group_key"), job.get("jid")
    if not (type(group) is str and type(key) is str and type(jid) is str):
        return ()
    if type(outcome) is Done:
        return ((RELEASE, group, (key, jid)),)
    if run.started_at is None:
        return ((FORGET_START, group, (key, jid)),)
    return ((PAUSE, group, (key, seconds)),) if (seconds := _pause_seconds.get(run)) else ()
