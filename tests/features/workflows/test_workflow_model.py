"""Random graphs, failures, expansions, crashes and operators, against a model that keeps plain sets."""

import random
from dataclasses import dataclass, field

import orjson
import pytest

import robin
from robin.features.workflows.redis_keys import LUA
from robin.store import schedule
from tests.support.stepping import SteppedWorker

STATES_AT_THE_END = {"succeeded", "skipped", "failed", "withdrawn", "undone"}


@dataclass(eq=False)
class Node:
    """A step. A job's result is a list that may be empty, so that any result can be mapped over or tested."""

    name: str
    kind: str
    parent: "Node | None"
    after: list = field(default_factory=list)
    inputs: list = field(default_factory=list)
    when: "Node | None" = None
    over: "Node | None" = None
    has_undo: bool = False
    own: list = field(default_factory=list)
    children: list = field(default_factory=list)  # the steps that it adds, or a map's items
    forwards: "Node | None" = None

    def dependencies(self):
        return [*self.after, *self.inputs, *filter(None, (self.when, self.over))]

    def is_skipped(self):
        return self.when is not None and not self.when.result()

    def result(self):
        if self.is_skipped() or self.kind == "sleep":
            return None
        if self.kind == "map":
            return [item.result() for item in self.children]
        return self.forwards.result() if self.forwards else self.own

    def jobs(self):
        """The jobs that must have succeeded for this step to have."""
        inner = set().union(*(child.jobs() for child in self.children))
        return set() if self.is_skipped() else inner | ({self} if self.kind == "job" else set())

    def earlier_jobs(self):
        """The jobs that must succeed before this step starts, and so must be undone after it."""
        found = {job for other in self.dependencies() for job in other.jobs() | other.earlier_jobs()}
        if self.parent:
            found |= self.parent.earlier_jobs() | ({self.parent} if self.parent.kind == "job" else set())
        return found


