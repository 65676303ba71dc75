"""A loop on its own thread that outlives any failure. Every background duty starts and stops this way."""

import threading
import time
from abc import ABC, abstractmethod

from robin.worker.services.outage import pause_after
from robin.worker.state import ServerState, spawn


class Service(ABC):
    def __init__(self, name: str, state: ServerState) -> None:
        self._name = name
        self._state = state
        self._bell = threading.Event()
        self._stopped = False
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        self._thread = spawn(self._name, self._run)

    def wake(self) -> None:
        """Have the next tick come now."""
        self._bell.set()

    def stop(self) -> None:
        self._stopped = True
        self.wake()

    def join(self, deadline: float) -> None:
        if self._thread is not None:
            self._thread.join(max(0.0, deadline - time.monotonic()))

    @abstractmethod
    def tick(self) -> float:
        """Do one round, and return the seconds until the next."""

    @abstractmethod
    def close(self) -> None:
        """Tidy up after the last round."""

    def _run(self) -> None:
        wait, failures = 0.0, 0
        while True:
            if wait > 0:
                self._bell.wait(min(wait, 3600))
            self._bell.clear()
            if self._stopped:
                break
            try:
                wait, failures = self.tick(), 0
            except Exception as error:
                self._state.outage.failed(error)
                failures += 1
                wait = pause_after(failures)
        self.close()
