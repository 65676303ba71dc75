"""Sums what was harvested: by minute for Redis, and since the process began for Prometheus."""

from itertools import accumulate

from robin.store.metrics import MINUTE, MINUTES_KEPT
from robin.system import prometheus
from robin.telemetry import records
from robin.telemetry.recorder import Snapshot
from robin.telemetry.records import BOUNDS, JOB, QUEUE, Record

_MAX_QUEUES = 1000  # for Prometheus, which keeps each for good; later ones share the name "*"
_OUTCOMES = ("retried", "died", "discarded", "rescheduled", "interrupted")


class Aggregator:
    def __init__(self) -> None:
        self.unsent: dict[int, dict[str, Record]] = {}
        self.changed = False
        self._jobs: dict[str, Record] = {}
        self._queues: dict[str, Record] = {}

    def enter(self, harvest: Snapshot, now: float, clock_offset: float) -> Record:
        """Returns the job name's record."""
        counts, waits = harvest.counts, harvest.waits
        of_job: Record = {**(records.of_times(harvest.times) if harvest.times else {}), "failed": counts["failed"]}
        of_queue: Record = {name: counts[name] for name in ("retried", "died", "discarded") if counts[name]}
        of_queue["ran"] = len(harvest.times) + counts["ran"]
        if waits:
            least, mean, most = (
                max(0.0, each + clock_offset) for each in (min(waits), sum(waits) / len(waits), max(waits))
            )
            of_queue |= {"waits": len(waits), "wait": mean * len(waits), "wait_min": least, "wait_max": most}
        if not any((*of_job.values(), *of_queue.values(), *map(counts.get, _OUTCOMES))):
            return of_job  # only StatsD counts recoveries
        self.add(now, QUEUE + harvest.queue, of_queue)
        if harvest.job and (harvest.times or counts["failed"]):
            self.add(now, JOB + harvest.job, of_job)
        records.merge(self._jobs.setdefault(harvest.job, {}), {**counts, **of_job})
        queue = harvest.queue if harvest.queue in self._queues or len(self._queues) < _MAX_QUEUES else "*"
        records.merge(self._queues.setdefault(queue, {}), of_queue)
        self.changed = True
        return of_job

    def add(self, now: float, name: str, record: Record) -> None:
        if (minute := int(now - now % MINUTE)) not in self.unsent and len(self.unsent) >= MINUTES_KEPT:
            del self.unsent[min(self.unsent)]  # Redis has been away for hours
        records.merge(self.unsent.setdefault(minute, {}).setdefault(name, {}), record)

    def samples(self) -> prometheus.Samples:
        self.changed = False
        samples, key = prometheus.Samples(), prometheus.key
        for job, record in self._jobs.items():
            for outcome in ("succeeded", *_OUTCOMES):
                samples[key("robin_jobs_total", name=job, outcome=outcome)] = record.get(outcome, 0)
            counts = accumulate(record.get(f"h{place}", 0) for place in range(len(BOUNDS)))
            for bound, count in zip([*map(str, map(float, BOUNDS[:-1])), "+Inf"], counts, strict=True):
                samples[key("robin_job_duration_seconds_bucket", name=job, le=bound)] = count
            samples[key("robin_job_duration_seconds_count", name=job)] = record.get("succeeded", 0)
            samples[key("robin_job_duration_seconds_sum", name=job)] = record.get("seconds", 0)
        for queue, record in self._queues.items():
            samples[key("robin_queue_wait_seconds_count", queue=queue)] = record.get("waits", 0)
            samples[key("robin_queue_wait_seconds_sum", queue=queue)] = record.get("wait", 0)
        return samples
