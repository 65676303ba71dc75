"""A server as a whole process: its main thread, its signals and its title."""

import faulthandler
import gc
import logging
import os
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from typing import Any, Protocol

from setproctitle import setproctitle

from robin.logs import log
from robin.model.text import printable
from robin.system.prometheus import Samples
from robin.system.signals import SHOW_STACKS, STOP, Signals, kill_descendants
from robin.version import VERSION
from robin.worker.server import OVERTIME, Server
from robin.worker.services.idle_gc import IdleGc
from robin.worker.state import spawn

TICK = 0.25


class Host(Protocol):
    """Whoever watches over this process: a swarm's master, or systemd and the health port."""

    @property
    def supervised(self) -> bool:
        """Whether a master is there, to put back this process's jobs once it has exited."""

    @property
    def abandoned(self) -> bool:
        """Whether the master is gone."""

    def descriptors(self) -> list[int]:
        """What to wait on, so that `abandoned` is noticed at once."""

    def ready(self) -> None: ...

    def report(self, status: Mapping[str, Any]) -> None: ...

    def publish(self, samples: Samples, *, last: bool = False) -> None:
        """Counters since the process began, for Prometheus."""


class ServerProcess:
    def __init__(self, server: Server, signals: Signals, host: Host) -> None:
        self._server = server
        self._signals = signals
        self._host = host
        self._title = ""
        server.on_remote_stop = signals.wake
        self._idle_gc = IdleGc(server.config.idle_gc)
        self._exit_by: float | None = None
        self._retired: bool | None = None

    def run(self) -> bool:
        """Work until told to stop. Returns whether the server left nothing behind in Redis."""
        self._heed_signals()
        if self._exit_by is None:
            self._host.report(self._server.status())
            self._host.ready()  # first, or a job that kills the process at once would pass for a failure to boot
            self._server.start()
        while self._retired is None:
            if self._exit_by is not None and time.monotonic() >= self._exit_by:
                log(logging.WARNING, "The shutdown is taking too long: a handler or Redis does not answer. Exiting.")
                return False
            self._tick()
            left = TICK if self._exit_by is None else min(TICK, max(0.0, self._exit_by - time.monotonic()))
            poller = select.poll()
            for descriptor in (self._signals.fileno(), *self._host.descriptors()):
                poller.register(descriptor, select.POLLIN)
            poller.poll(left * 1000)
            self._heed_signals()
        self._host.publish(self._server.reporting.samples, last=True)
        return self._retired

    def _tick(self) -> None:
        status = self._server.status()
        self._host.publish(self._server.reporting.samples)
        self._host.report(status)
        state = "" if status["state"] == "running" else f" {status['state']}"
        title = f"robin {VERSION} {self._server.tag} [{status['busy']} of {status['concurrency']} busy]{state}"
        if title != self._title:
            self._title = title
            setproctitle(printable(title))
        if self._idle_gc.due(status["finished"], status["busy"], time.monotonic()):
            gc.collect()

    def _heed_signals(self) -> None:
        for number in self._signals.read():
            if number in STOP:
                if not self._stop(f"Got {signal.Signals(number).name}"):
                    continue  # Ctrl-C reaches a child twice: from the terminal, and through its master
            elif number == signal.SIGTSTP:
                log(logging.INFO, "Got SIGTSTP: quiet, taking no more jobs.")
                self._server.quiet()
            elif number in SHOW_STACKS:
                log_stacks()
            elif self._host.supervised:
                log(logging.INFO, "Got SIGUSR2, which is for this swarm's master. Carrying on.")
            else:
                log(logging.WARNING, "Got SIGUSR2, but a rolling restart needs `robin swarm`. Carrying on.")
            if handler := self._signals.of_app.get(number):
                self._server.state.hooks.guard("signal handler", handler, number, sys._getframe())
        if self._host.abandoned:
            self._stop("The master is gone")
        if self._server.stopped_remotely:
            self._stop("Got a remote command to stop")

    def _stop(self, why: str) -> bool:
        if self._exit_by is not None:
            return False
        timeout = self._server.config.shutdown_timeout
        self._exit_by = time.monotonic() + timeout + OVERTIME
        # The last resort, should an exit handler hang or a call keep the GIL from now on. It needs no GIL itself.
        faulthandler.dump_traceback_later(timeout + OVERTIME + 0.5, exit=True, file=2)
        self._server.begin_stop()
        log(logging.INFO, f"{why}: shutting down, with up to {timeout:g} s for {self._server.busy} running jobs.")
        self._host.report(self._server.status())
        spawn("shutdown", self._shut_down)
        return True

    def _shut_down(self) -> None:
        retired = False
        try:
            retired = self._server.stop(lambda: self._host.supervised)
            if self._server.busy:
                kill_descendants(os.getpid())
        finally:
            self._retired = retired
            self._signals.wake()


def log_stacks() -> None:
    frames = sys._current_frames()
    for thread in threading.enumerate():
        if frame := frames.get(thread.ident or 0):
            log(logging.WARNING, f"Stack of thread {thread.name}:", lines="".join(traceback.format_stack(frame)))
