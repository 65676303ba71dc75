"""The leader's duty of moving due jobs onto their queues."""

import math
import time

from robin.errors import CorruptJob
from robin.store import schedule
from robin.system.service import Service
from robin.worker.state import ServerState

_MIN_GAP = 0.002  # between rounds, however fast jobs are being scheduled


class Scheduler(Service):
    """Sleeps until the next job is due, or until a hint says that the schedule or the retry set has changed."""

    def __init__(self, state: ServerState) -> None:
        super().__init__("scheduler", state.report_failure)
        self._state = state
        self._watch = state.store.watch()

    def wake(self) -> None:
        super().wake()
        self._watch.wake()

    def tick(self) -> float:
        if not self._state.is_leader:
            self._watch.close()
            return math.inf
        store, started = self._state.store, time.monotonic()
        self._watch.exists_and_watch([store.keys.schedule, store.keys.retry])
        died, wait = schedule.promote(store, self._watch)
        if died:
            error = CorruptJob(f"{died} due entries were not jobs, or had no usable queue, and went to the dead set.")
            self._state.hooks.report(error, "queue")
        if wait == 0:
            return 0
        self._watch.changes(min(wait or math.inf, self._state.config.poll_interval))
        return started + _MIN_GAP - time.monotonic()

    def close(self) -> None:
        self._watch.dispose()
