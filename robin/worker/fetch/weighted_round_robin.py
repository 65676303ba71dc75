"""Which lanes a fetch takes from, and how many jobs from each."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import groupby
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

MAX_LANES = 64
"""In one round trip. The others have their turn in the next."""


class WeightedRoundRobin(Generic[K]):
    """A lower rank goes strictly first. Lanes of one rank share by weight, job by job.

    Each lane has a clock that its jobs advance by 1/weight, and the lane whose clock is furthest behind has the
    largest deficit and goes first. A lane earns no credit while it is empty.
    """

    def __init__(self, rank: Callable[[K], Any], weight: Callable[[K], float]) -> None:
        self._rank = rank
        self._weight = weight
        self._clocks: dict[K, float] = {}
        self._backlogged: set[K] = set()

    def plan(self, lanes: Collection[K], count: int) -> list[tuple[K, int]]:
        """Steps, each a lane and the most to take from it, to follow in order until there are `count` jobs."""
        self._backlogged.intersection_update(lanes)
        if len(lanes) == 1:  # as when a job comes to an idle server, whose caches are cold: 30 µs
            self._backlogged.update(lanes)
            return [(lane, count) for lane in lanes]
        steps: list[tuple[K, int]] = []
        room = MAX_LANES
        for _, group in groupby(sorted(lanes, key=self._rank), self._rank):
            equals = self._by_deficit(list(group))[:room]
            if len(equals) > 1:
                total = sum(map(self._weight, equals))
                steps += [(lane, math.ceil(count * self._weight(lane) / total)) for lane in equals]
            steps += [(lane, count) for lane in equals]  # for what the others can't supply
            if not (room := room - len(equals)):
                break
        return steps

    def charge(self, lane: K, taken: int, *, emptied: bool) -> None:
        self._clocks[lane] = self._clocks.get(lane, 0.0) + taken / self._weight(lane)
        if emptied:
            self._backlogged.discard(lane)

    def forget(self, lane: K) -> None:
        self._clocks.pop(lane, None)
        self._backlogged.discard(lane)

    def arrange(self, hauls: Sequence[tuple[K, list[T]]]) -> list[T]:
        """One fetch's jobs in the order to run them: by rank, with those of one rank mixed evenly."""
        if len(hauls) == 1:
            return hauls[0][1]
        jobs: list[T] = []
        for _, group in groupby(hauls, lambda haul: self._rank(haul[0])):
            lists = [items for _, items in group]
            if len(lists) == 1:
                jobs += lists[0]
                continue
            places = [(index + 0.5) / len(items) for items in lists for index in range(len(items))]
            flat = [item for items in lists for item in items]
            jobs += map(flat.__getitem__, sorted(range(len(flat)), key=places.__getitem__))
        return jobs

    def _by_deficit(self, lanes: list[K]) -> list[K]:
        clocks = self._clocks
        running = [clocks[lane] for lane in lanes if lane in self._backlogged]
        floor = min(running) if running else max(clocks.get(lane, 0.0) for lane in lanes)
        for lane in lanes:
            clocks[lane] = max(clocks.get(lane, 0.0), floor)
        self._backlogged.update(lanes)  # until a fetch finds one empty, it keeps its place
        return sorted(lanes, key=lambda lane: (clocks[lane], -self._weight(lane)))
