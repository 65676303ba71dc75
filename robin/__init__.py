"""Fast, reliable background jobs for Python on Redis."""

from robin import backoff, events
from robin.app import Robin
from robin.config import Config
from robin.context import RunningJob, current_job, current_job_or_none
from robin.data.stats import Stats
from robin.errors import (
    ArgumentError,
    ConfigError,
    CorruptJob,
    DefinitionError,
    Discard,
    Kill,
    NotInJob,
    PoisonJob,
    PoolTimeout,
    RedisRefused,
    RedisUnavailable,
    ReplyLost,
    Retry,
    RobinError,
    Shutdown,
    StoreError,
    Timeout,
    UnknownJob,
)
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
    "Handle",
    "Job",
    "Jobs",
    "Kill",
    "NotInJob",
    "PoisonJob",
    "PoolTimeout",
    "RedisRefused",
    "RedisUnavailable",
    "ReplyLost",
    "Retry",
    "Robin",
    "RobinError",
    "RunningJob",
    "Shutdown",
    "Stats",
    "StoreError",
    "Timeout",
    "UnknownJob",
    "backoff",
    "current_job",
    "current_job_or_none",
    "events",
]
