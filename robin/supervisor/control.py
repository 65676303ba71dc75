"""The Unix socket on which `robin restart` and `robin scale` talk to a master.

The master sends its status to each client, and ends its side of the stream. The client may then send one request to
scale a pool. A restart is requested with the signal USR2, not through this socket. The other side may be another
release, so the JSON names here keep their spelling.
"""

import os
import selectors
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import orjson

from robin.config.pools import Count, check_count
from robin.errors import ConfigError
from robin.model.pool_messages import PoolStatus
from robin.system import platforms
from robin.system.fork_safety import private

_MAX_CLIENTS = 64
_MAX_REQUEST_BYTES = 4096


@dataclass(frozen=True, slots=True)
class MasterStatus:
    """A master's answer."""

    last_request: int  # requests for a restart are numbered from 1
    results: Mapping[str, str | None]  # by request number: None for success, or the reason for the failure
    pools: Sequence[PoolStatus] | None = None  # None from the first release
    loading: bool = False  # it is importing the app, and may be about to have other pools
    last_scale_id: str | None = None  # the id of the last `ScaleRequest` that it has carried out

    def encode(self) -> bytes:
        restarts = {"asked": self.last_request, "results": self.results}
        return orjson.dumps({**restarts, "pools": self.pools, "loading": self.loading, "scaled": self.last_scale_id})

    @classmethod
    def decode(cls, answer: bytes) -> "MasterStatus":
        sent = orjson.loads(answer)
        pools = [PoolStatus.from_json(pool) for pool in sent["pools"]] if "pools" in sent else None
        return cls(sent["asked"], sent["results"], pools, sent.get("loading", False), sent.get("scaled"))


@dataclass(frozen=True, slots=True)
class ScaleRequest:
    """A client's request to set a pool's count."""

    pool: str
    count: Count
    id: str = field(default_factory=lambda: os.urandom(8).hex())

    @classmethod
    def decode(cls, request: bytes) -> "ScaleRequest | None":
        """The request, or None if the client sent nothing that is valid."""
        with suppress(ValueError, LookupError, TypeError, ConfigError):
            sent = orjson.loads(request)
            return cls(str(sent["pool"]), check_count("count", sent["count"]), str(sent["id"]))
        return None


class ControlSocket:
    """The master's listening socket, which it may inherit as `descriptor`. It never blocks.

    Only the master's own user and root are served, because a failure may quote the app's code.
    """

    def __init__(
        self,
        selector: selectors.BaseSelector,
        status: Callable[[], MasterStatus],
        on_scale: Callable[[ScaleRequest], None],
        descriptor: int | None,
    ) -> None:
        self.socket = private(socket.socket(socket.AF_UNIX, fileno=descriptor))
        self.socket.setblocking(False)
        if descriptor is None:
            self.remove()
            self.socket.bind(platforms.local_address(os.getpid()))
            self.socket.listen(_MAX_CLIENTS)
        self._selector = selector
        self._status = status
        self._on_scale = on_scale
        self._clients: list[socket.socket] = []
        selector.register(self.socket, selectors.EVENT_READ, self._accept)

    def remove(self) -> None:
        """Delete the socket's file, on systems where it has one."""
        if not (address := platforms.local_address(os.getpid())).startswith("\0"):
            Path(address).unlink(missing_ok=True)

    def _accept(self) -> None:
        """Accept one client, and send it the status."""
        for earlier in list(self._clients):  # so that the status shows what they have asked for
            self._read(earlier)
        try:
            connection = private(self.socket.accept()[0])
        except OSError:
            return
        if len(self._clients) >= _MAX_CLIENTS:
            self._drop(self._clients[0])
        self._clients.append(connection)
        self._selector.register(connection, selectors.EVENT_READ, partial(self._read, connection))
        with suppress(OSError):
            connection.setblocking(False)
            if (peer := platforms.peer_of(connection)) is None or peer.user_id in (0, os.geteuid()):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
                connection.send(self._status().encode())
                connection.shutdown(socket.SHUT_WR)
                return
        self._drop(connection)

    def _read(self, connection: socket.socket) -> None:
        """Carry out a client's request, if it has sent one. That is small, and so arrives whole."""
        if connection not in self._clients:
            return
        try:
            request = ScaleRequest.decode(connection.recv(_MAX_REQUEST_BYTES))
        except BlockingIOError:
            return
        except OSError:
            request = None
        self._drop(connection)
        if request:
            self._on_scale(request)

    def _drop(self, connection: socket.socket) -> None:
        self._clients.remove(connection)
        self._selector.unregister(connection)
        connection.close()


def query(pid: int, timeout: float, request: ScaleRequest | None = None) -> MasterStatus | None:
    """The status of the master with that PID, or None if there is no such master. It is then sent `request`, if any.

    Raises `PermissionError` if the master belongs to another user.
    """
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        try:
            connection.connect(platforms.local_address(pid))
            if (peer := platforms.peer_of(connection)) and peer.pid != pid:
                return None
            answer = b"".join(iter(lambda: connection.recv(65_536), b""))
        except (ConnectionError, FileNotFoundError):
            return None
        if not answer:
            raise PermissionError
        with suppress(ConnectionError):  # a later status shows whether the request arrived
            connection.sendall(orjson.dumps(asdict(request)) if request else b"")
    return MasterStatus.decode(answer)
