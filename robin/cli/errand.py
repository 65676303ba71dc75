"""What a swarm's master has done in Redis: tidying up after a child, or vouching for one."""

import logging
import os
import sys
import time

import orjson

from robin.errors import StoreError
from robin.logs import log
from robin.store import heartbeat
from robin.store.redis.settings import StoreSettings
from robin.store.store import Store
from robin.supervisor.errands import Errand

_RETRY_GAP = 0.25


def run_errand(errand: Errand) -> None:
    """It goes by the child's ticket alone, since the master may hold other code by now, or none."""
    ticket, master = errand["ticket"], os.getppid()
    store = Store(StoreSettings.of(ticket["store"]))
    link = store.connect()
    give_up = time.monotonic() + ticket["ttl"]  # by then the heartbeat has expired, and the leader takes over
    while True:
        try:
            if errand["kind"] == "vouch":
                heartbeat.vouch(store, link, ticket["identity"], ticket["ttl"])
            elif back := heartbeat.recover(store, link, ticket["identity"], errand["kind"], errand["overdue"])[0]:
                log(logging.WARNING, f"Put back {back} jobs of the process {ticket['identity']}, which is gone.")
            return
        except StoreError:
            if errand["kind"] == "vouch" or time.monotonic() >= give_up or os.getppid() != master:
                return
        time.sleep(_RETRY_GAP)


if __name__ == "__main__":
    run_errand(orjson.loads(sys.stdin.buffer.read()))
