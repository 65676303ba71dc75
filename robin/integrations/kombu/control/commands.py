"""Carries out Celery's remote commands for a node."""

import os
import signal as signals
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from celery import Celery, platforms
from celery.utils.collections import AttributeDict
from celery.utils.functional import maybe_list
from celery.worker import control as celery_control
from celery.worker.control import Panel, nok, ok

from robin.app import Robin, internals
from robin.integrations.kombu import messages, revoking
from robin.integrations.kombu.control.heartbeats import NodeHeartbeats
from robin.integrations.kombu.control.inspecting import Inspection
from robin.integrations.kombu.control.member import Member
from robin.integrations.kombu.control.node import HeldJob, Node
from robin.integrations.kombu.control.terminating import Terminator
from robin.model.text import quoted

_AS_IN_CELERY = ("ping", "registered", "conf", "report", "clock")  # these read only the app
_INSTEAD = {
    **dict.fromkeys(("pool_grow", "pool_shrink", "autoscale"), "Use `robin scale`."),
    **dict.fromkeys(("add_consumer", "cancel_consumer"), "Use `robin queue pause` and `robin queue resume`."),
    **dict.fromkeys(("rate_limit", "time_limit"), "Change the task, and use `robin restart`."),
    "pool_restart": "Use `robin restart`.",
}


class Commands:
    """Finds what carries out each command: a method here, one of `Inspection`, Celery's handler, or the app's own."""

    def __init__(
        self, app: Celery, robin: Robin, node: Node, member: Member, heartbeats: NodeHeartbeats, terminator: Terminator
    ) -> None:
        self._app = app
        self._store = internals(robin).store()
        self._node = node
        self._member = member
        self._terminator = terminator
        self._state = AttributeDict(app=app, hostname=node.name, consumer=None, tset=set)
        inspection = Inspection(app, robin, node)
        self._own: Mapping[str, Callable[..., object]] = {
            "active": inspection.active,
            "active_queues": inspection.active_queues,
            "query_task": inspection.query_task,
            "reserved": inspection.reserved,
            "revoked": inspection.revoked,
            "scheduled": inspection.scheduled,
            "stats": inspection.stats,
            "revoke": self._revoke,
            "revoke_by_stamped_headers": self._revoke_by_stamps,
            "terminate": lambda signal, task_id: self._revoke(task_id, terminate=True, signal=signal),
            "enable_events": lambda: self._switch_events(True),
            "disable_events": lambda: self._switch_events(False),
            "heartbeat": lambda: heartbeats.send("worker-heartbeat"),
            "shutdown": self._shut_down,
            # Celery's own workers send these to each other. An empty reply is one that they expect.
            **dict.fromkeys(("hello", "election"), lambda **arguments: None),
        }

    def run(self, method: str, arguments: Mapping[str, Any]) -> object:
        """Carry out a command, and return the reply."""
        name = next((name for name, meta in Panel.meta.items() if meta.alias == method), method)
        if (handler := Panel.data.get(name)) is None:
            return nok(f"There is no remote command {quoted(name)}.")
        if handler.__module__ != celery_control.__name__ or name in _AS_IN_CELERY:
            try:
                return handler(self._state, **arguments)
            except SystemExit:  # such as `WorkerShutdown`, with which a command stops Celery's worker
                return self._shut_down()
        if name in self._own:
            return self._own[name](**arguments)
        return nok(f"Robin does not support the command {quoted(name)}. {_INSTEAD.get(name, '')}".strip())

    def _revoke(
        self, task_id: str | Sequence[str], terminate: bool = False, signal: str | int | None = None, **ignored: object
    ) -> object:
        task_ids = set(maybe_list(task_id) or ())
        revoking.revoke(self._store, task_ids)  # the sender has, unless it uses Celery's own transport
        held = [job for job in self._node.held_jobs() if messages.task_id_of(job.payload) in task_ids]
        running = {messages.task_id_of(job.payload) for job in held if job.is_running}
        if waiting := task_ids - running:
            celery_control.revoke(self._state, list(waiting))  # which tells the result backend
        if not terminate:
            return ok(f"tasks {task_ids} flagged as revoked")
        return ok(f"terminate: {', '.join(self._terminate(held, signal)) or 'tasks unknown'}")

    def _revoke_by_stamps(
        self,
        headers: Mapping[str, Any] | Sequence[str],
        terminate: bool = False,
        signal: str | int | None = None,
        **ignored: object,
    ) -> object:
        revoking.record_command(self._store, "revoke_by_stamped_headers", {"headers": headers})
        if not terminate:
            return ok(f"headers {headers} flagged as revoked, but not terminated")
        stamp_ids = set(revoking.stamp_ids_of_command(headers))
        held = [
            job
            for job in self._node.held_jobs()
            if messages.task_id_of(job.payload)
            and revoking.has_revoked_stamp(messages.headers_of(job.payload), stamp_ids)
        ]
        return ok(f"headers {headers} {'revoked' if self._terminate(held, signal) else 'were not terminated'}")

    def _terminate(self, jobs: Sequence[HeldJob], signal: str | int | None) -> list[str]:
        """End the jobs, and return their tasks' ids."""
        task_ids = sorted({str(messages.task_id_of(job.payload)) for job in jobs})
        self._terminator.terminate(jobs, kill=platforms.signals.signum(signal or "TERM") == signals.SIGKILL)
        return task_ids

    def _switch_events(self, on: bool) -> object:
        word = "enabled" if on else "disabled"
        if self._member.sync() == on:  # Flower sends this every five seconds
            return ok(f"task events already {word}")
        self._member.sync(events=on)
        self._node.ask(self._node.members())
        return ok(f"task events {word}")

    def _shut_down(self, **ignored: object) -> object:
        os.kill(self._node.pid, signals.SIGTERM)
        return ok("shutting down")
