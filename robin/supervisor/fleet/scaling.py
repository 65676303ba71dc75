"""The rules for how many children a pool has: set by hand, or following its backlog within a range.

A pool grows quickly and shrinks slowly. While its jobs wait longer than `target_latency`, it doubles. It drops idle
children only after a whole *period* in which its jobs waited less than half of that. The period is `shrink_after`, and
doubles each time that the pool has to grow again soon after shrinking, so a steady load soon leaves it at one size.
"""

import math
from collections.abc import Sequence
from logging import INFO, WARNING
from typing import Literal

from robin.model.pool_messages import Backlog, HeldBack
from robin.model.pools import SERVICE_POOL, range_text
from robin.model.wording import counted
from robin.supervisor import actions, events
from robin.supervisor.fleet import layout
from robin.supervisor.fleet.child_state import ChildState
from robin.supervisor.fleet.pool_state import PoolState
from robin.supervisor.fleet.state import Actions, FleetState, Slot

_SETTLE_FRACTION = 0.25  # of `target_latency`: the pause between new children being ready and the next growth
_TARGET_OCCUPANCY = 0.75  # a pool keeps enough children that each has a job for this much of the time at most
_RATE_LIMITED_FRACTION = 0.25  # if rate limits hold up this many of a pool's jobs, more children would not help
_REVERSAL_WINDOW = 10  # times `shrink_after`: to grow again this soon shows that it was a mistake to shrink
_MAX_DOUBLINGS = 5
_SILENT_AFTER_SECONDS = 1.0  # a healthy child reports four times as often
_IDLE_AFTER_SECONDS = 1.0  # a child with no job for this long would have taken one if it could

_WHY_HELD_BACK: dict[HeldBack, str] = {
    "memory": "the cgroup has too little memory left for another child",
    "rate limit": "its jobs are waiting for rate limits",
}


def set_by_hand(fleet: FleetState, event: events.Scale, now: float) -> Actions:
    """Give a pool a new range. A remote command reaches the master through several children, and counts once."""
    pool = fleet.pools.get(event.pool)
    if pool is None or pool.removed or (event.sent_at is not None and event.sent_at <= pool.last_command_at):
        return
    pool.last_command_at = event.sent_at or pool.last_command_at
    pool.minimum, pool.maximum, pool.scaled_by_hand = event.minimum, event.maximum, True
    pool.held_back, pool.shrunk_at, pool.reversals = None, None, 0
    _restart_shrink_period(pool, now)
    slots = fleet.slots_in(pool.name)
    busy_slots = {child.slot for child in fleet.active if _is_occupied(child, now)}
    slots.sort(key=lambda slot: (not slot.stopped_remotely, slot.number in busy_slots, -slot.number))
    _drop(fleet, slots[: max(0, len(slots) - pool.maximum)], "by hand")
    for slot in slots:
        slot.stopped_remotely = False
    layout.grow(fleet, pool.name, pool.minimum - len(slots))
    if layout.needs_service_child(fleet):
        layout.add_service_slot(fleet)
    size = range_text(pool.minimum, pool.maximum)
    yield actions.Log(INFO, f"Pool {pool.name} is scaled to {size}, until the next restart.")


def record_work(fleet: FleetState, child: ChildState, event: events.Worked, now: float) -> None:
    """Remember what a child is doing, and add that to its pool's sums."""
    finished, refused = event.finished - child.finished, event.refused_by_limit - child.refused_by_limit
    child.quiet, child.busy = event.quiet, event.busy
    child.finished, child.refused_by_limit = event.finished, event.refused_by_limit
    if not (event.busy or finished):
        return
    child.worked_at = now
    if pool := fleet.pools.get(child.pool):
        pool.worked_at = now
        _age_sums(pool, now)
        pool.busy += event.busy
        pool.waiting_for_limit += event.waiting_for_limit
        pool.finished += finished
        pool.refused_by_limit += refused


def record_new_child(pool: PoolState, now: float) -> None:
    """Note that a new slot's first child is ready."""
    pool.grow_at = now + _SETTLE_FRACTION * pool.settings.target_latency
    _restart_shrink_period(pool, now)


def backlog_reporter(fleet: FleetState, now: float) -> int | None:
    """The id of the child that is to read the backlogs, if any is: the service child, or else the oldest that can."""
    if fleet.quiet or not any(pool.scales for pool in fleet.pools.values()):
        return None
    able = [child for child in fleet.active if child.follows_orders and not (child.quiet or _is_silent(child, now))]
    return min(able, key=lambda child: child.pool != SERVICE_POOL).id if able else None


