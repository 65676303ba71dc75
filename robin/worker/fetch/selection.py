"""Decides which lanes a fetch takes jobs from, and in what order the fetched jobs run.

A *lane* is one Redis list: the jobs of one queue that have one priority. `FetchPlanner` applies a capsule's settings
(strict order, weights, priorities and the starvation guard). `WeightedRoundRobin` does the arithmetic of the weights.
Nothing here calls Redis.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, groupby
from typing import Generic, TypeAlias, TypeVar

from robin.model.queues import Selection
from robin.store.inflight import FetchPlan, FetchResult
from robin.store.lanes import Lane
from robin.worker.fetch.parking import Parked, ParkedSources

JobT = TypeVar("JobT")
SourceT = TypeVar("SourceT", bound=Hashable)

Source: TypeAlias = str | Lane
"""What competes for a capsule's workers: a queue (by name) or a single lane. `FetchPlanner` explains which."""

MAX_SOURCES_PER_FETCH = 64
"""The limit for one round trip to Redis. Sources that are left out get their turn in a later one."""
# With more sources than that, a fetch tries only as many as should fill it, since each costs as much as several jobs.
_MIN_SOURCES_PER_FETCH = 8

# A lane counts as starved after this fraction of `starvation_guard`. The rest allows time for a worker to become free.
_STARVED_AFTER_FRACTION = 0.8


