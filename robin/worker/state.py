"""What the parts of one server have in common."""

import os
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from robin.config import Config
from robin.hooks import Hooks
from robin.jobs.resources import Resources
from robin.store.cancellations import CancellationCache
from robin.store.store import Store
from robin.telemetry.recorder import Recorder
from robin.worker.services.outage import Outage


def hostname() -> str:
    return "-".join((os.environ.get("DYNO") or socket.gethostname()).split())


def spawn(name: str, target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, name=f"robin-{name}", daemon=True)
    thread.start()
    return thread


@dataclass(slots=True)
class ServerState:
    config: Config
    store: Store
    hooks: Hooks
    outage: Outage
    cancelled: CancellationCache
    resources: Resources
    recorder: Recorder = field(default_factory=Recorder)
    identity: str = field(default_factory=lambda: f"{hostname()}:{os.getpid()}:{os.urandom(6).hex()}")
    quiet: threading.Event = field(default_factory=threading.Event)
    stopping: threading.Event = field(default_factory=threading.Event)
    bloated: bool = False
    """Its shutdown timeout ended while it was over its memory limit. What it then interrupts earns a strike."""
    _clock_offset: float = field(default_factory=lambda: time.time() - time.monotonic())
    _firing: dict[str, threading.Thread] = field(default_factory=dict)

    def now(self) -> float:
        """Redis's time, as the last heartbeat found it."""
        return time.monotonic() + self._clock_offset

    def set_clock(self, redis_time: float) -> None:
        self._clock_offset = redis_time - time.monotonic()

    def fire_in_background(self, event: str) -> None:
        """Call an event's handlers on a thread of their own, unless they are still busy with its last time."""
        busy = self._firing.get(event)
        if self.hooks.has(event) and not (busy and busy.is_alive()):
            self._firing[event] = spawn(f"on-{event}", lambda: self.hooks.fire(event))

    def await_handlers(self, event: str, deadline: float) -> None:
        if busy := self._firing.get(event):
            busy.join(max(0.0, deadline - time.monotonic()))
