"""Random trees of batches, with every fate that a member can meet, against a model that keeps plain sets."""

import json
import random
from collections import Counter
from contextlib import nullcontext

import pytest

from robin.features.batches.storage import JOBS_DONE
from robin.model.operation import Operation
from robin.store import heartbeat
from robin.store.inflight import InFlight, clear_recoveries_operation
from robin.store.lanes import Lane
from robin.store.transitions import Transition

EVENTS = ("success", "complete", "death", "settled")


class Node:
    def __init__(self, batch, parent):
        self.batch, self.parent, self.children = batch, parent, []
        self.pending, self.failed = set(), set()  # of its jobs
        self.callbacks, self.failed_callbacks = set(), set()  # its children's, which have yet to succeed
        self.dead = set()  # of its jobs and those callbacks
        self.total = self.skipped = 0
        self.open, self.abandoned = True, False
        self.cancelled = bool(parent and parent.cancelled)
        self.happened = set()

    def is_settled(self):
        waiting = (self.pending | self.callbacks) - self.dead
        return not (self.open or waiting) and all(child.is_settled() for child in self.children)

    def tree(self):
        return [self, *(node for child in self.children for node in child.tree())]


class World:
    """The test stands in for the workers, so that it chooses each outcome and the order of everything."""

    def __init__(self, app, db, seed):
        self.app, self.db, self.random = app, db, random.Random(seed)
        self.nodes, self.held, self.fired, self.expected = {}, [], Counter(), Counter()
        self.work = app.job(name="work")(lambda: None)
        self.callback = app.job(name="callback", queue="callbacks")(lambda status, event: None)
        store = app._store()
        link = store.connect()
        heartbeat.beat(store, link, "me", 600, stopping=False, record={"busy": 0}, work={}, dead_limits={})
        self.flight, self.lane = InFlight(store, link, "me", 1), Lane.named(store.keys, b"0:default")

    def build(self, parent=None, depth=0):
        fails = self.random.random() < 0.08
        with pytest.raises(ZeroDivisionError) if fails else nullcontext(), self.app.batch() as batch:
            node = self.nodes[batch.bid] = Node(batch, parent)
            if parent:
                parent.children.append(node)
            for event in EVENTS:
                batch.on(event, self.callback, event)
            for _ in range(self.random.randrange(5)):
                if depth < 3 and self.random.random() < 0.35:
                    self.build(node, depth + 1)
                else:
                    jids = self.work.perform_bulk([[]] * self.random.randrange(3), keep_jids=True).jids
                    node.pending |= {*jids, self.work.perform_async().jid}
                    node.total += len(jids) + 1
                for _ in range(self.random.randrange(4)):  # jobs end while others are being pushed
                    self.step()
            node.open, node.abandoned = False, fails
            assert 1 / (not fails)
        self.check()

    def step(self):
        self.random.choices(
            [self.fetch, self.finish, self.double, self.requeue, self.operate, self.cancel], [30, 40, 6, 12, 6, 1]
        )[0]()
        self.check()

    def fetch(self):
        haul = self.flight.fetch_and_ack([], [], [(self.lane, 3)], 3)[0]
        self.held += zip(haul.inflight_ids, haul.jobs, strict=True)

    def double(self):
        if self.held:
            self.db.lpush("robin:queue:default", self.random.choice(self.held)[1])

    def requeue(self):
        self.retry_all(self.random.choice([self.app.retries, self.app.dead, self.app.scheduled]))

    def retry_all(self, place):
        revived = {entry.jid for entry in place if entry.status != "scheduled"}
        place.retry_all()
        for node in self.nodes.values():
            node.dead -= revived

    def finish(self, fates=("ok",) * 6 + ("slowly", "retry", "retry", "dead", "dropped", "skip", "later", "back")):
        if not self.held:
            return
        field, raw = self.held.pop(self.random.randrange(len(self.held)))
        job, fate = json.loads(raw), self.random.choice(fates)
        done = (Operation(JOBS_DONE, job["bid"], (job["jid"],)),) if "bid" in job else ()
        move = {
            "ok": Transition(field, "done", operations=done),
            "slowly": Transition(field, "done", operations=(clear_recoveries_operation(raw), *done)),
            "retry": Transition(field, "retry", 600, raw),
            "dead": Transition(field, "dead", job=raw),
            "dropped": Transition(field, "dropped", job=b'{"error_class":"ValueError","error_message":""}'),
            "skip": Transition(field, "skipped"),
            "later": Transition(field, "schedule", 600, raw),
            "back": Transition(field, "back"),
        }[fate]
        for _ in range(self.random.choice([1, 2])):  # as after a lost reply
            self.flight.fetch_and_ack([], [move])
        self.record(job, fate)

    def operate(self):
        place = self.random.choice([self.app.queues["default"], self.app.retries, self.app.dead])
        if entry := next(iter(place), None):
            kill, was_dead = self.random.random() < 0.5, entry.status == "dead"
            if (entry.kill() if kill else entry.delete()) and not was_dead:
                self.record(entry.payload, "dead" if kill else "skip")

    def cancel(self):
        node = self.random.choice(list(self.nodes.values()))
        waiting = self.db.members("schedule") + self.db.members("retry")
        changed = node.batch.cancel()
        assert changed == ("success" not in node.happened and not node.cancelled)
        for each in node.tree():
            each.cancelled |= "success" not in each.happened
        for job in waiting if changed else ():
            if job["class"] == "work" and self.nodes[job["bid"]].cancelled:
                self.record(job, "skip")

    def record(self, job, fate):
        if (node := self.nodes.get(job.get("bid"))) is None:
            return
        own = job["class"] == "work"
        pending, failed = (node.pending, node.failed) if own else (node.callbacks, node.failed_callbacks)
        if job["jid"] not in pending:
            return
        if fate in ("ok", "slowly", "skip"):
            pending.remove(job["jid"])
            failed.discard(job["jid"])
            node.skipped += own and fate == "skip"
        elif fate in ("retry", "dead", "dropped"):
            failed.add(job["jid"])
            (node.dead.discard if fate == "retry" else node.dead.add)(job["jid"])
            while node and fate != "retry":
                self.happen(node, "death")
                node = node.parent

    def happen(self, node, event):
        if event not in node.happened:
            node.happened.add(event)
            self.expected[node.batch.bid, event] += 1

    def collect_callbacks(self):
        while raw := self.db.rpop("robin:queue:callbacks"):
            job = json.loads(raw)
            node = self.nodes[job["batch_status"]["bid"]]
            self.fired[node.batch.bid, job["args"][1]] += 1
            assert job.get("bid") == (node.parent and node.parent.batch.bid)
            if node.parent:
                node.parent.callbacks.add(job["jid"])
            self.db.lpush("robin:queue:default", json.dumps({**job, "queue": "default"}))

    def check(self):
        self.collect_callbacks()
        for node in reversed(self.nodes.values()):
            unfinished = [child for child in node.children if "success" not in child.happened]
            failed_children = [child for child in unfinished if "complete" in child.happened]
            all_ran = (node.pending, node.callbacks, unfinished) == (
                node.failed,
                node.failed_callbacks,
                failed_children,
            )
            if all_ran and not node.open:
                self.happen(node, "complete")
                if not (node.pending or node.callbacks or unfinished or node.cancelled or node.abandoned):
                    self.happen(node, "success")
            if node.is_settled():
                self.happen(node, "settled")
            status = node.batch.status()
            failures = len(node.failed) + len(node.failed_callbacks) + len(failed_children)
            counts = (node.total, len(node.pending), node.skipped, failures, node.cancelled)
            assert (status.total, status.pending, status.skipped, status.failures, status.cancelled) == counts
            happened = [status.success, status.complete, status.dead, status.settled]
            assert happened == [event in node.happened for event in EVENTS]
        assert self.fired == self.expected


@pytest.mark.parametrize("seed", range(25))
def test_counts_and_callbacks_follow_the_model(app, db, seed):
    world = World(app, db, seed)
    world.build()
    for _ in range(60):
        world.step()
    for _ in range(1000):
        for place in (app.retries, app.dead, app.scheduled):
            world.retry_all(place)
        world.fetch()
        if not world.held:
            break
        world.finish(["ok"])
        world.check()
    assert all("complete" in node.happened for node in world.nodes.values())
    assert all(db.ttl(key) > 0 for key in db.keys("robin:batch*:*"))
