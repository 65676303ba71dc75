"""The routes for the metrics of jobs and queues."""

import math
from typing import Any

from robin.data.metrics import Series
from robin.model import validators
from robin.telemetry.records import JobMetrics, QueueMetrics
from robin.web import paging
from robin.web.context import RouteContext

# For each time range that the user can choose: the method of `app.metrics` that reads it, and how many periods.
_RANGES = {
    "1h": ("recent", 60),
    "8h": ("recent", 480),
    "24h": ("hourly", 24),
    "7d": ("hourly", 168),
    "30d": ("daily", 30),
    "90d": ("daily", 90),
}
_MAX_CHART_LINES = 5
_EMPTY_JOB_METRICS, _EMPTY_QUEUE_METRICS = JobMetrics.of({}), QueueMetrics.of({})


def all_job_metrics(context: RouteContext) -> dict[str, Any]:
    """Return a page of totals for each job name, and chart lines for the names that ran most often."""
    context.require("read", "metrics")
    series, text = _read_series(context), context.text_param("q", "")
    names = sorted(
        (name for name in series.jobs if paging.matches_search(text, name)),
        key=lambda name: -_run_count(series.jobs[name]),
    )
    lines = [
        {"name": name, "runs": [_run_count(period.jobs.get(name, _EMPTY_JOB_METRICS)) for period in series.periods]}
        for name in names[:_MAX_CHART_LINES]
    ]
    rows = paging.paginate_list(names, context.offset, lambda name: {"name": name, **_job_summary(series.jobs[name])})
    return {**_time_axis(series), "lines": lines, "jobs": rows}


def job_metrics(context: RouteContext) -> dict[str, Any]:
    """Return one job name's totals, its histogram of durations, and a point for each period."""
    context.require("read", "metrics")
    series = _read_series(context, job=(name := context.text_param("job")))
    total = series.jobs.get(name, _EMPTY_JOB_METRICS)
    histogram = [
        {"upTo": None if bound == math.inf else bound, "count": count} for bound, count in total.histogram.items()
    ]
    points = [_job_summary(period.jobs.get(name, _EMPTY_JOB_METRICS)) for period in series.periods]
    return {**_time_axis(series), "total": _job_summary(total), "histogram": histogram, "points": points}


def queue_metrics(context: RouteContext) -> dict[str, Any]:
    """Return one queue's totals, and a point for each period."""
    context.require("read", f"queue:{(name := context.text_param('name'))}")
    series = _read_series(context, queue=name)
    points = [period.queues.get(name, _EMPTY_QUEUE_METRICS) for period in series.periods]
    return {**_time_axis(series), "total": series.queues.get(name, _EMPTY_QUEUE_METRICS), "points": points}


def _read_series(context: RouteContext, **filters: str) -> Series:
    """Read the metrics for the time range that the request asks for."""
    method, count = _RANGES[validators.one_of(*_RANGES)("range", context.text_param("range", "1h"))]
    series: Series = getattr(context.app.metrics, method)(count, **filters)
    return series


def _time_axis(series: Series) -> dict[str, Any]:
    """Return what every chart has on its time axis: the periods and the deploy markers."""
    return {"step": series.step, "times": [period.at for period in series.periods], "deploys": series.deploys}


def _run_count(job: JobMetrics) -> int:
    return job.succeeded + job.failed


def _job_summary(job: JobMetrics) -> dict[str, Any]:
    return {
        "succeeded": job.succeeded,
        "failed": job.failed,
        "seconds": job.seconds,
        "mean": job.mean,
        "p95": job.percentile(95),
    }