class FetchPlanner:
    """Shares a capsule's workers among its lanes. Call `plan` before each fetch, and `arrange` after it.

    If the capsule lists its queues, each queue is one source. The list decides between the queues, and within a queue
    the highest priority goes first. If the capsule lists no queues, each lane is a source of its own, so the highest
    priority of any queue goes first.

    Attributes:
        refunds: The lane of each job that was fetched and then put back without running. Any thread may add to it.
            The next `plan` corrects the shares.
    """

    def __init__(self, selection: Selection, starvation_guard: float | None) -> None:
        self._listed_queues = selection.queues
        self._strict_order = all(queue.weight is None for queue in selection.queues)
        self._starvation_guard = starvation_guard
        self._ranks: dict[Source, int] = {}
        self._weights: dict[Source, float] = {}
        self._round_robin: WeightedRoundRobin[Source] = WeightedRoundRobin(
            self._ranks.__getitem__, self._weights.__getitem__
        )
        self._waiting_since: dict[Lane, float] = {}
        self._urgent_lanes: list[Lane] = []  # In the current plan, one job from each goes ahead of all other jobs.
        self._unparked_lanes: set[Lane] = set()  # Those that hold jobs, and some that have just been emptied.
        self._parked: ParkedSources[Source] = ParkedSources()
        self._jobs_in_a_lane = 1.0  # On average, among those that the last fetch tried.
        self.refunds: deque[Lane] = deque()

    @property
    def has_parked(self) -> bool:
        """Whether more sources have jobs than a fetch tries."""
        return bool(self._parked.by_source)

    @property
    def urgent_count(self) -> int:
        """How many of the last plan's steps go ahead of the normal order."""
        return len(self._urgent_lanes)

    def not_outranked(self, lanes: Collection[Lane], rivals: Collection[Lane]) -> set[Lane]:
        """Return those of the last plan's `lanes` that need not wait until any of `rivals` is empty."""
        best_rank = min((self._ranks.get(self._source_of(lane), math.inf) for lane in rivals), default=math.inf)
        priorities = {self._source_of(lane): lane.priority for lane in sorted(rivals, key=lambda lane: lane.priority)}
        return {
            lane
            for lane in lanes
            if self._ranks[source := self._source_of(lane)] <= best_rank
            and lane.priority >= priorities.get(source, lane.priority)
        }

    def add(self, lane: Lane) -> None:
        """Record that a lane which had no jobs is now believed to hold some."""
        self._unparked_lanes.add(lane)

    def plan(
        self,
        positions: Mapping[Lane, int],
        nonempty: Collection[Lane],
        empty: Collection[Lane],
        skipping: Collection[str],
        suspect_lane: Lane | None,
        count: int,
        workers: int,
    ) -> FetchPlan:
        """Return the steps of the next fetch: the lanes to try in turn, each with a limit.

        Args:
            positions: For each lane, the position of its queue in the capsule's list of queues.
            nonempty: The lanes that are believed to hold jobs. `add` has been called for each.
            empty: Other lanes to try, if there are any that hold jobs.
            skipping: The queues to leave out.
            suspect_lane: A lane of suspects from which to take one job before any other, or None.
            count: How many jobs to fetch.
            workers: The maximum number of jobs that may go ahead of the normal order.
        """
        max_sources = MAX_SOURCES_PER_FETCH
        if self._parked.by_source:
            # Rounding up would leave a few jobs in each lane, and it would have to be tried again for them.
            max_sources = min(max(math.floor(count / self._jobs_in_a_lane), _MIN_SOURCES_PER_FETCH), max_sources)
            self._unpark_next(max_sources, empty)
        self._unparked_lanes = {lane for lane in self._unparked_lanes if lane in nonempty}
        with_jobs = [lane for lane in self._unparked_lanes if lane.queue not in skipping]
        lanes = [*with_jobs, *(lane for lane in empty if lane.queue not in skipping)] if with_jobs else []
        lanes_by_source: dict[Source, list[Lane]] = {}
        for lane in lanes if len(lanes) == 1 else sorted(lanes, key=lambda lane: -lane.priority):
            lanes_by_source.setdefault(self._source_of(lane), []).append(lane)
        self._set_ranks_and_weights(lanes_by_source, positions, with_jobs)
        while self.refunds:
            if (source := self._source_of(self.refunds.popleft())) in lanes_by_source:
                self._round_robin.charge(source, -1, emptied=False)

        self._urgent_lanes = [*([suspect_lane] if suspect_lane else []), *self._starved_lanes(with_jobs)][:workers]
        steps: list[tuple[Lane, int | None]] = [(lane, 1) for lane in self._urgent_lanes]
        for source, limit in self._round_robin.plan(lanes_by_source, count, max_sources):
            # A source's lanes share one limit. None means "whatever the previous step did not use".
            lanes = lanes_by_source[source]
            steps += [(lane, limit if lane is lanes[0] else None) for lane in lanes]
        # The starvation guard looks at every lane anyway.
        if len(lanes_by_source) > max_sources and self._starvation_guard is None:
            self._park_others(lanes_by_source, positions, {lane for lane, _ in steps})
        return steps

    def arrange(self, results: Sequence[tuple[FetchResult, list[JobT]]]) -> list[JobT]:
        """Count the fetched jobs against each source's share, and return them in the order in which to run them."""
        if self._parked.by_source and results:
            self._jobs_in_a_lane = max(1, sum(len(jobs) + result.remaining for result, jobs in results) / len(results))
        urgent_jobs: list[JobT] = []
        for result, jobs in results:
            if jobs:
                self._waiting_since.pop(result.lane, None)
                if result.lane in self._urgent_lanes:
                    urgent_jobs.append(jobs.pop(0))

        jobs_by_source: dict[Source, list[JobT]] = {}
        backlogged: set[Source] = set()
        for result, jobs in sorted(results, key=lambda pair: -pair[0].lane.priority):
            if not result.lane.suspect:
                source = self._source_of(result.lane)
                jobs_by_source.setdefault(source, []).extend(jobs)
                if result.remaining > 0:
                    backlogged.add(source)
        for source, jobs in jobs_by_source.items():
            self._round_robin.charge(source, len(jobs), emptied=source not in backlogged)
        in_rank_order = sorted(jobs_by_source.items(), key=lambda pair: self._ranks[pair[0]])
        return urgent_jobs + self._round_robin.arrange(in_rank_order)

    def has_waited(self, lane: Lane, seconds: float) -> None:
        """Record how long a lane had waited before this process first saw it."""
        self._waiting_since[lane] = min(time.monotonic() - seconds, self._waiting_since.get(lane, math.inf))

    def forget(self, lane: Lane) -> None:
        """Drop the history of a lane that was removed or paused."""
        if (source := self._source_of(lane)) in self._parked.by_source:
            self._unpark(self._parked.take(source))
        self._round_robin.forget(source)

    def _park_others(
        self, lanes_by_source: Mapping[Source, list[Lane]], positions: Mapping[Lane, int], planned: Collection[Lane]
    ) -> None:
        for source, lanes in lanes_by_source.items():
            if lanes[0] not in planned:
                usage, is_backlogged = self._round_robin.state_of(source)
                self._parked.add(self._ranks[source], usage, source, lanes, positions[lanes[0]], is_backlogged)
                self._unparked_lanes.difference_update(lanes)

    def _unpark_next(self, count: int, empty: Collection[Lane]) -> None:
        """Unpark the sources whose turns come first, and those of which another lane is about to be tried."""
        sources = self._parked.by_source.keys() & map(self._source_of, (*self._unparked_lanes, *empty))
        for entry in (*map(self._parked.take, sources), *self._parked.take_first(count)):
            self._unpark(entry)

    def _unpark(self, entry: Parked[Source]) -> None:
        self._unparked_lanes.update(entry.lanes)
        if entry.is_backlogged:
            self._round_robin.resume(entry.source)

    def _source_of(self, lane: Lane) -> Source:
        return lane.queue if self._listed_queues else lane

    def _set_ranks_and_weights(
        self, lanes_by_source: Mapping[Source, list[Lane]], positions: Mapping[Lane, int], nonempty: Collection[Lane]
    ) -> None:
        """Give each source the rank and the weight that the round robin uses for this fetch."""
        self._ranks.clear()
        self._weights.clear()
        # A pattern such as "mail_*" has one position in the list. The nonempty queues that match it split its weight.
        queues_at_position = None
        if not self._strict_order:
            nonempty_queues = {(lane.queue, positions[lane]) for lane in nonempty}
            queues_at_position = Counter(position for _, position in nonempty_queues) + self._parked.at_position

        for source, (lane, *_) in lanes_by_source.items():
            position = positions[lane]
            if self._listed_queues:
                self._ranks[source] = position if self._strict_order else 0
            else:
                self._ranks[source] = -lane.priority
            if queues_at_position:
                listed_weight = self._listed_queues[position].weight or 1
                self._weights[source] = listed_weight / (queues_at_position[position] or 1)
            else:
                self._weights[source] = 1

    def _starved_lanes(self, nonempty: Collection[Lane]) -> list[Lane]:
        """Return the lanes that have waited for their turn almost as long as the guard allows, longest wait first."""
        if self._starvation_guard is None:
            return []
        now = time.monotonic()
        max_wait = self._starvation_guard * _STARVED_AFTER_FRACTION
        since = self._waiting_since = {lane: self._waiting_since.get(lane, now) for lane in nonempty}
        return sorted((lane for lane in since if now - since[lane] >= max_wait), key=since.__getitem__)


