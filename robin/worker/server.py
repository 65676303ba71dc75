"""One server: its capsules and its background services, from boot to shutdown."""

import ctypes  # noqa: F401 - `interrupts` needs it, and a timeout must not wait for an import
import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robin.config import Config, capsules
from robin.errors import RedisUnavailable, ReplyLost, StoreError, Timeout
from robin.logs import log
from robin.model import interruptions
from robin.model.run import Run
from robin.model.wording import counted
from robin.store import heartbeat
from robin.store.heartbeat import CAPSULES_BESIDE_SIDEKIQ
from robin.store.inflight import slot_of
from robin.store.store import Store
from robin.system import subprocesses
from robin.system.job_marks import MarkFile
from robin.system.service import Service
from robin.telemetry.recorder import Recorder
from robin.version import VERSION
from robin.worker import startup_checks
from robin.worker.app_parts import AppParts
from robin.worker.capsule import Capsule
from robin.worker.command_handler import CommandHandler
from robin.worker.execute.cancelling import CancelInterrupter
from robin.worker.execute.runner import Runner
from robin.worker.execute.timeouts import SharedDeadlines, Timeouts
from robin.worker.fetch.intake import Intake
from robin.worker.fetch.suspects import SuspectGate
from robin.worker.hang_detector import HangDetector
from robin.worker.pools import Membership
from robin.worker.services.election import Election
from robin.worker.services.heartbeat import Heartbeat
from robin.worker.services.metrics_flusher import MetricsFlusher
from robin.worker.services.recovery import Recovery
from robin.worker.services.remote_commands import RemoteCommands
from robin.worker.services.scheduler import Scheduler
from robin.worker.services.swarm_link import SwarmLink
from robin.worker.services.sweeper import Sweeper
from robin.worker.state import ServerState, hostname

if TYPE_CHECKING:
    from robin.worker.partitions.services import PartitionServices

INTERRUPT_GRACE = 1.5
"""The seconds that interrupted jobs have to unwind."""

OVERTIME = 2.3
"""A process exits this many seconds after its shutdown timeout at the latest."""


def tag_of(config: Config) -> str:
    """The app's name in process titles: by default the working folder's name, or "shop" in `shop/releases/<n>`."""
    folder = Path.cwd()
    return config.tag or (folder.parent.parent if folder.parent.name == "releases" else folder).name


