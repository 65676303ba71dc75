"""The leader's duty of tidying up after dead processes, their jobs and batches, and of telling the handlers."""

import logging
import math
import time

from robin import events
from robin.errors import CorruptJob, PoisonJob
from robin.features.batches import storage
from robin.logs import log
from robin.model import payload
from robin.model.text import quoted
from robin.store import heartbeat
from robin.worker.services.election import Election
from robin.worker.services.heartbeat import Heartbeat
from robin.worker.services.service import Service
from robin.worker.state import ServerState


class Recovery(Service):
    def __init__(self, state: ServerState, election: Election, heartbeat: Heartbeat) -> None:
        super().__init__("recovery", state)
        self._election = election
        self._heartbeat = heartbeat
        self._connection = state.store.connect()

    def tick(self) -> float:
        if not self._election.leading:
            self._connection.close()
            return math.inf
        store = self._state.store
        expired, notices = heartbeat.find_dead_processes(store, self._connection)
        for notice in notices:
            self._announce(notice)
        settled = self._others_had_time()
        for identity in expired if settled else ():
            back, dead = heartbeat.recover(store, self._connection, identity, "expired")
            if back or dead:
                log(logging.WARNING, f"Process {quoted(identity)} has no heartbeat. Put back {back} of its jobs.")
        abandoned, more = storage.sweep(store, self._connection) if settled else ([], False)
        for bid in abandoned:
            log(logging.WARNING, f"The process that was adding jobs to batch {bid} is gone, so it can't succeed.")
            self._state.hooks.emit(events.BATCH_ABANDONED, bid=bid)
        return 0 if notices or more else min(1.0, self._state.config.heartbeat_interval)

    def close(self) -> None:
        self._connection.close()

    def _others_had_time(self) -> bool:
        """After Redis was away, every heartbeat has expired. The living need a few intervals to beat again."""
        config, heartbeat, outage, now = self._state.config, self._heartbeat, self._state.outage, time.monotonic()
        if outage.ongoing or now - heartbeat.last_beat > 2 * config.heartbeat_interval:
            return False
        return now - max(heartbeat.steady_since, outage.ended_at) >= max(3 * config.heartbeat_interval, 1.5)

    def _announce(self, notice: heartbeat.Recovered) -> None:
        hooks = self._state.hooks
        try:
            job = payload.decode(notice.job)
        except CorruptJob:
            return  # it is back on its queue, and the worker that takes it will report it
        words = ("poison", "died") if notice.poison else ("recovered",)
        self._state.recorder.count(job["class"], str(job.get("queue", "default")), *words)
        hooks.fire("recovery", job, notice.poison)
        hooks.emit(events.JOB_POISON if notice.poison else events.JOB_RECOVERED, job=job, process=notice.process)
        if notice.poison:
            error = PoisonJob(
                f"Job {quoted(job['class'])} jid={job.get('jid')} went to the dead set: its process died under it "
                f"more than max_recoveries ({self._state.config.max_recoveries}) times."
            )
            hooks.report(error, "recovery", job=job)
            hooks.emit(events.JOB_DIED, job=job)
            hooks.fire("death", job, error)
