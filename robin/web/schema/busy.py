"""The JSON for the Busy page."""

from datetime import datetime
from typing import TypedDict

from robin.model.pool_messages import HeldBack
from robin.model.run import Progress
from robin.web.schema.common import Paged
from robin.web.schema.jobs import JobRow


class ProcessRow(TypedDict):
    """A server process. Of its `busy` jobs, `asyncJobs` hold no thread. `queues` are those that its capsules name."""

    identity: str
    hostname: str
    pid: int
    swarm: int | None
    pool: str | None
    service: bool
    tag: str
    state: str
    leader: bool
    silent: bool
    beat: datetime
    busy: int
    asyncJobs: int
    concurrency: int
    capsules: dict[str, int | str]
    rss: int
    gil: float | None
    started: float | None
    queues: list[str]
    allQueues: bool


class PoolRow(TypedDict):
    """A pool of the `swarm` at that HOST:PID. It has so many `children`, and is meant to have `count`."""

    name: str
    swarm: str
    count: int
    children: int
    minimum: int
    maximum: int
    scaledByHand: bool
    isolated: bool
    heldBack: HeldBack | None
    busy: int


class ScaleAnswer(TypedDict):
    """The answer to scaling one pool. If it is not `confirmed`, the swarm may still do it."""

    count: int
    confirmed: bool


class RunningRow(JobRow):
    """A running job. If its process is `silent`, the job may have died with it."""

    process: str
    silent: bool
    cancelRequested: bool
    progress: Progress | None


class BusyData(TypedDict):
    """Every server process and pool, and a page of the running jobs."""

    processes: list[ProcessRow]
    pools: list[PoolRow]
    running: Paged[RunningRow]
