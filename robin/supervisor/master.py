"""The master's loop. It tells the fleet what has happened, and does what the fleet answers."""

import logging
import os
import selectors
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, assert_never

from setproctitle import setproctitle

from robin.config import Config
from robin.config.loading import ExternalSettings
from robin.errors import ConfigError
from robin.logs import log
from robin.model.text import printable
from robin.supervisor import cpus, pidfile, reexec, reports
from robin.supervisor import messages as m
from robin.supervisor.brood import Brood, Limits
from robin.supervisor.child import Brief, ChildProcess
from robin.supervisor.control import Control, RestartStatus
from robin.supervisor.errands import Errand, Errands
from robin.supervisor.fleet import Fleet
from robin.supervisor.forking import Forker, leave
from robin.supervisor.handover import Handover
from robin.supervisor.health import Health
from robin.supervisor.notify import Systemd
from robin.supervisor.program import BootError, Program
from robin.system.signals import SERVER_SIGNALS, SHOW_STACKS, Signals
from robin.version import VERSION

_TICK = 0.1
_INSPECT_EVERY = 0.5
_SUSPENDED_AFTER = 1.0
_LAST_ERRANDS_SECONDS = 3.0
_LAST_ERRANDS_OVERTIME = 0.3  # what they get even if the children took all of the shutdown's time
_SILENT_AFTER = 0.5  # a healthy child reports twice as often as this
_EVENTS: dict[int, m.Event] = {
    signal.SIGTERM: m.Stop(),
    signal.SIGINT: m.Stop(),
    signal.SIGTSTP: m.Quiet(),
    signal.SIGUSR2: m.Restart(),
}


