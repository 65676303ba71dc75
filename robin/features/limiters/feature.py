"""Reschedules a job that raised `OverLimit`, without using any of its retries."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from robin import backoff, events
from robin.config import Config
from robin.errors import OverLimit
from robin.features.limiters import storage
from robin.features.limiters.redis_keys import LimiterKey
from robin.hooks import Hooks
from robin.jobs.feature import Feature, Lifetime, PayloadField, ServerContext
from robin.model import payload
from robin.model.outcome import Outcome, Reschedule
from robin.model.payload import Payload
from robin.model.run import Run
from robin.model.text import printable
from robin.store.redis.connection import Connection
from robin.store.store import Store

if TYPE_CHECKING:
    from robin.features.limiters.turns import Wait


class LimitersFeature(Feature):
    """A limiter works anywhere, with no help from the server. This is only about what follows when it has no room."""

    fields = (
        PayloadField("limited_count", lifetime=Lifetime.UNTIL_MANUAL_RETRY),
        PayloadField("limited_by", lifetime=Lifetime.ONE_RUN),  # the name of the limiter that rescheduled it
        PayloadField("limited_wait", lifetime=Lifetime.ONE_RUN),  # `turns.FIELD` describes it
    )

    def search_labels(self, payload: Payload) -> dict[str, str]:
        return {"limit": str(payload["limited_by"])} if "limited_by" in payload else {}

    def after_unscheduling(self, partition: Store) -> None:
        while storage.give_up_turns(partition):
            pass

    def recovery_keys(self, store: Store) -> Sequence[bytes]:
        return [store.keys.of(LimiterKey.limited_gone)]

    def recover(self, server: ServerContext, connection: Connection) -> bool:
        """This is for the jobs that a script has removed, such as those of a cancelled workflow."""
        return server.store.is_partitioned and storage.give_up_turns(server.store)

    def on_error(self, server: ServerContext, run: Run, error: BaseException) -> Outcome | None:
        if (over_limit := _as_over_limit(error)) is None:
            return None
        from robin.features.limiters.turns import Wait

        wait = Wait(run, over_limit, server.now()) if isinstance(over_limit.limiter, str) else None
        outcome = reschedule(server.features.payload_for_next_run(run), over_limit, server.config, server.hooks, wait)
        if outcome:
            run.environment.on_over_limit()
            job = payload.decode(run.updated_raw or run.raw)
            server.hooks.emit(events.JOB_RATE_LIMITED, job=job, limiter=over_limit.limiter, delay=outcome.delay)
        return outcome


def reschedule(
    job: Payload, error: OverLimit, config: Config, hooks: Hooks, wait: "Wait | None" = None
) -> Reschedule | None:
    """Return when the job should try again, or `None` once it has been rescheduled as often as it may be.

    `wait` is given if the error names a limiter.
    """
    if error.retry_after is not None:  # a job may raise it with an HTTP header's text
        error.retry_after = hooks.read_delay("OverLimit's retry_after", error.retry_after)
    earlier = stored_count if type(stored_count := job.get("limited_count")) is int else 0
    count = job["limited_count"] = earlier + (wait is None or wait.counts)
    if count > (error.reschedule if type(error.reschedule) is int else config.max_rate_limit_retries):
        return None
    if isinstance(error.limiter, str):
        job["limited_by"] = printable(error.limiter)
    delay = _delay_from_app(count, error, job, config, hooks)
    if wait and delay is None:
        delay, job["limited_wait"] = wait.choose(count)
    elif wait:
        job["limited_wait"] = wait.describe()
    return Reschedule(payload.encode(job), backoff.after_limit(count, error.retry_after) if delay is None else delay)


def _delay_from_app(count: int, error: OverLimit, job: Payload, config: Config, hooks: Hooks) -> float | None:
    """Return the delay that the app's backoff function chooses, if it has one and that gives an answer."""
    if not (handler := error.backoff or config.rate_limit_backoff):
        return None
    copy = payload.decode(payload.encode(job))  # the function may change what it is given
    answer = hooks.call_safely("rate limit backoff", handler, count, error, copy)
    delay = None if answer is None else hooks.read_delay("A rate limit backoff's answer", answer)
    return None if delay is None else max(delay, error.retry_after or 0.0)


def _as_over_limit(error: BaseException) -> OverLimit | None:
    """Return the error if it is an `OverLimit`. If all of a task group's errors are, return the longest wait's."""
    if isinstance(error, BaseExceptionGroup):
        found = list(filter(None, map(_as_over_limit, error.exceptions)))
        return max(found, key=backoff.least_delay) if len(found) == len(error.exceptions) else None
    return error if isinstance(error, OverLimit) else None
