"""Random pushes, outcomes, crashes and operators' actions on each kind of group, against a model of plain lists."""

import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

import robin
from robin.features.groups.storage import RELEASE
from robin.model.payload import decode
from robin.store import heartbeat, schedule
from robin.store.inflight import InFlight
from robin.store.lanes import Lane, lane_name_from_index
from robin.store.transitions import Transition
from tests.support.clock import Clock

GROUPS = {
    "fifo": {"ordered": True},
    "strict": {"ordered": True, "on_death": "block"},
    "slow_fifo": {"ordered": True, "rate": (2, 10)},
    "few": {"concurrency": 2},
    "both": {"concurrency": 3, "rate": (4, 10)},
    "rated": {"rate": (3, 10)},
    "fair": {},
}
KEYS = ("a", 'b "quoted"')  # the second can't be read without decoding
LANES = [f"{tag}:{queue}".encode() for tag in ("5", "0") for queue in "xy"]
ENDINGS = ["done"] * 8 + ["retry", "schedule", "dead", "dropped", "skipped", "cancelled", "back", "unreported"]
ENDINGS += ["unstarted"]
ACTIONS = ["delete", "kill", "retry", "add_to_queue", "move_to", "reschedule"]
FOR_EVER = float("inf")


@dataclass
class Key:
    """`ready` has the jobs that are due, in order. An ordered key's head stays there while it waits for a retry."""

    live: object
    ordered: bool
    blocks: bool
    concurrency: int | None
    rate: tuple | None
    ready: list = field(default_factory=list)
    running: set = field(default_factory=set)
    starts: list = field(default_factory=list)
    paused_until: float = 0
    dead_job: str | None = None

    def recent_starts(self, now, margin=0):
        return [at for at in self.starts if at > now - self.rate[1] - margin]


