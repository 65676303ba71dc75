"""Sends Celery's worker signals, and calls its loader's hooks, at the matching points of a Robin server's life.

Celery has a main process and pool processes. In a swarm of isolated children, the service child stands for the first,
and the others for the second. Any other server process is a whole worker, as with Celery's threads or solo pool.
"""

import logging
import math
import os
from multiprocessing import util as multiprocessing_util
from typing import TYPE_CHECKING

from billiard.process import current_process
from celery import _state, signals
from celery.app import trace
from celery.worker import strategy
from kombu import Queue

from robin.app import internals
from robin.integrations.kombu import queues
from robin.jobs.feature import FeatureService, ServerContext
from robin.model.pools import current_slot

if TYPE_CHECKING:
    from robin.integrations.kombu.worker import Worker


class Lifecycle:
    """The handlers of one app's lifecycle events."""

    def __init__(self, worker: "Worker") -> None:
        self._worker = worker
        self._celery = worker.app
        self._robin = worker.robin

    def connect(self) -> None:
        """Register the handlers that run in each server process."""
        self._robin.on("fork")(self._after_fork)
        self._robin.on("startup")(self._start)
        self._robin.on("heartbeat")(self._beat)
        self._robin.on("quiet")(self._quiet)
        self._robin.on("shutdown")(self._stop)

    def initialize(self) -> list[Queue]:
        """Do what Celery's worker does before it has a pool, and return the queues that the app has added meanwhile.

        In a swarm this is done once, before any fork.
        """
        celery, worker = self._celery, self._worker
        celery.loader.init_worker()
        trace.setup_worker_optimizations(celery, worker.hostname)
        signals.celeryd_init.send(sender=worker.hostname, instance=worker, conf=celery.conf, options={})
        with queues.recording_added(celery) as added:
            signals.worker_init.send(sender=worker)
            signals.setup_logging.send(sender=None, **self._log_arguments())
            signals.celeryd_after_setup.send(sender=worker.hostname, instance=worker, conf=celery.conf)
        _state._set_task_join_will_block(True)  # so that `result.get()` in a task raises, and does not deadlock
        return added

    def _after_fork(self) -> None:
        """Celery and kombu drop the connections that they inherit only if `multiprocessing` says that it has forked."""
        multiprocessing_util._run_after_forkers()  # type: ignore[attr-defined]
        self._worker.in_swarm = True
        if (slot := current_slot()) is not None:  # apps choose a GPU, a port or a file by it
            current_process().index = max(0, slot - 1)

    def _start(self) -> None:
        if not internals(self._robin).in_server:  # an embedded server, for which `initialize` has not been called
            trace.setup_worker_optimizations(self._celery, self._worker.hostname)
        if not signals.setup_logging.receivers:  # Robin's handler is in place by now, for these to change
            arguments = self._log_arguments()
            signals.after_setup_logger.send(sender=None, logger=logging.root, **arguments)
            signals.after_setup_task_logger.send(sender=None, logger=logging.getLogger("celery.task"), **arguments)
            for logger in (trace.logger, strategy.logger):  # as in Celery, a task's lines are off unless asked for
                if internals(self._robin).in_server and not logger.level:
                    logger.setLevel(self._robin.config.log_level or logging.WARNING)
        if self._worker.runs_tasks:
            self._celery.loader.init_worker_process()
            signals.worker_process_init.send(sender=self._worker.hostname)

    def _beat(self) -> None:
        if self._worker.is_node:
            signals.heartbeat_sent.send(sender=self._worker)

    def _quiet(self) -> None:
        if self._worker.is_node:
            signals.worker_shutting_down.send(sender=self._worker.hostname, sig="SIGTERM", how="Warm", exitcode=0)

    def _stop(self) -> None:
        if self._worker.runs_tasks:
            signals.worker_process_shutdown.send(sender=self._worker.hostname, pid=os.getpid(), exitcode=0)
        if self._worker.is_node:
            self._celery.loader.shutdown_worker()
            signals.worker_shutdown.send(sender=self._worker)

    def _log_arguments(self) -> dict[str, object]:
        level, log_format = self._robin.config.log_level or logging.INFO, self._celery.conf.worker_log_format
        return {"loglevel": level, "logfile": None, "format": log_format, "colorize": False}


class NodeSignals(FeatureService):
    """Declares the app's queues, and sends `worker_ready`. The preflight check of a restart does neither."""

    def __init__(self, worker: "Worker", server: ServerContext) -> None:
        super().__init__("celery-ready", server)
        self._worker = worker

    def tick(self) -> float:
        queues.declare(self._worker)
        signals.worker_ready.send(sender=self._worker)
        self.stop()
        return math.inf
