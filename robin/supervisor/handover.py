"""The hand-over: the state that a master passes to its successor in a rolling restart, and its form as JSON.

The successor may be an older or a newer release. So the stored names in this module must keep their spelling,
whatever the attributes are called. `tests/promises/handover-1.json` is what the first release wrote.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from robin.supervisor.child import SavedChild
from robin.supervisor.child_processes import SavedChildren
from robin.supervisor.child_state import ChildState
from robin.supervisor.fleet import Fleet, Slot
from robin.supervisor.health import SavedClient, SavedHealthServer
from robin.supervisor.protocol import JsonObject, LatestMessages
from robin.supervisor.redis_tasks import RedisTask, SavedTasks
from robin.supervisor.restarts import RestartRequests
from robin.supervisor.settings import ChildLimits, FleetSettings

HANDOVER_VERSION = 1
"""The newest version that this master can read. Adding a field that has a default needs no new version."""

# The first release does not know these names. Each is stored only if its value is not the default.
_OPTIONAL_SETTINGS = ("shutdown_timeout", "drain_timeout", "max_draining", "take_back_after")
_OPTIONAL_OF_CHILD = (
    "follows_orders",
    "limit",
    "over_memory_at",
    "draining",
    "drain_until",
    "deadline_waived",
    "drained",
    "holds_slot",
    "jobs_taken_back_at",
)

# Each table maps a stored name to the attribute that holds its value.
FLEET_NAMES = {
    "rules": "settings",
    "slots": "slots",
    "children": "children",
    "restarts": "restarts",
    "code": "code_state",
    "generation": "generation",
    "last_id": "last_child_id",
    "booted": "booted",
    "quiet": "quiet",
    "stopping": "stopping",
    "stop_by": "stop_deadline",
    "trying": "preflight_running",
    "failure": "failure",
    "load_deadline": "load_deadline",
    "load_failures": "load_failures",
    "reload_at": "reload_at",
}
SETTINGS_NAMES = {
    "size": "size",
    "exit_within": "exit_timeout",
    "boot_timeout": "boot_timeout",
    "stall_timeout": "stall_timeout",
    "vouch_interval": "extend_heartbeat_after",
    "timeout_grace": "timeout_grace",
    "shutdown_timeout": "shutdown_timeout",
    "drain_timeout": "drain_timeout",
    "max_draining": "max_draining",
    "take_back_after": "take_back_after",
}
SLOT_NAMES = {
    "number": "number",
    "failures": "failures",
    "retry_at": "retry_at",
    "vacant": "stopped_remotely",
}
CHILD_NAMES = {
    "id": "id",
    "slot": "slot",
    "generation": "generation",
    "born": "forked_at",
    "heard": "last_ping_at",
    "vouched": "heartbeat_extended_at",
    "ready_at": "ready_at",
    "worn": "replace_reason",
    "leaving": "shutting_down",
    "kill_at": "kill_at",
    "follows_orders": "follows_orders",
    "limit": "limit",
    "over_memory_at": "over_memory_at",
    "draining": "draining",
    "drain_until": "drain_until",
    "deadline_waived": "deadline_waived",
    "drained": "drained",
    "holds_slot": "holds_slot",
    "jobs_taken_back_at": "jobs_taken_back_at",
}
RESTARTS_NAMES = {
    "asked": "last_request",
    "waiting": "waiting",
    "on_trial": "in_preflight",
    "rolling": "rolling",
    "results": "results",
}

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
            "errands": {
                "waiting": [task.to_json() for task in self.redis_tasks.waiting],
                "pids": self.redis_tasks.pids,
            },
            "brood": _children_to_json(self.children),
            "health": _health_to_json(self.health),
            "control": self.control_descriptor,
            "descriptors": self.descriptors,
        }

    @classmethod
    def from_json(cls, stored: JsonObject) -> "Handover":
        tasks = stored["errands"]
        return cls(
            fleet=fleet_from_json(stored["fleet"]),
            systemd_phase=stored.get("systemd", "starting"),
            pidfile=stored.get("pidfile"),
            log_format=stored.get("log_format"),
            redis_tasks=SavedTasks([RedisTask.from_json(task) for task in tasks["waiting"]], tasks["pids"]),
            children=_children_from_json(stored["brood"]),
            health=_health_from_json(stored["health"]),
            control_descriptor=stored["control"],
        )


def inherited_descriptors(stored: JsonObject) -> list[int]:
    """The descriptors that the previous master left open, including any that only a newer release uses."""
    return list(stored["descriptors"])


def fleet_to_json(fleet: Fleet) -> JsonObject:
    """The fleet under its stored names."""
    return _by_stored_name(fleet, FLEET_NAMES) | {
        "rules": _by_stored_name(fleet.settings, SETTINGS_NAMES),
        "slots": [_by_stored_name(slot, SLOT_NAMES) for slot in fleet.slots],
        "children": [_by_stored_name(child, CHILD_NAMES) for child in fleet.children],
        "restarts": _by_stored_name(fleet.restarts, RESTARTS_NAMES),
    }


def fleet_from_json(stored: JsonObject) -> Fleet:
    """The fleet that any release stored. An unknown name is ignored, and a missing one takes its default."""
    parts = {
        "rules": FleetSettings(**_by_attribute(stored["rules"], SETTINGS_NAMES)),
        "slots": [Slot(**_by_attribute(slot, SLOT_NAMES)) for slot in stored["slots"]],
        "children": [ChildState(**_by_attribute(child, CHILD_NAMES)) for child in stored["children"]],
        "restarts": RestartRequests(**_by_attribute(stored["restarts"], RESTARTS_NAMES)),
    }
    return Fleet(**_by_attribute({**stored, **parts}, FLEET_NAMES))


def _by_stored_name(value: Any, names: Mapping[str, str]) -> dict[str, Any]:
    defaults = {field.name: field.default for field in fields(value)}
    return {
        name: getattr(value, attribute)
        for name, attribute in names.items()
        if name not in (*_OPTIONAL_SETTINGS, *_OPTIONAL_OF_CHILD) or getattr(value, attribute) != defaults[attribute]
    }


def _by_attribute(stored: JsonObject, names: Mapping[str, str]) -> dict[str, Any]:
    return {attribute: stored[name] for name, attribute in names.items() if name in stored}


def _children_to_json(children: SavedChildren) -> JsonObject:
    return {
        "children": [[child_id, _child_to_json(child)] for child_id, child in children.by_id.items()],
        "limits": [children.limits.memory_mb, children.limits.jobs],
        "retired": [[slot, samples] for slot, samples in children.exited_samples.items()],
    }


def _children_from_json(stored: JsonObject) -> SavedChildren:
    return SavedChildren(
        by_id={child_id: _child_from_json(child) for child_id, child in stored["children"]},
        limits=ChildLimits(*stored["limits"]),
        exited_samples=dict(stored.get("retired", ())),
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
