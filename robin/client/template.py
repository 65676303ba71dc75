"""All of a push but its arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from robin.client.handle import Origin, Tracker
from robin.config import Config
from robin.jobs import options
from robin.jobs.definition import Definition
from robin.jobs.validation import Validator
from robin.model.payload import Payload
from robin.store.lanes import lane_name
from robin.store.push import JobGroup
from robin.store.shards import Shard

_ACTED_ON = ("queue", "priority", *options.TERMS)


@dataclass(frozen=True, slots=True)
class PushTemplate:
    definition: Definition | None
    template: Payload
    lane: bytes
    wait: float | None
    at: float | None
    origin: Origin
    validator: Validator | None
    terms: Mapping[str, Any]
    unique_args: Any
    shard: Shard | str | None

    @classmethod
    def of(
        cls,
        job: Definition | str,
        defined: Mapping[str, Any],
        overrides: Mapping[str, Any],
        tracker: Tracker,
        config: Config,
    ) -> "PushTemplate":
        """For a job with the `defined` options, or for the bare name of one that is defined elsewhere."""
        name, definition = (job, None) if isinstance(job, str) else (job.name, job)
        chosen, remote = {**defined, **overrides}, definition is not None and definition.remote
        terms = options.terms_in(chosen)
        terms |= {"noted": True} if definition and definition.noted else {}
        terms |= {"indexed": config.jid_index} if config.jid_index else {}
        options.check_combination(name, chosen, definition.declared if definition and terms else None)
        template = {"class": name, "args": (), "queue": defined["queue"], "jid": "", "retry": defined["retry"]}
        # Redis itself needs these, when it moves a job with no worker's help.
        template |= {option: defined[option] for option in ("tags", "priority", "keep_result") if defined[option]}
        template |= {"dead": defined["dead"]} if isinstance(defined["dead"], str) else {}
        template |= terms
        # The worker can't read a remote job's options from its own definition, so they travel too.
        template |= options.as_fields({**definition.options, **overrides} if definition and remote else overrides)
        template |= {"profile": overrides["profile"]} if overrides.get("profile") else {}
        if overrides.get("retry") is True and defined["retry"] is not True:
            template["retry"] = options.DEFAULT_RETRIES  # `true` would leave it to the definition

        origin = Origin(tracker, name if definition and not remote and not chosen["keep_result"] else None)
        if validator := definition.validator if definition and chosen["validate"] else None:
            origin = replace(origin, convert=validator.load_result)
        lane = lane_name(chosen["queue"], chosen["priority"])
        wait, at = overrides.get("wait"), overrides.get("at")
        return cls(
            definition, template, lane, wait, at, origin, validator, terms, chosen["unique_args"], chosen.get("shard")
        )

    def group(self, bodies: Sequence[bytes], later: float = 0.0) -> JobGroup:
        """The jobs as a part of a push, due `later` seconds after this template's own time."""
        at = None if self.at is None else self.at + later
        return JobGroup(self.lane, bodies, (self.wait or 0.0) + later, at, bool(self.terms))

    def payload(self, jid: str, args: Sequence[Any], kwargs: Mapping[str, Any] | None, config: Config) -> Payload:
        if self.definition is not None:
            self.definition.check(len(args), kwargs or ())
            if self.validator is not None:
                args, kwargs = self.validator.dump(args, kwargs or {}, config.strict_args)
        payload = self.template.copy()
        payload["args"] = args
        payload["jid"] = jid
        if kwargs:
            payload["kwargs"] = kwargs
        return payload

    def following(self, payload: Payload) -> "PushTemplate":
        """The route once middleware has had its way with the fields of the payload that the push acts on."""
        if all(payload.get(name) == self.template.get(name) for name in _ACTED_ON):
            return self
        chosen = {
            name: options.COMMON_OPTIONS[name](
                f"The {name} that a middleware sets", payload.pop(name, options.DEFAULTS[name])
            )
            for name in _ACTED_ON
        }
        options.check_combination(payload["class"], chosen)
        terms = options.terms_in(chosen) | {name: self.terms[name] for name in self.terms.keys() - _ACTED_ON}
        payload.update(terms, queue=chosen["queue"], priority=chosen["priority"])
        return replace(self, lane=lane_name(chosen["queue"], chosen["priority"]), terms=terms)
