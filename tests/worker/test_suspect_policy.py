"""The two deciding parts of poison, in Python and in Lua, played against each other in simulated time."""

import math
import random
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from lupa.lua51 import LuaRuntime

import robin
from robin.store.keys import Keys
from robin.store.lanes import Lane
from robin.worker.fetch.suspect_policy import FIRST_TIME_LIMIT, Permit, SuspectRun, decide, in_turn, time_limit

KEYS, ORDINARY, RESTART_SECONDS = Keys.under("robin:", None), b"0:default", 0.5
INCLUDES = Path(robin.__file__).parent / "lua/include"
LUA = LuaRuntime(encoding=None)
lane_after_strike = LUA.execute(
    b"".join((INCLUDES / name).read_bytes() for name in ("lanes.lua", "suspect_lanes.lua"))
    + b"return lane_after_strike"
)


@dataclass(eq=False)
class SimulatedJob:
    seconds: float
    guilty: bool = False
    strikes: int = 0
    ended_at: float | None = None
    lane: Lane | None = None
    started_at: float = 0.0


@dataclass
class Simulation:
    """One process that restarts after each crash. `kills` are the times at which something else kills it."""

    jobs: list
    capacity: int
    max_recoveries: int = 3
    kills: list = field(default_factory=list)

    def run(self):
        self.lanes = defaultdict(deque, {ORDINARY: deque(self.jobs)})
        self.running, self.runs, self.dead, self.killed_alone = [], {}, [], []
        self.now, self.waiting_since, self.alone = 0.0, None, False
        for _ in range(50_000):
            self.fetch()
            if not self.running:
                return self
            self.advance()
        raise AssertionError("The jobs never end.")

    def fetch(self):
        while len(self.running) < self.capacity:
            lanes = in_turn([Lane.named(KEYS, name) for name, jobs in self.lanes.items() if jobs and name != ORDINARY])
            if not (self.running and lanes and lanes[0].group_size == 1):
                self.waiting_since = None
            elif self.waiting_since is None:
                self.waiting_since = self.now
            waited = 0 if self.waiting_since is None else self.now - self.waiting_since
            permit = decide(lanes, list(self.runs.values()), empty=not self.running, waited=waited, now=self.now)
            lane = permit.suspect_lane or Lane.named(KEYS, ORDINARY)
            if not (permit.suspect_lane or (permit.others and self.lanes[ORDINARY])):
                return
            assert not (permit.alone and self.running)
            self.running.append(job := self.lanes[lane.name].popleft())
            job.lane, job.started_at, self.alone = lane, self.now, permit.alone
            if permit.suspect_lane:
                self.runs[job] = SuspectRun(lane, self.now, permit.alone)

    def advance(self):
        job = min(self.running, key=lambda each: each.started_at + each.seconds)
        ends_at, killed_at = job.started_at + job.seconds, self.kills[0] if self.kills else math.inf
        limits = [run.started_at + time_limit(run.lane) for run in self.runs.values()]
        if self.waiting_since is not None:
            limits += [self.waiting_since + FIRST_TIME_LIMIT * 4**power + 1e-6 for power in range(9)]
        self.now = max(self.now, min(ends_at, killed_at, *(at for at in limits if at > self.now), math.inf))
        if self.now >= killed_at:
            self.kills.pop(0)
            self.killed_alone += self.running if self.alone else []
            self.crash()
        elif self.now >= ends_at and job.guilty:
            self.crash()
        elif self.now >= ends_at:
            job.ended_at = self.now
            self.running.remove(job)
            self.runs.pop(job, None)

    def crash(self):
        crash = LUA.table_from({b"jobs": len(self.running), b"alone": self.alone})
        for job in reversed(self.running):
            job.strikes += 1
            if lane := lane_after_strike(job.lane.name, job.strikes, self.max_recoveries, crash):
                self.lanes[lane].appendleft(job)
            else:
                self.dead.append(job)
        self.running, self.runs, self.alone = [], {}, False
        self.now += RESTART_SECONDS


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in (0, 50, 100, 150)], ids=str)
def test_every_guilty_job_dies_and_every_other_finishes_unless_it_was_killed_alone(seeds):
    for seed in seeds:
        pick = random.Random(seed)
        lengths = pick.sample([0.001, 0.3, 5, 45, 3600], pick.randint(1, 3))
        jobs = [SimulatedJob(pick.choice(lengths)) for _ in range(pick.randint(0, 60))]
        jobs += [SimulatedJob(pick.choice([0, 0.1, 4, 900]), guilty=True) for _ in range(pick.randint(0, 6))]
        pick.shuffle(jobs)
        kills = sorted(pick.uniform(0, 200) for _ in range(pick.choice([0, 0, 3, 12])))
        played = Simulation(jobs, pick.choice([1, 2, 10, 100]), pick.choice([0, 1, 3, 10]), kills).run()
        assert all(job in played.dead for job in jobs if job.guilty), seed
        assert all(job.ended_at is not None or job in played.killed_alone for job in jobs if not job.guilty), seed
        assert all(job.strikes > played.max_recoveries for job in played.dead), seed