def cover_for_silent_children(fleet: FleetState, now: float) -> Actions:
    """Start a service child if jobs that hold the GIL keep every child from reading the backlogs."""
    targets = [pool.settings.target_latency for pool in fleet.pools.values() if pool.scales]
    if not targets or fleet.quiet or fleet.slots_in(SERVICE_POOL):
        return
    silences = [now - child.last_ping_at for child in fleet.active if child.ready_at is not None]
    if min(silences, default=0.0) > max(*targets, _SILENT_AFTER_SECONDS):
        layout.add_service_slot(fleet)
        yield actions.Log(INFO, "Every child is silent. Starting a service child, to watch the backlog.")


def follow_backlogs(fleet: FleetState, event: events.BacklogMeasured, now: float) -> Actions:
    """Grow or shrink each pool that has a range. Without a fresh measurement, no pool does either."""
    if not fleet.booted or fleet.quiet or fleet.stopping:
        return
    child_mb = event.memory.child_mb if event.memory else {}
    for child in fleet.children:
        if pool := fleet.pools.get(child.pool):
            pool.largest_child_mb = max(pool.largest_child_mb, child_mb.get(child.id, 0.0))
    for name, backlog in event.backlogs.items():
        if (pool := fleet.pools.get(name)) and pool.scales:
            yield from _grow(fleet, pool, backlog, event.memory, now)
            yield from _shrink(fleet, pool, backlog, now)


def _grow(
    fleet: FleetState, pool: PoolState, backlog: Backlog, memory: events.MemoryReading | None, now: float
) -> Actions:
    slots = fleet.slots_in(pool.name)
    working = [slot for slot in slots if slot.wants_child]
    is_late = backlog.latency > pool.settings.target_latency if working else backlog.size > 0
    if not is_late or (room := _room_in(fleet, pool)) <= 0:
        pool.held_back = None
        return
    if working and (now < pool.grow_at or any(slot.starting for slot in slots) or _has_idle_child(fleet, pool, now)):
        return
    useful = math.ceil(backlog.size / pool.settings.concurrency) - _count_free(fleet, pool, working, now)
    if useful <= 0:
        return
    wanted = min(max(1, len(working)), useful, room)
    extra = min(wanted, _children_that_fit(fleet, pool, memory)) if memory else wanted
    held_back: HeldBack | None = None if extra else "memory"
    if working and _is_rate_limited(pool, now):
        held_back = "rate limit"
    if held_back and held_back != pool.held_back:
        level = WARNING if held_back == "memory" else INFO
        yield actions.Log(level, f"Pool {pool.name} stays at {_children(len(slots))}: {_WHY_HELD_BACK[held_back]}.")
    pool.held_back = held_back
    if held_back:
        return
    if pool.shrunk_at is not None:
        too_soon = now - pool.shrunk_at < _REVERSAL_WINDOW * pool.settings.shrink_after + pool.settings.target_latency
        pool.shrunk_at, pool.reversals = None, min(pool.reversals + 1, _MAX_DOUBLINGS) if too_soon else 0
    layout.grow(fleet, pool.name, extra)
    reason = f"its backlog is {backlog.size:,}, and the oldest job has waited {backlog.latency:.1f} s"
    yield actions.Log(INFO, f"Pool {pool.name} grows from {len(slots)} to {_children(len(slots) + extra)}: {reason}.")


def _shrink(fleet: FleetState, pool: PoolState, backlog: Backlog, now: float) -> Actions:
    slots = fleet.slots_in(pool.name)
    is_changing = fleet.restarts.rolling or any(slot.starting for slot in slots)
    if is_changing or backlog.latency > pool.settings.target_latency / 2 or len(slots) <= pool.minimum:
        _restart_shrink_period(pool, now)
        return
    children, period = _children_in(fleet, pool), _period(pool)
    occupied = {child.slot for child in children if _is_occupied(child, now)}
    pool.occupied_seconds += len(occupied) * (now - pool.measured_at)
    pool.measured_at = now
    if now - pool.calm_since < period:
        return
    worked_at = {child.slot: child.worked_at for child in children}
    idle = [slot for slot in slots if slot.number not in occupied and not slot.stopped_remotely]
    idle.sort(key=lambda slot: (now - worked_at.get(slot.number, now) < period, -slot.number))
    spare = sum(now - worked_at.get(slot.number, now) >= period for slot in idle)
    if (elapsed := now - pool.period_started_at) >= period:
        # Jobs are spread over all of the children, so under a light load none of them may be idle for long.
        spare = max(spare, len(slots) - math.ceil(pool.occupied_seconds / elapsed / _TARGET_OCCUPANCY))
        pool.period_started_at, pool.occupied_seconds = now, 0.0
    has_work = backlog.size > 0 or now - pool.worked_at < period
    fewest = max(pool.minimum, has_work + sum(slot.stopped_remotely for slot in slots))
    if dropped := idle[: max(0, min(spare, len(slots) - fewest))]:
        _drop(fleet, dropped, "idle")
        pool.shrunk_at = now
        remaining = _children(len(slots) - len(dropped))
        yield actions.Log(INFO, f"Pool {pool.name} shrinks from {len(slots)} to {remaining}.")


