"""The cron entries that an app's code declares."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeVar

from robin.client.handle import Handle
from robin.client.job import BaseJob
from robin.client.job_class import job_behind
from robin.client.prepared import Call
from robin.client.registry import Registry
from robin.client.request import PushRequest
from robin.client.template import PushTemplate
from robin.errors import ArgumentError, ConfigError, RobinError
from robin.features.cron import storage
from robin.features.cron.schedule import Schedule, zone_of
from robin.features.cron.storage import EntrySummary
from robin.jobs import options
from robin.jobs.definition import Definition
from robin.model import validators
from robin.model.text import message_of, nearest, printable, quoted
from robin.store.shards import check_shard
from robin.store.store import Store

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class EntryDeclaration:
    """A cron entry as the app's code gave it, before any validation."""

    expression: object
    job: object
    tz: object = None
    name: object = None
    description: object = ""
    args: Any = field(default=(), repr=False)
    kwargs: Any = field(default=None, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def display_name(self) -> str:
        """The entry's name, or else its job's. It works for an invalid entry too, so that errors can use it."""
        job = getattr(self.job, "_job", self.job)  # an iterable job's class keeps its job in `_job`
        return str(self.name or getattr(job, "name", None) or getattr(job, "__qualname__", job))


@dataclass(frozen=True, slots=True)
class CheckedEntry:
    """A cron entry that has been validated, with everything that is needed to push its job."""

    summary: EntrySummary
    schedule: Schedule
    template: PushTemplate
    args: Sequence[Any] = field(repr=False)
    kwargs: Mapping[str, Any] = field(repr=False)


class CronTable:
    """An app's own cron entries: those from `@app.job(cron=...)` and those from `app.cron.register`."""

    def __init__(self, registry: Registry) -> None:
        self.declared: list[EntryDeclaration] = []
        self._registry = registry

    def check(self) -> dict[str, CheckedEntry]:
        """Validate every entry, and return them by name. Raises one `ConfigError` that lists all the problems."""
        from_decorators = [
            EntryDeclaration(expression, definition, definition.given_options.get("tz"))
            for definition in self._registry.definitions()
            if (expression := definition.given_options.get("cron")) is not None
        ]
        entries = [*from_decorators, *self.declared]
        problems: list[str] = []
        checked = {entry.display_name: self._check_entry(entry, problems) for entry in entries}
        for name, count in Counter(entry.display_name for entry in entries).items():
            if count > 1:
                problems.append(f"{quoted(name)}: {count} entries have this name. Give each its own name=.")
        if problems:
            lines = "".join(f"\n- {printable(problem)}" for problem in problems)
            raise ConfigError(f"The cron entries have {len(problems)} problem{'s' * (len(problems) > 1)}:{lines}")
        return {name: entry for name, entry in checked.items() if entry}

    def fire(self, entry: CheckedEntry, tick: int | None, store: Store) -> Handle[Any] | None:
        """Claim a tick and push the entry's job, in one step. `tick` is in epoch seconds, or `None` for a manual run.

        Returns `None`, and pushes nothing, if the tick is already claimed or not yet due, or if the entry is paused.
        """
        client, name = self._registry.client, entry.summary.name
        cron_fields = {"cron": name} if tick is None else {"cron": name, "tick_at": tick * 1000}
        template = entry.template.with_fields(cron_fields)
        # Middleware may change the arguments in place, and the next tick needs them as they were.
        with client.using(store):
            handle, collected = client.collect(lambda: client.push(template, *deepcopy((entry.args, entry.kwargs))))
        request = collected.requests.pop(store, None) or PushRequest(store)
        jid = handle.jid if request.has_callback(handle._receive_reply) else ""
        if (rejected := storage.claim(store, name, tick, jid, request.parts())) is None:
            return None
        request.receive_reply(rejected)
        collected.send()  # whatever a middleware has pushed to other shards
        return handle

    def for_store(self, store: Store) -> dict[str, CheckedEntry]:
        """Return the entries that run on this store: those that name its shard, and those that name no shard."""
        client, entries = self._registry.client, self.check().items()
        return {
            name: entry
            for name, entry in entries
            if entry.template.options.shard is None or client.store_for(entry.template) is store
        }

    def _check_entry(self, entry: EntryDeclaration, problems: list[str]) -> CheckedEntry | None:
        """Validate one entry. If it is not valid, add each of its problems to `problems` and return `None`."""

        def attempt(step: Callable[[], T]) -> T | None:
            try:
                return step()
            except RobinError as error:
                problems.append(f"{quoted(entry.display_name)}: {message_of(error)}")
                return None

        name = attempt(lambda: validators.label("Its name", entry.display_name if entry.name is None else entry.name))
        description = attempt(lambda: validators.text("Its description", entry.description))
        zone = attempt(lambda: zone_of(entry.tz))
        schedule = attempt(lambda: Schedule(entry.expression, (zone or zone_of(None))[1]))
        target = attempt(lambda: self._resolve_job(entry))
        overrides = attempt(
            lambda: options.check(entry.options, {**options.COMMON_OPTIONS, "shard": validators.optional(check_shard)})
        )
        call = target and attempt(lambda: self._check_call(*target, overrides or {}))
        if not (name and zone and schedule and call):
            return None
        job = call[0].fields
        summary = EntrySummary(name, schedule.expression, zone[0], job["class"], job["queue"], description or "")
        return CheckedEntry(summary, schedule, *call)

    def _resolve_job(self, entry: EntryDeclaration) -> tuple[Definition, Mapping[str, Any], Any, Any]:
        """Return the job's definition, the options that `set` gave it, and its args and kwargs."""
        job = job_behind(entry.job)
        if isinstance(job, Call):
            if entry.args or entry.kwargs:
                raise ArgumentError("It has a prepared call and arguments too. Give one or the other.")
            return job.definition, job.options, job.args, job.kwargs
        if isinstance(job, BaseJob):
            return job._definition, job._overrides, entry.args, entry.kwargs
        if not isinstance(job, str | Definition):
            raise ConfigError("It is not a job. Give one that @app.job has made, or its name.")
        if (definition := self._registry.to_push(job) if isinstance(job, str) else job) is None:
            match = nearest(str(job), self._registry)
            advice = f'Did you mean "{match}"?' if match else "If its code is elsewhere, declare it with @app.remote."
            raise ConfigError(f"This app has no job named {quoted(job)}. {advice}")
        return definition, {}, entry.args, entry.kwargs

    def _check_call(
        self,
        definition: Definition,
        job_options: Mapping[str, Any],
        args: Any,
        kwargs: Any,
        overrides: Mapping[str, Any],
    ) -> tuple[PushTemplate, Sequence[Any], Mapping[str, Any]]:
        """Build the push template, and encode a trial payload so that bad arguments are found at boot."""
        if not isinstance(args, list | tuple) or not isinstance(kwargs, Mapping | None):
            raise ArgumentError("It takes args as a list and kwargs as a dict, as in args=[1].")
        client = self._registry.client
        template, kwargs = client.template(definition, {**job_options, **overrides}), dict(kwargs or {})
        if template.options.shard is not None:
            client.stores.find(template.options.shard)
        client.encode(template, template.payload("0" * 24, args, kwargs, client.config))
        return template, list(args), kwargs
