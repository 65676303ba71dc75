"""What the executor knows of a job before it runs."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from robin.jobs import options
from robin.jobs.definition import Definition
from robin.model.payload import Payload
from robin.telemetry.recorder import Meter

# The fields that change how a job runs. The other options in a payload matter only once it has failed.
_OPTIONS = frozenset({"timeout", "logging", "log_level", "keep_result", "validate", "max_iteration_runtime"})
_WRAPPED = frozenset({"encrypted", "callback", "profile"})
_TIDIED_AFTER = frozenset({"recovered_at", "unique_key"})  # its strikes or its lock must go with it
UNUSUAL = _OPTIONS | _TIDIED_AFTER | _WRAPPED | {"timed_out_at", "expires_at"}


@dataclass(frozen=True, slots=True)
class ExecutionPlan:
    definition: Definition
    function: Callable[..., Any]
    options: Mapping[str, Any]
    meter: Meter
    is_async: bool
    iterable: bool
    bare: bool  # there is nothing to do before it runs
    in_bulk: bool  # a plain acknowledgement will do when it returns

    @classmethod
    def of(
        cls, job: Definition, chosen: Mapping[str, Any], meter: Meter, fields: Collection[str] = ()
    ) -> "ExecutionPlan":
        bare = not (chosen["logging"] or chosen["timeout"] or chosen["validate"] or job.iterable)
        bare = bare and _WRAPPED.isdisjoint(fields)
        in_bulk = not (chosen["keep_result"] or chosen["validate"]) and _TIDIED_AFTER.isdisjoint(fields)
        return cls(job, job.function, chosen, meter, job.is_async, bool(job.iterable), bare, in_bulk)

    def given(self, payload: Payload) -> "ExecutionPlan":
        """For a run whose payload has unusual fields."""
        chosen = self.options if _OPTIONS.isdisjoint(payload) else options.for_run(self.options, payload)
        return ExecutionPlan.of(self.definition, chosen, self.meter, payload)
