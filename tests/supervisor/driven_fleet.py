"""A `Fleet` that a test drives one event at a time, with children that follow orders."""

from robin.model.pool_messages import Backlog
from robin.supervisor import actions, events
from robin.supervisor.fleet import Fleet
from robin.supervisor.settings import FleetSettings


def pool(size, max_size=0, **settings):
    return FleetSettings(size, max_size=max_size, extend_heartbeat_after=1e6, stall_timeout=1e6, **settings)


class DrivenFleet:
    """Its children were ready at 100 s. The top-level settings are the defaults, so they differ from the pools'."""

    def __init__(self, *pools):
        self.fleet, self.pools, self.now = Fleet(), pools, 100
        self.obey(self.step(events.Loaded(FleetSettings(), pools)))

    def step(self, event, at=None):
        """Every child has just been heard from."""
        self.now = at or self.now
        for child in self.fleet.children:
            self.fleet.step(events.Pinged(child.id), self.now)
        return self.fleet.step(event, self.now)

    def obey(self, decided):
        """New children are ready at once, and those that drain exit at once."""
        for action in decided:
            if isinstance(action, actions.Fork):
                self.obey(self.step(events.Ready(action.child_id, follows_orders=True)))
            elif isinstance(action, actions.Drain):
                self.step(events.ShuttingDown(action.child_id))
                self.obey(self.step(events.Exited(action.child_id, "")))
        return decided

    def restart(self):
        self.step(events.Restart())
        self.step(events.PreflightDone(None))
        return self.step(events.Loaded(FleetSettings(), self.pools))

    def measure(self, at, size=0, latency=0, *, busy=(), memory=None):
        """The children in the slots `busy` have a job each. Returns what the default pool's backlog leads to."""
        for child in self.fleet.children:
            self.step(events.Worked(child.id, busy=int(child.slot in busy)), at)
        return self.obey(self.step(events.BacklogMeasured({"default": Backlog(size, latency)}, memory), at))

    @property
    def slots(self):
        return [slot.number for slot in self.fleet.slots_in("default")]
