"""The connections that an app's threads share."""

import os
import threading
import time
from collections import deque
from contextlib import suppress

from robin.errors import PoolTimeout
from robin.store.redis.connection import Connection
from robin.store.redis.topology import Topology


class Pool:
    """Lends links. With no `size`, it grows to the number of threads that need one at the same moment."""

    def __init__(self, topology: Topology, size: int | None, timeout: float, idle_timeout: float | None) -> None:
        self._topology = topology
        self._size = size
        self._timeout = timeout
        self._idle_timeout = idle_timeout
        self._idle: deque[Connection] = deque()  # from the longest idle
        self._places: dict[int, threading.Semaphore] = {}  # by process: a fork leaves the borrowers behind

    def take(self) -> Connection:
        if self._size and not self._room(self._size).acquire(timeout=self._timeout):
            raise PoolTimeout(
                f"All {self._size} Redis connections stayed in use for {self._timeout:g} s. Raise pool_size."
            )
        if self._idle_timeout:
            self._drop_idle(time.monotonic() - self._idle_timeout)
        try:
            return self._idle.pop()
        except IndexError:
            return Connection(self._topology)

    def give(self, connection: Connection) -> None:
        if self._idle_timeout:
            connection.idle_since = time.monotonic()
        self._idle.append(connection)
        if self._size:
            self._room(self._size).release()

    def close(self) -> None:
        """Close the idle connections. Each opens again when it is next used."""
        for connection in list(self._idle):
            connection.close()

    def _drop_idle(self, before: float) -> None:
        with suppress(IndexError):
            while self._idle[0].idle_since < before:
                self._idle.popleft().close()

    def _room(self, size: int) -> threading.Semaphore:
        pid = os.getpid()
        return self._places.get(pid) or self._places.setdefault(pid, threading.Semaphore(size))
