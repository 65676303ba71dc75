"""Fast, reliable background jobs for Python on Redis."""

from robin import backoff, events, iterate
from robin.app import Robin
from robin.config import Config
from robin.context import Progress, RunningJob, current_job, current_job_or_none
from robin.data.cron import CronEntry
from robin.data.entries import Entry
from robin.data.metrics import Deploy, Period, Series
from robin.data.processes import Process
from robin.data.profiles import Profile
from robin.data.queues import Queue
from robin.data.sets import JobSet
from robin.data.stats import Day, Stats
from robin.endings import Status
from robin.errors import (
    ArgumentError,
    BatchError,
    BatchNotFound,
    ConfigError,
    CorruptJob,
    DecryptionError,
    DefinitionError,
    Discard,
    JobCancelled,
    JobFailed,
    KeysMoved,
    Kill,
    MissingExtra,
    MissingKey,
    NotInBatch,
    NotInJob,
    OverLimit,
    PoisonJob,
    PoolTimeout,
    PushDropped,
    PushLost,
    RedisFull,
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
    UnreadableFile,
    Unsupported,
)
from robin.features.batches.batch import Batch, current_batch
from robin.features.batches.status import BatchFailure, BatchStatus
from robin.features.collection import Jobs
from robin.features.limiters.claims import Claim
from robin.features.limiters.limiter import Limiter
from robin.features.resources import Resource
from robin.jobs.call import Call
from robin.jobs.handle import BulkResult, Handle
from robin.jobs.iterable import IterableJob
from robin.jobs.job import AsyncJob, Job
from robin.store.cron import CronRun
from robin.store.limits import LimiterUsage
from robin.store.shard import Shard
from robin.telemetry.records import JobMetrics, QueueMetrics
from robin.version import VERSION

__version__ = VERSION

__all__ = [
    "ArgumentError",
    "AsyncJob",
    "Batch",
    "BatchError",
    "BatchFailure",
    "BatchNotFound",
    "BatchStatus",
    "BulkResult",
    "Call",
    "Claim",
    "Config",
    "ConfigError",
    "CorruptJob",
    "CronEntry",
    "CronRun",
    "Day",
    "DecryptionError",
    "DefinitionError",
    "Deploy",
    "Discard",
    "Entry",
    "Handle",
    "IterableJob",
    "Job",
    "JobCancelled",
    "JobFailed",
    "JobMetrics",
    "JobSet",
    "Jobs",
    "KeysMoved",
    "Kill",
    "Limiter",
    "LimiterUsage",
    "MissingExtra",
    "MissingKey",
    "NotInBatch",
    "NotInJob",
    "OverLimit",
    "Period",
    "PoisonJob",
    "PoolTimeout",
    "Process",
    "Profile",
    "Progress",
    "PushDropped",
    "PushLost",
    "Queue",
    "QueueMetrics",
    "RedisFull",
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
    "Series",
    "Shard",
    "Shutdown",
    "Stats",
    "Status",
    "StoreError",
    "Timeout",
    "UnknownJob",
    "UnreadableFile",
    "Unsupported",
    "backoff",
    "current_batch",
    "current_job",
    "current_job_or_none",
    "events",
    "iterate",
]