def _drop(fleet: FleetState, slots: Sequence[Slot], why: Literal["idle", "by hand"]) -> None:
    """Remove slots. Their children drain, each as soon as it is ready."""
    numbers = {slot.number for slot in slots}
    fleet.slots = [slot for slot in fleet.slots if slot.number not in numbers]
    for child in fleet.active:
        if child.slot in numbers:
            child.dropped = why


def _room_in(fleet: FleetState, pool: PoolState) -> int:
    """How many more children the range allows.

    In an isolated pool the maximum also limits the jobs that run at once, so a dropped child counts until it exits.
    """
    dropped = sum(child.pool == pool.name and child.dropped is not None for child in fleet.children)
    return pool.maximum - len(fleet.slots_in(pool.name)) - (dropped if pool.settings.isolated else 0)


def _children_that_fit(fleet: FleetState, pool: PoolState, memory: events.MemoryReading) -> int:
    """How many more children the cgroup has room for, once every child has grown to the size that is expected of it.

    A pool's first child needs only room to start, or its jobs would never run.
    """

    def expected_mb(each: PoolState) -> float:
        return each.settings.memory_limit_mb or max(each.largest_child_mb, memory.master_mb, 1.0)

    if not any(slot.wants_child for slot in fleet.slots_in(pool.name)):
        return int(memory.free_mb >= memory.master_mb)
    used_mb = {child.slot: memory.child_mb.get(child.id, 0.0) for child in fleet.active}
    reserved_mb = sum(
        max(0.0, expected_mb(fleet.pools[slot.pool]) - used_mb.get(slot.number, 0.0))
        for slot in fleet.slots
        if slot.pool in fleet.pools and slot.wants_child
    )
    return max(0, math.floor((memory.free_mb - reserved_mb) / expected_mb(pool)))


def _is_rate_limited(pool: PoolState, now: float) -> bool:
    """Whether many of the pool's recent jobs waited for a rate limit, or were put off by one."""
    _age_sums(pool, now)
    pairs = ((pool.waiting_for_limit, pool.busy), (pool.refused_by_limit, pool.finished))
    return any(limited >= max(0.5, _RATE_LIMITED_FRACTION * total) for limited, total in pairs)


def _age_sums(pool: PoolState, now: float) -> None:
    weight = 0.5 ** ((now - pool.summed_at) / pool.settings.target_latency)
    pool.busy *= weight
    pool.waiting_for_limit *= weight
    pool.finished *= weight
    pool.refused_by_limit *= weight
    pool.summed_at = now


def _has_idle_child(fleet: FleetState, pool: PoolState, now: float) -> bool:
    """Whether a child that is free to take jobs takes none. Then the backlog is not for lack of children."""
    return any(
        child.last_ping_at - child.worked_at > _IDLE_AFTER_SECONDS and not (child.quiet or child.limit)
        for child in _children_in(fleet, pool)
        if not _is_occupied(child, now)
    )


def _count_free(fleet: FleetState, pool: PoolState, slots: Sequence[Slot], now: float) -> int:
    """How many of these slots are about to take jobs: their child has none, or is being replaced after a crash."""
    ready = [child for child in _children_in(fleet, pool) if child.ready_at is not None]
    unavailable = {child.slot for child in ready if child.quiet or _is_occupied(child, now)}
    return sum(slot.number not in unavailable for slot in slots)


def _children_in(fleet: FleetState, pool: PoolState) -> list[ChildState]:
    return [child for child in fleet.active if child.pool == pool.name]


def _is_occupied(child: ChildState, now: float) -> bool:
    """Whether the child may have a job. One that is silent or booting can't say."""
    return child.busy > 0 or child.ready_at is None or _is_silent(child, now)


def _is_silent(child: ChildState, now: float) -> bool:
    return now - child.last_ping_at > _SILENT_AFTER_SECONDS


def _period(pool: PoolState) -> float:
    return pool.settings.shrink_after * 2.0**pool.reversals


def _restart_shrink_period(pool: PoolState, now: float) -> None:
    pool.calm_since = pool.period_started_at = pool.measured_at = now
    pool.occupied_seconds = 0.0


def _children(count: int) -> str:
    return counted(count, "child", "children")
