"""Fast, reliable background jobs for Python on Redis."""

from robin import backoff, events
from robin.app import Robin
from robin.config import Config
from robin.context import Progress, RunningJob, current_job, current_job_or_none
from robin.data.entries import Entry
from robin.data.processes import Process
from robin.data.queues import Queue
from robin.data.sets import JobSet
from robin.data.stats import Stats
from robin.endings import Status
from robin.errors import (
    ArgumentError,
    ConfigError,
    CorruptJob,
    DefinitionError,
    Discard,
    JobCancelled,
    JobFailed,
    Kill,
    NotInJob,
    PoisonJob,
    PoolTimeout,
    RedisRefused,
    RedisUnavailable,
    ReplyLost,
    ResultError,
    ResultTimeout,
    Retry,
    RobinError,
    Shutdown,
    StoreError,
    Timeout,
    UnknownJob,
)
from robin.features.resources import Resource
from robin.jobs.call import Call
from robin.jobs.handle import BulkResult, Handle
from robin.jobs.job import AsyncJob, Job
from robin.jobs.registry import Jobs
from robin.version import VERSION

__version__ = VERSION

__all__ = [
    "ArgumentError",
    "AsyncJob",
    "BulkResult",
    "Call",
    "Config",
    "ConfigError",
    "CorruptJob",
    "DefinitionError",
    "Discard",
    "Entry",
    "Handle",
    "Job",
    "JobCancelled",
    "JobFailed",
    "JobSet",
    "Jobs",
    "Kill",
    "NotInJob",
    "PoisonJob",
    "PoolTimeout",
    "Process",
    "Progress",
    "Queue",
    "RedisRefused",
    "RedisUnavailable",
    "ReplyLost",
    "Resource",
    "ResultError",
    "ResultTimeout",
    "Retry",
    "Robin",
    "RobinError",
    "RunningJob",
    "Shutdown",
    "Stats",
    "Status",
    "StoreError",
    "Timeout",
    "UnknownJob",
    "backoff",
    "current_job",
    "current_job_or_none",
    "events",
]