class Server:
    """Call `register`, then `start`, then `stop`. Signals and the process's exit are left to the caller.

    Args:
        app: The app whose jobs it runs. Call `check_jobs` on it first: a swarm does that once, and not in each child.
        config: Its settings, if they are not the app's own.
        shared_deadlines: Where a swarm's master reads the deadlines of running jobs.
        marks: Where a swarm's master reads which jobs have started. Only a swarm's child has this.
        labels: What to add to its description of itself.
        membership: Its place in a swarm, which decides its capsules.
        on_remote_stop: Called when a remote command says to stop.
        on_job_limit: Called when a swarm's child has reached a limit, and again when its last job has ended.
    """

    def __init__(
        self,
        app: AppParts,
        config: Config | None = None,
        *,
        shared_deadlines: SharedDeadlines | None = None,
        marks: MarkFile | None = None,
        labels: Mapping[str, Any] | None = None,
        membership: Membership | None = None,
        on_remote_stop: Callable[[], object] = lambda: None,
        on_job_limit: Callable[[], object] = lambda: None,
    ) -> None:
        config = self.config = config or app.client.config
        capsule_settings = membership.own_capsules if membership else startup_checks.capsules_of(app, config)
        store = app.client.stores.own()
        self.tag = tag_of(config)
        self.stopped_remotely = False
        self._on_remote_stop = on_remote_stop
        self._on_job_limit = on_job_limit
        self._intake = Intake(config.max_jobs_per_child, self._on_intake_change, on_job_limit) if marks else None
        self._labels = labels or {}
        self._started_at = time.time()
        self._is_prepared = False
        state = self.state = ServerState(
            app,
            config,
            store,
            Recorder(on=config.metrics),
            active_runs=self._active_runs,
            on_outage=self._beat_now,
            master_pid=self._labels.get("swarm"),
        )

        dead_limits = startup_checks.dead_limits(app, config)
        self.metrics = MetricsFlusher(state)
        self._timeouts = Timeouts(state, self._replace_stuck, shared_deadlines, marks)
        self._interrupter = CancelInterrupter(state, self._timeouts, self.runners, self._holds)
        self._heartbeat = Heartbeat(
            state,
            describe=self._describe,
            runners=self.runners,
            on_beat=self._after_beat,
            on_lapse=self._requeue_prefetched,
            dead_limits=dead_limits,
        )
        self.swarm_link = SwarmLink(state, membership, self._heartbeat.beat_soon) if membership else None
        self._feature_services = [service for feature in state.features.all for service in feature.services(state)]
        self._services: list[Service] = [
            self._heartbeat,
            self._timeouts,
            self._interrupter,
            RemoteCommands(state, self._handle_command),
            self.metrics,
            *([self.swarm_link] if self.swarm_link else ()),
            *(service for service in self._feature_services if not service.for_leader),
        ]

        job_queues = {app.client.options_of(definition).queue for definition in (None, *app.registry.definitions())}
        queues_to_keep = job_queues.union(*(settings.selection.names for settings in capsule_settings))
        self._scheduler = Scheduler(state)
        leader_services: list[Service] = [
            *(service for service in self._feature_services if service.for_leader),
            self._scheduler,
            Recovery(state),
            Sweeper(state, queues_to_keep),
        ]
        self._leadership: list[Service] = []
        if config.leader_candidate:
            self._leadership = [Election(state, [*leader_services, self.metrics]), *leader_services]

        self._partitions: PartitionServices | None = None
        if store.is_partitioned:
            from robin.worker.partitions import services

            self._partitions = services.PartitionServices(
                state,
                handle_command=self._handle_command,
                on_lapse=self._requeue_prefetched,
                dead_limits=dead_limits,
                queues_to_keep=queues_to_keep,
            )

        self._suspects = SuspectGate(state)
        capsule_marks = marks.allocate(len(capsule_settings)) if marks else None
        self._capsules = [
            Capsule(
                state,
                store,
                settings,
                number,
                job_queues=job_queues,
                timeouts=self._timeouts,
                heartbeat=self._heartbeat,
                suspects=self._suspects,
                intake=self._intake,
                marks=capsule_marks[number - 1] if capsule_marks else None,
                partitions=self._partitions,
            )
            for number, settings in enumerate(capsule_settings, 1)
        ]
        self._hang_detectors = [HangDetector(state, capsule) for capsule in self._capsules]
        self._commands = CommandHandler(
            state,
            self._capsules,
            self._interrupter,
            self.swarm_link,
            self._feature_services,
            quiet=self.quiet,
            stop=self._stop_remotely,
            on_resize=self._heartbeat.beat_soon,
        )

    def check_redis(self) -> list[str]:
        """Raise if Redis can't be used, and otherwise return any warnings about its settings."""
        if self._partitions:
            return startup_checks.check_nodes(self.state.store)
        return startup_checks.check_redis(self.state.store, self._heartbeat.connection)

    def register(self) -> None:
        """Send the first heartbeat, without which no job can be fetched."""
        if self._partitions:
            self.state.store.partitions.layout()  # refuses a wrong count, and tells a new store from an old one
        try:
            self._prepare()
            self._heartbeat.tick()
        except (RedisUnavailable, ReplyLost):
            if not self._partitions:  # otherwise it works the other nodes' partitions until the home is back
                raise

    def capsule_for_main_thread(self) -> Capsule | None:
        """The default capsule, or the only one, if it has a single worker. That should be the process's main thread."""
        for capsule in self._capsules:
            is_first_choice = capsule.settings.name == capsules.DEFAULT or len(self._capsules) == 1
            if is_first_choice and capsule.thread_pool.max_size == 1:
                return capsule
        return None

    def start(self) -> None:
        """Begin to take jobs, and start the services."""
        if self._partitions:
            self._partitions.start()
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
        for service in self._feature_services:
            service.on_quiet()
        if not self.state.stopping.is_set():
            self._heartbeat.wake()
        self.state.fire_in_background("quiet")

    def stop_fetching(self) -> None:
        """Fetch no more jobs, in a swarm. Unlike `quiet`, this does not ask running jobs to end early."""
        if self._intake and not self._intake.closed:
            self._intake.close()
            self._heartbeat.wake()

    def begin_drain(self) -> None:
        """Fetch no more jobs and resign as leader, because another process has replaced this one.

        It is not `stopping` yet, so a job that crashes it during a long drain still earns a strike.
        """
        self.stop_fetching()
        self._resign()

    @property
    def at_job_limit(self) -> bool:
        """Whether it has taken its `max_jobs_per_child`."""
        return bool(self._intake and self._intake.at_limit)

    @property
    def drained(self) -> bool:
        """Whether it fetches no more, and every job that it fetched has ended, other than stuck ones."""
        return bool(self._intake and self._intake.settled) and all(capsule.drained for capsule in self._capsules)

    def has_job_that_must_finish(self) -> bool:
        """Whether it is running a job that replacements have interrupted too often, and has the memory to go on."""
        runs = [run for runner in self.runners() if (run := runner.run) and not runner.stuck]
        return any(interruptions.must_finish(run.payload) for run in runs) and not self._is_over_memory_limit()

    def begin_stop(self) -> None:
        """The part of `stop` that never blocks: go quiet, resign as leader, and tell Redis that this is no crash."""
        self.state.stopping.set()
        self.quiet()
        if not self.drained:  # otherwise its heartbeat is about to be removed
            self._heartbeat.wake()
            if self._partitions:
                self._partitions.beat_now()
        self._resign()

    def stop(self, supervised: Callable[[], bool] = lambda: False, timeout: float | None = None) -> bool:
        """Give running jobs `timeout`, then put back the rest. Returns whether nothing is left in Redis.

        `timeout` is by default `shutdown_timeout`. A job in a call that can't be interrupted is still running
        afterwards. If the process is `supervised`, its master puts that job back once the process has exited, so that
        it never runs in two places.
        """
        state, deadline = self.state, time.monotonic() + (self.config.shutdown_timeout if timeout is None else timeout)
        self.begin_stop()
        if not self._join(deadline) and self.busy:
            jobs = counted(self.busy, "job")
            log(logging.WARNING, f"The shutdown timeout is over. Interrupting {jobs}, to run again later.")
            state.over_memory_limit = supervised() and self._is_over_memory_limit()
            for capsule in self._capsules:
                capsule.interrupt()
            self._join(deadline + INTERRUPT_GRACE)
        self._timeouts.keep_timed_out()
        self._wait_for_outcomes(max(deadline, time.monotonic() + 0.2))
        for service in self._services:
            service.stop()
        if self._partitions:
            self._partitions.stop(time.monotonic() + 0.2)
        for service in (self._heartbeat, *self._leadership):
            service.join(time.monotonic() + 0.2)
        unregistered = not (self.busy and supervised()) and self._unregister(deadline)
        self.metrics.join(time.monotonic() + 0.3)
        state.wait_for_handlers("quiet", deadline)
        state.hooks.fire("shutdown")
        for capsule in self._capsules:
            capsule.close(max(0 if self.busy else deadline, time.monotonic() + 0.2))  # a stuck job may block its loop
        self._suspects.close()
        state.app.resources.close_process()
        return unregistered

    def runners(self) -> list[Runner]:
        """One for each worker thread, and one for each running async job."""
        return [runner for capsule in self._capsules for runner in capsule.runners()]

    @property
    def busy(self) -> int:
        """How many jobs are running."""
        return len(self._active_runs())

    def status(self) -> dict[str, Any]:
        """A summary for the health port and the master."""
        return {
            "identity": self.state.identity,
            "state": self._state_name(),
            "stopped_remotely": self.stopped_remotely,
            "redis": self._heartbeat.healthy,
            "leader": self.state.is_leader,
            "busy": self.busy,
            "concurrency": self._thread_count(),
            "gil": self._gil_contention(),
            "finished": sum(capsule.fetcher.finished for capsule in self._capsules),
            "at_job_limit": self.at_job_limit,
            "drained": self.drained,
            **({"isolated": True, "out_of_memory": self._is_out_of_memory} if self.config.isolated else {}),
            "hung": sum(detector.check() for detector in self._hang_detectors) > 0,
            **(self.swarm_link.status() if self.swarm_link else {}),
        }

    def _describe(self) -> dict[str, Any]:
        """What the heartbeat stores about this process."""
        selections = [capsule.settings.selection for capsule in self._capsules]
        capsules_field = "capsules" if self.config.key_prefix else CAPSULES_BESIDE_SIDEKIQ
        return {
            "hostname": hostname(),
            "started_at": self._started_at,
            "pid": os.getpid(),
            "tag": self.tag,
            "state": self._state_name(),
            "concurrency": self._thread_count(),
            "queues": [queue.name for each in selections for queue in each.queues],
            "weights": [{queue.name: queue.weight or 0 for queue in each.queues} for each in selections],
            capsules_field: [replace(each.settings, concurrency=each.info.concurrency) for each in self._capsules],
            **{name: value for service in self._feature_services for name, value in service.heartbeat_info().items()},
            "gil": self._gil_contention(),
            "labels": [],
            "identity": self.state.identity,
            "version": VERSION,
            **({"partitions": len(self._partitions.states)} if self._partitions else {}),
            **self._labels,
            **(self.swarm_link.heartbeat_info() if self.swarm_link else {}),
        }

    def _gil_contention(self) -> float | None:
        return self.metrics.gil.percent if self.metrics.gil else None

    def _state_name(self) -> str:
        if self.state.stopping.is_set():
            return "stopping"
        if self._intake and self._intake.closed:
            return "draining"
        return "quiet" if self.state.quiet.is_set() else "running"

    @property
    def _is_out_of_memory(self) -> bool:
        return bool(self._intake and self._intake.out_of_memory)

    def _is_over_memory_limit(self) -> bool:
        limit, pid = self.config.memory_limit_mb, os.getpid()
        return bool(limit and subprocesses.memory_mb(pid, subprocesses.find([pid])[pid], limit_mb=limit) > limit)

    def _on_intake_change(self) -> None:
        for capsule in self._capsules:
            capsule.wake()
        if self.at_job_limit or self._is_out_of_memory:
            self._heartbeat.beat_soon()
            self._on_job_limit()

    def _thread_count(self) -> int:
        return sum(capsule.thread_pool.target_size for capsule in self._capsules)

    def _active_runs(self) -> list[Run]:
        return [run for runner in self.runners() if (run := runner.run)]

    def _holds(self, inflight_id: bytes) -> bool:
        return any(capsule.fetcher.holds(inflight_id) for capsule in self._capsules)

    def _handle_command(self, command: str) -> str | None:
        return self._commands.handle(command)

    def _stop_remotely(self) -> None:
        self.stopped_remotely = True
        self._on_remote_stop()

    def _resign(self) -> None:
        for service in self._leadership:
            service.stop()
        if self._partitions:
            self._partitions.resign()

    def _beat_now(self) -> None:
        self._heartbeat.wake()

    def _replace_stuck(self, runner: Runner) -> None:
        for capsule in self._capsules:
            capsule.replace_stuck(runner)

    def _prepare(self) -> None:
        if not self._is_prepared:
            self.state.features.prepare(self.state)
            self._is_prepared = True

    def _after_beat(self) -> None:
        self._prepare()  # in case `register` could not reach the home partition
        self.metrics.after_beat()
        if self._leadership:
            self._scheduler.check_on_leader(self._heartbeat.connection)

    def _requeue_prefetched(self) -> None:
        for capsule in self._capsules:
            capsule.fetcher.requeue_prefetched()

    def _join(self, deadline: float) -> bool:
        return all(capsule.join(deadline) for capsule in self._capsules)

    def _wait_for_outcomes(self, deadline: float) -> None:
        """A finished job whose outcome is lost would run again, so wait out a short outage."""
        for capsule in self._capsules:
            while capsule.fetcher.has_unsent and time.monotonic() < deadline:
                time.sleep(0.002)

    def _unregister(self, deadline: float) -> bool:
        """Put back whatever is still in flight, and remove the heartbeat. Returns whether Redis was reached.

        A slow partition gets up to two seconds, or only a moment if the shutdown's `deadline` has passed.
        """
        state = self.state
        timed_out = [
            slot_of(run.inflight_id)
            for runner in self.runners()
            if (run := runner.run) and runner.pending_interrupt is Timeout
        ]
        reason: heartbeat.RecoveryReason = "over_memory_limit" if state.over_memory_limit else "stopped"

        def unregister(partition: Store) -> None:
            with closing(partition.connect()) if not partition.is_partitioned else nullcontext() as connection:
                heartbeat.recover(partition, connection, state.identity, reason, timed_out)

        timeout = min(2.0, max(0.3, deadline - time.monotonic()))
        try:
            state.store.partitions.read_each(unregister, timeout=timeout).raise_any()
        except StoreError as error:
            log(logging.WARNING, f"{error} Any jobs that this process held will be recovered once Redis is back.")
            return False
        return True