class Master:
    def __init__(self, run_errand: Callable[[Errand], None], handover: Handover | None) -> None:
        self._command = reexec.Command.of_this_process(resumed=handover is not None)
        self._fleet = handover.fleet if handover else Fleet()
        self._systemd = Systemd(handover.systemd_phase if handover else "starting")
        self._pidfile = handover.pidfile if handover else None
        self._log_format = handover.log_format if handover else None
        self._selector = selectors.PollSelector()  # it has no descriptor for a child to share
        self._forker = Forker()
        self._errands = Errands(self._forker, run_errand, handover.redis_tasks if handover else None)
        self._brood = Brood(self._selector, self._errands, self._tell)
        self._health = Health(
            self._selector,
            lambda n: reports.health_report(self._fleet, self._brood.children, n),
            lambda n: reports.samples_of(self._brood, n),
        )
        self._control = Control(handover.control_descriptor if handover else None)
        self._selector.register(self._control.socket, selectors.EVENT_READ, self._answer_control)
        if handover:
            self._brood.restore(handover.children)
            self._health.restore(handover.health)
        self._signals = Signals((*SERVER_SIGNALS, signal.SIGCHLD))
        self._selector.register(self._signals, selectors.EVENT_READ, self._heed_signals)
        self._actions: deque[m.Action] = deque()
        self._program: Program | None = None
        self._trial: reexec.Trial | None = None
        self._importing = False
        self._turned_at = self._inspect_at = time.monotonic()

    def run(self, configure: Callable[[], ExternalSettings], load: Callable[[ExternalSettings], Program]) -> NoReturn:
        try:
            outside = configure()
            if not self._fleet.booted:  # so that probes are answered during the import, if the port is known by then
                self._health.listen(outside.settings.get("health_host", ""), outside.settings.get("health_port"))
            self._begin(self._import(lambda: load(outside)))
        except BootError as error:
            self._tell(m.LoadFailed(str(error)))
        except ConfigError as error:
            self._tell(m.LoadFailed(f"Error: {error}"))
        while True:
            self._turn()

    def _import(self, load: Callable[[], Program]) -> Program:
        """Load the app, while a caretaker runs the loop. Nothing is forked until it has been joined."""

        def take_care() -> None:
            while self._importing:
                self._turn()

        caretaker = threading.Thread(target=take_care, name="robin-caretaker", daemon=True)
        self._importing = True
        caretaker.start()
        try:
            return load()
        finally:
            self._importing = False
            self._signals.wake()
            caretaker.join()
            self._signals.reclaim()

    def _begin(self, program: Program) -> None:
        config, fleet = program.config, self._fleet
        size = cpus.swarm_size(config.swarm_count, cpus.usable_cores())
        try:
            self._health.listen(config.health_host, config.health_port, size)
        except ConfigError as error:
            if not fleet.booted:
                raise
            log(logging.WARNING, f"The health port stays as it was. {error}")
        if config.pidfile and not self._pidfile:
            self._pidfile = pidfile.write(config.pidfile)
        setproctitle(printable(f"robin {VERSION} {program.tag} swarm [master of {size}]"))
        for warning in self._forker.prepare():
            log(logging.WARNING, warning)
        self._program, self._log_format = program, config.log_format
        self._brood.limits = Limits(config.memory_limit_mb, config.max_jobs_per_child)
        self._tell(m.Loaded(_rules(config, size, program.overtime)))

    def _turn(self) -> None:
        ready = self._selector.select(0 if self._actions else _TICK)
        # Signals first: when a whole group is told to stop, a child that has already done so is not to be replaced.
        self._heed_signals()
        for key, _ in ready:
            key.data()
        self._reap()
        now = time.monotonic()
        self._tell(m.Tick(suspended=now - self._turned_at > _SUSPENDED_AFTER))
        self._turned_at = now
        if now >= self._inspect_at:
            self._inspect_at = now + _INSPECT_EVERY
            for event in self._brood.inspect(self._fleet.rules.timeout_grace):
                self._tell(event)
            self._health.drop_slow_clients()
            if self._trial:
                self._trial.kill_if_late()
        self._systemd.update(self._fleet.phase, reports.status_line(self._fleet))
        self._errands.start(may_fork=threading.current_thread() is threading.main_thread())
        while self._actions:
            self._perform(self._actions.popleft())

    def _tell(self, event: m.Event) -> None:
        self._actions += self._fleet.step(event, time.monotonic())

    def _heed_signals(self) -> None:
        for number in self._signals.read():
            if number in _EVENTS:
                self._tell(_EVENTS[number])
            elif number in SHOW_STACKS:
                self._actions += [m.Send(child_id, number) for child_id in self._brood.children]

    def _reap(self) -> None:
        """Reap any process, since orphans come to PID 1. But during an import, the app's subprocesses are its own."""
        own = [child.pid for child in self._brood.children.values()] + self._errands.pids
        own += [self._trial.pid] if self._trial else []
        for wanted in [-1] if threading.current_thread() is threading.main_thread() else own:
            with suppress(ChildProcessError):
                while (reaped := os.waitpid(wanted, os.WNOHANG))[0]:
                    self._reaped(*reaped)

    def _reaped(self, pid: int, wait_status: int) -> None:
        if self._trial and pid == self._trial.pid:
            trial, self._trial = self._trial, None
            self._tell(m.Tried(trial.failure(wait_status)))
        elif pid in self._errands.pids:
            self._errands.pids.remove(pid)
        else:
            self._brood.reaped(pid, wait_status)

    def _perform(self, action: m.Action) -> None:
        match action:
            case m.Fork():
                self._fork(action)
            case m.Send():
                self._brood.send(action.child, action.signal)
            case m.Vouch():
                self._brood.vouch(action.child)
            case m.Say():
                log(action.level, action.text, lines=action.details)
            case m.Try():
                try:
                    self._trial = reexec.Trial(self._command, self._fleet.rules.boot_timeout)
                except OSError as error:
                    self._tell(m.Tried(f"Can't run the swarm's command again: {error}"))
            case m.Exec() if self._actions:
                self._actions.append(action)  # last, since what is left undone is lost
            case m.Exec():
                self._exec()
            case m.Exit():
                self._exit(action.failure)
            case _:
                assert_never(action)

    def _fork(self, action: m.Fork) -> None:
        assert self._program is not None
        handlers = {number: each for number, each in self._signals.of_app.items() if number in SERVER_SIGNALS}
        brief = Brief(action.slot, action.patient, app_handlers=handlers)
        try:
            self._brood.add(action.child, ChildProcess.fork(self._forker, brief, self._program.main))
        except OSError as error:
            self._tell(m.Exited(action.child, f"Can't fork: {error.strerror}."))

    def _exec(self) -> None:
        if self._fleet.stopping:
            return
        self._forker.flush()
        try:
            reexec.replace_process(self._command, self._make_handover)
        except OSError as error:
            self._tell(m.LoadFailed(f"Can't run the swarm's command again: {error}"))

    def _make_handover(self) -> Handover:
        for number in self._signals.read():
            signal.raise_signal(number)  # blocked now, so it waits for the next master
        return Handover(
            fleet=self._fleet,
            systemd_phase=self._systemd.phase,
            pidfile=self._pidfile,
            log_format=self._log_format,
            redis_tasks=self._errands.save(),
            children=self._brood.save(),
            health=self._health.save(),
            control_descriptor=self._control.socket.fileno(),
        )

    def _answer_control(self) -> None:
        restarts = self._fleet.restarts
        self._control.answer(RestartStatus(restarts.asked, restarts.results))

    def _exit(self, failure: str | None) -> NoReturn:
        if self._trial:
            self._trial.kill()
        now = time.monotonic()
        deadline = max(now + _LAST_ERRANDS_OVERTIME, min(now + _LAST_ERRANDS_SECONDS, self._fleet.stop_by))
        while (self._errands.pids or self._trial) and time.monotonic() < deadline:
            time.sleep(0.005)
            self._reap()
        self._errands.kill()
        self._control.remove()
        pidfile.remove(self._pidfile)
        if failure is None:
            log(logging.INFO, "The swarm has stopped.")
        else:
            print(failure, file=sys.stderr)
        self._forker.flush()
        leave(0 if failure is None else 1)


def _rules(config: Config, size: int, overtime: float) -> m.Rules:
    return m.Rules(
        size=size,
        exit_within=config.shutdown_timeout + overtime,
        boot_timeout=config.boot_timeout,
        stall_timeout=config.stall_timeout,
        vouch_interval=max(config.heartbeat_interval, min(_SILENT_AFTER, config.heartbeat_ttl / 3)),
        timeout_grace=config.timeout_grace,
    )
