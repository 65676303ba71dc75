"""The replies to `celery inspect`, in the forms that Celery's own worker gives them."""

import time
from collections.abc import Sequence
from itertools import islice
from typing import Any

import psutil
from celery import Celery
from celery.utils.functional import maybe_list

from robin.app import Robin, internals
from robin.data import heartbeats
from robin.integrations.kombu import messages, revoking
from robin.integrations.kombu.control.node import HeldJob, Node
from robin.model.payload import Payload, decode
from robin.model.queues import Selection

MAX_SCHEDULED = 1000
"""`scheduled` looks at this many jobs, which are the next to be due."""


class Inspection:
    """Each public method is the command of that name."""

    def __init__(self, app: Celery, robin: Robin, node: Node) -> None:
        self._app = app
        self._robin = robin
        self._node = node

    def active(self, safe: bool = False) -> list[dict[str, Any]]:
        return [self._describe_held(job, safe) for job in self._held_tasks() if job.is_running]

    def reserved(self, safe: bool = False) -> list[dict[str, Any]]:
        return [self._describe_held(job, safe) for job in self._held_tasks() if not job.is_running]

    def query_task(self, ids: str | Sequence[str]) -> dict[str, tuple[str, dict[str, Any]]]:
        wanted = set(maybe_list(ids) or ())
        return {
            task["id"]: ("active" if job.is_running else "reserved", task)
            for job in self._held_tasks()
            if (task := self._describe_held(job, safe=False))["id"] in wanted
        }

    def scheduled(self, safe: bool = False) -> list[dict[str, Any]]:
        """No process holds a task until its ETA, so these are the ones that wait in Redis for the node's queues."""
        selections = self._selections()
        return [
            {"eta": entry.at and entry.at.isoformat(), "priority": 6, "request": self._describe(payload, safe)}
            for entry in islice(self._robin.scheduled, MAX_SCHEDULED)
            if messages.task_id_of(payload := decode(entry.raw)) and _works(selections, entry.queue)
        ]

    def revoked(self) -> list[str]:
        return revoking.revoked_ids(internals(self._robin).store())

    def active_queues(self) -> list[dict[str, Any]]:
        selections, declared = self._selections(), self._app.amqp.queues
        return [
            (declared.get(name) or declared.new_missing(name)).as_dict(recurse=True)
            for name in sorted({*declared, *self._robin.queues, *(name for each in selections for name in each.names)})
            if _works(selections, name)
        ]

    def stats(self) -> dict[str, Any]:
        members = self._node.members()
        self._node.ask(members)
        workers = [each for each in members if not each.is_service_child]
        concurrency = sum(each.concurrency for each in workers if each.state == "running")
        with self._app.connection_for_read() as connection:
            broker = self._broker_info(connection)
        return {
            "total": self._node.started_tasks(),
            "pid": self._node.pid,
            "clock": str(self._app.clock),
            "uptime": round(time.time() - psutil.Process(self._node.pid).create_time()),
            "pool": {
                "implementation": "robin",
                "max-concurrency": concurrency,
                "processes": [each.pid for each in workers],
            },
            "broker": broker,
            "prefetch_count": concurrency,
            "rusage": {"maxrss": sum(each.rss_kb for each in members)},
        }

    def _broker_info(self, connection: Any) -> dict[str, Any]:
        """Only the fields that can't hold a secret. With this transport, kombu's `hostname` is the whole URL."""
        broker = connection.transport.broker
        return {
            "transport": connection.transport.driver_type,
            "hostname": broker.host,
            "port": broker.port,
            "virtual_host": str(broker.database),
            "ssl": broker.tls is not None,
        }

    def _held_tasks(self) -> list[HeldJob]:
        return [job for job in self._node.held_jobs() if job.payload.get("class") in self._app.tasks]

    def _selections(self) -> list[Selection]:
        """The queues of every capsule, and those for which the swarm would start a child."""
        descriptions = [member.info for member in self._node.members()]
        return [
            *(capsule.selection for info in descriptions for capsule in heartbeats.read_capsules(info)),
            *(selection for info in descriptions for selection in heartbeats.read_standby(info)),
        ]

    def _describe_held(self, job: HeldJob, safe: bool) -> dict[str, Any]:
        pid = job.process.pid if job.is_running else None
        return {**self._describe(job.payload, safe), "time_start": job.started_at, "worker_pid": pid}

    def _describe(self, payload: Payload, safe: bool) -> dict[str, Any]:
        headers = messages.headers_of(payload)
        properties = messages.properties_of(payload, headers["id"], payload.get("queue", ""))
        return {
            "id": headers["id"],
            "name": headers["shadow"] or headers["task"],
            "type": headers["task"],
            "args": headers["argsrepr"] if safe else payload["args"],
            "kwargs": headers["kwargsrepr"] if safe else payload.get("kwargs", {}),
            "hostname": self._node.name,
            "time_start": None,
            "acknowledged": False,
            "delivery_info": {**properties["delivery_info"], "priority": properties["priority"]},
            "worker_pid": None,
        }


def _works(selections: Sequence[Selection], queue: str) -> bool:
    return any(each.match_index(queue, min(max(0, each.lowest), each.highest)) is not None for each in selections)
