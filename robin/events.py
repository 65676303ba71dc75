"""The names of the events that `app.on_event` handlers receive. Each comes with a dict of details."""

JOB_CANCELLED = "job.cancelled"
"""A cancelled job was skipped, or ended early: `job`."""

JOB_CORRUPT = "job.corrupt"
"""An entry that is not a job went to the dead set: `queue`, `reason`."""

JOB_DISCARDED = "job.discarded"
"""A job was dropped, at its own wish or after failing: `job`."""

JOB_DIED = "job.died"
"""A job went to the dead set: `job`."""

JOB_EXPIRED = "job.expired"
"""A job was skipped, because it had not started within its `expires_in`: `job`."""

JOB_RATE_LIMITED = "job.rate_limited"
"""A job was over a limit, and was rescheduled: `job`, `limiter`, `delay`."""

JOB_INTERRUPTED = "job.interrupted"
"""A shutdown ended a job's run, or an iterable job stopped between items. It goes back to its queue: `job`."""

JOB_POISON = "job.poison"
"""A job's process died under it too often, and it went to the dead set: `job`, `process`."""

JOB_RECOVERED = "job.recovered"
"""A dead process's job was put back: `job`, `process`."""

JOB_STUCK = "job.stuck"
"""A job is past its timeout, in a call that can't be interrupted: `job`."""

JOB_UNKNOWN = "job.unknown"
"""A job that this process's code can't run was rescheduled: `job`, `reason`."""

JOBS_ORPHANED = "jobs.orphaned"
"""In-flight jobs that no worker held were put back: `count`."""

BATCH_ABANDONED = "batch.abandoned"
"""A batch's creator died while it was adding jobs, so the batch can't succeed: `bid`."""

CRON_ENQUEUED = "cron.enqueued"
"""This process pushed a cron entry's job for a tick: `entry`, `tick` in epoch seconds, `jid`."""

GIL_CONTENDED = "gil.contended"
"""This process's threads keep waiting for the GIL: `percent`."""

HEARTBEAT_LAPSED = "heartbeat.lapsed"
"""This process's heartbeat had expired, so its running jobs may run elsewhere too: `process`."""

LEADER_ELECTED = "leader.elected"
"""This process became the leader: `process`, `term`."""

LEADER_LOST = "leader.lost"
"""This process is no longer the leader: `process`, `term`."""

PUSH_BUFFERED = "push.buffered"
"""Redis is away, and `reliable_push` is holding jobs for it: `count`."""

PUSH_LOST = "push.lost"
"""Jobs that were buffered were dropped, or may not have reached Redis: `count`, `reason`."""

PUSH_FLUSHED = "push.flushed"
"""Jobs that were buffered have reached Redis: `count`."""

REDIS_DOWN = "redis.down"
"""This process's commands began to fail: `reason`."""

REDIS_SLOW = "redis.slow"
"""Several heartbeats in a row took over 50 ms: `rtt_ms`."""

REDIS_UP = "redis.up"
"""Redis answers again: `seconds` away."""

WORKERS_RESIZED = "workers.resized"
"""A remote command changed a capsule's concurrency: `capsule`, `concurrency`."""
