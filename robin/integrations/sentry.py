"""Reports job failures to Sentry. Each failure is one event, and a job's arguments are never sent."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from robin import events
from robin.app import Robin
from robin.app.running_job import RunningJob, current_job_or_none
from robin.model.payload import Payload, failures_of
from robin.system import extras

extras.require("sentry", "sentry_sdk", by=__name__)

import sentry_sdk  # noqa: E402
from sentry_sdk.integrations import logging as sentry_logging  # noqa: E402
from sentry_sdk.scope import Scope, use_isolation_scope  # noqa: E402
from sentry_sdk.utils import event_from_exception  # noqa: E402

__all__ = ["install"]

_installed: WeakSet[Robin] = WeakSet()
_scopes: WeakKeyDictionary[RunningJob, Scope] = WeakKeyDictionary()


def install(app: Robin) -> None:
    """Report the app's failed jobs, stuck jobs and internal errors to Sentry.

    Call this before or after `sentry_sdk.init`. A second call does nothing. Events are tagged with the job's name, jid,
    queue, retry count and batch. Local variables are removed, because they hold the job's arguments.

    Args:
        app: The app whose errors to report.
    """
    if app in _installed:
        return
    _installed.add(app)
    # These loggers also log each failure, which would create a second event.
    # Before version 3 of the SDK, the function that prevents this is named `ignore_logger`.
    for logger in ("robin", "django.tasks", "django_tasks"):
        getattr(sentry_logging, "ignore_logger_for_events", sentry_logging.ignore_logger)(logger)
    app.server_middleware(_isolate, before=next(iter(app.server_middleware), None))
    app.on_error(_report)
    app.on_event(_report_stuck)
    app.on("shutdown")(lambda: sentry_sdk.flush(2))


def _isolate(job: RunningJob) -> Iterator[None]:
    """Server middleware: give each job its own Sentry scope, for its tags and breadcrumbs.

    The scope is saved, because a failure is reported after the middleware has returned.
    """
    with sentry_sdk.isolation_scope() as scope:
        scope.clear_breadcrumbs()
        _tag_scope(scope, job.payload)
        _scopes[job] = scope
        yield


def _tag_scope(scope: Scope, job: Payload) -> None:
    """Add a job's details to a scope, and keep local variables out of the scope's events."""
    details = {
        "job": job.get("class"),
        "jid": job.get("jid"),
        "queue": job.get("queue"),
        "retry_count": failures_of(job),
    }
    details |= {"bid": job["bid"]} if "bid" in job else {}
    scope.set_context("robin", details)
    scope.set_tags({f"robin.{name}": value for name, value in details.items()})
    scope.set_transaction_name(str(details["job"]), "task")
    scope.add_event_processor(_without_locals)


def _without_locals(event: Any, hint: object) -> Any:
    """Remove the local variables from an event's stack frames, because they hold the job's arguments."""
    for part in ("exception", "threads"):
        for entry in event.get(part, {}).get("values", ()):
            for frame in entry.get("stacktrace", {}).get("frames", ()):
                frame.pop("vars", None)
    return event


def _report(error: BaseException, context: dict[str, Any]) -> None:
    """Error handler: send an exception to Sentry, with the running job's scope if there is one."""
    job, source = current_job_or_none(), context["source"]
    scope = ((job and _scopes.get(job)) or sentry_sdk.get_isolation_scope()).fork()
    if payload := context.get("job") or (job and job.payload):
        _tag_scope(scope, payload)
    scope.set_tag("robin.source", source)
    with use_isolation_scope(scope):
        event, hint = event_from_exception(error, mechanism={"type": "robin", "handled": source != "job"})
        sentry_sdk.capture_event(_without_locals(event, hint), hint)


def _report_stuck(name: str, data: dict[str, Any]) -> None:
    """Event handler: send a message to Sentry for a job that could not be interrupted."""
    if name == events.JOB_STUCK:
        with sentry_sdk.isolation_scope() as scope:
            _tag_scope(scope, data["job"])
            sentry_sdk.capture_message("A job is past its timeout, in a call that can't be interrupted.", "error")
