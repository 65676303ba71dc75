"""One connection to Redis. Nothing is ever sent twice here: a caller that knows it to be harmless may retry."""

import os
import select
import socket
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import hiredis

from robin.errors import RedisUnavailable, ReplyLost
from robin.model.text import printable
from robin.store.redis.topology import Endpoint
from robin.system.fork_safety import opening, private

Command: TypeAlias = tuple[str | bytes | int | float, ...]

_pack: Any = hiredis.pack_command


def closing_with(owner: object, connection: socket.socket) -> Callable[[], object]:
    """Close it when called, or when its owner is collected. With `__del__`, a cycle may lose the socket first."""
    closer = weakref.finalize(owner, connection.close)
    closer.atexit = False  # an app's own exit handlers may still push
    return closer


class Link:
    """Connects on first use, and again after a failure or a fork. For one thread at a time."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._socket: socket.socket | None = None
        self._close_socket: Callable[[], object] = lambda: None
        self._pid = 0
        self.idle_since = 0.0
        private(self)

    def call(self, *command: str | bytes | int | float) -> Any:
        return self.checked(self.send(_pack(command), 1)[0])

    def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        """Make one round trip. Error replies are returned in place: pass each reply through `checked`."""
        return self.send(b"".join(map(_pack, commands)), len(commands))

    def checked(self, reply: Any) -> Any:
        if type(reply) is not hiredis.ReplyError:
            return reply
        error = self.endpoint.refusal(str(reply))
        if isinstance(error, RedisUnavailable):
            self.close()  # after a failover, only a new connection finds the new primary
        raise error

    def send(self, packed: bytes, count: int) -> list[Any]:
        """Send packed commands, and read `count` replies."""
        connection = self._socket
        if connection is None or self._pid != os.getpid() or self._gone():
            connection = self._open()
        try:
            if connection.gettimeout() is None:
                connection.sendall(packed)
            else:  # TLS and green threads have Python's one timeout for both ways
                connection.settimeout(self.endpoint.settings.write_timeout)
                connection.sendall(packed)
                connection.settimeout(self.endpoint.settings.read_timeout)
            replies: list[Any] = []
            while len(replies) < count:
                self._read(connection, replies)
        except (OSError, hiredis.ProtocolError) as error:
            self.close()
            late = isinstance(error, TimeoutError | BlockingIOError)
            reason = "it did not answer in time" if late else printable(str(error))
            raise ReplyLost(
                f"Lost the connection to Redis at {self.endpoint.address} ({reason}), "
                "so the last command may or may not have taken effect."
            ) from None
        except BaseException:
            self.close()  # interrupted half-way: the next command would be given this one's reply
            raise
        return replies

    def close(self) -> None:
        # No shutdown(): after a fork, that would end the parent's connection too.
        self._socket = None
        self._close_socket()

    def _open(self) -> socket.socket:
        self.close()
        with opening():
            connection = self.endpoint.connect()
            self._close_socket = closing_with(self, connection)
        self._reader = hiredis.Reader()
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)
        self._socket, self._pid = connection, os.getpid()
        return connection

    def _gone(self) -> bool:
        """Whether Redis has closed the connection, which is better found out before a command than after."""
        return bool(self._poller.poll(0))

    def _read(self, connection: socket.socket, replies: list[Any]) -> None:
        data = connection.recv(65_536)
        if not data:
            raise ConnectionResetError("Redis closed it")
        reader = self._reader
        reader.feed(data)
        while (reply := reader.gets()) is not False:
            replies.append(reply)
