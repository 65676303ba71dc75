"""The routes for the metrics of jobs and queues."""

import math
from typing import Any

from robin.data.metrics import Series
from robin.model import validators
from robin.telemetry.records import JobMetrics, QueueMetrics
from robin.web import paging
from robin.web.request import Request

_RANGES = {
    "1h": ("recent", 60),
    "8h": ("recent", 480),
    "24h": ("hourly", 24),
    "7d": ("hourly", 168),
    "30d": ("daily", 30),
    "90d": ("daily", 90),
}
_CHARTED = 5
_NO_JOB, _NO_QUEUE = JobMetrics.of({}), QueueMetrics.of({})


def metrics(request: Request) -> dict[str, Any]:
    request._require("read", "metrics")
    series, text = _series(request), request._text("q", "")
    names = sorted(
        (name for name in series.jobs if paging.holds(text, name)), key=lambda name: -_runs(series.jobs[name])
    )
    lines = [
        {"name": name, "runs": [_runs(each.jobs.get(name, _NO_JOB)) for each in series.periods]}
        for name in names[:_CHARTED]
    ]
    rows = paging.of_list(names, request._offset, lambda name: {"name": name, **_job(series.jobs[name])})
    return {**_frame(series), "lines": lines, "jobs": rows}


def job_metrics(request: Request) -> dict[str, Any]:
    request._require("read", "metrics")
    series = _series(request, job=(name := request._text("job")))
    total = series.jobs.get(name, _NO_JOB)
    histogram = [
        {"upTo": None if bound == math.inf else bound, "count": count} for bound, count in total.histogram.items()
    ]
    points = [_job(each.jobs.get(name, _NO_JOB)) for each in series.periods]
    return {**_frame(series), "total": _job(total), "histogram": histogram, "points": points}


def queue_metrics(request: Request) -> dict[str, Any]:
    request._require("read", f"queue:{(name := request._text('name'))}")
    series = _series(request, queue=name)
    points = [each.queues.get(name, _NO_QUEUE) for each in series.periods]
    return {**_frame(series), "total": series.queues.get(name, _NO_QUEUE), "points": points}


def _series(request: Request, **which: str) -> Series:
    method, count = _RANGES[validators.one_of(*_RANGES)("range", request._text("range", "1h"))]
    series: Series = getattr(request.app.metrics, method)(count, **which)
    return series


def _frame(series: Series) -> dict[str, Any]:
    return {"step": series.step, "times": [each.at for each in series.periods], "deploys": series.deploys}


def _runs(job: JobMetrics) -> int:
    return job.succeeded + job.failed


def _job(job: JobMetrics) -> dict[str, Any]:
    return {
        "succeeded": job.succeeded,
        "failed": job.failed,
        "seconds": job.seconds,
        "mean": job.mean,
        "p95": job.percentile(95),
    }
