"""A connection to Redis, and a pool of them.

Nothing here sends a command twice. Only a caller can know that repeating one is harmless.
"""

import os
import socket
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import hiredis

from robin.errors import KeysMoved, PoolTimeout, RedisUnavailable, ReplyLost
from robin.model.text import printable
from robin.store.redis import credentials
from robin.store.redis.connector import Command, Node, pack_command
from robin.store.redis.replies import LoginRefused
from robin.store.redis.topology import Topology
from robin.system import interrupts, platforms
from robin.system.fork_safety import PerProcess, opening, private
from robin.system.green import patches

__all__ = [
    "Command",
    "Connection",
    "ConnectionPool",
    "PackedPart",
    "closing_with",
    "lost_reply",
    "pack_command",
    "pack_in_parts",
]

_LONG_PART = 16  # hiredis is quicker with fewer arguments than this


def pack_in_parts(parts: Sequence[Sequence[str | bytes | int | float]]) -> bytes:
    """Pack the command whose words are those of all the `parts`. This gives the same bytes as `pack_command`.

    hiredis formats each argument's length by itself, which is 5% of a small job's cost. A part whose arguments have
    one length, as ids do, is packed here in a quarter of that time.
    """
    return b"".join([b"*%d" % sum(map(len, parts)), *map(_pack_part, parts), b"\r\n"])


class PackedPart(list[Any]):
    """A part for `pack_in_parts` that is packed when it is made, and must not be changed."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        super().__init__(arguments)
        self.packed = _pack_part(arguments)


def _pack_part(part: Sequence[Any]) -> bytes | memoryview:
    """The packed arguments, with a line break before each and none after the last."""
    if not part:
        return b""
    if type(part) is PackedPart:
        return part.packed
    types = set(map(type, part)) if len(part) >= _LONG_PART else None
    if types == {str} or types == {bytes}:
        strings = list(map(str.encode, part)) if str in types else part
        if len(lengths := set(map(len, strings))) == 1:
            return (b"\r\n$%d\r\n" % lengths.pop()).join([b"", *strings])
    packed = pack_command(tuple(part))
    return memoryview(packed)[packed.index(b"\r\n") : -2]


def closing_with(owner: object, sock: socket.socket) -> Callable[[], object]:
    """Return a function that closes the socket. It is also called when `owner` is garbage-collected.

    `__del__` would not do: in a reference cycle, the socket may be finalized before its owner.
    """
    closer = weakref.finalize(owner, sock.close)
    closer.atexit = False  # an app's own exit handlers may still push
    return closer


def lost_reply(topology: Topology, error: Exception) -> ReplyLost:
    """The error for a connection that has failed after a command may have reached Redis."""
    timed_out = isinstance(error, TimeoutError | BlockingIOError)
    reason = "it did not answer in time" if timed_out else printable(str(error))
    return ReplyLost(
        f"Lost the connection to {topology.server_description} ({reason}), "
        "so the last command may or may not have taken effect."
    )


class Connection:
    """Connects on first use, and again after a failure or a fork. For one thread at a time."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self._socket: socket.socket | None = None
        self._close_socket: Callable[[], object] = lambda: None
        self._pid = 0
        self._check_login_at = 0.0  # stays 0 if the password is fixed
        self.node: Node | None = None  # the server that it was last opened to
        self.idle_since = 0.0
        self.times_opened = 0
        private(self)

    @property
    def is_open(self) -> bool:
        return self._socket is not None

    @property
    def is_live(self) -> bool:
        """Whether this process has opened it, and Redis has not closed it."""
        return self._socket is not None and self._pid == os.getpid() and not self._closed_by_server()

    def call(self, *command: str | bytes | int | float) -> Any:
        """Run one command, and return its reply."""
        return self.checked(self.send(pack_command(command), 1)[0])

    def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        """Make one round trip. Error replies are returned in place: pass each reply through `checked`."""
        return self.send(b"".join(map(pack_command, commands)), len(commands))

    def checked(self, reply: Any) -> Any:
        """Return the reply, or raise the matching `RobinError` if it is an error."""
        if type(reply) is not hiredis.ReplyError:
            return reply
        error = self.topology.error_for_reply(str(reply))
        if isinstance(error, KeysMoved) and self.topology.is_for_one_node:
            raise error  # the node's other slots are still there
        if isinstance(error, RedisUnavailable | LoginRefused):
            self.close()  # only a new connection finds the new primary after a failover, or logs in again
        raise error

    def send(self, packed: bytes, count: int) -> list[Any]:
        """Send packed commands, and read `count` replies. With a count of 0, `receive` must be the next call."""
        sock = self._socket
        if sock is None or self._pid != os.getpid() or self._closed_by_server():
            sock = self._open()
        elif self._check_login_at and time.monotonic() >= self._check_login_at:
            sock = self._renew_login()
        try:
            if sock.gettimeout() is None:
                sock.sendall(packed)
            else:  # TLS and green-thread sockets have a single timeout, for both reading and writing
                patches.move_to_this_thread(sock)
                sock.settimeout(self.topology.settings.write_timeout)
                sock.sendall(packed)
                sock.settimeout(self.topology.settings.read_timeout)
            replies: list[Any] = []
            while len(replies) < count:
                self._read(sock, replies)
        except (OSError, hiredis.ProtocolError) as error:
            self.close()
            raise lost_reply(self.topology, error) from None
        except BaseException:
            self.close()  # interrupted half-way: the next command would be given this one's reply
            raise
        return replies

    def receive(self, count: int) -> list[Any]:
        """Read the replies to the commands that `send` left unanswered. Another thread may have sent them."""
        replies: list[Any] = []
        try:
            if (sock := self._socket) is None:
                raise ConnectionAbortedError("it was closed")
            if sock.gettimeout() is not None:
                patches.move_to_this_thread(sock)
            while len(replies) < count:
                self._read(sock, replies)
        except (OSError, hiredis.ProtocolError) as error:
            self.close()
            raise lost_reply(self.topology, error) from None
        except BaseException:
            self.close()
            raise
        return replies

    def close(self) -> None:
        # No shutdown(): after a fork, that would end the parent's connection too.
        self._socket = None
        self._close_socket()

    def _open(self) -> socket.socket:
        self.close()
        with opening():
            setup = self.topology.connect()
            sock = setup.take_socket()
            self._close_socket = closing_with(self, sock)
        self.times_opened += 1
        self._reader = hiredis.Reader()
        self._poller = platforms.poller(sock.fileno())
        self._socket, self._pid = sock, os.getpid()
        self._login, self.node = setup.login, setup.node
        if self.topology.credentials.can_change:
            self._check_login_at = time.monotonic() + credentials.REFRESH_INTERVAL
        return sock

    def _renew_login(self) -> socket.socket:
        """Log in again if the provider has a new password, since a service ends a connection whose token expires.

        If Redis refuses it, the old login still holds, and the next check tries again.
        """
        login = self.topology.credentials.current()
        self._check_login_at = 0.0
        try:
            with suppress(ReplyLost):  # the caller's own command has not been sent, so it gets a new connection
                if login != self._login and self.pipeline([("AUTH", *login.arguments)]) == [b"OK"]:
                    self._login = login
        finally:
            self._check_login_at = time.monotonic() + credentials.REFRESH_INTERVAL
        return self._socket or self._open()

    def _closed_by_server(self) -> bool:
        """Whether Redis has closed the connection. Finding that out before a command avoids a `ReplyLost`."""
        return bool(self._poller.poll(0))

    def _read(self, sock: socket.socket, replies: list[Any]) -> None:
        data = sock.recv(65_536)
        if not data:
            raise ConnectionResetError("Redis closed it")
        reader = self._reader
        reader.feed(data)
        while (reply := reader.gets()) is not False:
            replies.append(reply)


