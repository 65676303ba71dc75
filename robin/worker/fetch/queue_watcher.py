"""Knows which of a capsule's lanes hold jobs, and waits for a hint when none does."""

import logging
import math
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from typing import TypeVar

from robin.config.capsules import CapsuleSettings
from robin.logs import log
from robin.model.text import quoted
from robin.store.inflight import FetchPlan, FetchResult
from robin.store.lanes import Lane, indexed, lane_name
from robin.store.store import Store
from robin.worker.fetch.planner import FetchPlanner

T = TypeVar("T")
_MAX_DRAINED = 16
_LEARNING_SHARE = 0.1  # of the time at most, however many queues there are and however fast they come and go


class QueueWatcher:
    """A lane is stocked (believed to hold jobs), drained (seen empty by a fetch) or watched (Redis will hint).

    Drained lanes stay in each fetch, which costs less than watching one that is soon refilled. For the thread
    whose turn it is to fetch, except for `wake` and `refund`.
    """

    def __init__(self, store: Store, capsule: CapsuleSettings, expected: Iterable[str], review_interval: float) -> None:
        self._keys = store.keys
        self._watch = store.watch()
        self._selection = selection = capsule.selection
        self._planner = FetchPlanner(selection, capsule.starvation_guard)
        self._discovers = not selection.queues or len(selection.names) < len(selection.queues)
        self._expected = {lane_name(name) for name in (*expected, *selection.names)}
        self._review_interval = review_interval
        self._review_at = self._learned_until = 0.0
        self._learn_at = math.inf
        self._known: set[bytes] = set()  # the names of all lanes, this capsule's or not
        self._places: dict[Lane, int] = {}
        self._by_key: dict[bytes, Lane] = {}
        self._stocked: set[Lane] = set()
        self._drained: set[Lane] = set()
        self._suspected: set[Lane] = set()  # stocked lanes of suspects, which are fetched by other rules
        self._reported: set[Lane] = set()

    def refresh(self) -> None:
        """Take in the hints that have come."""
        self._absorb(self._watch.changes(0) if time.monotonic() < self._review_at else None)
        drained = self._drained
        if drained and (not self._stocked or len(drained) > _MAX_DRAINED or any(lane.suspect for lane in drained)):
            self._look(drained)

    def wait(self) -> None:
        """Wait for a hint, or for the next review, which makes up for any that was lost."""
        if self._drained:
            self._look(self._drained)
        else:
            self._absorb(self._watch.changes(min(self._review_at, self._learn_at) - time.monotonic()))

    def wake(self) -> None:
        self._watch.wake()

    def stocked(self, skipping: Collection[str] = ()) -> Collection[Lane]:
        """The lanes that hold jobs, other than those of the queues to skip."""
        return [lane for lane in self._stocked if lane.queue not in skipping] if skipping else self._stocked

    def suspect(self, skipping: Collection[str]) -> Lane | None:
        """A lane that holds suspects, if any does."""
        return next((lane for lane in self._suspected if lane.queue not in skipping), None) if self._suspected else None

    def plan(self, suspect: Lane | None, skipping: Collection[str], count: int, workers: int) -> FetchPlan:
        stocked = self.stocked(skipping)
        drained = [lane for lane in self._drained if not lane.suspect and lane.queue not in skipping]
        places = {lane: self._places[lane] for lane in (*stocked, *drained)} if stocked else {}
        return self._planner.plan(places, stocked, suspect, count, workers)

    def record(self, hauls: Sequence[tuple[FetchResult, list[T]]]) -> list[T]:
        """Take in what a fetch found, and return its jobs in the order to run them."""
        for haul, jobs in hauls:
            lane = haul.lane
            self._mark(lane, stocked=haul.left > 0)
            if jobs:
                self._watch.busy()
            if haul.left == 0:
                self._drained.add(lane)
            elif haul.left < 0 and lane not in self._reported:
                self._reported.add(lane)
                key = quoted(lane.key.decode(errors="replace"))
                log(logging.ERROR, f"Skipping queue {quoted(lane.queue)}, since its key {key} is not a list.")
        return self._planner.arrange(hauls)

    def refund(self, fields: Iterable[bytes]) -> None:
        """Jobs that are given back have used none of their queue's share."""
        for name, count in Counter(field.partition(b":")[2] for field in fields).items():
            if lane := self._by_key.get(Lane.named(self._keys, name).key):
                self._planner.returned.extend([lane] * count)

    def close(self) -> None:
        self._watch.dispose()

    def _absorb(self, changed: set[bytes] | None) -> None:
        if changed is None:
            self._review_at = 0.0
            self._learn()
            self._look(self._places)
            self._review_at = time.monotonic() + self._review_interval
            return
        for key in changed:
            if lane := self._by_key.get(key):
                self._mark(lane, stocked=True)
            elif key in (self._keys.queues, self._keys.lanes, self._keys.paused):
                self._learn_at = 0.0 if key == self._keys.paused else min(self._learn_at, self._learned_until)
        if time.monotonic() >= self._learn_at:
            self._review_at, due = 0.0, self._review_at  # if this fails half-way, review everything
            self._look(self._learn())
            self._review_at = due

    def _learn(self) -> list[Lane]:
        """Bring the set of lanes up to date, and return the new ones."""
        keys, started = self._keys, time.thread_time()
        reads = [("SMEMBERS", keys.paused), ("ZRANGE", keys.lanes, 0, -1), ("SMEMBERS", keys.queues)]
        paused, index, *queues = self._watch.observe(reads if self._discovers else reads[:2])
        names = self._expected.union(map(indexed, index), *([b"0:" + name for name in each] for each in queues))
        if paused := set(paused):
            names = {name for name in names if name.partition(b":")[2] not in paused}

        for name in self._known - names:
            if lane := self._by_key.pop(Lane.named(keys, name).key, None):
                self._mark(lane, stocked=False)
                self._planner.forget(lane)
                del self._places[lane]
        new = []
        for lane in (Lane.named(keys, name) for name in names - self._known):
            if (place := self._selection.place(lane.queue, lane.priority)) is not None:
                self._by_key[lane.key], self._places[lane] = lane, place
                new.append(lane)
        self._known, self._learn_at = names, math.inf
        self._learned_until = time.monotonic() + (time.thread_time() - started) / _LEARNING_SHARE
        return new

    def _look(self, lanes: Collection[Lane]) -> None:
        if looked := list(lanes):
            found = self._watch.look([lane.key for lane in looked])
            for each in (self._stocked, self._suspected, self._drained):
                each.difference_update(looked)
            for lane in compress(looked, found):
                self._mark(lane, stocked=True)

    def _mark(self, lane: Lane, *, stocked: bool) -> None:
        self._drained.discard(lane)
        among = self._suspected if lane.suspect else self._stocked
        if stocked:
            among.add(lane)
        else:
            among.discard(lane)
