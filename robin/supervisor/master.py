"""The master's main loop. It passes events to the fleet, and performs the actions that the fleet returns.

The loop must never block, and the process must have only one thread whenever it forks.
"""

import logging
import os
import selectors
import signal
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar, assert_never

from robin.config.loading import ExternalSettings
from robin.errors import ConfigError
from robin.logs import log
from robin.model.pools import SERVICE_POOL
from robin.model.text import printable
from robin.supervisor import actions, cpus, events, pidfile, reexec, reports
from robin.supervisor.child import ChildConfig, ChildProcess, MasterConnection
from robin.supervisor.child_processes import ChildProcesses
from robin.supervisor.control import ControlSocket, MasterStatus, ScaleRequest
from robin.supervisor.fleet import Fleet
from robin.supervisor.forking import Forker, exit_now
from robin.supervisor.handover import Handover
from robin.supervisor.health import HealthServer
from robin.supervisor.loaded_app import AppLoader, BootError, LoadedApp
from robin.supervisor.redis_tasks import RedisTask, RedisTaskRunner
from robin.supervisor.settings_reader import SettingsReader
from robin.supervisor.systemd import Systemd
from robin.supervisor.views import SwarmViews
from robin.system import output, platforms
from robin.system.green import patches
from robin.system.platforms import SERVER_SIGNALS, SHOW_STACKS
from robin.system.signals import Signals
from robin.version import VERSION

T = TypeVar("T")

_TICK_SECONDS = 0.1
_CHECK_EVERY_SECONDS = 0.5
_SUSPENDED_AFTER_SECONDS = 1.0  # a longer gap between two ticks means that the master itself was paused
# How long an exiting master waits for its Redis tasks. They get the minimum even if the shutdown's time is used up.
_MAX_FINAL_TASK_SECONDS = 3.0
_MIN_FINAL_TASK_SECONDS = 0.3
_SIGNAL_EVENTS: dict[int, events.Event] = {
    signal.SIGTERM: events.Stop(),
    signal.SIGINT: events.Stop(),
    platforms.SIGTSTP: events.Quiet(),
    platforms.SIGUSR2: events.Restart(),
}


