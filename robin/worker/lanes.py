"""Knows which of a capsule's lanes hold jobs, and waits for a hint when none does."""

import logging
import time
from collections.abc import Collection, Iterable, Sequence

from robin.logs import log
from robin.queues import Listed
from robin.store.flight import Haul, Lane, lanes_of
from robin.store.store import Store
from robin.text import quoted
from robin.worker.order import Order

_MOST_DRAINED = 16


class Lanes:
    """A lane is stocked (believed to hold jobs), drained (seen empty by a fetch) or watched (Redis will hint).

    Drained lanes stay in each fetch, which costs less than watching one that is soon refilled. For the thread
    whose turn it is to fetch, except for `wake`.
    """

    def __init__(self, store: Store, listed: Sequence[Listed], expected: Iterable[str], review_interval: float) -> None:
        self._store = store
        self._watch = store.watch()
        self._listed = listed
        self._expected = {name.encode() for name in expected}
        self._review_interval = review_interval
        self._next_review = 0.0
        self._by_key: dict[bytes, Lane] = {}
        self._names: set[bytes] = set()
        self._stocked: set[Lane] = set()
        self._drained: set[Lane] = set()
        self._suspected: set[Lane] = set()  # stocked lanes of suspects, which are fetched by other rules
        self._reported: set[Lane] = set()
        weights = {queue.name: queue.weight or 1 for queue in listed}
        strict = all(queue.weight is None for queue in listed)
        ranks = {queue.name: rank for rank, queue in enumerate(listed) if strict}
        self.order: Order[Lane] = Order(
            lambda lane: -1 if lane.suspect else ranks.get(lane.queue, 0), lambda lane: weights.get(lane.queue, 1)
        )

    @property
    def stocked(self) -> bool:
        return bool(self._stocked)

    def refresh(self) -> None:
        """Take in the hints that have come."""
        self._absorb(self._watch.changes(0) if time.monotonic() < self._next_review else None)
        drained = self._drained
        if drained and (not self._stocked or len(drained) > _MOST_DRAINED or any(lane.suspect for lane in drained)):
            self._look(drained)

    def wait(self) -> None:
        """Wait for a hint, or for the next review, which makes up for any that was lost."""
        self._absorb(self._watch.changes(self._next_review - time.monotonic()))

    def wake(self) -> None:
        self._watch.wake()

    def suspect(self) -> Lane | None:
        """A lane that holds suspects, if any does."""
        return next(iter(self._suspected), None)

    def plan(self, count: int) -> list[tuple[Lane, int]]:
        if not self._stocked:
            return []
        return self.order.plan(self._stocked.union([lane for lane in self._drained if not lane.suspect]), count)

    def record(self, hauls: Iterable[Haul]) -> None:
        for haul in hauls:
            lane = haul.lane
            self.order.charge(lane, len(haul.jobs), emptied=haul.left <= 0)
            self._mark(lane, stocked=haul.left > 0)
            if haul.jobs:
                self._watch.busy()
            if haul.left == 0:
                self._drained.add(lane)
            elif haul.left < 0 and lane not in self._reported:
                self._reported.add(lane)
                key = quoted(lane.key.decode(errors="replace"))
                log(logging.ERROR, f"Skipping queue {quoted(lane.queue)}, since its key {key} is not a list.")

    def close(self) -> None:
        self._watch.dispose()

    def _absorb(self, changed: set[bytes] | None) -> None:
        if changed is None:
            self._review()
            return
        for key in changed:
            if lane := self._by_key.get(key):
                self._mark(lane, stocked=True)
        if self._store.keys.queues in changed:
            self._next_review, due = 0.0, self._next_review  # if this fails half-way, review everything
            self._look(self._learn_queues())
            self._next_review = due

    def _review(self) -> None:
        self._next_review = 0.0
        self._learn_queues()
        self._look(self._by_key.values())
        self._next_review = time.monotonic() + self._review_interval

    def _learn_queues(self) -> list[Lane]:
        """Bring the set of lanes up to date, and return the new ones."""
        if self._listed:
            names = {queue.name.encode() for queue in self._listed}
        else:
            names = self._expected.union(self._watch.call("SMEMBERS", self._store.keys.queues))
        for name in self._names - names:
            for key in [lane.key for lane in lanes_of(self._store, name)]:
                lane = self._by_key.pop(key)
                self._mark(lane, stocked=False)
                self.order.forget(lane)
        new = [lane for name in names - self._names for lane in lanes_of(self._store, name)]
        self._by_key.update((lane.key, lane) for lane in new)
        self._names = names
        return new

    def _look(self, lanes: Collection[Lane]) -> None:
        if looked := list(lanes):
            for lane, found in zip(looked, self._watch.look([lane.key for lane in looked]), strict=True):
                self._mark(lane, stocked=found)

    def _mark(self, lane: Lane, *, stocked: bool) -> None:
        self._drained.discard(lane)
        among = self._suspected if lane.suspect else self._stocked
        if stocked:
            among.add(lane)
        else:
            among.discard(lane)
