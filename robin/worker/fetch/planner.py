"""Turns the lanes that hold jobs into the steps of a fetch, and a fetch's jobs into the order to run them."""

import time
from collections import Counter, deque
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TypeVar

from robin.model.queues import Selection
from robin.store.inflight import FetchPlan, FetchResult
from robin.store.lanes import Lane
from robin.worker.fetch.weighted_round_robin import WeightedRoundRobin

T = TypeVar("T")
_GUARD_SHARE = 0.8  # the rest is for a worker to come free


class FetchPlanner:
    """Workers are shared out among *units*. With a list of queues, a unit is a queue, and its priorities go in strict
    order within its share. With none, a unit is a lane, so that the highest priority of any queue goes first.
    """

    def __init__(self, selection: Selection, guard: float | None) -> None:
        self._listed = selection.queues
        self._strict = all(queue.weight is None for queue in selection.queues)
        self._guard = guard
        self._ranks: dict[Hashable, int] = {}
        self._weights: dict[Hashable, float] = {}
        self._order: WeightedRoundRobin[Hashable] = WeightedRoundRobin(
            self._ranks.__getitem__, self._weights.__getitem__
        )
        self._unserved_since: dict[Lane, float] = {}
        self._first: list[Lane] = []
        self.returned: deque[Lane] = deque()  # one for each job that was given back, from any thread

    def plan(
        self, places: Mapping[Lane, int], stocked: Collection[Lane], first: Lane | None, count: int, workers: int
    ) -> FetchPlan:
        """`places` has the lanes to look in, each with its place in the list. One job of `first` goes before all."""
        units: dict[Hashable, list[Lane]] = {}
        for lane in places if len(places) == 1 else sorted(places, key=lambda lane: -lane.priority):
            units.setdefault(self._unit(lane), []).append(lane)
        self._weigh(units, places, stocked)
        while self.returned:
            if (unit := self._unit(self.returned.popleft())) in units:
                self._order.charge(unit, -1, emptied=False)
        self._first = [*([first] if first else []), *self._starved(stocked)][:workers]
        steps: list[tuple[Lane, int | None]] = [(lane, 1) for lane in self._first]
        for unit, most in self._order.plan(units, count):
            steps += [(lane, most if lane is units[unit][0] else None) for lane in units[unit]]
        return steps

    def arrange(self, hauls: Sequence[tuple[FetchResult, list[T]]]) -> list[T]:
        """Take note of what the last plan fetched, and put its jobs in order."""
        ahead: list[T] = []
        units: dict[Hashable, list[T]] = {}
        backlogged = set()
        for haul, jobs in hauls:
            if jobs:
                self._unserved_since.pop(haul.lane, None)
                if haul.lane in self._first:
                    ahead.append(jobs.pop(0))
        for haul, jobs in sorted(hauls, key=lambda pair: -pair[0].lane.priority):
            if not haul.lane.suspect:
                units.setdefault(unit := self._unit(haul.lane), []).extend(jobs)
                backlogged.update([unit] if haul.left > 0 else [])
        for unit, jobs in units.items():
            self._order.charge(unit, len(jobs), emptied=unit not in backlogged)
        return ahead + self._order.arrange(sorted(units.items(), key=lambda pair: self._ranks[pair[0]]))

    def forget(self, lane: Lane) -> None:
        self._order.forget(self._unit(lane))

    def _unit(self, lane: Lane) -> Hashable:
        return lane.queue if self._listed else lane

    def _weigh(
        self, units: Mapping[Hashable, list[Lane]], places: Mapping[Lane, int], stocked: Collection[Lane]
    ) -> None:
        """The queues that match a pattern split its weight."""
        self._ranks.clear()
        self._weights.clear()
        sharing = (
            None if self._strict else Counter(place for _, place in {(lane.queue, places[lane]) for lane in stocked})
        )
        for unit, (lane, *_) in units.items():
            place = places[lane]
            self._ranks[unit] = (place if self._strict else 0) if self._listed else -lane.priority
            self._weights[unit] = (self._listed[place].weight or 1) / (sharing[place] or 1) if sharing else 1

    def _starved(self, stocked: Collection[Lane]) -> list[Lane]:
        """The lanes that have held jobs, and given none, for nearly as long as the guard allows."""
        if self._guard is None:
            return []
        now = time.monotonic()
        since = self._unserved_since = {lane: self._unserved_since.get(lane, now) for lane in stocked}
        return sorted(
            (lane for lane in since if now - since[lane] >= self._guard * _GUARD_SHARE), key=since.__getitem__
        )
