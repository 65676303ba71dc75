"""The names of the core's Redis keys. In a script, `key.schedule` stands for the same name as `keys.schedule`."""

from enum import StrEnum
from typing import NamedTuple


class Keys(NamedTuple):
    """Whole key names, and prefixes. The comment on a prefix starts with "+" and says what is added to it."""

    # These have the names and forms that Sidekiq uses.
    queues: bytes
    queue: bytes  # + a queue's name
    paused: bytes
    schedule: bytes
    retry: bytes
    dead: bytes
    processes: bytes
    process: bytes  # + a process's identity
    processed: bytes
    failed: bytes

    # These are Robin's own.
    internal_prefix: bytes  # + the value of a feature's key enum, such as `BatchKey`
    format: bytes  # the version of the stored data's format
    partitions: bytes  # how many partitions the store has, if it has several
    registrations: bytes  # the processes that may have jobs in flight
    continuity: bytes  # since when heartbeats have come without a break
    inflight: bytes  # + a process's identity: the jobs that it has fetched and not finished
    lanes: bytes  # the index of lanes, other than those of priority 0
    lane: bytes  # + a lane's name
    filtered: bytes  # + a lane's key: the jobs that `remove_matching` has read and kept so far
    filter_lock: bytes  # + a lane's key: held while `remove_matching` works on it
    jid_index: bytes  # + a jid: the job's queue
    dead_sets: bytes  # each dead set's limits
    named_dead: bytes  # + a dead set's name
    cancelled_jids: bytes
    cancelled_at: bytes  # the stamp of the last cancellation
    screened: bytes  # set if fetches must use `fetch_screened.lua`, so that a feature can check each job
    recoveries: bytes  # how often each job has been recovered from a dead process
    alone: bytes  # + a process's identity: set while it holds nothing but one suspect
    waiter: bytes  # + a lane's name: the process that is becoming empty, to run that lane's next suspect alone
    recovered: bytes  # notices of recovered jobs, for the leader to report
    metrics: bytes  # + a period
    deploys: bytes
    departures: bytes  # how many jobs have left each queue since the last sample
    queue_samples: bytes
    leader: bytes
    durability: bytes  # written by a durable push that has nothing else to write
    placeholder: bytes  # never exists: for commands that must name a key

    @classmethod
    def under(cls, prefix: str, internal_prefix: str | None) -> "Keys":
        """The keys for the settings `key_prefix` and `internal_key_prefix`."""
        shared = prefix.encode()
        internal = shared if internal_prefix is None else internal_prefix.encode()
        return cls(
            queues=shared + b"queues",
            queue=shared + b"queue:",
            paused=shared + b"paused",
            schedule=shared + b"schedule",
            retry=shared + b"retry",
            dead=shared + b"dead",
            processes=shared + b"processes",
            process=shared,
            processed=shared + b"stat:processed",
            failed=shared + b"stat:failed",
            internal_prefix=internal,
            format=internal + b"format",
            partitions=internal + b"partitions",
            registrations=internal + b"holders",
            continuity=internal + b"continuity",
            inflight=internal + b"inflight:",
            lanes=internal + b"lanes",
            lane=internal + b"lane:",
            filtered=internal + b"sifted:",
            filter_lock=internal + b"sifter:",
            jid_index=internal + b"jid:",
            dead_sets=internal + b"dead_sets",
            named_dead=internal + b"dead:",
            cancelled_jids=internal + b"cancelled",
            cancelled_at=internal + b"cancelled_at",
            screened=internal + b"screened",
            recoveries=internal + b"recoveries",
            alone=internal + b"alone:",
            waiter=internal + b"waiter:",
            recovered=internal + b"recovered",
            metrics=internal + b"metrics:",
            deploys=internal + b"deploys",
            departures=internal + b"departures",
            queue_samples=internal + b"queue_samples",
            leader=internal + b"leader",
            durability=internal + b"durability",
            placeholder=internal + b"nothing",
        )

    def of(self, key: StrEnum) -> bytes:
        """The name, or the prefix, of a feature's key."""
        return self.internal_prefix + key.encode()
