"""The JSON routes, under `api/`. Each asks `authorize` about what it reads or changes."""

from collections.abc import Callable
from typing import Any

from robin.web.request import Request
from robin.web.routes import batches, cron, jobs, limiters, metrics, overview, processes, profiles, queues

READS: dict[str, Callable[[Request], dict[str, Any]]] = {
    "totals": overview.totals,
    "overview": overview.overview,
    "busy": processes.busy,
    "queues": queues.queues,
    "queue": queues.queue,
    "jobs": jobs.listing,
    "errors": jobs.groups,
    "batches": batches.batches,
    "batch": batches.batch,
    "limiters": limiters.limiters,
    "cron": cron.cron,
    "metrics": metrics.metrics,
    "job_metrics": metrics.job_metrics,
    "queue_metrics": metrics.queue_metrics,
    "profiles": profiles.profiles,
    "profile": profiles.profile,
    "firefox": profiles.firefox,
}

CHANGES: dict[str, Callable[[Request, str], int]] = {
    "queue": queues.change_queue,
    "processes": processes.change_processes,
    "jobs": jobs.change,
    "batch": batches.change_batch,
    "cron": cron.change_cron,
}
"""Each is given the verb that follows its name, and returns how many things it changed."""
