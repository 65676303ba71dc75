"""`app.metrics` and `app.deploys`: what the servers have recorded."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from robin.data import stats
from robin.data.processes import processes
from robin.model import validators
from robin.store import metrics
from robin.store.metrics import DAY, HOUR, MINUTE
from robin.store.store import Store
from robin.system import prometheus
from robin.system.prometheus import Samples
from robin.telemetry import records
from robin.telemetry.records import JobMetrics, QueueMetrics, Record


@dataclass(frozen=True, slots=True)
class Deploy:
    at: datetime
    label: str


class Deploys:
    """The markers, from the oldest."""

    def __init__(self, store: Store, days: int) -> None:
        self._store = store
        self._days = days

    def mark(self, label: str) -> bool:
        """Returns False if that label was marked in the last hour, so every process may mark the same deploy."""
        return bool(self._store.run("deploy", [validators.label("A deploy's label", label), self._days * DAY]))

    def __iter__(self) -> Iterator[Deploy]:
        for member in self._store.read([("ZRANGE", self._store.keys.deploys, 0, -1)])[0]:
            at, _, label = member.decode().partition(" ")
            yield Deploy(datetime.fromtimestamp(float(at), UTC), label)


@dataclass(frozen=True, slots=True)
class Period:
    """It has the jobs and queues for which something was recorded."""

    at: datetime
    jobs: dict[str, JobMetrics]
    queues: dict[str, QueueMetrics]


@dataclass(frozen=True, slots=True)
class Series:
    """`periods` are `step` seconds each, from the oldest to the present one. `jobs` and `queues` are their totals."""

    step: int
    periods: list[Period]
    jobs: dict[str, JobMetrics]
    queues: dict[str, QueueMetrics]
    deploys: list[Deploy]


class Metrics:
    """With `job` or `queue`, a query reads only that one."""

    def __init__(self, store: Store, deploys: Deploys) -> None:
        self._store = store
        self._deploys = deploys

    def recent(self, minutes: int = 60, *, job: str | None = None, queue: str | None = None) -> Series:
        return self._series(MINUTE, validators.whole(1, metrics.MINUTES_KEPT)("minutes", minutes), job, queue)

    def hourly(self, hours: int = 24, *, job: str | None = None, queue: str | None = None) -> Series:
        return self._series(HOUR, validators.whole(1, 24 * 3660)("hours", hours), job, queue)

    def daily(self, days: int = 90, *, job: str | None = None, queue: str | None = None) -> Series:
        return self._series(DAY, validators.whole(1, 3660)("days", days), job, queue)

    def prometheus(self) -> str:
        """The whole cluster's state, in Prometheus's text format."""
        return prometheus.render(self._samples())

    def _samples(self, **labels: str) -> Samples:
        totals, samples = stats.read(self._store), Samples()

        def put(name: str, value: float, **own: str) -> None:
            samples[prometheus.key(f"robin_{name}", **own, **labels)] = value

        for name, value in {"processed_total": totals.processed, "failed_total": totals.failed}.items():
            put(name, value)
        for name, value in {"scheduled": totals.scheduled, "retries": totals.retries, "dead": totals.dead}.items():
            put("set_size", value, set=name)
        for queue, size in totals.queues.items():
            put("queue_size", size, queue=queue)
            put("queue_latency_seconds", totals.latency[queue], queue=queue)
            put("queue_paused", queue in totals.paused, queue=queue)
            put("queue_unworked", queue in totals.unworked, queue=queue)
        live = processes(self._store)
        put("processes", len(live))
        put("busy", totals.busy)
        put("leaders", sum(each.leader for each in live))
        for each in live:
            put("process_busy", each.busy, process=each.identity)
            put("process_concurrency", each.concurrency, process=each.identity)
            put("process_rss_bytes", each.rss_kb * 1024, process=each.identity)
            if each.gil_contention is not None:
                put("process_gil_contention_percent", each.gil_contention, process=each.identity)
        return samples

    def _series(self, step: int, count: int, job: str | None, queue: str | None) -> Series:
        chosen = [kind + name for kind, name in ((records.JOB, job), (records.QUEUE, queue)) if name is not None]
        periods, totals = [], dict[str, Record]()
        for at, found in metrics.read(self._store, step, count, chosen):
            periods.append(Period(datetime.fromtimestamp(at, UTC), *_typed(found)))
            for name, record in found.items():
                records.merge(totals.setdefault(name, {}), record)
        return Series(step, periods, *_typed(totals), [each for each in self._deploys if each.at >= periods[0].at])


def _typed(found: Mapping[str, Record]) -> tuple[dict[str, JobMetrics], dict[str, QueueMetrics]]:
    ordered = sorted(found.items())
    return (
        {name[2:]: JobMetrics.of(record) for name, record in ordered if name.startswith(records.JOB)},
        {name[2:]: QueueMetrics.of(record) for name, record in ordered if name.startswith(records.QUEUE)},
    )
