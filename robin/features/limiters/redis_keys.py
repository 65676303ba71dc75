"""The Redis keys of limiters, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class LimiterKey(StrEnum):
    limiters = "limiters"  # the index of limiters' ids, by when they expire
    limiter = "limiter:"  # + a limiter's id: its counts and level
    limiter_uses = "limiter_uses:"  # + a limiter's id
    limiter_waiters = "limiter_line:"  # + a limiter's id
    limiter_turn = "limiter_turn:"  # + a waiter's token: set when slots are reserved for it
    limiter_jobs = "limiter_jobs:"  # + a limiter's id. lua/include/limited_jobs.lua describes this and the next three
    limiter_wakeable = "limiter_wakeable:"  # + a limiter's id
    limiter_shared_line = "limiter_shared_line:"  # + a limiter's id: `limiter_jobs`, for all of a store's partitions
    limiter_called = "limiter_called:"  # + a limiter's id: set if a release has called a job that was not there yet
    limited_gone = "limited_gone"  # '<jid> <limiter's id>' of the jobs that left early, and are still in a shared line
    limited_due = "limited_due:"  # + a queue
    limited_since = "limited_since:"  # + a queue
    limited_queues = "limited_queues"  # the queues that have those two


LUA = LuaFolder("robin.features.limiters", LimiterKey)
