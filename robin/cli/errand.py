"""What a swarm's master has done in Redis: tidying up after a child, or vouching for one."""

import logging
import os
import sys
import time
from dataclasses import asdict, dataclass

import orjson

from robin.errors import StoreError
from robin.logs import log
from robin.store import heartbeat
from robin.store.redis.settings import StoreSettings
from robin.store.store import Store
from robin.supervisor.errands import EXTEND_HEARTBEAT, Errand
from robin.supervisor.protocol import JsonObject

_RETRY_GAP = 0.25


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


def run_errand(errand: Errand) -> None:
    """It goes by the child's ticket alone, since the master may hold other code by now, or none."""
    child, master = ChildIdentity.from_json(errand.child_identity), os.getppid()
    store = Store(child.store_settings)
    link = store.connect()
    give_up = time.monotonic() + child.heartbeat_ttl  # by then the heartbeat has expired, and the leader takes over
    while True:
        try:
            if errand.kind == EXTEND_HEARTBEAT:
                heartbeat.vouch(store, link, child.process_identity, child.heartbeat_ttl)
            elif back := heartbeat.recover(store, link, child.process_identity, errand.kind, errand.overdue_tokens)[0]:
                log(logging.WARNING, f"Put back {back} jobs of the process {child.process_identity}, which is gone.")
            return
        except StoreError:
            if errand.kind == EXTEND_HEARTBEAT or time.monotonic() >= give_up or os.getppid() != master:
                return
        time.sleep(_RETRY_GAP)


if __name__ == "__main__":
    run_errand(Errand.from_json(orjson.loads(sys.stdin.buffer.read())))
