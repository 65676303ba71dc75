"""One server: its workers and its background duties, from boot to shutdown."""

import itertools
import logging
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from robin.app import Robin
from robin.config import Config
from robin.errors import StoreError, Timeout
from robin.logs import log
from robin.store import presence
from robin.store.flight import slot_of
from robin.version import VERSION
from robin.worker import checks
from robin.worker.capsule import Capsule
from robin.worker.exchange import Exchange
from robin.worker.executor import Executor
from robin.worker.heartbeat import Heartbeat
from robin.worker.lanes import Lanes
from robin.worker.leader import Election
from robin.worker.outage import Outage
from robin.worker.recovery import Recovery
from robin.worker.scheduler import Scheduler
from robin.worker.seat import Seat
from robin.worker.service import Service
from robin.worker.shared import Shared, hostname
from robin.worker.suspects import SuspectGate
from robin.worker.timeouts import Deadlines, Timeouts

INTERRUPT_GRACE = 1.5
"""Interrupted jobs share this many seconds to unwind."""

OVERTIME = 2.3
"""A process exits this many seconds after its shutdown timeout at the latest."""


def tag_of(config: Config) -> str:
    """By default the working folder's name, or in `shop/releases/<n>`, "shop"."""
    folder = Path.cwd()
    return config.tag or (folder.parent.parent if folder.parent.name == "releases" else folder).name


class Server:
    """`register`, then `start`, then `stop`. It leaves signals and the process's exit to its caller."""

    def __init__(self, app: Robin, deadlines: Deadlines | None = None, labels: Mapping[str, Any] | None = None) -> None:
        config = self.config = app.config
        checks.check_config(config)
        shared = self.shared = Shared(config, app._store(), app._hooks, Outage(app._hooks))
        self.tag = tag_of(config)
        self._labels = labels or {}
        self._started_at = time.time()
        self._heartbeat = Heartbeat(shared, self._info, self.seats, self._drop_buffers)
        self._timeouts = Timeouts(shared, self.seats, self._replace, deadlines)

        self._election = Election(shared)
        self._election.duties = [Scheduler(shared, self._election), Recovery(shared, self._election, self._heartbeat)]
        self._leadership: list[Service] = [self._election, *self._election.duties] if config.leader_candidate else []

        registry = app._registry
        expected = {registry.client.options_of(each)["queue"] for each in (None, *registry.definitions())}
        lanes = Lanes(shared.store, config.queues, expected, config.fetch_timeout)
        exchange = Exchange(shared, 1, lanes, SuspectGate(), self._heartbeat.wake)
        self._capsules = [Capsule(shared, lanes, exchange, Executor(shared, registry, self._timeouts), self._new_seat)]

    def register(self) -> None:
        """Send the first heartbeat, without which no job can be fetched."""
        self._heartbeat.tick()

    def start(self) -> None:
        self._heartbeat.start(after=self.config.heartbeat_interval)
        for service in (self._timeouts, *self._leadership):
            service.start()
        for capsule in self._capsules:
            capsule.start()

    def quiet(self) -> None:
        """Take no more jobs. This never blocks."""
        if self.shared.quiet.is_set():
            return
        self.shared.quiet.set()
        for capsule in self._capsules:
            capsule.quiet()
        self._heartbeat.wake()
        self.shared.fire_aside("quiet")

    def begin_stop(self) -> None:
        """The part of `stop` that never blocks: go quiet, resign, and mark the jobs as blameless for what follows."""
        self.shared.stopping.set()
        self.quiet()
        self._heartbeat.wake()
        for service in self._leadership:
            service.stop()

    def stop(self, supervised: Callable[[], bool] = lambda: False) -> bool:
        """Give running jobs `shutdown_timeout`, then put back the rest. Returns whether nothing is left in Redis.

        A job in a call that can't be interrupted is still running afterwards. If the process is `supervised`, its
        master puts that job back once the process has exited, so that it never runs in two places.
        """
        shared, deadline = self.shared, time.monotonic() + self.config.shutdown_timeout
        self.begin_stop()
        if not self._join(deadline) and self.busy:
            log(logging.WARNING, f"The shutdown timeout is over. Interrupting {self.busy} jobs, to run again later.")
            for capsule in self._capsules:
                capsule.interrupt()
            self._join(deadline + INTERRUPT_GRACE)
        self._flush(max(deadline, time.monotonic() + 0.2))
        self._heartbeat.stop()
        self._timeouts.stop()
        for service in (self._heartbeat, *self._leadership):
            service.join(time.monotonic() + 0.2)
        retired = not (self.busy and supervised()) and self._retire()
        for capsule in self._capsules:
            capsule.close()
        shared.await_handlers("quiet", deadline)
        shared.hooks.fire("shutdown")
        return retired

    def seats(self) -> list[Seat]:
        return [seat for capsule in self._capsules for seat in list(capsule.seats)]

    @property
    def busy(self) -> int:
        return sum(seat.run is not None for seat in self.seats())

    def status(self) -> dict[str, Any]:
        """A summary for the health port and the master."""
        shared = self.shared
        return {
            "identity": shared.identity,
            "state": "stopping" if shared.stopping.is_set() else "quiet" if shared.quiet.is_set() else "running",
            "redis": self._heartbeat.healthy,
            "leader": self._election.leading,
            "busy": self.busy,
            "concurrency": self.config.concurrency,
            "finished": sum(capsule.exchange.finished for capsule in self._capsules),
        }

    def _info(self) -> dict[str, Any]:
        queues = self.config.queues
        return {
            "hostname": hostname(),
            "started_at": self._started_at,
            "pid": os.getpid(),
            "tag": self.tag,
            "concurrency": self.config.concurrency,
            "queues": [queue.name for queue in queues],
            "weights": [{queue.name: queue.weight or 0 for queue in queues}],
            "labels": [],
            "identity": self.shared.identity,
            "version": VERSION,
            **self._labels,
        }

    def _new_seat(self) -> Seat:
        taken = {seat.number for seat in self.seats()}
        return Seat(next(number for number in itertools.count(1) if number not in taken))

    def _replace(self, seat: Seat) -> None:
        for capsule in self._capsules:
            if seat in capsule.seats:
                capsule.replace(seat)

    def _drop_buffers(self) -> None:
        for capsule in self._capsules:
            capsule.exchange.give_back()

    def _join(self, deadline: float) -> bool:
        return all(capsule.join(deadline) for capsule in self._capsules)

    def _flush(self, deadline: float) -> None:
        """A finished job whose acknowledgement is lost would run again, so wait out a short outage."""
        for exchange in (capsule.exchange for capsule in self._capsules):
            while exchange.unrecorded and time.monotonic() < deadline:
                time.sleep(0.002)

    def _retire(self) -> bool:
        shared = self.shared
        timed_out = [slot_of(run[1]) for seat in self.seats() if (run := seat.run) and seat.aimed is Timeout]
        link = shared.store.link()
        try:
            presence.recover(shared.store, link, shared.identity, "stopped", timed_out)
        except StoreError as error:
            log(logging.WARNING, f"{error} Any jobs that this process held will be recovered once Redis is back.")
            return False
        finally:
            link.close()
        return True
