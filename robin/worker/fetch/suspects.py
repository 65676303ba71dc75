"""A suspect is a job whose process has died under it more than once. A process runs only one suspect at a time."""

import threading
from collections.abc import Callable


class SuspectGate:
    """Held while a suspect is in flight in this process, so that if the process dies again, the blame is clear."""

    def __init__(self, on_free: Callable[[], None]) -> None:
        self._lock = threading.Lock()
        self._on_free = on_free

    @property
    def free(self) -> bool:
        """Whether a suspect may be fetched."""
        return not self._lock.locked()

    def enter(self) -> bool:
        """Take the gate if it is free, and return whether it was."""
        return self._lock.acquire(blocking=False)

    def leave(self) -> None:
        """Free the gate."""
        self._lock.release()
        self._on_free()
