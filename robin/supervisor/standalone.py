"""What a master does for a swarm's children, for a process that has none: systemd and the health port."""

import os
import selectors
import threading
import time

from robin.supervisor.health import HealthReport, HealthServer
from robin.supervisor.protocol import JsonObject, ServerStatus
from robin.supervisor.reports import process_gauges
from robin.supervisor.systemd import Systemd
from robin.system.prometheus import Samples


class StandaloneHost:
    supervised = False
    abandoned = False

    def __init__(self) -> None:
        self._systemd = Systemd()
        self._selector = selectors.PollSelector()
        self._health = HealthServer(
            self._selector, self._health_report, lambda _: self._samples | process_gauges(os.getpid(), self._status)
        )
        self._lock = threading.Lock()  # around the health port, which two threads touch
        self._serving = False
        self._samples = Samples()
        self._status = ServerStatus()
        self._reported_at = float("inf")
        self.stall_timeout = float("inf")

    def listen(self, host: str, port: int | None) -> None:
        with self._lock:
            self._health.listen(host, port)
        if port is not None and not self._serving:
            self._serving = True
            threading.Thread(target=self._serve, name="robin-health", daemon=True).start()

    def descriptors(self) -> list[int]:
        return []

    def ready(self) -> None:
        """The first report has said so."""

    def report(self, status: JsonObject) -> None:
        latest = ServerStatus.from_json(status)
        self._status, self._reported_at = latest, time.monotonic()
        phase = "stopping" if latest.state == "stopping" else "running"
        self._systemd.update(phase, f"{latest.state}, {latest.busy} of {latest.concurrency} busy")

    def publish(self, samples: Samples, *, last: bool = False) -> None:
        self._samples = samples

    def _serve(self) -> None:
        while True:
            ready = self._selector.select(1)
            with self._lock:
                for key, _ in ready:
                    key.data()
                self._health.drop_slow_clients()

    def _health_report(self, _: int) -> HealthReport:
        status = self._status
        live = time.monotonic() - self._reported_at < self.stall_timeout
        ready = live and status.state != "stopping" and status.redis_reachable
        return HealthReport(live, ready, {"pid": os.getpid(), **status.details})
