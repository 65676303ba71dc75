"""Lets a process run one suspect at a time, so that if it dies again the blame is clear."""

import threading
from collections.abc import Callable


class SuspectGate:
    def __init__(self) -> None:
        self._taken = threading.Lock()
        self.on_free: list[Callable[[], None]] = []

    @property
    def free(self) -> bool:
        return not self._taken.locked()

    def enter(self) -> bool:
        return self._taken.acquire(blocking=False)

    def leave(self) -> None:
        self._taken.release()
        for wake in self.on_free:
            wake()