class ConnectionPool:
    """The connections that an app's threads share.

    With no `size`, it grows to the number of threads that need a connection at the same moment.
    """

    def __init__(self, topology: Topology, size: int | None, timeout: float, idle_timeout: float | None) -> None:
        self._topology = topology
        self._size = size
        self._timeout = timeout
        self._idle_timeout = idle_timeout
        self._idle: deque[Connection] = deque()  # the one that has been idle longest is first
        # A fork does not copy the threads that hold connections, so it starts with all of them available.
        self._available = PerProcess(lambda: threading.Semaphore(size or 0))

    def acquire(self) -> Connection:
        if interrupts.deferred:
            interrupts.checkpoint()
        if self._size:
            self._reserve()
        if self._idle_timeout:
            self._close_expired(self._idle)
        try:
            return self._idle.pop()
        except IndexError:
            return Connection(self._topology)

    def release(self, connection: Connection) -> None:
        if self._idle_timeout:
            connection.idle_since = time.monotonic()
        self._idle.append(connection)
        if self._size:
            self._available.get().release()

    def close(self) -> None:
        """Close the idle connections. Each opens again when it is next used."""
        for connection in list(self._idle):
            connection.close()

    def _reserve(self) -> None:
        """Wait for the right to use a connection."""
        available = self._available.get()
        if not available.acquire(blocking=False) and not any(
            available.acquire(timeout=seconds) for seconds in interrupts.slices(self._timeout)
        ):
            raise PoolTimeout(
                f"All {self._size} Redis connections stayed in use for {self._timeout:g} s. Raise pool_size."
            )

    def _close_expired(self, idle: deque[Connection]) -> None:
        cutoff = time.monotonic() - (self._idle_timeout or 0.0)
        with suppress(IndexError):
            while idle[0].idle_since < cutoff:
                idle.popleft().close()
