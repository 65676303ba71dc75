"""The JSON routes, under `api/`. Each asks `authorize` about what it reads or changes."""

from collections.abc import Callable
from typing import Any

from robin.web import charts, cluster, features, jobs
from robin.web.request import Request

READS: dict[str, Callable[[Request], dict[str, Any]]] = {
    "totals": cluster.totals,
    "overview": cluster.overview,
    "busy": cluster.busy,
    "queues": cluster.queues,
    "queue": cluster.queue,
    "jobs": jobs.listing,
    "errors": jobs.groups,
    "batches": features.batches,
    "batch": features.batch,
    "limiters": features.limiters,
    "cron": features.cron,
    "metrics": charts.metrics,
    "job_metrics": charts.job_metrics,
    "queue_metrics": charts.queue_metrics,
    "profiles": charts.profiles,
    "profile": charts.profile,
    "firefox": charts.firefox,
}

CHANGES: dict[str, Callable[[Request, str], int]] = {
    "queue": cluster.change_queue,
    "processes": cluster.change_processes,
    "jobs": jobs.change,
    "batch": features.change_batch,
    "cron": features.change_cron,
}
"""Each is given the verb that follows its name, and returns how many things it changed."""