class Master:
    """The master process of a swarm.

    `run_redis_task` is called in a short-lived process whenever the master needs something done in Redis. `handover` is
    the previous master's state after a rolling restart, and None at a fresh start.
    """

    def __init__(self, run_redis_task: Callable[[RedisTask], None], handover: Handover | None) -> None:
        output.start_no_thread()
        self._must_not_import = reexec.take_without_import()
        self._command = reexec.StartCommand.of_this_process(resumed=handover is not None)
        self._fleet = handover.fleet if handover else Fleet()
        self._systemd = Systemd(handover.systemd_phase if handover else "starting")
        self._pidfile = handover.pidfile if handover else None
        self._log_format = handover.log_format if handover else None
        self._selector = platforms.selector()
        self._forker = Forker()
        self._redis_tasks = RedisTaskRunner(self._forker, run_redis_task, handover.redis_tasks if handover else None)
        self._views = SwarmViews(self._fleet)
        self._children = ChildProcesses(
            self._selector,
            self._redis_tasks,
            self._dispatch,
            self._views.of_child,
            grace_of=lambda pool: self._fleet.settings_of(pool).timeout_grace,
        )
        self._health = HealthServer(
            self._selector,
            lambda slot: reports.health_report(self._fleet, self._children.by_id, slot),
            lambda slot: reports.metric_samples(self._fleet, self._children, slot),
        )
        self._control = ControlSocket(
            self._selector, self._status, self._scale, handover.control_descriptor if handover else None
        )
        self._last_scale_id: str | None = None
        self._shown_slots: list[tuple[int, str]] | None = None
        if handover:
            self._children.restore(handover.children)
            self._health.restore(handover.health)
        self._signals = Signals((*SERVER_SIGNALS, signal.SIGCHLD))
        self._selector.register(self._signals, selectors.EVENT_READ, self._handle_signals)
        self._actions: deque[actions.Action] = deque()
        self._app: LoadedApp | None = None
        self._preflight: reexec.PreflightProcess | None = None
        self._importing = False
        self._last_tick_at = self._next_check_at = time.monotonic()

    def run(self, loader: AppLoader) -> NoReturn:
        """Load the app, and supervise until the swarm stops."""
        try:
            external = loader.configure()
            if not self._fleet.booted:  # so that probes are answered during the import, if the port is known by then
                self._health.listen(external.settings.get("health_host", ""), external.settings.get("health_port"))
            self._load_app(loader, external)
        except BootError as error:
            self._dispatch(events.LoadFailed(str(error)))
        except ConfigError as error:
            self._dispatch(events.LoadFailed(f"Error: {error}"))
        while True:
            self._run_once()

    def _load_app(self, loader: AppLoader, external: ExternalSettings) -> None:
        """Import the app, or with `preload` off have another process read its settings."""
        if self._must_not_import or not external.settings.get("preload", True):
            reader = SettingsReader(self._forker, lambda: loader.read_settings(external))
            self._on_app_loaded(loader.without_preload(external, self._wait_for_import(reader.result)))
        elif (app := self._wait_for_import(lambda: loader.preload(external))).settings.preload:
            self._on_app_loaded(app)
        else:  # the app's own code turns it off, and only a new process can undo the import
            self._command = reexec.without_import(self._command)
            self._actions.append(actions.Exec())

    def _wait_for_import(self, load: Callable[[], T]) -> T:
        """Call `load` on this thread, while a temporary thread runs the main loop.

        An import can be slow, and signals, children and health probes still need attention. Nothing is forked until the
        temporary thread has ended.
        """
        loop_thread = patches.UnlistedThread(self._run_once)
        self._importing = True
        loop_thread.start()
        try:
            return load()
        finally:
            loop_thread.stop()
            self._signals.wake()
            loop_thread.join()
            self._importing = False
            patches.suspend()
            self._signals.reclaim()

    def _on_app_loaded(self, app: LoadedApp) -> None:
        """Apply the app's settings, and tell the fleet that children can be forked."""
        settings, fleet = app.settings, self._fleet
        try:
            self._health.listen(settings.health_host, settings.health_port)
        except ConfigError as error:
            if not fleet.booted:
                raise
            log(logging.WARNING, f"The health port stays as it was. {error}")
        if settings.pidfile and not self._pidfile:
            self._pidfile = pidfile.write(settings.pidfile)
        for warning in self._forker.prepare():
            log(logging.WARNING, warning)
        self._app, self._log_format = app, settings.log_format
        self._children.limits = settings.limits
        self._children.pool_limits |= settings.pool_limits
        self._dispatch(settings.loaded)

    def _show_slots(self, app: LoadedApp) -> None:
        """Keep the process title and the children's health ports in step with the slots."""
        slots = [(slot.number, slot.pool) for slot in self._fleet.slots if slot.pool != SERVICE_POOL]
        if slots != self._shown_slots:
            self._shown_slots = slots
            self._health.listen_for_children([number for number, _ in slots])
            title = f"robin {VERSION} {app.settings.tag} swarm [{reports.title(self._fleet)}]"
            platforms.set_process_title(printable(title))

    def _run_once(self) -> None:
        """Run one pass of the main loop: wait briefly, collect the events, and perform the resulting actions."""
        ready = self._selector.select(0 if self._actions else _TICK_SECONDS)
        # Handle signals first. When the whole process group gets TERM, a child that is already stopping because of
        # it must not be replaced.
        self._handle_signals()
        for key, _ in ready:
            key.data()
        self._reap()
        now = time.monotonic()
        self._dispatch(events.Tick(suspended=now - self._last_tick_at > _SUSPENDED_AFTER_SECONDS))
        self._last_tick_at = now
        if now >= self._next_check_at:
            self._next_check_at = now + _CHECK_EVERY_SECONDS
            for event in self._children.check_children():
                self._dispatch(event)
            self._health.drop_slow_clients()
            if self._preflight:
                self._preflight.kill_if_late()
        if self._app:
            self._show_slots(self._app)
        output.drain()
        self._systemd.update(self._fleet.phase, reports.status_line(self._fleet))
        self._redis_tasks.start(may_fork=not self._importing)
        while self._actions:
            self._perform(self._actions.popleft())

    def _dispatch(self, event: events.Event) -> None:
        """Pass an event to the fleet, and queue the actions that it returns."""
        self._actions += self._fleet.step(event, time.monotonic())

    def _handle_signals(self) -> None:
        """Turn the signals that have arrived into events. A request for stack dumps goes to every child."""
        for number in self._signals.read():
            if number in _SIGNAL_EVENTS:
                self._dispatch(_SIGNAL_EVENTS[number])
            elif number in SHOW_STACKS:
                self._actions += [actions.SendSignal(child_id, number) for child_id in self._children.by_id]

    def _reap(self) -> None:
        """Collect the exit status of the processes that have ended.

        Normally this waits for any process, because a master that is PID 1 inherits orphans. During an import it waits
        only for the processes that it started, since the app may be waiting for subprocesses of its own.
        """
        known_pids = [child.pid for child in self._children.by_id.values()] + self._redis_tasks.pids
        known_pids += [self._preflight.pid] if self._preflight else []
        for pid in known_pids if self._importing else [-1]:
            with suppress(ChildProcessError):
                while (reaped := os.waitpid(pid, os.WNOHANG))[0]:
                    self._on_process_exit(*reaped)

    def _on_process_exit(self, pid: int, wait_status: int) -> None:
        """Route an exit to its owner: the preflight check, a Redis task or a child. An orphan is ignored."""
        if self._preflight and pid == self._preflight.pid:
            preflight, self._preflight = self._preflight, None
            self._dispatch(events.PreflightDone(preflight.failure(wait_status)))
        elif pid in self._redis_tasks.pids:
            self._redis_tasks.on_exit(pid, wait_status)
        else:
            self._children.on_exit(pid, wait_status)

    def _perform(self, action: actions.Action) -> None:
        """Carry out one of the actions that the fleet returned."""
        match action:
            case actions.Fork():
                self._fork(action)
            case actions.SendSignal():
                self._children.send_signal(action.child_id, action.signal)
            case actions.StopFetching():
                self._children.stop_fetching(action.child_id)
            case actions.Drain():
                self._children.drain(action.child_id, action.timeout, unhurried=action.unhurried)
            case actions.TakeBackJobs():
                self._children.take_back_jobs(action.child_id)
            case actions.ExtendHeartbeat():
                self._children.extend_heartbeat(action.child_id)
            case actions.Log():
                log(action.level, action.text, lines=action.details)
            case actions.Preflight():
                try:
                    self._preflight = reexec.PreflightProcess(self._command, self._fleet.settings.boot_timeout)
                except OSError as error:
                    self._dispatch(events.PreflightDone(f"Can't run the swarm's command again: {error}"))
            case actions.Exec() if self._actions:
                self._actions.append(action)  # do it last, because queued actions do not survive the exec
            case actions.Exec():
                self._exec()
            case actions.Exit():
                self._exit(action.failure)
            case _:
                assert_never(action)

    def _fork(self, action: actions.Fork) -> None:
        """Fork a child. If the system refuses, the fleet treats that as a child that could not boot."""
        app = self._app
        assert app is not None

        def run_child(master: MasterConnection) -> int:
            # Otherwise it would pass for the master in `ps` until it has booted, which may take long.
            platforms.set_process_title(printable(f"robin {VERSION} {app.settings.tag} starting"))
            return app.main(master)

        handlers = {
            number: handler for number, handler in self._signals.app_handlers.items() if number in SERVER_SIGNALS
        }
        child_config = ChildConfig(
            action.slot,
            action.wait_for_redis,
            app_handlers=handlers,
            is_first=action.child_id == 1,
            pool=action.pool,
            view=self._views.of_child(action.child_id),
        )
        try:
            self._children.add(action.child_id, ChildProcess.fork(self._forker, child_config, run_child))
        except OSError as error:
            self._dispatch(events.Exited(action.child_id, f"Can't fork: {error.strerror}."))

    def _exec(self) -> None:
        """Replace this process with a new master. It returns only if the swarm is stopping or the exec fails."""
        if self._fleet.stopping:
            return
        self._forker.flush()
        output.finish()
        try:
            reexec.replace_process(self._command, self._make_handover)
        except OSError as error:
            self._dispatch(events.LoadFailed(f"Can't run the swarm's command again: {error}"))

    def _make_handover(self) -> Handover:
        """Collect the state for the next master. Signals are blocked while this runs."""
        for number in self._signals.read():
            signal.raise_signal(number)  # it is blocked, so it stays pending for the next master
        return Handover(
            fleet=self._fleet,
            systemd_phase=self._systemd.phase,
            pidfile=self._pidfile,
            log_format=self._log_format,
            redis_tasks=self._redis_tasks.save(),
            children=self._children.save(),
            health=self._health.save(),
            control_descriptor=self._control.socket.fileno(),
        )

    def _status(self) -> MasterStatus:
        fleet, restarts = self._fleet, self._fleet.restarts
        loading = fleet.code_state == "loading"
        return MasterStatus(
            restarts.last_request, restarts.results, fleet.pool_statuses(), loading, self._last_scale_id
        )

    def _scale(self, request: ScaleRequest) -> None:
        if self._fleet.code_state != "loading":
            self._last_scale_id = request.id
            self._dispatch(events.Scale(request.pool, *cpus.size_range(request.count)))

    def _exit(self, failure: str | None) -> NoReturn:
        """Give the Redis tasks a moment to put back the jobs of the last children, then clean up and exit."""
        if self._preflight:
            self._preflight.kill()
        now = time.monotonic()
        deadline = max(now + _MIN_FINAL_TASK_SECONDS, min(now + _MAX_FINAL_TASK_SECONDS, self._fleet.stop_deadline))
        while (self._redis_tasks.pids or self._preflight) and time.monotonic() < deadline:
            time.sleep(0.005)
            self._reap()
            self._redis_tasks.start(may_fork=not self._importing)
        self._redis_tasks.kill()
        self._control.remove()
        pidfile.remove(self._pidfile)
        if failure is None:
            log(logging.INFO, "The swarm has stopped.")
        else:
            print(failure, file=sys.stderr)
        self._forker.flush()
        exit_now(0 if failure is None else 1)
