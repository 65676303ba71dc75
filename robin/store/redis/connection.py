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
from robin.store.redis.topology import Topology
from robin.system.fork_safety import opening, private

Command: TypeAlias = tuple[str | bytes | int | float, ...]

_pack: Any = hiredis.pack_command


def closing_with(owner: object, sock: socket.socket) -> Callable[[], object]:
    """Close it when called, or when its owner is collected. With `__del__`, a cycle may lose the socket first."""
    closer = weakref.finalize(owner, sock.close)
    closer.atexit = False  # an app's own exit handlers may still push
    return closer


class Connection:
    """Connects on first use, and again after a failure or a fork. For one thread at a time."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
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
        error = self.topology.refusal(str(reply))
        if isinstance(error, RedisUnavailable):
            self.close()  # after a failover, only a new connection finds the new primary
        raise error

    def send(self, packed: bytes, count: int) -> list[Any]:
        """Send packed commands, and read `count` replies."""
        sock = self._socket
        if sock is None or self._pid != os.getpid() or self._gone():
            sock = self._open()
        try:
            if sock.gettimeout() is None:
                sock.sendall(packed)
            else:  # TLS and green threads have Python's one timeout for both ways
                sock.settimeout(self.topology.settings.write_timeout)
                sock.sendall(packed)
                sock.settimeout(self.topology.settings.read_timeout)
            replies: list[Any] = []
            while len(replies) < count:
                self._read(sock, replies)
        except (OSError, hiredis.ProtocolError) as error:
            self.close()
            late = isinstance(error, TimeoutError | BlockingIOError)
            reason = "it did not answer in time" if late else printable(str(error))
            raise ReplyLost(
                f"Lost the connection to Redis at {self.topology.address} ({reason}), "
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
            sock = self.topology.connect()
            self._close_socket = closing_with(self, sock)
        self._reader = hiredis.Reader()
        self._poller = select.poll()
        self._poller.register(sock, select.POLLIN)
        self._socket, self._pid = sock, os.getpid()
        return sock

    def _gone(self) -> bool:
        """Whether Redis has closed the connection, which is better found out before a command than after."""
        return bool(self._poller.poll(0))

    def _read(self, sock: socket.socket, replies: list[Any]) -> None:
        data = sock.recv(65_536)
        if not data:
            raise ConnectionResetError("Redis closed it")
        reader = self._reader
        reader.feed(data)
        while (reply := reader.gets()) is not False:
            replies.append(reply)
