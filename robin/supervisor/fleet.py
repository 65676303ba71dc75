"""Decides what the master does next. It makes no system call and reads no clock: state and event in, actions out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from logging import ERROR, INFO, WARNING
from signal import SIGKILL, SIGQUIT, SIGTERM, SIGTSTP
from typing import Literal, TypeAlias, assert_never

from robin.supervisor import actions, events
from robin.supervisor.restarts import RestartRequests
from robin.supervisor.settings import FleetSettings

Actions: TypeAlias = Iterator[actions.Action]

_STABLE_AFTER_SECONDS = 2.0  # a child that works this long has ended its slot's run of crashes
_STACK_DUMP_SECONDS = 0.5


@dataclass(slots=True)
class ChildState:
    id: int
    slot: int
    generation: int
    forked_at: float
    last_ping_at: float
    heartbeat_extended_at: float = 0.0
    ready_at: float | None = None
    replace_reason: str | None = None
    shutting_down: bool = False  # it was told to exit, or said that it will
    kill_at: float | None = None


@dataclass(slots=True)
class Slot:
    number: int
    failures: int = 0
    retry_at: float = 0.0
    stopped_remotely: bool = False  # an operator stopped its child


@dataclass(slots=True)
class Fleet:
    settings: FleetSettings = field(default_factory=FleetSettings)
    slots: list[Slot] = field(default_factory=list)
    children: list[ChildState] = field(default_factory=list)  # oldest first
    restarts: RestartRequests = field(default_factory=RestartRequests)
    code_state: Literal["loading", "unproven", "good", "bad"] = "loading"  # what a child forked now would run
    generation: int = 0
    last_child_id: int = 0
    booted: bool = False
    quiet: bool = False
    stopping: bool = False
    stop_deadline: float = 0.0
    preflight_running: bool = False
    failure: str | None = None
    load_deadline: float | None = None
    load_failures: int = 0
    reload_at: float = 0.0

    @property
    def phase(self) -> Literal["starting", "running", "restarting", "stopping"]:
        if self.stopping:
            return "stopping"
        return "starting" if not self.booted else "restarting" if self.restarts.in_progress else "running"

    def step(self, event: events.Event, now: float) -> list[actions.Action]:
        """Take in one event, and return what to do about it."""
        decided = list(self._apply(event, now))
        if not isinstance(event, events.Pinged):
            decided += self._check_deadlines(now)
            decided += self._exit_if_no_children() if self.stopping else self._reconcile(now)
        return decided

    def _apply(self, event: events.Event, now: float) -> Actions:
        match event:
            case events.Tick():
                for child in self.children if event.suspended else ():
                    child.last_ping_at = now
            case events.Loaded():
                self._on_loaded(event.settings)
            case events.LoadFailed():
                yield from self._on_bad_code(event.reason, now)
            case events.PreflightDone():
                yield from self._on_preflight_done(event.failure, now)
            case events.Stop():
                yield from self._stop(None, now)
            case events.Quiet():
                self.quiet = True
                self.restarts.fail_all("The swarm was quieted.")
                yield actions.Log(INFO, "Quiet: the children take no more jobs. USR2 starts new ones that do.")
                yield from (actions.SendSignal(child.id, SIGTSTP) for child in self.children if not child.shutting_down)
            case events.Restart():
                self.restarts.add_request()
                if self.stopping:
                    self.restarts.fail_all("The swarm is shutting down.")
            case _:
                for child in [known for known in self.children if known.id == event.child_id]:
                    yield from self._on_child_event(child, event, now)

    def _on_child_event(
        self,
        child: ChildState,
        event: events.Ready
        | events.Pinged
        | events.ShuttingDown
        | events.LimitExceeded
        | events.JobOverdue
        | events.Exited,
        now: float,
    ) -> Actions:
        match event:
            case events.Ready():
                child.ready_at = child.last_ping_at = now
                if child.generation == self.generation and self.code_state == "unproven":
                    self.code_state, self.load_failures = "good", 0
            case events.Pinged():
                child.last_ping_at = now
            case events.ShuttingDown():
                if not child.shutting_down:
                    child.shutting_down, child.kill_at = True, now + self.settings.exit_timeout
                    yield from self._on_unrequested_shutdown(child, event.stopped_remotely, now)
            case events.LimitExceeded():
                child.replace_reason = child.replace_reason or event.reason
            case events.JobOverdue():
                child.replace_reason = child.replace_reason or "a job is past its timeout"
                # Behind a call that holds the GIL, no other job can finish, and no TERM can be heard.
                silent = now - child.last_ping_at > max(self.settings.timeout_grace, 1.0)
                if silent and (not child.shutting_down or child.kill_at is not None):
                    child.shutting_down, child.kill_at = True, None
                    yield actions.Log(ERROR, f"Child {child.slot} is silent, with a job past its timeout. Killing it.")
                    yield actions.SendSignal(child.id, SIGKILL)
            case events.Exited():
                self.children.remove(child)
                if not child.shutting_down:
                    yield from self._on_crash(child, event.reason, now)
            case _:
                assert_never(event)

    def _on_unrequested_shutdown(self, child: ChildState, stopped_remotely: bool, now: float) -> Actions:
        if not stopped_remotely:
            yield actions.Log(INFO, f"Child {child.slot} was told to stop by someone else. Starting another.")
            return
        yield actions.Log(
            WARNING, f"Child {child.slot} was stopped remotely. It stays away until the next rolling restart."
        )
        for slot in self.slots[child.slot - 1 : child.slot]:
            slot.stopped_remotely = True
        for other in [other for other in self.children if other.slot == child.slot]:
            yield from self._terminate(other, now)
        if all(slot.stopped_remotely for slot in self.slots):
            yield from self._stop(None, now)

    def _on_loaded(self, settings: FleetSettings) -> None:
        self.settings, self.code_state, self.load_deadline = settings, "unproven", None
        self.generation += 1
        stopped_remotely = (
            set() if self.restarts.rolling else {slot.number for slot in self.slots if slot.stopped_remotely}
        )
        self.slots = [
            Slot(number, stopped_remotely=number in stopped_remotely) for number in range(1, settings.size + 1)
        ]
        self.quiet = self.quiet and not self.restarts.rolling

    def _on_preflight_done(self, failure: str | None, now: float) -> Actions:
        restarts, self.preflight_running = self.restarts, False
        if restarts.in_preflight and failure is not None:
            restarts.finish(restarts.in_preflight, failure)
            yield actions.Log(ERROR, "The new code can't boot, so nothing was changed.", failure)
        elif restarts.in_preflight:
            restarts.move(restarts.in_preflight, restarts.rolling)
            yield from self._exec(now)

    def _exec(self, now: float) -> Actions:
        self.code_state, self.load_deadline = "loading", now + self.settings.boot_timeout
        yield actions.Exec()

    def _on_bad_code(self, reason: str, now: float) -> Actions:
        self.code_state, self.load_deadline = "bad", None
        self.load_failures += 1
        self.reload_at = now + _backoff(self.load_failures, 1.0, 60.0)
        self.restarts.finish(self.restarts.rolling, reason)
        if not self.booted or not self.children:
            yield from self._stop(reason, now)
        else:
            yield actions.Log(ERROR, "The new code can't boot. The children that are working carry on.", reason)

    def _on_crash(self, child: ChildState, reason: str, now: float) -> Actions:
        if child.ready_at is None:
            runs_current_code = child.generation == self.generation and self.code_state in ("unproven", "good")
            if not self.booted or (runs_current_code and (self.code_state == "unproven" or self.restarts.rolling)):
                yield from self._on_bad_code(reason, now)
                return
        delay = 0.0
        for slot in self.slots[child.slot - 1 : child.slot]:
            was_stable = child.ready_at is not None and now - child.ready_at >= _STABLE_AFTER_SECONDS
            slot.failures = 1 if was_stable else slot.failures + 1
            # A job that kills its process is soon set aside, so it must not keep the other jobs waiting for long.
            delay = _backoff(slot.failures, 0.1, 30.0 if child.ready_at is None else 2.0)
            slot.retry_at = now + delay
        next_step = "" if self.quiet else f" Starting another{f' in {delay:g} s' if delay else ''}."
        if child.ready_at is None:
            yield actions.Log(ERROR, f"Child {child.slot} could not boot.{next_step}", reason)
        else:
            yield actions.Log(ERROR, f"Child {child.slot} died: {reason}{next_step}")

    def _stop(self, failure: str | None, now: float) -> Actions:
        if self.stopping:
            return
        self.stopping, self.failure, self.stop_deadline = True, failure, now + self.settings.exit_timeout
        self.restarts.fail_all("The swarm is shutting down.")
        if failure is None:
            yield actions.Log(INFO, "Shutting down.")
        for child in self.children:
            yield from self._terminate(child, now)

    def _terminate(self, child: ChildState, now: float) -> Actions:
        if not child.shutting_down:
            child.shutting_down, child.kill_at = True, now + self.settings.exit_timeout
            yield actions.SendSignal(child.id, SIGTERM)

    def _check_deadlines(self, now: float) -> Actions:
        """Act on the deadlines that have passed."""
        settings = self.settings
        if self.load_deadline is not None and now >= self.load_deadline:
            yield from self._on_bad_code(f"Importing it took over boot_timeout ({settings.boot_timeout:g} s).", now)
        for child in list(self.children):
            silence = now - child.last_ping_at
            if child.kill_at is not None and now >= child.kill_at:
                child.kill_at = None
                yield actions.SendSignal(child.id, SIGKILL)
            elif child.ready_at is None:
                if not child.shutting_down and now - child.forked_at >= settings.boot_timeout:
                    yield from self._dump_stacks_and_kill(child, now)
                    yield from self._on_crash(child, f"It took over boot_timeout ({settings.boot_timeout:g} s).", now)
            elif not child.shutting_down and silence >= settings.stall_timeout:
                yield actions.Log(WARNING, f"Child {child.slot} has been silent for {silence:.0f} s. Replacing it.")
                yield from self._dump_stacks_and_kill(child, now)
            elif min(silence, now - child.heartbeat_extended_at) >= settings.extend_heartbeat_after:
                child.heartbeat_extended_at = now
                yield actions.ExtendHeartbeat(child.id)

    def _dump_stacks_and_kill(self, child: ChildState, now: float) -> Actions:
        child.shutting_down, child.kill_at = True, now + _STACK_DUMP_SECONDS
        yield actions.SendSignal(child.id, SIGQUIT)

    def _exit_if_no_children(self) -> Actions:
        if not self.children:
            yield actions.Exit(self.failure)

    def _reconcile(self, now: float) -> Actions:
        """Move towards one ready child, of the wanted code, in each slot."""
        active_by_slot: dict[int, list[ChildState]] = {}
        for child in self.children:
            if not child.shutting_down:
                active_by_slot.setdefault(child.slot, []).append(child)
        for old, *newer in active_by_slot.values():
            if newer and newer[-1].ready_at is not None:
                yield from self._terminate(old, now)
        for slot in self.slots:
            if slot.number not in active_by_slot and not (self.quiet or slot.stopped_remotely):
                yield from self._fork(slot, now)
        settled = all(child.ready_at is not None and not child.shutting_down for child in self.children)
        if settled and all(len(in_slot) == 1 for in_slot in active_by_slot.values()):
            yield from self._start_next_replacement(now)
        if self.restarts.waiting and self.booted and not self.preflight_running and self.code_state != "loading":
            self.restarts.move(self.restarts.waiting, self.restarts.in_preflight)
            self.preflight_running = True
            yield actions.Log(INFO, "Rolling restart: trying the new code.")
            yield actions.Preflight()

    def _start_next_replacement(self, now: float) -> Actions:
        """With no child on its way in or out, begin the next replacement, or note that there is none."""
        if self.code_state == "loading":
            return
        rolling = bool(self.restarts.rolling)
        all_slots_filled = {child.slot for child in self.children} >= {
            slot.number for slot in self.slots if not slot.stopped_remotely
        }
        if not self.booted and (all_slots_filled or self.quiet):
            self.booted = True
            yield actions.Log(INFO, f"The swarm is ready, with {len(self.children)} children.")
        to_replace = [
            child
            for child in self.children
            if child.replace_reason or (rolling and child.generation != self.generation)
        ]
        if rolling and all_slots_filled and all(child.generation == self.generation for child in self.children):
            self.restarts.finish(self.restarts.rolling, None)
            yield actions.Log(INFO, "Rolling restart: done.")
        for child in [surplus for surplus in self.children if surplus.slot > len(self.slots)][:1]:
            if self.code_state == "good":
                yield from self._terminate(child, now)
                return
        # Oldest first, so that a child which is always over its limit can't keep the turn from the others.
        for child in to_replace if not self.quiet else ():
            if child.slot <= len(self.slots) and (fork := list(self._fork(self.slots[child.slot - 1], now))):
                yield actions.Log(INFO, f"Replacing child {child.slot}: {child.replace_reason or 'there is new code'}.")
                yield from fork
                return

    def _fork(self, slot: Slot, now: float) -> Actions:
        if self.code_state == "bad" and now >= self.reload_at and not self.preflight_running:
            yield actions.Log(WARNING, "A child is needed, and the code here can't boot. Loading it again.")
            yield from self._exec(now)
        elif self.code_state in ("unproven", "good") and now >= slot.retry_at:
            self.last_child_id += 1
            self.children.append(
                ChildState(self.last_child_id, slot.number, self.generation, forked_at=now, last_ping_at=now)
            )
            yield actions.Fork(self.last_child_id, slot.number, wait_for_redis=self.booted)


def _backoff(failures: int, base: float, cap: float) -> float:
    """Nothing after the first failure, then `base`, doubling up to `cap`."""
    return 0.0 if failures < 2 else min(base * 2.0 ** min(failures - 2, 20), cap)
