"""A server's metrics: summed a few times a second, and sent with each heartbeat and at exit."""

import logging
import threading
import time
from contextlib import suppress

from robin import events
from robin.errors import StoreError
from robin.logs import log
from robin.store import metrics, queue_samples
from robin.store.all_partitions import noting_missing
from robin.system import prometheus
from robin.system.service import Service
from robin.telemetry import gil, records
from robin.telemetry.aggregator import Aggregator
from robin.telemetry.statsd import Statsd
from robin.worker.services.statsd_reporter import StatsdReporter
from robin.worker.state import ServerState

_BEATS_PER_QUEUE_SAMPLE = 3
_PROMETHEUS_INTERVAL = 1.0
# Each queue that has had a job costs the same to add up, however many it had. With thousands, it is done less often.
# The number of jobs must not lengthen the pause, since their samples take memory until they are added up.
_PAUSE_PER_SNAPSHOT = 0.0005


class MetricsFlusher(Service):
    """Adds up what the workers have recorded, and passes it to Redis, StatsD and the Prometheus endpoint."""

    def __init__(self, state: ServerState) -> None:
        super().__init__("metrics", state.report_failure)
        self._state = state
        config = state.config
        self.samples = prometheus.Samples()  # replaced and never changed, so any thread may read it
        self.gil = gil.ContentionMonitor() if config.gil_monitoring else None
        self._aggregator = Aggregator()
        self._statsd = StatsdReporter(state, Statsd(config.statsd)) if config.statsd and config.metrics else None
        self._connection = state.store.connect()
        self._lock = threading.Lock()
        self._beats = self._beats_at_last_flush = 0
        self._aggregate_due_at = self._prometheus_due_at = self._queue_sample_due_at = 0.0

    def after_beat(self) -> None:
        """Ask for a flush, because a heartbeat has just succeeded."""
        self._beats += 1
        self.wake()

    def tick(self) -> float:
        if self.gil:
            self.gil.sample(len(self._state.active_runs()))
        with self._lock:
            now, beats = time.monotonic(), self._beats
            if now >= self._aggregate_due_at or beats > self._beats_at_last_flush:
                self._aggregate(now >= self._prometheus_due_at)
            # A new leader samples at once, because it may not live until its next heartbeat.
            if sample_queues := self._state.is_leader and now >= self._queue_sample_due_at:
                self._queue_sample_due_at = now + _BEATS_PER_QUEUE_SAMPLE * self._state.config.heartbeat_interval
            if has_beaten := beats > self._beats_at_last_flush:
                self._beats_at_last_flush = beats
                self._check_gil()
            if has_beaten or sample_queues:
                self._flush(sample_queues=sample_queues)
        return min(max(self._state.config.heartbeat_interval / gil.WINDOW_SAMPLES, 0.05), 0.25)

    def close(self) -> None:
        with self._lock:
            self._aggregate(update_prometheus=True)
            self._flush(sample_queues=False)
            self._connection.close()
            if self._statsd:
                self._statsd.close()

    def _aggregate(self, update_prometheus: bool) -> None:
        """Add the workers' latest counts and timings to the totals."""
        state = self._state
        snapshots = list(state.recorder.take_snapshots())
        self._aggregator.add_snapshots(snapshots, state.now(), state.now() - time.monotonic())
        if self._statsd:
            self._statsd.add_runs(snapshots)
        self._aggregate_due_at = time.monotonic() + min(len(snapshots) * _PAUSE_PER_SNAPSHOT, _PROMETHEUS_INTERVAL)
        dropped = prometheus.output_samples()
        if update_prometheus and (self._aggregator.changed or not dropped.items() <= self.samples.items()):
            self.samples = self._aggregator.samples() | dropped
            self._prometheus_due_at = time.monotonic() + _PROMETHEUS_INTERVAL

    def _flush(self, *, sample_queues: bool) -> None:
        """Send the totals to Redis and StatsD."""
        state, unsent = self._state, self._aggregator.unsent
        # The heartbeat reports outages. Whatever is not sent now is sent after the next successful heartbeat.
        with suppress(StoreError):
            if state.config.metrics:
                self._store_departures()
            if sample_queues and state.config.metrics:
                self._sample_queues()
            for minute in sorted(unsent):
                metrics.add(state.store, self._connection, minute, unsent[minute], state.config.metrics_retention_days)
                del unsent[minute]
            if self._statsd and not state.store.is_partitioned:
                self._statsd.add_features(self._connection)
        if self._statsd:
            self._statsd.flush(self.gil.percent if self.gil else None)

    def _store_departures(self) -> None:
        """Store how many jobs have left each queue. The leader then takes the sample that the rates come from."""
        state, interval = self._state, self._state.config.heartbeat_interval
        if departures := +self._aggregator.departures:
            self._aggregator.departures.clear()  # first, so that none counts twice if the reply is lost
            queue_samples.add_departures(state.store, self._connection, departures, interval)
        if state.is_leader:
            queue_samples.take(state.store, self._connection, interval)

    def _sample_queues(self) -> None:
        """Record each queue's size and latency. Only the leader does this, since they are the same for everyone."""
        from robin.data import stats

        with noting_missing() as missing:
            totals = stats.read(self._state.store)
            if self._statsd and self._state.store.is_partitioned:
                self._statsd.add_partitions(missing)
        if self._statsd:
            self._statsd.add_totals(totals)
        if totals.missing_partitions:
            return  # a chart then shows a gap, and not a dip
        self._aggregator.add_record(self._state.now(), records.SAMPLED, {"samples": 1})
        for queue, size in totals.queues.items():
            if size:
                record = {"size_max": size, "latency_max": totals.latency[queue]}
                self._aggregator.add_record(self._state.now(), records.QUEUE_PREFIX + queue, record)

    def _check_gil(self) -> None:
        if self.gil and self.gil.should_warn(time.monotonic()):
            log(
                logging.WARNING,
                f"This process's threads wait for the GIL {self.gil.percent:.0f}% of the time, so its jobs are "
                "bound by CPU. They would finish sooner with more processes (robin swarm -n) and fewer threads (-c).",
            )
            self._state.hooks.emit(events.GIL_CONTENDED, percent=self.gil.percent)
