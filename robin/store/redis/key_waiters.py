"""Waiting for keys to be set. One thread and one connection serve all of a process's waiters, and nothing polls."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress

from robin.errors import StoreError
from robin.store.redis.key_watcher import KeyWatcher
from robin.store.redis.topology import Topology

_REVIEW_AFTER = 5.0  # of silence, in case the connection has died; with no waiter, the thread then ends
_AFTER_FAILURE = 0.25


class KeyWaiters:
    """For one process. Waiters outlast an outage."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._lock = threading.Lock()
        self._futures: dict[bytes, list[Future[bytes]]] = {}
        self._new: set[bytes] = set()
        self._watch: KeyWatcher | None = None

    @contextmanager
    def expect(self, key: bytes) -> Iterator[Future[bytes]]:
        """A future for the key's value."""
        future = Future[bytes]()
        with self._lock:
            if self._watch is None:
                watch = KeyWatcher(self._topology)
                threading.Thread(target=self._serve, args=[watch], name="robin-waiters", daemon=True).start()
                self._watch = watch
            self._futures.setdefault(key, []).append(future)
            self._new.add(key)
            self._watch.wake()
        try:
            yield future
        finally:
            with self._lock:
                self._futures[key].remove(future)
                if not self._futures[key]:
                    del self._futures[key]

    def _serve(self, watch: KeyWatcher) -> None:
        changed: set[bytes] | None = None
        while (keys := self._due(changed)) is not None:
            try:
                self._read(watch, keys)
                started = time.monotonic()
                changed = watch.changes(_REVIEW_AFTER)
                if time.monotonic() - started >= _REVIEW_AFTER:
                    changed = None
            except StoreError:
                changed = None
                time.sleep(_AFTER_FAILURE)
        watch.dispose()

    def _due(self, changed: set[bytes] | None) -> list[bytes] | None:
        """The keys to read, or None if it is time to end."""
        with self._lock:
            new, self._new = self._new, set()
            if changed is not None:
                return [key for key in changed | new if key in self._futures]
            if not self._futures:
                self._watch = None
            return list(self._futures) or None

    def _read(self, watch: KeyWatcher, keys: list[bytes]) -> None:
        for key, record in zip(keys, watch.observe([("GET", key) for key in keys]), strict=True):
            with self._lock:
                futures = [] if record is None else list(self._futures.get(key, ()))
            for future in futures:
                with suppress(InvalidStateError):  # its waiter has given up, or has been told already
                    future.set_result(record)
