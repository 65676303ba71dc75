"""The Unix socket on which `robin restart` checks that a PID is a master, and reads its restarts' results.

The restart itself is requested with the signal USR2, not through this socket.
"""

import os
import socket
import struct
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import orjson

from robin.system.fork_safety import private


@dataclass(frozen=True, slots=True)
class RestartStatus:
    """A master's answer. It may be read by another release, so its JSON names keep their spelling."""

    last_request: int  # requests are numbered from 1
    results: Mapping[str, str | None]  # by request number: None for success, or the reason for the failure

    def encode(self) -> bytes:
        return orjson.dumps({"asked": self.last_request, "results": self.results})

    @classmethod
    def decode(cls, answer: bytes) -> "RestartStatus":
        sent = orjson.loads(answer)
        return cls(last_request=sent["asked"], results=sent["results"])


class _Peer(NamedTuple):
    """The process at the other end of a Unix socket."""

    pid: int
    user_id: int


def _address(pid: int) -> str:
    """The address of the control socket of the master with that PID."""
    if sys.platform == "linux":
        # An abstract socket needs no writable folder. Its name includes the PID namespace, because containers that
        # share a network also share these names, and may have the same PIDs.
        return f"\0robin.{os.stat('/proc/self/ns/pid').st_ino}.{pid}"
    return os.path.join(tempfile.gettempdir(), f"robin.{pid}.sock")


def _peer_credentials(connection: socket.socket) -> _Peer | None:
    """The PID and user id of the other end. None outside Linux, where the socket file's permissions control access."""
    if sys.platform != "linux":
        return None
    pid, user_id, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return _Peer(pid, user_id)


class ControlSocket:
    """The master's listening socket. It sends each client the status, and reads nothing.

    Only the master's own user and root get an answer, because a failure may quote the app's code.
    """

    def __init__(self, descriptor: int | None = None) -> None:
        self.socket = private(socket.socket(socket.AF_UNIX, fileno=descriptor))
        self.socket.setblocking(False)
        if descriptor is None:
            self.remove()
            self.socket.bind(_address(os.getpid()))
            self.socket.listen(64)

    def answer(self, status: RestartStatus) -> None:
        """Accept one client and send it the status, without blocking."""
        with suppress(OSError), self.socket.accept()[0] as connection:
            connection.setblocking(False)
            if (peer := _peer_credentials(connection)) is None or peer.user_id in (0, os.geteuid()):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
                connection.send(status.encode())

    def remove(self) -> None:
        """Delete the socket's file, on systems where it has one."""
        if sys.platform != "linux":
            Path(_address(os.getpid())).unlink(missing_ok=True)


def query(pid: int, timeout: float) -> RestartStatus | None:
    """The status of the master with that PID, or None if there is no such master.

    Raises `PermissionError` if the master belongs to another user.
    """
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        try:
            connection.connect(_address(pid))
            if (peer := _peer_credentials(connection)) and peer.pid != pid:
                return None
            answer = b"".join(iter(lambda: connection.recv(65_536), b""))
        except (ConnectionError, FileNotFoundError):
            return None
    if not answer:
        raise PermissionError
    return RestartStatus.decode(answer)
