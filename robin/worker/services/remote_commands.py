"""Hears what others have to say to this process: remote commands, and cancellations."""

from collections.abc import Callable

from robin.store import heartbeat
from robin.system.service import Service
from robin.worker.state import ServerState


class RemoteCommands(Service):
    def __init__(self, state: ServerState, obey: Callable[[str], None]) -> None:
        super().__init__("inbox", state.report_failure)
        self._state = state
        self._obey = obey
        self._watch = state.store.watch()

    def wake(self) -> None:
        super().wake()
        self._watch.wake()

    def tick(self) -> float:
        state = self._state
        commands = heartbeat.commands_key(state.store, state.identity)
        pending, any_cancelled = self._watch.exists_and_watch([commands, state.store.keys.cancelled_at])
        if any_cancelled or state.cancellations.jids:
            state.cancellations.update(self._watch)
        if not pending:
            self._watch.changes(state.config.heartbeat_interval)
        elif command := self._watch.call("RPOP", commands):
            self._obey(command.decode(errors="replace"))
        return 0

    def close(self) -> None:
        self._watch.dispose()