class World:
    """The test stands in for the workers, so that it chooses each outcome and the order of everything."""

    def __init__(self, app, db, clock, seed):
        self.app, self.db, self.clock, self.random = app, db, clock, random.Random(seed)
        self.store = app._store()
        self.link = self.store.connect()
        self.job = app.job(name="work")(lambda: None)
        self.keys, self.key_of, self.due, self.dead, self.held = [], {}, {}, set(), {}
        self.started_at = {}
        for name in self.random.sample(sorted(GROUPS), 2):
            group = app.group(name, **GROUPS[name])
            limit = 1 if group.ordered else group.concurrency
            self.keys += [Key(group[key], group.ordered, group.on_death == "block", limit, group.rate) for key in KEYS]
        self.start_process()

    @property
    def now(self):
        return self.clock.microseconds / 1e6

    def start_process(self):
        heartbeat.beat(self.store, self.link, "me", 1e6, stopping=False, record={"busy": 0}, work={}, dead_limits={})
        self.flight = InFlight(self.store, self.link, "me", 1)

    # What the model does

    def became_ready(self, jid):
        key = self.key_of[jid]
        self.due.pop(jid, None)
        self.dead.discard(jid)
        if key.dead_job == jid:
            key.dead_job = None
            key.ready.insert(0, jid)
        elif jid not in key.ready:
            key.ready.append(jid)

    def ended(self, jid, died=False, was_admitted=True):
        key = self.key_of[jid]
        if key.dead_job == jid and not died:
            key.dead_job = None
        if died and key.blocks and was_admitted and key.ready[:1] == [jid]:
            key.dead_job = jid
        key.ready = [each for each in key.ready if each != jid]
        self.due.pop(jid, None)
        (self.dead.add if died else self.dead.discard)(jid)

    def started(self, jid):
        key = self.key_of[jid]
        assert jid in key.ready
        assert jid not in key.running | self.due.keys()
        assert key.paused_until <= self.now
        assert key.dead_job is None
        assert len(key.running) < (key.concurrency or FOR_EVER)
        assert not key.ordered or key.ready[0] == jid
        assert not key.rate or len(key.recent_starts(self.now)) < key.rate[0]
        key.running.add(jid)
        key.starts.append(self.now)
        self.started_at[jid] = self.now

    # What happens

    def push(self):
        key, wait = self.random.choice(self.keys), self.random.choice([0, 0, 0, 1 + 20 * self.random.random()])
        job = self.job.set(
            group=key.live.group,
            group_key=key.live.key,
            queue=self.random.choice("xxxy"),
            priority=self.random.choice([0, 0, 0, 5]),
            wait=wait,
        )
        for jid in job.perform_bulk([[]] * (1 if wait else self.random.randint(1, 4)), keep_jids=True).jids:
            self.key_of[jid] = key
            self.due[jid] = self.now + wait
            if not wait:
                self.became_ready(jid)

    def pass_time(self, seconds=None):
        self.clock.advance(seconds or 6 * self.random.random())
        schedule.promote(self.store, self.link)
        for jid, _ in sorted(self.due.items(), key=lambda pair: pair[1]):
            if self.due[jid] <= self.now:
                self.became_ready(jid)

    def fetch(self, count=None):
        count = count or self.random.randint(1, 6)
        lanes = dict.fromkeys([*map(lane_name_from_index, self.db.zrange("robin:lanes", 0, -1)), *LANES])
        results = self.flight.fetch_and_ack(
            (), (), [(Lane.named(self.store.keys, lane), count) for lane in lanes], count
        )
        fetched = [pair for result in results for pair in zip(result.inflight_ids, result.jobs, strict=True)]
        for inflight_id, raw in fetched:
            self.held[jid := decode(raw)["jid"]] = inflight_id, raw
            self.started(jid)
        assert len(fetched) <= count
        if not self.app.stats().enqueued:
            self.check_nothing_else_could_start()
        return len(fetched)

    def finish(self, ending=None):
        transitions = []
        for jid in list(self.held) if ending else [jid for jid in self.held if self.random.random() < 0.6]:
            (inflight_id, raw), key, how = self.held.pop(jid), self.key_of[jid], ending or self.random.choice(ENDINGS)
            key.running.remove(jid)
            delay, operations = 1 + 10 * self.random.random(), ((RELEASE, key.live.group, (key.live.key, jid)),)
            job = {"retry": raw, "schedule": raw, "dead": raw, "dropped": b"{}"}.get(how, b"")
            transitions.append(Transition(inflight_id, how, delay, job, operations if how == "done" else ()))
            if how in ("retry", "schedule"):
                self.due[jid] = self.now + delay
                if not key.ordered:
                    key.ready.remove(jid)
            elif how == "unstarted":
                key.starts.remove(self.started_at[jid])
            elif how != "back":
                self.ended(jid, died=how == "dead")
        for _ in range(self.random.choice([1, 1, 2])):  # as after a lost reply
            self.flight.fetch_and_ack((), transitions)

    def crash(self):
        if len(self.held) == 1:
            self.db.set("robin:alone:me", 1)  # so that it can be poison
        heartbeat.recover(self.store, self.link, "me", "died")
        for jid in self.held:
            self.key_of[jid].running.remove(jid)
            if self.app.dead.find(jid):
                self.ended(jid, died=True)
        self.held = {}
        self.start_process()

    def operate(self):
        key = self.random.choice(self.keys)
        place = self.random.choice(
            [key.live, self.app.queues["x"], self.app.scheduled, self.app.retries, self.app.dead]
        )
        if not (entries := sorted(place, key=lambda entry: list(self.key_of).index(entry.jid))):
            return
        entry, action = self.random.choice(entries), self.random.choice(ACTIONS)
        key, wait = self.key_of[entry.jid], 1 + 10 * self.random.random()
        if not getattr(entry, action)(*{"move_to": ["y"], "reschedule": [wait]}.get(action, ())):
            return
        if action in ("delete", "kill"):
            self.ended(entry.jid, died=action == "kill", was_admitted=entry.status != "waiting")
            return
        keeps_head = key.ordered and entry.status != "waiting" and entry.jid in (key.dead_job, *key.ready[:1])
        if entry.jid in key.ready and not keeps_head:
            key.ready.remove(entry.jid)
        if action != "reschedule" or keeps_head:
            self.became_ready(entry.jid)
        if action == "reschedule":
            self.dead.discard(entry.jid)
            self.due[entry.jid] = self.now + wait

    def control(self):
        key, action = self.random.choice(self.keys), self.random.choice(["pause", "resume", "resume", "limit"])
        if action == "pause":
            seconds = self.random.choice([None, 1 + 5 * self.random.random()])
            key.live.pause(seconds)
            key.paused_until = self.now + (seconds or FOR_EVER)
        elif action == "resume":
            self.resume(key)
        elif key.concurrency and not key.ordered:
            key.concurrency = self.random.randint(1, 4)
            key.live.set_limits(concurrency=key.concurrency)
        elif key.rate:
            key.rate = self.random.randint(1, 4), key.rate[1]
            key.live.set_limits(rate=key.rate)

    def resume(self, key):
        key.live.resume()
        key.paused_until, key.dead_job = 0, None

    # What must hold

    def check_nothing_else_could_start(self):
        for key in self.keys:
            assert (
                set(key.ready) <= key.running
                or key.paused_until > self.now
                or key.dead_job
                or len(key.running) >= (key.concurrency or FOR_EVER)
                or (key.ordered and key.ready[0] in self.due)
                or (key.rate and len(key.recent_starts(self.now, margin=0.026)) >= key.rate[0])
            ), f"{key} is stuck"

    def check_each_job_is_in_one_place(self):
        waiting = [entry for key in self.keys for entry in key.live]
        queued = [entry.jid for queue in "xy" for entry in self.app.queues[queue]]
        ready = [jid for key in self.keys for jid in key.ready if jid not in self.due]
        assert sorted([*queued, *(entry.jid for entry in waiting), *self.held]) == sorted(ready)
        assert sorted(entry.jid for entry in (*self.app.scheduled, *self.app.retries)) == sorted(self.due)
        assert {entry.jid for entry in self.app.dead} == self.dead
        counted = {field.decode(): int(count) for field, count in self.db.hgetall("robin:group_counts").items()}
        assert counted == Counter(f"{entry.payload['group_name']} {entry.queue}" for entry in waiting)
        for key in self.keys:
            backlog = self.db.zscore(f"robin:group_backlogs:{key.live.group}", key.live.key) or 0
            assert -backlog == key.live.waiting == len(key.live)

    def run(self, steps):
        actions = [self.push, self.pass_time, self.operate] * 3 + [self.fetch, self.finish] * 5 + [self.control] * 2
        for step in range(steps):
            self.random.choice([*actions, self.crash])()
            if step % 25 == 0:
                self.check_each_job_is_in_one_place()

    def drain(self):
        for key in self.keys:
            self.resume(key)
            key.live.set_limits(concurrency=None, rate=None)
            settings = GROUPS[key.live.group]
            key.concurrency, key.rate = 1 if key.ordered else settings.get("concurrency"), settings.get("rate")
        while self.due or any(key.ready for key in self.keys):
            self.finish("done")
            self.pass_time(11)
            self.fetch(50)
        self.pass_time(11)


@pytest.mark.parametrize("seed", range(12))
def test_groups_keep_their_promises(redis_server, db, seed, caplog):
    app = robin.Robin(redis_server.url, max_recoveries=1)
    world = World(app, db, Clock(app, db), seed)
    world.run(300)
    world.drain()
    world.check_each_job_is_in_one_place()
    left = {name.decode().split(":")[1] for name in db.keys("robin:group*")}
    assert (left - {"groups", "group_starts"}, caplog.messages) == (set(), [])
