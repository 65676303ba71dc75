"""Hears what others have to say to this process: remote commands, and cancellations."""

from collections.abc import Callable

from robin.store import heartbeat
from robin.worker.services.service import Service
from robin.worker.state import Shared


class Inbox(Service):
    def __init__(self, shared: Shared, obey: Callable[[str], None]) -> None:
        super().__init__("inbox", shared)
        self._obey = obey
        self._watch = shared.store.watch()

    def wake(self) -> None:
        super().wake()
        self._watch.wake()

    def tick(self) -> float:
        shared = self._shared
        commands = heartbeat.commands_key(shared.store, shared.identity)
        pending, any_cancelled = self._watch.look([commands, shared.store.keys.cancelled_at])
        if any_cancelled or shared.cancelled.jids:
            shared.cancelled.update(self._watch)
        if not pending:
            self._watch.changes(shared.config.heartbeat_interval)
        elif command := self._watch.call("RPOP", commands):
            self._obey(command.decode(errors="replace"))
        return 0

    def close(self) -> None:
        self._watch.dispose()
