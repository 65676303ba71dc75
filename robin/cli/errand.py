"""Does a Redis task for a swarm's master: extends a child's heartbeat, or puts back the jobs of one that exited.

This module must keep its path. A running master starts it by name, even after Robin has been upgraded on disk.
"""

import logging
import os
import sys
import time
from dataclasses import asdict, dataclass

import orjson

from robin.app.features import LUA_FOLDERS
from robin.errors import StoreError
from robin.logs import log
from robin.store import heartbeat
from robin.store.redis.settings import StoreSettings
from robin.store.store import Store
from robin.supervisor.protocol import JsonObject
from robin.supervisor.redis_tasks import EXTEND_HEARTBEAT, RedisTask

_RETRY_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class ChildIdentity:
    """What a task needs to act for a child. Another release may read it, so its JSON names keep their spelling."""

    process_identity: str  # the name under which the child is registered in Redis
    heartbeat_ttl: float
    store_settings: StoreSettings

    def to_json(self) -> JsonObject:
        return {"identity": self.process_identity, "ttl": self.heartbeat_ttl, "store": asdict(self.store_settings)}

    @classmethod
    def from_json(cls, sent: JsonObject) -> "ChildIdentity":
        return cls(sent["identity"], sent["ttl"], StoreSettings.of(sent["store"]))


def run_redis_task(task: RedisTask) -> None:
    """Run one task. A recovery is retried while Redis is unreachable, and a heartbeat is not.

    It uses only what the child sent, and not the app. By now the master may have imported a different app, or none.
    """
    child, master_pid = ChildIdentity.from_json(task.child_identity), os.getppid()
    store = Store(child.store_settings, LUA_FOLDERS)
    link = store.connect()
    give_up_at = time.monotonic() + child.heartbeat_ttl  # by then the heartbeat has expired, and the leader takes over
    while True:
        try:
            if task.kind == EXTEND_HEARTBEAT:
                heartbeat.extend_heartbeat(store, link, child.process_identity, child.heartbeat_ttl)
                return
            # Masters of every release send "bloated" for a child that was over its memory limit.
            reason: heartbeat.RecoveryReason = "over_memory_limit" if task.kind == "bloated" else task.kind
            if requeued := heartbeat.recover(store, link, child.process_identity, reason, task.overdue_tokens).requeued:
                log(
                    logging.WARNING, f"Put back {requeued} jobs of the process {child.process_identity}, which is gone."
                )
            return
        except StoreError:
            if task.kind == EXTEND_HEARTBEAT or time.monotonic() >= give_up_at or os.getppid() != master_pid:
                return
        time.sleep(_RETRY_SECONDS)


if __name__ == "__main__":
    run_redis_task(RedisTask.from_json(orjson.loads(sys.stdin.buffer.read())))
