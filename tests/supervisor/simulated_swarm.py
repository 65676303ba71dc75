"""A model of a swarm's children and queues, on a simulated clock, around the real `Fleet`."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

import orjson

from robin.model.pool_messages import Backlog
from robin.model.pools import SERVICE_POOL
from robin.supervisor import actions, events
from robin.supervisor.fleet import Fleet, scaling
from robin.supervisor.settings import FleetSettings
from robin.supervisor.stored_fleet import fleet_from_json, fleet_to_json

STEP = 0.25  # how often a real child reports
MASTER_MB = 50.0


def pool(name="default", count=(1, 8), **settings):
    return FleetSettings(size=count[0], max_size=count[1], name=name, **settings)


@dataclass
class Child:
    pool: str
    generation: int
    ready_at: float
    ready: bool = False
    jobs: list[float] = field(default_factory=list)  # when each ends
    finished: int = 0
    draining: bool = False
    deadline: float = float("inf")
    silent: bool = False


class SimulatedSwarm:
    """A working child uses `child_mb` from its first job on. `limited` is how rate limits hold up every job, if so."""

    def __init__(self, *pools, boot=STEP, cgroup_mb=None, child_mb=MASTER_MB):
        self.pools, self.boot, self.cgroup_mb, self.child_mb = pools, boot, cgroup_mb, child_mb
        self.fleet, self.now = Fleet(), 100.0
        self.children, self.queues = {}, defaultdict(deque)
        self.limited, self.fetching, self.redis_is_up = None, True, True
        self.interrupted, self.log, self.counts = 0, [], []
        self.dispatch(events.Loaded(FleetSettings(), pools))
        self.run(boot + STEP)

    def count(self, name="default"):
        return len(self.fleet.slots_in(name))

    def push(self, jobs, seconds, to="default"):
        self.queues[to].extend([(self.now, seconds)] * jobs)

    def restart(self, *pools):
        self.pools = pools or self.pools
        self.dispatch(events.Restart())

    def crash(self, child_id):
        del self.children[child_id]
        self.dispatch(events.Exited(child_id, "It crashed."))

    def used_mb(self):
        return MASTER_MB + sum(map(self._size_of, self.children.values()))

    def dispatch(self, event):
        replies = []
        for action in self.fleet.step(event, self.now):
            match action:
                case actions.Fork():
                    self.children[action.child_id] = Child(action.pool, self.fleet.generation, self.now + self.boot)
                case actions.Drain():
                    child = self.children[action.child_id]
                    child.draining = True
                    child.deadline = float("inf") if action.timeout is None else self.now + action.timeout
                case actions.Log():
                    self.log.append(action.text)
                case actions.Preflight():
                    replies.append(events.PreflightDone(None))
                case actions.Exec():
                    handed_over = fleet_from_json(orjson.loads(orjson.dumps(fleet_to_json(self.fleet))))
                    assert handed_over == self.fleet
                    replies.append(events.Loaded(FleetSettings(), self.pools))
                case actions.SendSignal() | actions.Exit():
                    raise AssertionError(f"Nothing here calls for {action}.")
        for reply in replies:
            self.dispatch(reply)

    def run(self, seconds, each_step=lambda: None):
        for _ in range(round(seconds / STEP)):
            self.now += STEP
            for child_id, child in list(self.children.items()):
                self._advance(child_id, child)
            if self.redis_is_up and scaling.backlog_reporter(self.fleet, self.now) is not None:
                self.dispatch(events.BacklogMeasured(self._backlogs(), self._memory()))
            self.dispatch(events.Tick())
            self.counts.append(self.count())
            each_step()

    def _advance(self, child_id, child):
        if child.silent or self.now < child.ready_at:
            return
        if not child.ready:
            child.ready = True
            self.dispatch(events.Ready(child_id, follows_orders=True))
        running = [end for end in child.jobs if end > self.now]
        child.finished += len(child.jobs) - len(running)
        child.jobs = running
        if child.draining and (not running or self.now >= child.deadline):
            self.interrupted += len(running)
            self.dispatch(events.ShuttingDown(child_id))
            del self.children[child_id]
            self.dispatch(events.Exited(child_id, "It exited."))
            return
        queue, threads = self.queues[child.pool], self.fleet.settings_of(child.pool).concurrency
        while queue and self.fetching and len(running) < threads and not child.draining:
            running.append(self.now + queue.popleft()[1])
        waiting, refused = len(running) * (self.limited == "wait"), child.finished * (self.limited == "refuse")
        self.dispatch(events.Pinged(child_id))
        self.dispatch(events.Worked(child_id, len(running), child.finished, waiting, refused))

    def _backlogs(self):
        queues = {name: self.queues[name] for name in self.fleet.pools}
        return {name: Backlog(len(jobs), self.now - jobs[0][0] if jobs else 0.0) for name, jobs in queues.items()}

    def _memory(self):
        if self.cgroup_mb is None:
            return None
        sizes = {child_id: self._size_of(child) for child_id, child in self.children.items()}
        return events.MemoryReading(max(0.0, self.cgroup_mb - self.used_mb()), MASTER_MB, sizes)

    def _size_of(self, child):
        return self.child_mb if child.pool != SERVICE_POOL and (child.jobs or child.finished) else MASTER_MB
