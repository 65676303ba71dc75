"""The parts of a job's payload that are the same for every push, computed once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from robin.client.handle import Tracker
from robin.client.scope import PushScope
from robin.config import Config
from robin.jobs import options
from robin.jobs.definition import Definition
from robin.jobs.feature import FeatureSet
from robin.jobs.options import DEFAULTS, PUSH_OPTIONS, Options
from robin.jobs.serialization import refuse_if_too_large
from robin.jobs.validation import Validator
from robin.model.payload import Payload
from robin.store.lanes import lane_name
from robin.store.push import NewJobs

_MORE_RETRIES_THAN_ANY_JOB_HAS = 10**9


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class PushTemplate:
    """Everything about a push except its arguments and its jid.

    Attributes:
        definition: The job, or `None` if it is pushed by name and this app does not know it.
        options: The job's options, with this push's over them.
        fields: The payload, with placeholders for `args` and `jid`.
        lane: The list that the job goes to.
        needs_push_hooks: Whether features act on this push, in Python and in Redis.
        validator: Converts the arguments, for `validate=True`.
        tracker: Answers the questions of the handles that this template's pushes return.
        scope: The `with` block that the push is in.
    """

    definition: Definition | None
    options: Options
    fields: Payload
    lane: bytes
    needs_push_hooks: bool
    validator: Validator | None
    tracker: Tracker
    scope: PushScope | None = None

    @classmethod
    def build(
        cls,
        job: Definition | str,
        defined: Options,
        overrides: Mapping[str, Any],
        features: FeatureSet,
        tracker: Tracker,
        config: Config,
    ) -> "PushTemplate":
        """Make the template for a job, or for the name of one. `defined` is its options before the `overrides`."""
        name, definition = (job, None) if isinstance(job, str) else (job.name, job)
        final = replace(defined, **overrides) if overrides else defined
        # If there are any of these, features act on the push.
        push_hook_fields = _push_time_fields(final, features) | (definition.extra_fields if definition else {})
        for feature in features.with_template_fields:
            push_hook_fields |= feature.template_fields(name, definition, final)
        if config.jid_index:
            push_hook_fields["indexed"] = config.jid_index
        options.check_combination(name, final, definition.declared if definition and push_hook_fields else None)

        fields: Payload = {"class": name, "args": (), "queue": defined.queue, "jid": "", "retry": defined.retry}
        if defined.tags:
            fields["tags"] = defined.tags
        if defined.priority:
            fields["priority"] = defined.priority
        fields |= defined.fields_lua_reads_at_death() | push_hook_fields
        # A worker reads other options from its own code. Those of a remote job are not there, so the payload has them.
        carried = {**definition.given_options, **overrides} if definition and definition.remote else overrides
        fields |= options.as_payload_fields(
            {option: value for option, value in carried.items() if option not in features.push_fields}
        )
        if overrides.get("retry") is True and defined.retry is not True:
            fields |= _retry_true_as_count(final)

        validator = definition.validator if definition and final.validate else None
        lane = lane_name(final.queue, final.priority)
        return cls(
            definition, final, fields, lane, bool(push_hook_fields), validator, tracker.for_job(definition, final)
        )

    def with_fields(self, fields: Payload) -> "PushTemplate":
        """Return this template with more fields in its payload."""
        return replace(self, fields={**self.fields, **fields})

    def payload(self, jid: str, args: Sequence[Any], kwargs: Mapping[str, Any] | None, config: Config) -> Payload:
        """Check the arguments against the job's signature, and return the payload of one push."""
        if (definition := self.definition) is not None:
            if kwargs or len(args) not in definition.signature.accepted_shapes:
                definition.check_arguments(len(args), kwargs or ())
            if self.validator is not None:
                refuse_if_too_large({"class": definition.name, "args": args, "kwargs": kwargs}, config)
                args, kwargs = self.validator.dump(args, kwargs or {}, config.strict_args)
        payload = self.fields.copy()
        payload["args"] = args
        payload["jid"] = jid
        if kwargs:
            payload["kwargs"] = kwargs
        return payload

    def new_jobs(self, bodies: Sequence[bytes], extra_delay: float = 0.0) -> NewJobs:
        """Return encoded jobs with their destination, for the push script."""
        if self.options.at is not None:
            return NewJobs(self.lane, bodies, None, self.options.at + extra_delay, self.needs_push_hooks)
        wait = (self.options.wait or 0.0) + extra_delay
        return NewJobs(self.lane, bodies, wait or None, None, self.needs_push_hooks)

    def after_middleware(self, payload: Payload, features: FeatureSet) -> "PushTemplate":
        """Return the template to push with, since middleware may have changed fields that the push acts on."""
        acted_on = ("queue", "priority", *features.push_fields)
        if all(payload.get(name) == self.fields.get(name) for name in acted_on):
            return self
        changes = {
            name: check(f"The {name} that a middleware sets", payload.pop(name, getattr(DEFAULTS, name)))
            for name, check in PUSH_OPTIONS.items()
            if name in acted_on
        }
        final = replace(self.options, **changes)
        options.check_combination(payload["class"], final)
        payload.update(_push_time_fields(final, features), queue=final.queue, priority=final.priority)
        needs_push_hooks = not features.push_fields.isdisjoint(payload)
        scope = self.scope if needs_push_hooks else None  # with no such field left, it has left the scope too
        lane = lane_name(final.queue, final.priority)
        return replace(self, options=final, lane=lane, needs_push_hooks=needs_push_hooks, scope=scope)


def _retry_true_as_count(given: Options) -> Payload:
    """The fields for `retry=True` over a job's own count, which a stored `true` would leave in force."""
    if given.retry_for is None:
        return {"retry": options.DEFAULT_RETRIES}
    # The time limit goes with it, so that the job still ends if a deploy takes `retry_for` out of its code.
    return {"retry": _MORE_RETRIES_THAN_ANY_JOB_HAS, "retry_for": given.retry_for}


def _push_time_fields(given: Options, features: FeatureSet) -> Payload:
    """The options that act on the push itself. A payload has those that differ from their defaults."""
    return {
        name: value
        for name in filter(features.push_fields.__contains__, PUSH_OPTIONS)
        if (value := getattr(given, name)) != getattr(DEFAULTS, name)
    }
