"""Waiting for a condition, and finding free ports."""

import itertools
import os
import random
import socket
import time

PATIENCE = 30.0
_PORTS_FOR_EACH_WORKER = 500
_offsets = itertools.count(random.SystemRandom().randrange(_PORTS_FOR_EACH_WORKER))


def until(condition, within=PATIENCE):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + within
    while True:
        cpu_before = time.thread_time()
        if found := condition():
            return found
        assert time.monotonic() < deadline, f"Still false after {within} s: {condition.__code__}"
        # A costly condition, such as a scan of all processes, would take the CPU from what it is waiting for.
        time.sleep(min(max(0.01, 20 * (time.thread_time() - cpu_before)), 0.05))


def stays(condition, seconds):
    """Check that `condition` holds for a while, which is the only way to show that something does not happen."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition()
        time.sleep(0.01)


def free_port(span=1):
    """The first of `span` free ports, below those that the kernel hands out and apart from other test workers'.

    The port that is 10,000 above the first is free too, since a Cluster's node listens there for the others.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 20
    while True:
        # In turn, because the last ones may not be in use yet.
        offset, *_ = (next(_offsets) % _PORTS_FOR_EACH_WORKER for _ in range(span))
        if offset + span > _PORTS_FOR_EACH_WORKER:
            continue
        first = 12_000 + _PORTS_FOR_EACH_WORKER * worker + offset
        try:
            for port in (*range(first, first + span), first + 10_000):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
        except OSError:
            continue
        return first
