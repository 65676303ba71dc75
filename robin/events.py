"""The names of the events that `app.on_event` handlers receive.

A handler is called with the event's name and a dict of data. Each name below lists the keys of that dict. The key `job`
holds the job's payload, and `process` holds a process's identity.

Example:
    >>> @app.on_event
    ... def alert(name: str, data: dict) -> None:
    ...     if name == robin.events.JOB_DIED:
    ...         print("Dead job:", data["job"]["jid"])
"""

JOB_CANCELLED = "job.cancelled"
"""A cancelled job was skipped, or ended early. Data: `job`."""

JOB_CORRUPT = "job.corrupt"
"""An entry that is not a valid job was moved to the dead set. Data: `queue`, `reason`."""

JOB_DISCARDED = "job.discarded"
"""A job was dropped, because it raised `Discard` or after a failure. Data: `job`."""

JOB_DIED = "job.died"
"""A job went to the dead set. Data: `job`."""

JOB_EXPIRED = "job.expired"
"""A job was skipped, because it had not started within its `expires_in`. Data: `job`."""

JOB_RATE_LIMITED = "job.rate_limited"
"""A job was over a limit, and was rescheduled. Data: `job`, `limiter`, `delay`."""

JOB_INTERRUPTED = "job.interrupted"
"""A job went back to its queue, interrupted by a shutdown or between the items of an iterable job. Data: `job`."""

JOB_POISON = "job.poison"
"""A job went to the dead set, because the process running it died too many times. Data: `job`, `process`."""

JOB_RECOVERED = "job.recovered"
"""A job was put back on its queue after its process died. Data: `job`, `process`."""

JOB_STUCK = "job.stuck"
"""A job is past its timeout, but is in a call that can't be interrupted. Data: `job`."""

JOB_UNKNOWN = "job.unknown"
"""A job was rescheduled, because this process's code can't run it. Data: `job`, `reason`."""

JOBS_ORPHANED = "jobs.orphaned"
"""Jobs that had been fetched, but that no worker held, were put back on their queues. Data: `count`."""

BATCH_ABANDONED = "batch.abandoned"
"""The process that was adding jobs to a batch died, so the batch can't succeed. Data: `bid`."""

CRON_ENQUEUED = "cron.enqueued"
"""This process pushed a cron entry's job. Data: `entry`, `tick` (when it was due, in epoch seconds), `jid`."""

GIL_CONTENDED = "gil.contended"
"""This process's threads spend much of their time waiting for the GIL. Data: `percent`."""

HEARTBEAT_LAPSED = "heartbeat.lapsed"
"""This process's heartbeat had expired, so other processes may also be running its jobs. Data: `process`."""

LEADER_ELECTED = "leader.elected"
"""This process became the leader. Data: `process`, `term`."""

LEADER_LOST = "leader.lost"
"""This process is no longer the leader. Data: `process`, `term`."""

PUSH_BUFFERED = "push.buffered"
"""Redis is unavailable, and `reliable_push` is keeping jobs in memory until it is back. Data: `count`."""

PUSH_LOST = "push.lost"
"""Buffered jobs were dropped, or may not have reached Redis. Data: `count`, `reason`."""

PUSH_FLUSHED = "push.flushed"
"""Buffered jobs have reached Redis. Data: `count`."""

REDIS_DOWN = "redis.down"
"""This process's Redis commands have started to fail. Data: `reason`."""

REDIS_SLOW = "redis.slow"
"""Several heartbeats in a row took over 50 ms. Data: `rtt_ms`, the round-trip time."""

REDIS_UP = "redis.up"
"""Redis is answering again. Data: `seconds`, the length of the outage."""

WORKERS_RESIZED = "workers.resized"
"""A remote command changed a capsule's concurrency. Data: `capsule`, `concurrency`."""
