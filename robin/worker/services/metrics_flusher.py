"""A server's metrics: summed a few times a second, and sent with each heartbeat and at exit."""

import logging
import threading
import time
from contextlib import suppress

from robin import events
from robin.data import stats
from robin.errors import StoreError
from robin.logs import log
from robin.store import metrics
from robin.system import prometheus
from robin.system.service import Service
from robin.telemetry import gil, records
from robin.telemetry.aggregator import Aggregator
from robin.telemetry.records import Record
from robin.telemetry.statsd import Statsd
from robin.worker.state import ServerState

_SAMPLE_EVERY_BEATS = 3
_SAMPLES_EVERY = 1.0


class MetricsFlusher(Service):
    def __init__(self, state: ServerState) -> None:
        super().__init__("metrics", state.report_failure)
        self._state = state
        config = state.config
        self.samples = prometheus.Samples()  # replaced whole, so that any thread may read it
        self.gil = gil.ContentionMonitor() if config.gil_monitoring else None
        self._ledger = Aggregator()
        self._statsd = Statsd(config.statsd) if config.statsd and config.metrics else None
        self._timed: dict[tuple[str, str], Record] = {}  # for StatsD, by job name and queue
        self._connection = state.store.connect()
        self._lock = threading.Lock()
        self._beats = self._reported = 0
        self._samples_due = 0.0

    def after_beat(self) -> None:
        self._beats += 1
        self.wake()

    def tick(self) -> float:
        if self.gil:
            self.gil.sample(len(self._state.active_runs()))
        with self._lock:
            self._sum(time.monotonic() >= self._samples_due)
            if (beats := self._beats) > self._reported:
                sampling = (beats - 1) // _SAMPLE_EVERY_BEATS > (self._reported - 1) // _SAMPLE_EVERY_BEATS
                self._reported = beats
                self._check_gil()
                self._send(sampling=sampling and self._state.is_leader)
        return min(max(self._state.config.heartbeat_interval / gil.WINDOW_SAMPLES, 0.05), 0.25)

    def close(self) -> None:
        with self._lock:
            self._sum(True)
            self._send(sampling=False)
            self._connection.close()
            if self._statsd:
                self._statsd.close()

    def _sum(self, with_samples: bool) -> None:
        state, statsd = self._state, self._statsd
        for harvest in state.recorder.take_snapshots():
            record = self._ledger.add_snapshot(harvest, state.now(), state.now() - time.monotonic())
            if statsd:
                tags = [("class", harvest.job), ("queue", harvest.queue)] if harvest.job else []
                for word in ("recovered", "orphaned", "poison"):
                    statsd.count(f"jobs.{word}", harvest.counts[word], tags[:1])
                if harvest.job:
                    records.merge(self._timed.setdefault((harvest.job, harvest.queue), {}), record)
                    statsd.distribution("jobs.perform_dist", harvest.times, tags)
        if with_samples and self._ledger.changed:
            self.samples, self._samples_due = self._ledger.samples(), time.monotonic() + _SAMPLES_EVERY

    def _send(self, *, sampling: bool) -> None:
        state, unsent = self._state, self._ledger.unsent
        # The heartbeat tells of an outage. What is left here waits for the next one that gets through.
        with suppress(StoreError):
            if sampling and state.config.metrics:
                self._sample_queues()
            for minute in sorted(unsent):
                metrics.add(state.store, self._connection, minute, unsent[minute], state.config.metrics_retention_days)
                del unsent[minute]
            if self._statsd:
                for feature in state.features.all:
                    feature.send_metrics(state.store, self._connection, self._statsd)
        if self._statsd:
            self._count_jobs(self._statsd)
            self._statsd.flush()

    def _sample_queues(self) -> None:
        totals = stats.read(self._state.store)
        for queue, size in totals.queues.items():
            if size:
                record = {"size_max": size, "latency_max": totals.latency[queue]}
                self._ledger.add_record(self._state.now(), records.QUEUE_PREFIX + queue, record)
            if self._statsd:
                self._statsd.gauge("queue.size", size, [("queue", queue)])
                self._statsd.gauge("queue.latency", totals.latency[queue], [("queue", queue)])
        for name in ("enqueued", "scheduled", "retries", "dead", "processes", "busy") if self._statsd else ():
            self._statsd.gauge(f"cluster.{name}", getattr(totals, name))  # type: ignore[union-attr]

    def _count_jobs(self, statsd: Statsd) -> None:
        timed, self._timed = self._timed, {}
        for (job, queue), record in timed.items():
            tags, succeeded = [("class", job), ("queue", queue)], record.get("succeeded", 0)
            statsd.count("jobs.count", succeeded + record["failed"], tags)
            statsd.count("jobs.success", succeeded, tags)
            statsd.count("jobs.failure", record["failed"], tags)
            if succeeded:
                statsd.timing("jobs.perform", record["seconds"] / succeeded, succeeded, tags)
        if self.gil:
            statsd.gauge("gil.contention", self.gil.percent)

    def _check_gil(self) -> None:
        if self.gil and self.gil.should_warn(time.monotonic()):
            log(
                logging.WARNING,
                f"This process's threads wait for the GIL {self.gil.percent:.0f}% of the time, so its jobs are "
                "bound by CPU. They would finish sooner with more processes (robin swarm -n) and fewer threads (-c).",
            )
            self._state.hooks.emit(events.GIL_CONTENDED, percent=self.gil.percent)
