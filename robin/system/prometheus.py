"""Prometheus metrics as plain dicts, which a swarm's master can add up without knowing anything about jobs."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from robin.system import output

Samples: TypeAlias = dict[str, float]
"""The value of each time series, by the string that `key` builds for it."""

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MAX_SERIES = 20_000

FAMILIES = {
    "robin_jobs": ("counter", "Runs that ended, by job name and outcome."),
    "robin_job_duration_seconds": ("histogram", "How long successful runs took."),
    "robin_queue_wait_seconds": ("summary", "How long jobs waited on their queue."),
    "robin_log_lines_dropped": ("counter", "Lines of output that were dropped, because they were not read in time."),
    "robin_process_busy": ("gauge", "Jobs that a process is running."),
    "robin_process_concurrency": ("gauge", "A process's worker threads."),
    "robin_process_draining": ("gauge", "A slot's children that take no more jobs, and are finishing those they have."),
    "robin_process_rss_bytes": ("gauge", "A process's resident memory."),
    "robin_process_gil_contention_percent": ("gauge", "The share of the time in which its threads wait for the GIL."),
    "robin_pool_children": ("gauge", "The children that a pool is meant to have now."),
    "robin_pool_ready_children": ("gauge", "A pool's children that have booted, and are not being replaced."),
    "robin_pool_min_children": ("gauge", "The fewest children that a pool may have."),
    "robin_pool_max_children": ("gauge", "The most children that a pool may have."),
    "robin_pool_held_back": ("gauge", "1 if a pool's jobs are late, but memory or a rate limit keeps it from growing."),
    "robin_processed": ("counter", "Runs that ended, failures included."),
    "robin_failed": ("counter", "Runs that failed."),
    "robin_set_size": ("gauge", "Jobs in the schedule, the retry set or the dead sets."),
    "robin_queue_size": ("gauge", "Jobs on a queue."),
    "robin_queue_latency_seconds": ("gauge", "How long a queue's oldest job has waited."),
    "robin_queue_paused": ("gauge", "1 if a queue is paused."),
    "robin_queue_unworked": ("gauge", "1 if a queue holds jobs that no process will take."),
    "robin_queue_waiting": (
        "gauge",
        "A queue's jobs that a group or a limiter keeps waiting. They are not in its size.",
    ),
    "robin_waiting_jobs": ("gauge", "The same jobs, by what they wait for."),
    "robin_waiting_latency_seconds": ("gauge", "How long the oldest of those jobs has waited."),
    "robin_group_waiting": ("gauge", "Jobs that wait in a group, over all its keys."),
    "robin_group_keys": ("gauge", "A group's keys that have jobs, a pause, a block or limits of their own."),
    "robin_cron_saved_entries": ("gauge", "Cron entries that are saved in Redis."),
    "robin_cron_latency_seconds": ("gauge", "How long the saved cron entry that is first in line has been due."),
    "robin_celery_beat_running": ("gauge", "1 if a process runs a Celery app's beat, and its scheduler works."),
    "robin_history_records": ("gauge", "Records that history keeps: of ended jobs, failed jobs or earlier attempts."),
    "robin_history_bytes": ("gauge", "The size of those records."),
    "robin_outbox_jobs": ("gauge", "Jobs that are committed to an outbox, and not in Redis yet."),
    "robin_outbox_latency_seconds": ("gauge", "How long an outbox's oldest row has waited."),
    "robin_outbox_failed_rows": ("gauge", "Rows that were set aside, because they can't be pushed."),
    "robin_workflows": ("gauge", "Workflows that are kept, by state."),
    "robin_workflows_ended": ("counter", "Times that a workflow has ended, by state."),
    "robin_workflows_stuck": ("gauge", "Workflows that can't end, because an undo is dead."),
    "robin_events_stored": ("counter", "Events that jobs have emitted, and Redis has stored."),
    "robin_events_lost": ("counter", "Events that never reached Redis, as when it was full."),
    "robin_processes": ("gauge", "Server processes that have a heartbeat."),
    "robin_busy": ("gauge", "Jobs that are running."),
    "robin_leaders": ("gauge", "1 if a live process leads."),
    "robin_partitions": ("gauge", "The store's partitions."),
    "robin_partitions_missing": ("gauge", "Partitions that did not answer, and that the other gauges leave out."),
    "robin_node_up": ("gauge", "1 if a primary answers for all its partitions."),
    "robin_node_partitions": ("gauge", "The partitions that a primary has."),
    "robin_node_jobs": ("gauge", "Jobs that are queued, waiting, scheduled, retrying or dead on a primary."),
    "robin_node_round_trip_seconds": ("gauge", "How long a primary took to answer one command."),
    "robin_node_memory_bytes": ("gauge", "The memory that a primary uses."),
    "robin_node_max_memory_bytes": ("gauge", "A primary's maxmemory, if it has one."),
    "robin_node_cpu_seconds": ("counter", "The CPU time that a primary has used."),
    "robin_node_replicas": ("gauge", "A primary's connected replicas."),
    "robin_up": ("gauge", "1 if Redis answers."),
}
"""The type and the help text of each metric."""


@dataclass(frozen=True, slots=True)
class ClusterReading:
    """The whole cluster's samples, and the time on the monotonic clock after which another port may report them."""

    samples: Samples = field(default_factory=dict)
    expires_at: float = 0.0

    def current(self) -> Samples:
        """The samples, or none once they have expired."""
        return self.samples if time.monotonic() < self.expires_at else {}


def key(name: str, /, **labels: str) -> str:
    """Build the string that identifies a time series in `Samples`."""
    return json.dumps([name, labels])


def add(total: Samples, more: Mapping[str, float]) -> None:
    """Add the values in `more` to `total`. Once `total` has `MAX_SERIES` series, new ones are dropped."""
    for series, value in more.items():
        if series in total or len(total) < MAX_SERIES:
            total[series] = total.get(series, 0) + value


def render(samples: Mapping[str, float]) -> str:
    """Format samples in Prometheus's text format."""
    from prometheus_client import Metric, generate_latest

    families: dict[str, Any] = {}
    for series, value in samples.items():
        name, labels = json.loads(series)
        family = name if name in FAMILIES else name.rpartition("_")[0]
        if family in FAMILIES:  # a child that runs another version of Robin may report unknown metrics
            if family not in families:
                families[family] = Metric(family, FAMILIES[family][1], FAMILIES[family][0])
            families[family].add_sample(name, labels, value)

    class Collector:
        def collect(self) -> Iterator[Any]:
            return iter(families.values())

    return generate_latest(Collector()).decode()


def output_samples() -> Samples:
    """The counter of the log lines that this process has dropped, if there are any."""
    count = output.dropped_lines()
    return {key("robin_log_lines_dropped_total"): count} if count else {}