class WeightedRoundRobin(Generic[SourceT]):
    """Shares jobs among sources. A lower rank always goes first, and sources of equal rank share by weight.

    Each source has a *usage*, which grows by 1/weight for each job taken from it. The source with the lowest usage
    goes first. (Weighted fair queuing calls this "virtual time".) When an empty source gets jobs again, its usage is
    raised to the level of the others, so it cannot save up a share while it is empty.
    """

    def __init__(self, rank: Callable[[SourceT], int], weight: Callable[[SourceT], float]) -> None:
        self._rank = rank
        self._weight = weight
        self._usage: dict[SourceT, float] = {}
        self._backlogged: set[SourceT] = set()  # The sources that no fetch has emptied since they were last planned.
        self._levels: dict[int, float] = {}  # For each rank, the least usage when it was last planned.

    def plan(
        self, sources: Collection[SourceT], count: int, max_sources: int = MAX_SOURCES_PER_FETCH
    ) -> list[tuple[SourceT, int]]:
        """Return `(source, limit)` steps. A fetch follows them in order until it has `count` jobs."""
        self._backlogged.intersection_update(sources)
        if len(sources) == 1:  # This shortcut saves 30 µs when a job reaches an idle server, whose CPU caches are cold.
            self._backlogged.update(sources)
            return [(source, count) for source in sources]
        steps: list[tuple[SourceT, int]] = []
        sources_allowed = max_sources
        for rank, group in groupby(sorted(sources, key=self._rank), self._rank):
            same_rank = self._least_used_first(rank, list(group))[:sources_allowed]
            if len(same_rank) > 1:
                total_weight = sum(map(self._weight, same_rank))
                steps += [(source, math.ceil(count * self._weight(source) / total_weight)) for source in same_rank]
            # If a source has fewer jobs than its share, these steps fill the fetch from the others.
            steps += [(source, count) for source in same_rank]
            sources_allowed -= len(same_rank)
            if not sources_allowed:
                break
        return steps

    def charge(self, source: SourceT, taken: int, *, emptied: bool) -> None:
        """Record that a fetch took `taken` jobs from a source. A negative number is a refund."""
        self._usage[source] = self._usage.get(source, 0.0) + taken / self._weight(source)
        if emptied:
            self._backlogged.discard(source)

    def state_of(self, source: SourceT) -> tuple[float, bool]:
        """Return a source's usage, and whether it is backlogged."""
        return self._usage.get(source, 0.0), source in self._backlogged

    def resume(self, source: SourceT) -> None:
        """Record that a source which was left out of some plans has been backlogged all along."""
        self._backlogged.add(source)

    def forget(self, source: SourceT) -> None:
        """Drop the history of a source."""
        self._usage.pop(source, None)
        self._backlogged.discard(source)

    def arrange(self, jobs_by_source: Sequence[tuple[SourceT, list[JobT]]]) -> list[JobT]:
        """Join the jobs of sources that are sorted by rank. The jobs of sources of equal rank are interleaved."""
        if len(jobs_by_source) == 1:
            return jobs_by_source[0][1]
        ordered: list[JobT] = []
        for _, group in groupby(jobs_by_source, lambda pair: self._rank(pair[0])):
            job_lists = [jobs for _, jobs in group]
            if len(job_lists) == 1:
                ordered += job_lists[0]
                continue
            # Spread each source's jobs evenly between 0 and 1, and sort all of the jobs by that number.
            offsets = list(chain.from_iterable(map(_spread_evenly, map(len, job_lists))))
            all_jobs = list(chain.from_iterable(job_lists))
            ordered += map(all_jobs.__getitem__, sorted(range(len(all_jobs)), key=offsets.__getitem__))
        return ordered

    def _least_used_first(self, rank: int, sources: list[SourceT]) -> list[SourceT]:
        """Sort sources of equal rank by usage, after raising the usage of those that were empty."""
        usage = self._usage
        backlogged_usage = [usage.get(source, 0.0) for source in sources if source in self._backlogged]
        if backlogged_usage:
            min_usage = min(backlogged_usage)
        else:  # Others may be backlogged, and parked.
            min_usage = max(self._levels.get(rank, 0.0), *(usage.get(source, 0.0) for source in sources))
        self._levels[rank] = min_usage
        for source in sources:
            usage[source] = max(usage.get(source, 0.0), min_usage)
        self._backlogged.update(sources)
        return sorted(sources, key=lambda source: (usage[source], -self._weight(source)))


@lru_cache(maxsize=32)
def _spread_evenly(count: int) -> Sequence[float]:
    """Return that many numbers, evenly spaced between 0 and 1."""
    return tuple((index + 0.5) / count for index in range(count))
