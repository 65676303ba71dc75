"""Leader election: a lease that one process holds and renews, and that the others watch."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from robin import events
from robin.errors import StoreError
from robin.logs import log
from robin.store import leader
from robin.system.service import Service
from robin.worker.state import ServerState


class Election(Service):
    def __init__(self, state: ServerState, leader_services: Sequence[Service]) -> None:
        super().__init__("election", state.report_failure)
        self._state = state
        self._leader_services = leader_services
        self._watch = state.store.watch()
        self._term: int | None = None

    def wake(self) -> None:
        super().wake()
        self._watch.wake()

    def tick(self) -> float:
        state, ttl = self._state, self._state.config.leader_ttl
        if not state.is_leader:
            self._watch.exists_and_watch([state.store.keys.leader])  # first, so that a resignation just after is heard
        asked_at, was_leading = time.monotonic(), state.is_leader
        result = leader.acquire_lease(state.store, self._watch, state.identity, ttl)
        self._state.leader_until = asked_at + ttl if result.held else 0.0
        self._enter(result.term if result.held else None)
        if not result.held:
            self._watch.changes(min(result.seconds_left, ttl / 3))
            return 0
        if not was_leading:
            for service in self._leader_services:
                service.wake()
        return ttl / 3

    def close(self) -> None:
        self._state.leader_until = 0.0
        if self._term is not None:
            with suppress(StoreError):  # then the lease runs out by itself
                leader.resign(self._state.store, self._watch, self._state.identity)
            self._enter(None)
        self._watch.dispose()

    def _enter(self, term: int | None) -> None:
        state, earlier = self._state, self._term
        if term == earlier:
            return
        self._term = term
        if earlier is not None:
            log(logging.INFO, f"No longer the leader (term {earlier}).")
            state.hooks.emit(events.LEADER_LOST, process=state.identity, term=earlier)
        if term is not None:
            log(logging.INFO, f"Elected leader (term {term}).")
            state.hooks.emit(events.LEADER_ELECTED, process=state.identity, term=term)
            state.fire_in_background("leader")