class World:
    """The test stands in for two workers, so that it chooses each outcome and the order of everything."""

    def __init__(self, app, clock, seed):
        self.app, self.clock, self.random = app, clock, random.Random(seed)
        self.workers = [SteppedWorker(app), SteppedWorker(app)]
        self.nodes, self.held, self.late = {}, [], []
        self.succeeded, self.undone, self.endings, self.callbacks = set(), set(), [], []
        self.problems, self.ran = [], None
        self.failure_rate = self.random.choice([0, 0.05, 0.2])
        options = {"retry": 1, "logging": False}
        self.work = app.job(name="work", **options)(lambda name, *inputs: self.run_step(self.nodes[name], list(inputs)))
        self.each = app.job(name="each", **options)(lambda item, of: self.run_item(item, of))
        self.undo = app.job(name="undo", **options)(lambda result, name: self.run_undo(name, result))
        self.ended = app.job(name="ended", queue="callbacks")(lambda status, event: self.note_callback(status, event))
        self.steps = self.random_block(None, depth=0)
        with app.workflow("random", on_failure=self.random.choice(["undo", "hold"])) as self.flow:
            self.add_steps(self.flow, self.steps)
            for event in ("success", "failure", "cancel"):
                self.flow.on(event, self.ended, event)
        self.has_ended = False

    # The graph

    def random_block(self, parent, depth):
        nodes, pick, is_chain = [], self.random, self.random.random() < 0.3
        for _ in range(pick.randint(1, 6 - depth)):
            node = self.new_node(pick.choices(["job", "map", "sleep", "signal"], [7, 2, 1, 1])[0], parent)
            earlier = nodes[-1:] if is_chain else nodes
            node.after = pick.sample(earlier, min(len(earlier), pick.choice([0, 1, 1, 2])))
            node.when = pick.choice(nodes) if nodes and pick.random() < 0.15 else None
            if node.kind == "job":
                node.inputs = pick.sample(earlier, min(len(earlier), pick.choice([0, 1, 2])))
                node.has_undo = pick.random() < 0.6
                self.maybe_expand(node, depth)
            elif node.kind == "map":
                node.over = pick.choice(nodes) if nodes and pick.random() < 0.6 else None
                node.own = (node.over.result() or []) if node.over else node.own
                node.children = [self.new_node("job", node) for _ in node.own]
                for item in node.children:
                    self.maybe_expand(item, depth + 1)
            nodes.append(node)
        return nodes

    def new_node(self, kind, parent):
        node = Node(f"n{len(self.nodes)}", kind, parent)
        node.own = [f"{node.name}.{number}" for number in range(self.random.choice([0, 1, 2, 3]))]
        return self.nodes.setdefault(node.name, node)

    def maybe_expand(self, node, depth):
        if depth < 3 and self.random.random() < 0.25:
            node.children = self.random_block(node, depth + 1)
            node.forwards = self.random.choice([None, *node.children])

    def add_steps(self, builder, nodes):
        steps = {}
        for node in nodes:
            how = {"name": node.name, "after": [steps[other] for other in node.after]}
            how["when"] = steps[node.when].result if node.when else True
            if node.kind == "job":
                call = self.work.prepare(node.name, *(steps[other].result for other in node.inputs))
                steps[node] = builder.step(
                    call, undo=self.undo.prepare(None, node.name) if node.has_undo else None, **how
                )
            elif node.kind == "map":
                items = steps[node.over].result if node.over else node.own
                steps[node] = builder.map(self.each, items, kwargs={"of": node.name}, **how)
            elif node.kind == "sleep":
                steps[node] = builder.sleep(self.random.choice([0, 100]), **how)
            else:
                steps[node] = builder.wait_for(node.name, timeout=100, default=node.own, **how)
        return steps

    # The jobs

    def expect(self, condition, problem):
        """An assertion in a job would only fail that job."""
        if not condition:
            self.problems.append(problem)

    def run_item(self, item, of):
        index = int(robin.current_job().payload["workflow_step"].rpartition(".")[2]) - 1
        self.expect(item == self.nodes[of].own[index], f"{of}[{index}] got {item}")
        return self.run_step(self.nodes[of].children[index], [])

    def run_step(self, node, inputs):
        self.expect(inputs == [other.result() for other in node.inputs], f"{node.name} got {inputs}")
        self.expect(node.earlier_jobs() <= self.succeeded, f"{node.name} ran early")
        self.expect(
            node not in self.succeeded and not node.is_skipped(), f"{node.name} ran again, or was to be skipped"
        )
        self.expect(not (self.undone or self.has_ended), f"{node.name} ran after an undo or the end")
        steps = {}
        if node.children:
            with robin.current_workflow().expand() as more:
                steps = self.add_steps(more, node.children)
        self.maybe_fail()
        self.ran = self.succeeded, node
        return steps[node.forwards].result if node.forwards else node.own

    def run_undo(self, name, result):
        node = self.nodes[name]
        later = {other for other in self.succeeded - self.undone if other.has_undo and node in other.earlier_jobs()}
        self.expect(node in self.succeeded - self.undone and not later, f"{name} was undone out of turn")
        self.expect(not any(ran and ran[0] is self.succeeded for *_, ran in self.held), f"{name}: a step is running")
        self.maybe_fail()
        self.ran = self.undone, node

    def maybe_fail(self):
        if self.random.random() < self.failure_rate:
            raise self.random.choice([ValueError, ValueError, robin.Kill, robin.Discard])

    def note_callback(self, status, event):
        self.callbacks.append((event, status.state))

    # What can happen

    def fetch(self):
        worker = self.random.choice(self.workers)
        jobs = worker.fetch(self.random.randint(1, 3))
        jids = [orjson.loads(job.raw)["jid"] for _, job, *_ in self.held] + [
            orjson.loads(job.raw)["jid"] for job in jobs
        ]
        assert len(jids) == len(set(jids)), "A step has two jobs"
        self.held += [[worker, job, None, None] for job in jobs]

    def run(self):
        if unstarted := [each for each in self.held if each[2] is None]:
            held, self.ran = self.random.choice(unstarted), None
            held[2] = held[0].run(held[1])
            held[3] = self.ran

    def report(self):
        worker = self.random.choice(self.workers)
        done = [each for each in self.held if each[0] is worker and each[2] and self.random.random() < 0.7]
        self.held = [each for each in self.held if each not in done]
        for *_, ran in done:
            if ran:
                ran[0].add(ran[1])
        self.late += [(worker, each[2]) for each in done]
        worker.report(*(each[2] for each in done))

    def report_again(self):
        if self.late:
            worker, outcome = self.random.choice(self.late)
            worker.report(outcome)

    def crash(self):
        worker = self.random.choice(self.workers)
        self.late += [(worker, each[2]) for each in self.held if each[0] is worker and each[2]]
        self.held = [each for each in self.held if each[0] is not worker]
        worker.store.read([("DEL", worker.store.keys.recoveries)])  # so that no job becomes a suspect
        worker.crash()

    def lead(self):
        self.clock.advance(self.random.choice([0, 1, 60]))
        schedule.promote(self.workers[0].store, self.workers[0].link)

    def signal(self):
        node = self.random.choice(list(self.nodes.values()))
        self.flow.signal(node.name, node.own)

    def meddle(self):
        if entries := [*self.app.queues["default"], *self.app.retries]:
            entry = self.random.choice(entries)
            self.random.choice([entry.delete, entry.kill, entry.retry, lambda: self.app.cancel(entry.jid)])()

    def cancel(self):
        can_cancel = self.flow.status().can_cancel
        assert self.flow.cancel() == can_cancel
        self.has_ended &= not can_cancel

    def retry(self):
        status, dead = self.flow.status(), list(self.app.dead)
        assert not (status.can_retry and self.undone and not status.dead_undos)
        try:
            self.random.choice([self.flow.retry, *(entry.retry for entry in dead[:1])])()
        except robin.WorkflowError:
            assert not status.can_retry or dead
        else:
            self.has_ended = False

    def note_ending(self):
        status = self.app.workflows.list()[0]
        assert self.problems == []
        assert sum(self.app.workflows.counts().values()) == self.app.workflows.counts()[status.state] == 1
        if status.ended_at and not self.has_ended:
            self.endings.append(status.state)
        self.has_ended = status.ended_at is not None

    def play(self):
        usual = {self.fetch: 30, self.run: 40, self.report: 30, self.lead: 20, self.signal: 4, self.report_again: 2}
        rare = {self.crash: 1, self.meddle: 1, self.cancel: 0.3, self.retry: 5} if self.failure_rate else {}
        actions = usual | rare
        for turn in range(5000):
            if turn == 300:  # from here on, all goes well
                self.failure_rate, actions = 0, usual | {self.retry_undos: 5}
            self.random.choices(list(actions), list(actions.values()))[0]()
            self.note_ending()
            if self.has_ended and not self.held and not self.app.queues["default"].size and self.random.random() < 0.2:
                return
        pytest.fail(f"It never ended: {self.flow.status()}")

    def retry_undos(self):
        if self.flow.status().dead_undos:
            self.flow.retry()

    def check_the_end(self):
        self.workers[0].drain("callbacks")
        status = self.flow.status()
        events = {"succeeded": "success", "failed": "failure", "cancelled": "cancel"}
        assert self.callbacks == [(events[state], state) for state in self.endings]
        assert {step.state for step in status.steps.values()} <= STATES_AT_THE_END
        if status.state == "succeeded":
            assert self.succeeded == set().union(*(node.jobs() for node in self.steps))
            assert {name: step.result for name, step in status.steps.items()} == {
                name: self.nodes[name].result() for name in status.steps
            }
            assert self.flow.result(0) == self.steps[-1].result()
        is_undone = status.state == "cancelled" or (status.state == "failed" and status.on_failure == "undo")
        assert self.undone == {node for node in self.succeeded if node.has_undo and is_undone}
        assert {name for name, step in status.steps.items() if step.state == "undone"} == {n.name for n in self.undone}
        assert len(self.app.retries) == 0


def use_tiny_slices(clock):
    """Then nearly every change leaves work for a later script, and other changes come in between."""
    agenda = LUA.includes["workflow_agenda"].text
    assert "= 500, 5\n" in agenda
    clock.replace_includes(workflow_agenda=agenda.replace("= 500, 5\n", "= 1, 2\n"))


@pytest.mark.parametrize("seed", range(24))
def test_a_random_workflow_keeps_every_guarantee(app, db, clock, seed):
    if seed % 2:
        use_tiny_slices(clock)
    world = World(app, clock, seed)
    world.play()
    world.check_the_end()

    assert db.exists("robin:workflow_timers", "robin:workflows_stuck") == 0
    assert not [each for each in db.zrange("robin:cancelled", 0, -1) if b"." in each]
