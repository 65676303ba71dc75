"""Decides what the master does next. It makes no system call and reads no clock: state and event in, actions out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from logging import ERROR, INFO, WARNING
from signal import SIGKILL, SIGQUIT, SIGTERM, SIGTSTP
from typing import Literal, TypeAlias, assert_never

from robin.supervisor import messages as m
from robin.supervisor.restarts import Restarts

Actions: TypeAlias = Iterator[m.Action]

_STEADY_AFTER = 2.0  # a child that works this long has ended its slot's run of crashes
_DUMP_SECONDS = 0.5


@dataclass(slots=True)
class Child:
    id: int
    slot: int
    generation: int
    born: float
    heard: float
    vouched: float = 0.0
    ready_at: float | None = None
    worn: str | None = None
    leaving: bool = False  # it was told to exit, or said that it will
    kill_at: float | None = None


@dataclass(slots=True)
class Slot:
    number: int
    failures: int = 0
    retry_at: float = 0.0
    vacant: bool = False  # an operator stopped its child


@dataclass(slots=True)
class Fleet:
    rules: m.Rules = field(default_factory=m.Rules)
    slots: list[Slot] = field(default_factory=list)
    children: list[Child] = field(default_factory=list)  # oldest first
    restarts: Restarts = field(default_factory=Restarts)
    code: Literal["loading", "unproven", "good", "bad"] = "loading"  # what a child forked now would run
    generation: int = 0
    last_id: int = 0
    booted: bool = False
    quiet: bool = False
    stopping: bool = False
    stop_by: float = 0.0
    trying: bool = False
    failure: str | None = None
    load_deadline: float | None = None
    load_failures: int = 0
    reload_at: float = 0.0

    @property
    def phase(self) -> Literal["starting", "running", "restarting", "stopping"]:
        if self.stopping:
            return "stopping"
        return "starting" if not self.booted else "restarting" if self.restarts.open else "running"

    def step(self, event: m.Event, now: float) -> list[m.Action]:
        """Take in one event, and return what to do about it."""
        actions = list(self._take(event, now))
        if not isinstance(event, m.Heard):
            actions += self._watch(now)
            actions += self._end() if self.stopping else self._steer(now)
        return actions

    def _take(self, event: m.Event, now: float) -> Actions:
        match event:
            case m.Tick():
                for each in self.children if event.suspended else ():
                    each.heard = now
            case m.Loaded():
                self._loaded(event.rules)
            case m.LoadFailed():
                yield from self._code_failed(event.reason, now)
            case m.Tried():
                yield from self._tried(event.failure, now)
            case m.Stop():
                yield from self._stop(None, now)
            case m.Quiet():
                self.quiet = True
                self.restarts.abandon("The swarm was quieted.")
                yield m.Say(INFO, "Quiet: the children take no more jobs. USR2 starts new ones that do.")
                yield from (m.Send(each.id, SIGTSTP) for each in self.children if not each.leaving)
            case m.Restart():
                self.restarts.ask()
                if self.stopping:
                    self.restarts.abandon("The swarm is shutting down.")
            case _:
                for child in [each for each in self.children if each.id == event.child]:
                    yield from self._about(child, event, now)

    def _about(
        self, child: Child, event: m.Ready | m.Heard | m.Leaving | m.Worn | m.Overdue | m.Exited, now: float
    ) -> Actions:
        match event:
            case m.Ready():
                child.ready_at = child.heard = now
                if child.generation == self.generation and self.code == "unproven":
                    self.code, self.load_failures = "good", 0
            case m.Heard():
                child.heard = now
            case m.Leaving():
                if not child.leaving:
                    child.leaving, child.kill_at = True, now + self.rules.exit_within
                    yield from self._left(child, event.for_good, now)
            case m.Worn():
                child.worn = child.worn or event.reason
            case m.Overdue():
                child.worn = child.worn or "a job is past its timeout"
                # Behind a call that holds the GIL, no other job can finish, and no TERM can be heard.
                silent = now - child.heard > max(self.rules.timeout_grace, 1.0)
                if silent and (not child.leaving or child.kill_at is not None):
                    child.leaving, child.kill_at = True, None
                    yield m.Say(ERROR, f"Child {child.slot} is silent, with a job past its timeout. Killing it.")
                    yield m.Send(child.id, SIGKILL)
            case m.Exited():
                self.children.remove(child)
                if not child.leaving:
                    yield from self._crashed(child, event.how, now)
            case _:
                assert_never(event)

    def _left(self, child: Child, for_good: bool, now: float) -> Actions:
        if not for_good:
            yield m.Say(INFO, f"Child {child.slot} was told to stop by someone else. Starting another.")
            return
        yield m.Say(WARNING, f"Child {child.slot} was stopped remotely. It stays away until the next rolling restart.")
        for slot in self.slots[child.slot - 1 : child.slot]:
            slot.vacant = True
        for other in [each for each in self.children if each.slot == child.slot]:
            yield from self._dismiss(other, now)
        if all(slot.vacant for slot in self.slots):
            yield from self._stop(None, now)

    def _loaded(self, rules: m.Rules) -> None:
        self.rules, self.code, self.load_deadline = rules, "unproven", None
        self.generation += 1
        vacant = set() if self.restarts.rolling else {slot.number for slot in self.slots if slot.vacant}
        self.slots = [Slot(number, vacant=number in vacant) for number in range(1, rules.size + 1)]
        self.quiet = self.quiet and not self.restarts.rolling

    def _tried(self, failure: str | None, now: float) -> Actions:
        restarts, self.trying = self.restarts, False
        if restarts.on_trial and failure is not None:
            restarts.finish(restarts.on_trial, failure)
            yield m.Say(ERROR, "The new code can't boot, so nothing was changed.", failure)
        elif restarts.on_trial:
            restarts.advance(restarts.on_trial, restarts.rolling)
            yield from self._exec(now)

    def _exec(self, now: float) -> Actions:
        self.code, self.load_deadline = "loading", now + self.rules.boot_timeout
        yield m.Exec()

    def _code_failed(self, reason: str, now: float) -> Actions:
        self.code, self.load_deadline = "bad", None
        self.load_failures += 1
        self.reload_at = now + _backoff(self.load_failures, 1.0, 60.0)
        self.restarts.finish(self.restarts.rolling, reason)
        if not self.booted or not self.children:
            yield from self._stop(reason, now)
        else:
            yield m.Say(ERROR, "The new code can't boot. The children that are working carry on.", reason)

    def _crashed(self, child: Child, how: str, now: float) -> Actions:
        if child.ready_at is None:
            on_trust = child.generation == self.generation and self.code in ("unproven", "good")
            if not self.booted or (on_trust and (self.code == "unproven" or self.restarts.rolling)):
                yield from self._code_failed(how, now)
                return
        delay = 0.0
        for slot in self.slots[child.slot - 1 : child.slot]:
            steady = child.ready_at is not None and now - child.ready_at >= _STEADY_AFTER
            slot.failures = 1 if steady else slot.failures + 1
            # A job that kills its process is soon set aside, so it must not keep the other jobs waiting for long.
            delay = _backoff(slot.failures, 0.1, 30.0 if child.ready_at is None else 2.0)
            slot.retry_at = now + delay
        plan = "" if self.quiet else f" Starting another{f' in {delay:g} s' if delay else ''}."
        if child.ready_at is None:
            yield m.Say(ERROR, f"Child {child.slot} could not boot.{plan}", how)
        else:
            yield m.Say(ERROR, f"Child {child.slot} died: {how}{plan}")

    def _stop(self, failure: str | None, now: float) -> Actions:
        if self.stopping:
            return
        self.stopping, self.failure, self.stop_by = True, failure, now + self.rules.exit_within
        self.restarts.abandon("The swarm is shutting down.")
        if failure is None:
            yield m.Say(INFO, "Shutting down.")
        for child in self.children:
            yield from self._dismiss(child, now)

    def _dismiss(self, child: Child, now: float) -> Actions:
        if not child.leaving:
            child.leaving, child.kill_at = True, now + self.rules.exit_within
            yield m.Send(child.id, SIGTERM)

    def _watch(self, now: float) -> Actions:
        """Act on the deadlines that have passed."""
        rules = self.rules
        if self.load_deadline is not None and now >= self.load_deadline:
            yield from self._code_failed(f"Importing it took over boot_timeout ({rules.boot_timeout:g} s).", now)
        for child in list(self.children):
            silence = now - child.heard
            if child.kill_at is not None and now >= child.kill_at:
                child.kill_at = None
                yield m.Send(child.id, SIGKILL)
            elif child.ready_at is None:
                if not child.leaving and now - child.born >= rules.boot_timeout:
                    yield from self._dump_and_kill(child, now)
                    yield from self._crashed(child, f"It took over boot_timeout ({rules.boot_timeout:g} s).", now)
            elif not child.leaving and silence >= rules.stall_timeout:
                yield m.Say(WARNING, f"Child {child.slot} has been silent for {silence:.0f} s. Replacing it.")
                yield from self._dump_and_kill(child, now)
            elif min(silence, now - child.vouched) >= rules.vouch_interval:
                child.vouched = now
                yield m.Vouch(child.id)

    def _dump_and_kill(self, child: Child, now: float) -> Actions:
        child.leaving, child.kill_at = True, now + _DUMP_SECONDS
        yield m.Send(child.id, SIGQUIT)

    def _end(self) -> Actions:
        if not self.children:
            yield m.Exit(self.failure)

    def _steer(self, now: float) -> Actions:
        """Move towards one ready child, of the wanted code, in each slot."""
        staying: dict[int, list[Child]] = {}
        for child in self.children:
            if not child.leaving:
                staying.setdefault(child.slot, []).append(child)
        for old, *newer in staying.values():
            if newer and newer[-1].ready_at is not None:
                yield from self._dismiss(old, now)
        for slot in self.slots:
            if slot.number not in staying and not (self.quiet or slot.vacant):
                yield from self._fork(slot, now)
        settled = all(child.ready_at is not None and not child.leaving for child in self.children)
        if settled and all(len(together) == 1 for together in staying.values()):
            yield from self._next_turn(now)
        if self.restarts.waiting and self.booted and not self.trying and self.code != "loading":
            self.restarts.advance(self.restarts.waiting, self.restarts.on_trial)
            self.trying = True
            yield m.Say(INFO, "Rolling restart: trying the new code.")
            yield m.Try()

    def _next_turn(self, now: float) -> Actions:
        """With no child on its way in or out, begin the next replacement, or note that there is none."""
        if self.code == "loading":
            return
        rolling = bool(self.restarts.rolling)
        whole = {child.slot for child in self.children} >= {slot.number for slot in self.slots if not slot.vacant}
        if not self.booted and (whole or self.quiet):
            self.booted = True
            yield m.Say(INFO, f"The swarm is ready, with {len(self.children)} children.")
        due = [child for child in self.children if child.worn or (rolling and child.generation != self.generation)]
        if rolling and whole and all(child.generation == self.generation for child in self.children):
            self.restarts.finish(self.restarts.rolling, None)
            yield m.Say(INFO, "Rolling restart: done.")
        for child in [each for each in self.children if each.slot > len(self.slots)][:1]:
            if self.code == "good":
                yield from self._dismiss(child, now)
                return
        # Oldest first, so that a child which is always over its limit can't keep the turn from the others.
        for child in due if not self.quiet else ():
            if child.slot <= len(self.slots) and (actions := list(self._fork(self.slots[child.slot - 1], now))):
                yield m.Say(INFO, f"Replacing child {child.slot}: {child.worn or 'there is new code'}.")
                yield from actions
                return

    def _fork(self, slot: Slot, now: float) -> Actions:
        if self.code == "bad" and now >= self.reload_at and not self.trying:
            yield m.Say(WARNING, "A child is needed, and the code here can't boot. Loading it again.")
            yield from self._exec(now)
        elif self.code in ("unproven", "good") and now >= slot.retry_at:
            self.last_id += 1
            self.children.append(Child(self.last_id, slot.number, self.generation, born=now, heard=now))
            yield m.Fork(self.last_id, slot.number, patient=self.booted)


def _backoff(failures: int, base: float, cap: float) -> float:
    """Nothing after the first failure, then `base`, doubling up to `cap`."""
    return 0.0 if failures < 2 else min(base * 2.0 ** min(failures - 2, 20), cap)
