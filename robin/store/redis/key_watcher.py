"""Hints: a connection on which Redis says that a key has changed, whoever changed it."""

import select
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import hiredis

from robin.store.redis.connection import Command, Connection, closing_with
from robin.store.redis.topology import Topology
from robin.system.fork_safety import private

_GROUP = 32
_FASTEST_POLL = 0.005
_SLOWEST_POLL = 0.1
_HANDSHAKE = b"".join(map(hiredis.pack_command, [("HELLO", "3"), ("CLIENT", "TRACKING", "ON")]))  # type: ignore[arg-type]


class KeyWatcher(Connection):
    """A link with client tracking on. Where the server refuses that, it polls with a short backoff.

    Each `look` at a key earns one hint. Only `wake` may be called from another thread.
    """

    def __init__(self, topology: Topology) -> None:
        super().__init__(topology)
        self._changed: set[bytes] = set()
        self._unsure = False
        self._tracking = False
        self._poll_gap = _FASTEST_POLL
        self._next_poll = 0.0
        self._bell, self._ringer = map(private, socket.socketpair())
        self._closers = [closing_with(self, each) for each in (self._bell, self._ringer)]
        self._bell.setblocking(False)
        self._ringer.setblocking(False)

    def look(self, keys: Sequence[bytes]) -> list[bool]:
        """Which of `keys` exist. The next change to each will show in `changes`."""
        if len(keys) <= _GROUP:
            return list(map(bool, self.observe([("EXISTS", key) for key in keys])))
        # Of many keys, few exist as a rule, so most groups need no second look.
        groups = [keys[start : start + _GROUP] for start in range(0, len(keys), _GROUP)]
        counts = self.observe([("EXISTS", *group) for group in groups])
        unsure = [key for group, count in zip(groups, counts, strict=True) if count for key in group]
        found = dict(zip(unsure, self.observe([("EXISTS", key) for key in unsure]), strict=True)) if unsure else {}
        return [bool(found.get(key)) for key in keys]

    def observe(self, commands: Sequence[Command]) -> list[Any]:
        """Run commands that read. The next change to each of their keys will show in `changes`."""
        replies = [self.checked(reply) for reply in self.pipeline(commands)]
        self._next_poll = time.monotonic() + self._poll_gap
        return replies

    def changes(self, timeout: float) -> set[bytes] | None:
        """Wait up to `timeout` for keys to change, or for `wake`. None means that any may have."""
        if self._socket is None:
            return None
        if not self._tracking:
            return self._poll(timeout)
        if not (self._changed or self._unsure):
            self._listen(timeout)
        changed, self._changed = self._changed, set()
        unsure, self._unsure = self._unsure, False
        return None if unsure or self._socket is None else changed

    def busy(self) -> None:
        """Say that there was work, so that polling should be quick for a while."""
        self._poll_gap = _FASTEST_POLL

    def wake(self) -> None:
        with suppress(OSError):
            self._ringer.send(b"!")

    def dispose(self) -> None:
        """Close for good."""
        self.close()
        for close in self._closers:
            close()

    def _open(self) -> socket.socket:
        reopened = self._pid != 0
        sock = super()._open()
        self._tracking = all(type(reply) is not hiredis.ReplyError for reply in self.send(_HANDSHAKE, 2))
        self._unsure = reopened  # what the old connection tracked is forgotten
        return sock

    def _gone(self) -> bool:
        while self._socket is not None and self._poller.poll(0):
            self._hear(self._socket)
        return self._socket is None

    def _read(self, sock: socket.socket, replies: list[Any]) -> None:
        heard: list[Any] = []
        super()._read(sock, heard)
        for reply in heard:
            if not isinstance(reply, hiredis.PushNotification):
                replies.append(reply)
            elif reply[0] == b"invalidate" and reply[1] is not None:
                self._changed.update(reply[1])
            else:
                self._unsure = True  # the database was flushed

    def _hear(self, sock: socket.socket) -> None:
        try:
            self._read(sock, [])
        except (OSError, hiredis.ProtocolError):
            self.close()

    def _listen(self, timeout: float) -> None:
        poller = select.poll()
        poller.register(self._bell, select.POLLIN)
        if self._socket is not None:
            poller.register(self._socket, select.POLLIN)
        for descriptor, _ in poller.poll(min(max(timeout, 0), 3600) * 1000):
            if descriptor == self._bell.fileno():
                self._bell.recv(4096)
            elif self._socket is not None:
                self._hear(self._socket)

    def _poll(self, timeout: float) -> set[bytes] | None:
        self._listen(min(timeout, self._next_poll - time.monotonic()))
        if time.monotonic() < self._next_poll:
            return set()
        self._poll_gap = min(self._poll_gap * 1.5, _SLOWEST_POLL)
        return None
