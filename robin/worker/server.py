"""One server: its workers and its background duties, from boot to shutdown."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from robin import events
from robin.app import Robin
from robin.config import Config, capsules
from robin.errors import ConfigError, StoreError, Timeout
from robin.features.cron.scheduler import CronScheduler
from robin.features.iterable.checkpoints import Checkpoints
from robin.logs import log
from robin.model.text import quoted, unknown
from robin.store import heartbeat
from robin.store.cancellations import CancellationCache
from robin.store.inflight import slot_of
from robin.telemetry.recorder import Recorder
from robin.version import VERSION
from robin.worker import startup_checks
from robin.worker.capsule import Capsule, Common
from robin.worker.execute.runner import Runner
from robin.worker.execute.timeouts import Deadlines, Timeouts
from robin.worker.fetch.suspects import SuspectGate
from robin.worker.services.election import Election
from robin.worker.services.heartbeat import Heartbeat
from robin.worker.services.metrics_flusher import MetricsFlusher
from robin.worker.services.outage import Outage
from robin.worker.services.recovery import Recovery
from robin.worker.services.remote_commands import RemoteCommands
from robin.worker.services.scheduler import Scheduler
from robin.worker.services.service import Service
from robin.worker.services.sweeper import Sweeper
from robin.worker.state import ServerState, hostname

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

    def __init__(
        self,
        app: Robin,
        config: Config | None = None,
        deadlines: Deadlines | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> None:
        config = self.config = config or app.config
        chosen, store, registry = startup_checks.capsules_of(app, config), app._store(), app._registry
        startup_checks.check_jobs(app)
        state = self.state = ServerState(
            config, store, app._hooks, Outage(app._hooks), CancellationCache(store), app.resource
        )
        state.recorder = Recorder(on=config.metrics)
        self.tag = tag_of(config)
        self.stopped_remotely = False
        self.on_remote_stop: Callable[[], object] = lambda: None
        self._labels = labels or {}
        self._started_at = time.time()

        expected = frozenset(registry.client.options_of(each)["queue"] for each in (None, *registry.definitions()))
        named = expected.union(*(each.selection.names for each in chosen))
        self._heartbeat = Heartbeat(
            state, self._info, self.runners, self._drop_buffers, startup_checks.dead_limits(app, config)
        )
        self._timeouts = Timeouts(state, self._excuse, deadlines)
        self._checkpoints = Checkpoints(state, self.runners)
        self._services: list[Service] = [
            self._heartbeat,
            self._timeouts,
            self._checkpoints,
            RemoteCommands(state, self._obey),
        ]
        election = self._election = Election(state)
        self.reporting = MetricsFlusher(state, lambda: self.busy, lambda: election.leading)
        self._heartbeat.on_beat = self.reporting.after_beat
        self._services.append(self.reporting)
        self._ticker = CronScheduler(state, election, app.cron._table)
        election.duties = [
            self._ticker,
            Scheduler(state, election),
            Recovery(state, election, self._heartbeat),
            Sweeper(state, election, app._source, named),
        ]
        self._leadership: list[Service] = [election, *election.duties] if config.leader_candidate else []
        common = Common(state, registry, self._timeouts, self._heartbeat, SuspectGate(), expected, app.batches)
        self._capsules = [Capsule(common, settings, number) for number, settings in enumerate(chosen, 1)]

    def register(self) -> None:
        """Send the first heartbeat, without which no job can be fetched."""
        self._heartbeat.tick()

    def start(self) -> None:
        for capsule in self._capsules:
            capsule.start()
        for service in (*self._services, *self._leadership):
            service.start()

    def quiet(self) -> None:
        """Take no more jobs. This never blocks."""
        if self.state.quiet.is_set():
            return
        self.state.quiet.set()
        for capsule in self._capsules:
            capsule.quiet()
        self._checkpoints.wake()  # an item that can't be interrupted may be the process's last
        self._heartbeat.wake()
        self.state.fire_in_background("quiet")

    def begin_stop(self) -> None:
        """The part of `stop` that never blocks: go quiet, resign, and mark the jobs as blameless for what follows."""
        self.state.stopping.set()
        self.quiet()
        self._heartbeat.wake()
        for service in self._leadership:
            service.stop()

    def stop(self, supervised: Callable[[], bool] = lambda: False) -> bool:
        """Give running jobs `shutdown_timeout`, then put back the rest. Returns whether nothing is left in Redis.

        A job in a call that can't be interrupted is still running afterwards. If the process is `supervised`, its
        master puts that job back once the process has exited, so that it never runs in two places.
        """
        state, deadline = self.state, time.monotonic() + self.config.shutdown_timeout
        self.begin_stop()
        if not self._join(deadline) and self.busy:
            log(logging.WARNING, f"The shutdown timeout is over. Interrupting {self.busy} jobs, to run again later.")
            limit = self.config.memory_limit_mb
            state.bloated = bool(limit and supervised() and psutil.Process().memory_info().rss > limit * 2**20)
            for capsule in self._capsules:
                capsule.interrupt()
            self._join(deadline + INTERRUPT_GRACE)
        self._timeouts.make_final()
        self._flush(max(deadline, time.monotonic() + 0.2))
        for service in self._services:
            service.stop()
        for service in (self._heartbeat, *self._leadership):
            service.join(time.monotonic() + 0.2)
        retired = not (self.busy and supervised()) and self._retire()
        self.reporting.join(time.monotonic() + 0.3)
        state.await_handlers("quiet", deadline)
        state.hooks.fire("shutdown")
        for capsule in self._capsules:
            capsule.close(max(0 if self.busy else deadline, time.monotonic() + 0.2))  # a stuck job may block its loop
        state.resources.close_process()
        return retired

    def runners(self) -> list[Runner]:
        return [runner for capsule in self._capsules for runner in capsule.runners()]

    @property
    def busy(self) -> int:
        return sum(runner.run is not None for runner in self.runners())

    def status(self) -> dict[str, Any]:
        """A summary for the health port and the master."""
        return {
            "identity": self.state.identity,
            "state": self._state_name(),
            "stopped_remotely": self.stopped_remotely,
            "redis": self._heartbeat.healthy,
            "leader": self._election.leading,
            "busy": self.busy,
            "concurrency": self._threads(),
            "gil": self._gil(),
            "finished": sum(capsule.fetcher.finished for capsule in self._capsules),
        }

    def _info(self) -> dict[str, Any]:
        selections = [capsule.settings.selection for capsule in self._capsules]
        return {
            "hostname": hostname(),
            "started_at": self._started_at,
            "pid": os.getpid(),
            "tag": self.tag,
            "state": self._state_name(),
            "concurrency": self._threads(),
            "queues": [queue.name for each in selections for queue in each.queues],
            "weights": [{queue.name: queue.weight or 0 for queue in each.queues} for each in selections],
            "capsules": [{**asdict(each.settings), "concurrency": each.shown.concurrency} for each in self._capsules],
            "cron": [each.described.version for each in self._ticker.entries.values()],
            "gil": self._gil(),
            "labels": [],
            "identity": self.state.identity,
            "version": VERSION,
            **self._labels,
        }

    def _gil(self) -> float | None:
        return self.reporting.gil.percent if self.reporting.gil else None

    def _state_name(self) -> str:
        return "stopping" if self.state.stopping.is_set() else "quiet" if self.state.quiet.is_set() else "running"

    def _threads(self) -> int:
        return sum(capsule.thread_pool.wanted for capsule in self._capsules)

    def _obey(self, command: str) -> None:
        match command.split():
            case ["TSTP"]:
                log(logging.INFO, "Got a remote command: quiet, taking no more jobs.")
                self.quiet()
            case ["TERM"]:
                self.stopped_remotely = True
                self.on_remote_stop()
            case ["RESIZE", count, name]:
                try:
                    self._resize(name, capsules.concurrency("The concurrency", count))
                except ConfigError as error:
                    log(logging.WARNING, f"Refused a remote command to resize. {error}")
            case ["CRON", *_]:
                self._ticker.run_now(command.removeprefix("CRON "))
            case _:
                log(logging.WARNING, f"Ignored the unknown remote command {quoted(command)}.")

    def _resize(self, name: str, concurrency: int | str) -> None:
        by_name = {capsule.settings.name: capsule for capsule in self._capsules}
        if (capsule := by_name.get(name)) is None:
            raise ConfigError(unknown("capsule", name, by_name))
        if self.state.quiet.is_set():
            raise ConfigError("This process is quiet.")
        others = sum(each.thread_pool.most for each in self._capsules if each is not capsule)
        startup_checks.check_pool(self.config, others + capsules.bounds(concurrency)[1])
        capsule.resize(concurrency)
        log(logging.INFO, f"Got a remote command: capsule {quoted(name)} now has {concurrency} threads.")
        self.state.hooks.emit(events.WORKERS_RESIZED, capsule=name, concurrency=concurrency)
        self._heartbeat.soon()

    def _excuse(self, runner: Runner) -> None:
        for capsule in self._capsules:
            capsule.excuse(runner)

    def _drop_buffers(self) -> None:
        for capsule in self._capsules:
            capsule.fetcher.give_back()

    def _join(self, deadline: float) -> bool:
        return all(capsule.join(deadline) for capsule in self._capsules)

    def _flush(self, deadline: float) -> None:
        """A finished job whose acknowledgement is lost would run again, so wait out a short outage."""
        for fetcher in (capsule.fetcher for capsule in self._capsules):
            while fetcher.unrecorded and time.monotonic() < deadline:
                time.sleep(0.002)

    def _retire(self) -> bool:
        state = self.state
        timed_out = [
            slot_of(run[1]) for runner in self.runners() if (run := runner.run) and runner.pending_interrupt is Timeout
        ]
        connection = state.store.connect()
        try:
            heartbeat.recover(
                state.store, connection, state.identity, "over_memory_limit" if state.bloated else "stopped", timed_out
            )
        except StoreError as error:
            log(logging.WARNING, f"{error} Any jobs that this process held will be recovered once Redis is back.")
            return False
        finally:
            connection.close()
        return True
