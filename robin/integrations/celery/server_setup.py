"""Sets up the Robin app inside a Celery app: its settings, its cron entries and Celery's worker signals."""

import logging
import os
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from robin import events
from robin.app import Robin, internals
from robin.app.running_job import current_job_or_none
from robin.config.loading import ExternalSettings
from robin.integrations.celery import adapter, codec, conf, key_prefix, real_celery, routing, schedules, signals
from robin.integrations.celery.lifecycle import to_celery_error
from robin.integrations.celery.request import Context
from robin.integrations.celery.unsupported import refuse
from robin.logs import log
from robin.model.payload import Payload
from robin.worker.state import hostname

if TYPE_CHECKING:
    from robin.integrations.celery.app import Celery


def broker_url(settings: Mapping[str, Any]) -> str | None:
    """Return the broker's URL from the environment or the settings, in the form that redis-py reads."""
    url = os.environ.get("CELERY_BROKER_URL") or settings["broker_url"]
    return url and redis_url(url)


def redis_url(url: str) -> str:
    """Rewrite the parts of a Redis URL that Celery spells differently from redis-py."""
    url = re.sub(r"(?<=ssl_cert_reqs=)CERT_(\w+)", lambda match: match[1].lower(), url)
    return re.sub(r"^redis\+socket:", "unix:", url).replace("virtual_host=", "db=")


def configure(robin: Robin, settings: Mapping[str, Any], external_settings: ExternalSettings) -> None:
    """Copy the Celery app's settings to the Robin app.

    `ROBIN_REDIS_URL`, or a `url` in the setting `robin`, takes precedence over the broker's URL.
    """
    kilobytes = settings["worker_max_memory_per_child"]
    robin_settings = {
        "concurrency": settings["worker_concurrency"],
        "max_jobs_per_child": settings["worker_max_tasks_per_child"],
        "memory_limit_mb": kilobytes and max(1, kilobytes // 1024),
    }
    if not (os.environ.get("ROBIN_REDIS_URL") or "url" in settings["robin"]) and isinstance(
        url := broker_url(settings), str
    ):
        if url.startswith(("redis:", "rediss:", "unix:")):
            robin_settings["url"] = url
        elif not settings["task_always_eager"]:
            refuse(f"The broker {urlsplit(url).scheme}", "Name a Redis in broker_url or ROBIN_REDIS_URL.")
    for name, value in {
        **{name: value for name, value in robin_settings.items() if value},
        **settings["robin"],
    }.items():
        if getattr(robin.config, name, None) != value:
            setattr(robin.config, name, value)
    chosen = "key_prefix" in settings["robin"] or "key_prefix" in external_settings.settings
    key_prefix.honour(robin, "" if chosen else key_prefix.global_keyprefix(settings))
    routing.check_routes(settings["task_routes"])


def needless_settings(app: "Celery") -> dict[str, str]:
    """Return the app's settings that Robin ignores, each with the reason."""
    names = app.conf.explicit_settings().keys() - {key_prefix.global_keyprefix(app.conf) and "broker_transport_options"}
    return {name: reason for name in sorted(names) if (reason := conf.why_needless(name))}


def register_beat_entry(app: "Celery", name: str, entry: Mapping[str, Any]) -> None:
    """Register one `beat_schedule` entry as a cron entry. Its `expires` is in seconds from each time it fires."""
    for key in entry.keys() - {"task", "schedule", "args", "kwargs", "options", "relative"}:
        refuse(f"The field {key} of the beat entry {name}")
    schedule, entry_options = entry["schedule"], dict(entry.get("options") or {})
    for option in entry_options.keys() - {"queue", "priority", "expires", "time_limit"}:
        refuse(f"The option {option} of the beat entry {name}")
    args, kwargs = entry.get("args") or (), entry.get("kwargs") or {}
    resolved = app._sender.resolve_options(entry["task"], args, kwargs, entry_options)
    options = routing.to_push_options(resolved) | (
        {"expires_in": resolved["expires"]} if resolved.get("expires") else {}
    )
    expression = getattr(schedule, "expression", None) or schedules.schedule(schedule).expression
    cron_arguments = {"args": codec.encode(args), "kwargs": codec.encode(kwargs), "tz": _timezone(app)}
    if app._find_task(entry["task"]) is None:
        app.robin.remote(entry["task"])(lambda *args, **kwargs: None)
    app.robin.cron.register(
        expression if isinstance(expression, str) else "@daily", entry["task"], name=name, **cron_arguments, **options
    )


def connect_signals(app: "Celery", robin: Robin) -> None:
    """Send Celery's worker signals from Robin's lifecycle hooks.

    Celery has separate signals for a worker and for its pool processes. A swarm's child is both, so it sends both.
    """
    worker = SimpleNamespace(app=app, hostname=f"celery@{hostname()}")

    @robin.on("startup")
    def start() -> None:
        log_arguments = {"loglevel": logging.root.level, "logfile": None, "format": None, "colorize": False}
        if not signals.setup_logging.receivers:
            signals.after_setup_logger.send(None, logger=logging.root, **log_arguments)
            signals.after_setup_task_logger.send(None, logger=logging.getLogger("celery.task"), **log_arguments)
        signals.worker_process_init.send(None)
        signals.worker_ready.send(worker)

    @robin.on("shutdown")
    def stop() -> None:
        signals.worker_process_shutdown.send(None, pid=os.getpid(), exitcode=0)
        signals.worker_shutdown.send(worker)

    def loaded() -> None:
        if names := needless_settings(app):
            log(
                logging.INFO,
                f"Robin needs none of these Celery settings: {', '.join(names)}. `robin celery check` says why.",
            )
        if warning := real_celery.warning():
            log(logging.WARNING, warning)
        signals.setup_logging.send(None, loglevel=logging.INFO, logfile=None, format=None, colorize=False)
        signals.celeryd_init.send(worker.hostname, instance=worker, conf=app.conf, options={})
        signals.worker_init.send(worker)

    internals(robin).hooks.add("loaded", loaded)
    robin.on("quiet")(lambda: signals.worker_shutting_down.send(worker.hostname, sig="SIGTERM", how="Warm", exitcode=0))
    robin.on("heartbeat")(lambda: signals.heartbeat_sent.send(worker))
    robin.on("leader")(lambda: signals.beat_init.send(worker))
    robin.on_event(lambda name, data: _on_event(app, name, data))
    robin.on_death(lambda payload, error: _on_death(app, payload, error))


def _on_event(app: "Celery", name: str, data: Mapping[str, Any]) -> None:
    """Treat a task as revoked when Robin reports that its job was cancelled or has expired."""
    if name in (events.JOB_CANCELLED, events.JOB_EXPIRED) and (task := app._find_task(data["job"]["class"])):
        adapter.revoked(task, data["job"], expired=name == events.JOB_EXPIRED)


def _on_death(app: "Celery", payload: Payload, error: BaseException) -> None:
    """Fail the chain and call the error callbacks of a dead task, if its own run did not do that.

    This happens, for example, when a task keeps killing its process.
    """
    if (
        "celery" in payload
        and not getattr(error, "_failure_reported", False)
        and (task := app._find_task(payload["class"]))
    ):
        request = task.request if current_job_or_none() else Context(id=payload.get("jid"), task=task.name)
        app._workflows.fail(payload, request, to_celery_error(error, task))


def _timezone(app: "Celery") -> Any:
    """Return the time zone for beat entries: the setting `timezone`, or else Django's."""
    if app.conf["timezone"] is None and app._in_django:
        from django.conf import settings

        return settings.TIME_ZONE
    return app.conf["timezone"]
