"""How to run a job, worked out once from its options and from what the features declare."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from robin.jobs.definition import Definition
from robin.jobs.feature import RunSteps, Wrapper
from robin.jobs.options import RUN_OPTIONS, Options
from robin.model.outcome import Done, Operations, Outcome
from robin.model.payload import Payload
from robin.model.run import Run
from robin.store.inflight import clear_recoveries_operation
from robin.telemetry.recorder import Meter
from robin.worker.state import ServerState

_MAX_CACHED_PLANS = 4096


@dataclass(frozen=True, slots=True)
class ExecutionPlan:
    """What to do for the runs of one job whose payloads have the same fields. `RunSteps` describes the steps.

    Attributes:
        definition: The job.
        options: Its options, with those from the payload that affect a run.
        meter: Where its runs are counted.
        is_async: Whether it runs on the event loop.
        needs_checks: Whether something may stop it from running, other than a cancellation.
        needs_wrapping: Whether anything but middleware stands between the worker and the job's function.
        needs_setup: Whether there is a log line, a timeout or any wrapping to set up before the call.
    """

    definition: Definition
    options: Options
    meter: Meter
    is_async: bool
    needs_checks: bool
    needs_wrapping: bool
    needs_setup: bool
    before: tuple[Callable[[Run], Outcome | None], ...]
    wrap_middleware: tuple[Wrapper, ...]
    wrap_function: tuple[Wrapper, ...]
    after: tuple[Callable[[Run, BaseException | None], Outcome | None], ...]
    operations: tuple[Callable[[Run, Outcome], Operations], ...]


class Plans:
    """Makes and caches the plans.

    Attributes:
        plain: By job name, the plans for payloads that have none of the `special_fields`.
        special_fields: The payload fields that change a job's plan.
        by_shape: The plans for other payloads, by the job's name followed by the payload's keys.
    """

    def __init__(self, state: ServerState) -> None:
        self.plain: dict[str, ExecutionPlan] = {}
        self.special_fields = state.features.run_fields | RUN_OPTIONS
        self.by_shape: dict[tuple[str, ...], ExecutionPlan] = {}
        self._state = state
        self._compile_cached = functools.lru_cache(_MAX_CACHED_PLANS, typed=True)(self._compile)

    def for_payload(self, payload: Payload) -> ExecutionPlan | None:
        """Return the plan for a payload that is not cached, or `None` if this process has no such job."""
        if (definition := self._state.app.registry.to_run(payload["class"])) is None:
            return None
        fields = self._state.features.run_fields.intersection(payload)
        overrides = {name: payload[name] for name in RUN_OPTIONS.intersection(payload)}
        if not (fields or overrides):
            plan = self.plain[payload["class"]] = self._compile(definition, fields)
            return plan
        if not overrides and len(self.by_shape) < _MAX_CACHED_PLANS:
            plan = self.by_shape[payload["class"], *payload] = self._compile_cached(definition, fields)
            return plan
        try:
            return self._compile_cached(definition, fields, **overrides)
        except TypeError:  # another producer has put a list or an object there, which can't be a cache key
            return self._compile(definition, fields, **overrides)

    def _compile(self, definition: Definition, fields: frozenset[str], /, **overrides: Any) -> ExecutionPlan:
        state = self._state
        options = state.app.client.options_of(definition).overridden_by(overrides)
        steps = [
            feature_steps
            for feature in state.features.all
            if (feature_steps := feature.run_steps(state, definition, options, fields))
        ]
        if "recovered_at" in fields:
            steps.append(RunSteps(operations=_clear_recoveries))
        before = tuple(each.before for each in steps if each.before)
        wrap_middleware = tuple(each.wrap_middleware for each in steps if each.wrap_middleware)
        wrap_function = tuple(each.wrap_function for each in steps if each.wrap_function)
        needs_wrapping = bool(options.validate or wrap_middleware or wrap_function)
        return ExecutionPlan(
            definition,
            options,
            state.recorder.meter(definition.name),
            definition.is_async,
            needs_checks=bool(before or fields & {"timed_out_at", "expires_at"}),
            needs_wrapping=needs_wrapping,
            needs_setup=bool(options.logging or options.timeout or needs_wrapping or before),
            before=before,
            wrap_middleware=wrap_middleware,
            wrap_function=wrap_function,
            after=tuple(each.after for each in steps if each.after),
            operations=tuple(each.operations for each in steps if each.operations),
        )


def _clear_recoveries(run: Run, outcome: Outcome) -> Operations:
    """A success forgets the crashes that were counted against the job. Redis does that itself for other outcomes."""
    return (clear_recoveries_operation(run.raw),) if type(outcome) is Done else ()
