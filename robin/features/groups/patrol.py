"""Repairs what a program that does not know groups, such as Robin's first release, has done to their jobs.

Robin's own scripts free a slot in the step that ends its job. Such a program may delete or kill a job and leave its
slot, and as leader it wakes no keys. So every server that declares a group patrols, and not only the leader.
"""

import logging
import time
from collections.abc import Iterable
from typing import NamedTuple

from robin.data import locating, sets
from robin.data.collection import Entries
from robin.data.context import DataContext
from robin.data.queues import Queues
from robin.data.sets import JobSet
from robin.features.groups import storage
from robin.features.groups.storage import Change, KeyState
from robin.jobs.feature import FeatureService, ServerContext
from robin.logs import log
from robin.model.status import Status
from robin.store.clock import redis_time
from robin.store.store import Store

_SEARCH_INTERVAL = 30.0
_MAX_SEARCH_SHARE = 0.01  # of the time
_GROUPED = 'group_rules":'


class PatrolService(FeatureService):
    """Wakes overdue keys in case the leader does not. One server of the cluster also searches for lost slots."""

    def __init__(self, server: ServerContext, data: DataContext) -> None:
        super().__init__("groups", server)
        self._data = data

    def tick(self) -> float:
        config, store = self._server.config, self._server.store
        interval = min(_SEARCH_INTERVAL, config.sweep_interval)
        found = storage.patrol(store, interval)
        if found.must_search:
            started_at = time.monotonic()
            free_lost_slots(self._data, held_for=interval)
            if (rest := (time.monotonic() - started_at) / _MAX_SEARCH_SHARE) > _SEARCH_INTERVAL:
                storage.patrol(store, rest, postpone=True)
        if found.more_keys_are_due:
            return 0
        # The first release can lead only the home partition. In any other, the leader wakes the keys.
        return interval if store.number else min(interval, config.heartbeat_interval)


class _KeyHolder(NamedTuple):
    """A job that its key is waiting for. `since` is when it got its slot, or "" if it is the key's dead job."""

    group: str
    key: str
    jid: str
    since: str


def free_lost_slots(data: DataContext, held_for: float) -> None:
    """Search for each job that has held up its key for so many seconds. Free the key if the job is not there."""
    store = data.store()
    rules, cutoff = storage.read_rules(store), redis_time(store) - held_for
    holders = {
        holder
        for group in rules
        for key, state in storage.scan_keys(store, group)
        for holder in _holders_in(group, key, state)
        if float(holder.since or 0) <= cutoff
    }
    dead_sets = [JobSet(data, Status.DEAD), *sets.dead_sets(data).values()] if holders else []
    blockers = {holder for holder in holders if not holder.since}
    holders = _not_live(data, (holders - blockers) | _not_in(dead_sets, blockers))
    nowhere = _not_in(dead_sets, holders)
    for group in {holder.group for holder in holders}:
        changes = [
            Change(holder.key, "lost" if holder in nowhere else "died", holder.jid, holder.since)
            for holder in holders
            if holder.group == group and (holder.since or holder in nowhere)
        ]
        if freed := storage.change(store, group, rules[group], changes):
            log(logging.WARNING, f'Freed {freed} slots in the group "{group}", whose jobs were gone or dead.')


def _holders_in(group: str, key: str, state: KeyState) -> list[_KeyHolder]:
    holders = [_KeyHolder(group, key, jid, since) for jid, since in state.get("slots", {}).items()]
    return [*holders, _KeyHolder(group, key, state["dead_job"], "")] if "dead_job" in state else holders


def _not_live(data: DataContext, holders: set[_KeyHolder]) -> set[_KeyHolder]:
    """Those that are not running, queued or due later. Jobs move meanwhile, so each place is searched twice."""
    for _ in range(2 if holders else 0):
        for place in (*Queues(data).values(), JobSet(data, Status.RETRYING), JobSet(data, Status.SCHEDULED)):
            holders = _not_in([place], _still_held(data.store(), _not_running(data, holders)))
    return _not_running(data, holders)


def _not_running(data: DataContext, holders: set[_KeyHolder]) -> set[_KeyHolder]:
    running = {jid for jid, _ in locating.in_flight_among(data, {holder.jid for holder in holders})}
    return {holder for holder in holders if holder.jid not in running}


def _still_held(store: Store, holders: set[_KeyHolder]) -> set[_KeyHolder]:
    """Leave out those that have ended since the search began, so that it can stop early."""
    held: set[_KeyHolder] = set()
    for group in {holder.group for holder in holders}:
        for reading in storage.read_keys(store, group, list({each.key for each in holders if each.group == group})):
            held.update(_holders_in(group, reading.key, reading.state))
    return holders & held


def _not_in(places: Iterable[Entries], holders: set[_KeyHolder]) -> set[_KeyHolder]:
    missing = {holder.jid for holder in holders}
    for place in places:
        for entry in place.scan(_GROUPED) if missing else ():
            missing.discard(entry.jid)
            if not missing:
                break
    return {holder for holder in holders if holder.jid in missing}
