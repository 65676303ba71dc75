"""One connection to Redis. Nothing is ever sent twice here: a caller that knows it to be harmless may retry."""

import math
import os
import re
import select
import socket
import struct
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import hiredis

from robin.descriptors import opening, private
from robin.errors import ConfigError, RedisRefused, RedisUnavailable, ReplyLost, StoreError
from robin.store.address import Address
from robin.text import printable, shorten

Command: TypeAlias = tuple[str | bytes | int | float, ...]

_pack: Any = hiredis.pack_command
_NOT_READY = re.compile(r"(^|-)(READONLY|LOADING|MASTERDOWN|BUSY|TRYAGAIN|CLUSTERDOWN|NOREPLICAS) ")
_OWN_MESSAGE = re.compile("<<(.*)>>")  # as the scripts' `refuse` wraps it


@dataclass(frozen=True, slots=True)
class Endpoint:
    address: Address
    connect_timeout: float
    read_timeout: float

    def connect(self) -> socket.socket:
        """Have redis-py connect, authenticate and select the database, then take over its socket.

        Talking on the socket directly saves a third of a push's CPU time, and lets a wait for hints be woken.
        """
        import redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        options = dict(self.address.options)
        try:
            connection = options.pop("connection_class")(
                **options,
                protocol=2,
                client_name="robin",
                retry=Retry(NoBackoff(), 0),
                socket_connect_timeout=self.connect_timeout,
                socket_timeout=self.read_timeout,
            )
            connection.connect()
        except (redis.AuthenticationError, redis.exceptions.AuthenticationWrongNumberOfArgsError):
            raise self.refusal("NOAUTH") from None
        except redis.ResponseError as error:
            raise self.refusal(str(error)) from None
        except (redis.RedisError, OSError) as error:
            cause = error.__context__
            reason = cause.strerror if isinstance(cause, OSError) and cause.strerror else str(error)
            raise RedisUnavailable(
                f"Can't reach Redis at {self.address}: {printable(shorten(reason, 200)).rstrip('.')}. "
                "Start it, or point ROBIN_REDIS_URL at it."
            ) from None
        except UnicodeError:
            raise ConfigError("The Redis URL has a host name that can't be looked up.") from None
        taken: socket.socket = connection._sock
        connection._sock = None
        if type(taken).__module__ == "socket":  # TLS and green threads need Python's timeouts
            # The kernel's timeouts halve the system calls of a round trip, and so the times that the GIL changes hands.
            limit = struct.pack("ll", *divmod(math.ceil(self.read_timeout * 1e6), 10**6))
            taken.settimeout(None)
            taken.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, limit)
            taken.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
        return taken

    def refusal(self, reply: str) -> StoreError:
        """The error for one of Redis's error replies."""
        where = f"Redis at {self.address}"
        if own := _OWN_MESSAGE.search(reply):
            return RedisRefused(f"{where}: {printable(own[1])}")
        if reply.startswith(("NOAUTH", "WRONGPASS")) or "AUTH <password>" in reply:
            return RedisRefused(f"{where} refused the login. Check the user name and password in its URL.")
        if "WRONGTYPE" in reply:
            return RedisRefused(
                f"{where} has a key under Robin's prefix, such as the queue's, that holds another type of value. "
                "Rename that key, or choose another key_prefix."
            )
        if "OOM command not allowed" in reply:
            return RedisRefused(f"{where} is out of memory. Let workers drain it, or raise its maxmemory.")
        # Redis quotes an unknown command's arguments, which may be a job's.
        said = printable(shorten(reply.partition(", with args beginning")[0], 300))
        if _NOT_READY.search(reply):
            return RedisUnavailable(f"{where} is not taking commands: {said}")
        return RedisRefused(f"{where} refused a command: {said}")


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
            connection.sendall(packed)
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