@pytest.mark.parametrize("crashes_after", [0, 0.05, 1])
def test_99_innocent_jobs_of_five_seconds_finish_within_a_minute(crashes_after):
    for position in range(0, 100, 9):
        innocent = [SimulatedJob(5) for _ in range(99)]
        guilty = SimulatedJob(crashes_after, guilty=True)
        played = Simulation([*innocent[:position], guilty, *innocent[position:]], capacity=100).run()
        assert played.dead == [guilty]
        assert max(job.ended_at for job in innocent) < 60, position


@pytest.mark.parametrize(
    ("name", "priority", "group_size", "extensions"),
    [(b"0:q", 0, 0, 0), (b"s0:q", 0, 1, 0), (b"s000:q", 0, 1, 2), (b"ssss-10:q", -10, 8, 0), (b"s-0100:q", -100, 1, 1)],
)
def test_a_lanes_tag_is_read_in_full_and_also_as_the_release_reads_it(name, priority, group_size, extensions):
    lane = Lane.named(KEYS, name)
    assert (lane.priority, lane.group_size, lane.extensions) == (priority, group_size, extensions)
    assert int(name.partition(b":")[0].lstrip(b"s")) == priority


def test_lanes_go_by_smallest_group_then_most_extensions_then_highest_priority():
    names = [b"s00:q", b"s5:q", b"s0:q", b"ss5:q"]
    assert [lane.name for lane in in_turn([Lane.named(KEYS, name) for name in reversed(names)])] == names


@pytest.mark.parametrize(("now", "others"), [(39.9, False), (40, True)])
def test_a_suspect_that_runs_alone_keeps_other_jobs_out_until_its_time_limit(now, others):
    run = SuspectRun(Lane.named(KEYS, b"s00:q"), started_at=0, alone=True)
    assert decide([], [run], empty=False, waited=0, now=now).others is others


ALONE, NEXT_ALONE, PAIRS, FOURS = (Lane.named(KEYS, name) for name in (b"s5:q", b"s0:q", b"ss0:q", b"sss0:q"))


@pytest.mark.parametrize(
    ("waited", "permit"), [(9.9, Permit(others=False)), (10, Permit(ALONE)), ("elsewhere", Permit(PAIRS))]
)
def test_one_busy_process_waits_to_become_empty_for_the_first_lane_and_only_until_its_time_limit(waited, permit):
    assert decide([ALONE, NEXT_ALONE, PAIRS], [], empty=False, waited=waited, now=0) == permit


@pytest.mark.parametrize(
    ("lane", "running", "has_room"),
    [(PAIRS, [FOURS], True), (PAIRS, [FOURS] * 2, False), (FOURS, [FOURS] * 2, True), (FOURS, [PAIRS, FOURS], False)],
)
def test_no_more_suspects_run_than_the_smallest_of_their_groups_allows(lane, running, has_room):
    runs = [SuspectRun(each, started_at=0, alone=False) for each in running]
    assert decide([lane], runs, empty=False, waited=0, now=1) == Permit(lane if has_room else None)
