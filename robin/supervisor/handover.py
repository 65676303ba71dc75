"""The hand-over: the state that a master passes to its successor in a rolling restart, and its form as JSON.

The successor may be an older or a newer release. So the stored names here and in `stored_fleet` must keep their
spelling, whatever the attributes are called. `tests/promises/handover-1.json` is what the first release wrote.
"""

from dataclasses import dataclass

from robin.model.pools import DEFAULT_POOL
from robin.supervisor.child import SavedChild
from robin.supervisor.child_processes import SavedChildren
from robin.supervisor.fleet import Fleet
from robin.supervisor.health import SavedClient, SavedHealthServer
from robin.supervisor.protocol import JsonObject, LatestMessages
from robin.supervisor.redis_tasks import RedisTask, SavedTasks
from robin.supervisor.settings import ChildLimits
from robin.supervisor.stored_fleet import fleet_from_json, fleet_to_json

HANDOVER_VERSION = 1
"""The newest version that this master can read. Adding a field that has a default needs no new version."""

_BYTES_AS_TEXT = "latin-1"  # JSON has no bytes, and this encoding has one character for each byte


@dataclass(frozen=True, slots=True)
class Handover:
    """Everything that a master needs to carry on where the previous one stopped."""

    fleet: Fleet
    systemd_phase: str
    pidfile: str | None
    log_format: str | None
    redis_tasks: SavedTasks
    children: SavedChildren
    health: SavedHealthServer
    control_descriptor: int

    @property
    def descriptors(self) -> list[int]:
        """The file descriptors that must stay open across the exec."""
        children = self.children.by_id.values()
        return [
            *(number for child in children for number in (child.channel_descriptor, child.deadlines_descriptor)),
            *(child.marks_descriptor for child in children if child.marks_descriptor is not None),
            *self.health.listeners.values(),
            *(client.descriptor for client in self.health.clients),
            self.control_descriptor,
        ]

    def to_json(self) -> JsonObject:
        return {
            "version": HANDOVER_VERSION,
            "fleet": fleet_to_json(self.fleet),
            "systemd": self.systemd_phase,
            "pidfile": self.pidfile,
            "log_format": self.log_format,
            "errands": _tasks_to_json(self.redis_tasks),
            "brood": _children_to_json(self.children),
            "health": _health_to_json(self.health),
            "control": self.control_descriptor,
            "descriptors": self.descriptors,
        }

    @classmethod
    def from_json(cls, stored: JsonObject) -> "Handover":
        return cls(
            fleet=fleet_from_json(stored["fleet"]),
            systemd_phase=stored.get("systemd", "starting"),
            pidfile=stored.get("pidfile"),
            log_format=stored.get("log_format"),
            redis_tasks=_tasks_from_json(stored["errands"]),
            children=_children_from_json(stored["brood"]),
            health=_health_from_json(stored["health"]),
            control_descriptor=stored["control"],
        )


def inherited_descriptors(stored: JsonObject) -> list[int]:
    """The descriptors that the previous master left open, including any that only a newer release uses."""
    return list(stored["descriptors"])


def _tasks_to_json(tasks: SavedTasks) -> JsonObject:
    recoveries = [[pid, task.to_json()] for pid, task in tasks.recoveries.items()]
    return {
        "waiting": [task.to_json() for task in tasks.waiting],
        "pids": tasks.pids,
        **({"recoveries": recoveries} if recoveries else {}),
    }


def _tasks_from_json(stored: JsonObject) -> SavedTasks:
    return SavedTasks(
        waiting=[RedisTask.from_json(task) for task in stored["waiting"]],
        pids=stored["pids"],
        recoveries={pid: RedisTask.from_json(task) for pid, task in stored.get("recoveries", ())},
    )


def _children_to_json(children: SavedChildren) -> JsonObject:
    pool_limits = {pool: [limits.memory_mb, limits.jobs] for pool, limits in children.pool_limits.items()}
    return {
        "children": [[child_id, _child_to_json(child)] for child_id, child in children.by_id.items()],
        "limits": [children.limits.memory_mb, children.limits.jobs],
        "retired": [[slot, samples] for slot, samples in children.exited_samples.items()],
        **({"pool_limits": pool_limits} if pool_limits else {}),
    }


def _children_from_json(stored: JsonObject) -> SavedChildren:
    return SavedChildren(
        by_id={child_id: _child_from_json(child) for child_id, child in stored["children"]},
        limits=ChildLimits(*stored["limits"]),
        exited_samples=dict(stored.get("retired", ())),
        pool_limits={pool: ChildLimits(*limits) for pool, limits in stored.get("pool_limits", {}).items()},
    )


def _child_to_json(child: SavedChild) -> JsonObject:
    return {
        "pid": child.pid,
        "slot": child.slot,
        "channel": child.channel_descriptor,
        "board": child.deadlines_descriptor,
        "said": child.latest.by_name,
        "unread": child.partial_line.decode(_BYTES_AS_TEXT),
        "dismissed": child.sent_term,
        **({"sent_drain": True} if child.sent_drain else {}),
        **({} if child.marks_descriptor is None else {"marks": child.marks_descriptor}),
        **({} if child.pool == DEFAULT_POOL else {"pool": child.pool}),
    }


def _child_from_json(stored: JsonObject) -> SavedChild:
    return SavedChild(
        pid=stored["pid"],
        slot=stored["slot"],
        channel_descriptor=stored["channel"],
        deadlines_descriptor=stored["board"],
        latest=LatestMessages(stored["said"]),
        partial_line=stored["unread"].encode(_BYTES_AS_TEXT),
        sent_term=stored["dismissed"],
        sent_drain=stored.get("sent_drain", False),
        marks_descriptor=stored.get("marks"),
        pool=stored.get("pool", DEFAULT_POOL),
    )


def _health_to_json(health: SavedHealthServer) -> JsonObject:
    return {
        "address": list(health.address) if health.address else None,
        "listeners": [[slot, descriptor] for slot, descriptor in health.listeners.items()],
        "clients": [
            [
                client.descriptor,
                client.slot,
                client.request.decode(_BYTES_AS_TEXT),
                client.response.decode(_BYTES_AS_TEXT),
            ]
            for client in health.clients
        ],
    }


def _health_from_json(stored: JsonObject) -> SavedHealthServer:
    return SavedHealthServer(
        address=tuple(stored["address"]) if stored["address"] else None,
        listeners=dict(stored["listeners"]),
        clients=[
            SavedClient(descriptor, slot, request.encode(_BYTES_AS_TEXT), response.encode(_BYTES_AS_TEXT))
            for descriptor, slot, request, response in stored["clients"]
        ],
    )
