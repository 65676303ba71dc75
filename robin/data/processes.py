"""The server processes, and the jobs that they are running, as their heartbeats describe them."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import orjson

from robin.config import capsules
from robin.config.capsules import DEFAULT
from robin.data.context import DataContext
from robin.data.entries import Entry
from robin.errors import ConfigError
from robin.model.context import Progress
from robin.model.queues import Listed, Selection
from robin.model.result import Status
from robin.model.text import unknown
from robin.store import heartbeat
from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class Process:
    """Each command returns False if the process is gone, and otherwise does not wait for it to obey."""

    identity: str
    hostname: str
    pid: int
    tag: str
    state: str  # "running", "quiet" or "stopping"
    busy: int
    concurrency: int
    capsules: dict[str, int | str]  # each one's concurrency
    rss_kb: int
    beat: datetime
    info: dict[str, Any] = field(repr=False)
    _store: Store = field(repr=False, compare=False)
    _selections: tuple[Selection, ...] = field(repr=False)

    @property
    def swarm(self) -> int | None:
        """Its master's PID."""
        return self.info.get("swarm")

    @property
    def leader(self) -> bool:
        return bool(self.info.get("leader"))

    @property
    def gil_contention(self) -> float | None:
        """A percentage, unless it is not measured."""
        return self.info.get("gil")

    def quiet(self) -> bool:
        """As TSTP does."""
        return heartbeat.command(self._store, self.identity, "TSTP")

    def stop(self) -> bool:
        """As TERM does. A swarm starts no other child in its place until its next rolling restart."""
        return heartbeat.command(self._store, self.identity, "TERM")

    def resize(self, concurrency: int | str, capsule: str = DEFAULT) -> bool:
        """Change a capsule's threads until the process restarts. Shrinking interrupts no job."""
        threads = capsules.concurrency("The concurrency", concurrency)
        if capsule not in self.capsules:
            raise ConfigError(unknown("capsule", capsule, self.capsules))
        return heartbeat.command(self._store, self.identity, f"RESIZE {threads} {capsule}")

    def takes(self, queue: str, priority: int = 0) -> bool:
        """Whether it would fetch such a job."""
        return self.state == "running" and any(each.place(queue, priority) is not None for each in self._selections)


class Work(Entry):
    """A running job."""

    def __init__(self, source: DataContext, process: str, record: dict[str, Any]) -> None:
        raw = record["payload"].encode()
        super().__init__(source, raw, Status.RUNNING, None, record["run_at"])
        self.process = process
        self.capsule: str = record.get("capsule", DEFAULT)
        self.progress = Progress(**record["progress"]) if record.get("progress") else None


def processes(store: Store) -> list[Process]:
    identities = sorted(store.read([("SMEMBERS", store.keys.processes)])[0])
    fields = ("info", "busy", "quiet", "rss", "beat")
    asked = [("HMGET", store.keys.process + identity, *fields) for identity in identities]
    leader, *records = store.read([("HGET", store.keys.leader, "holder"), *asked])
    return [
        _process(store, identity, identity == leader, *record)
        for identity, record in zip(identities, records, strict=True)
        if record[0]
    ]


def running(source: DataContext, identity: str | None = None) -> list[Work]:
    """Every process's jobs, or one's."""
    store = source.store()
    identities = [identity.encode()] if identity else sorted(store.read([("SMEMBERS", store.keys.processes)])[0])
    records = store.read([("HVALS", store.keys.process + each + b":work") for each in identities])
    return [
        Work(source, each.decode(), orjson.loads(record))
        for each, of_process in zip(identities, records, strict=True)
        for record in of_process
    ]


def _process(
    store: Store, identity: bytes, leader: bool, described: bytes, busy: bytes, quiet: bytes, rss: bytes, beat: bytes
) -> Process:
    info = {**orjson.loads(described), "leader": leader}
    own = info.get("capsules", [])
    selections = [Selection.restored(each["selection"]) for each in own]
    return Process(
        identity=identity.decode(),
        hostname=info.get("hostname", ""),
        pid=info.get("pid", 0),
        tag=info.get("tag", ""),
        state=info.get("state", "quiet" if quiet == b"true" else "running"),
        busy=int(busy or 0),
        concurrency=info.get("concurrency", 0),
        capsules={each["name"]: each["concurrency"] for each in own},
        rss_kb=int(rss or 0),
        beat=datetime.fromtimestamp(float(beat or 0), UTC),
        info=info,
        _store=store,
        _selections=tuple(selections or [Selection(tuple(map(Listed, info.get("queues", ()))))]),
    )
