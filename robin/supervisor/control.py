"""How `robin restart` finds a master and learns how its restarts ended. The request itself is the signal USR2."""

import os
import socket
import struct
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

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


def _address(pid: int) -> str:
    if sys.platform == "linux":
        # A name with no file needs no writable folder. Containers that share a network have the same PIDs.
        return f"\0robin.{os.stat('/proc/self/ns/pid').st_ino}.{pid}"
    return os.path.join(tempfile.gettempdir(), f"robin.{pid}.sock")


def _peer_credentials(connection: socket.socket) -> tuple[int, int] | None:
    """The PID and user at the other end. Where there is a file instead, its permissions do this job."""
    if sys.platform != "linux":
        return None
    pid, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, user


class ControlSocket:
    """The master's side. It reads nothing, and answers only its own user and root, as failures quote the app."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.socket = private(socket.socket(socket.AF_UNIX, fileno=descriptor))
        self.socket.setblocking(False)
        if descriptor is None:
            self.remove()
            self.socket.bind(_address(os.getpid()))
            self.socket.listen(64)

    def answer(self, status: RestartStatus) -> None:
        with suppress(OSError), self.socket.accept()[0] as connection:
            connection.setblocking(False)
            if (peer := _peer_credentials(connection)) is None or peer[1] in (0, os.geteuid()):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
                connection.send(status.encode())

    def remove(self) -> None:
        if sys.platform != "linux":
            Path(_address(os.getpid())).unlink(missing_ok=True)


def query(pid: int, timeout: float) -> RestartStatus | None:
    """The status of the master with that PID, or None if there is none."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        try:
            connection.connect(_address(pid))
            if (peer := _peer_credentials(connection)) and peer[0] != pid:
                return None
            answer = b"".join(iter(lambda: connection.recv(65_536), b""))
        except (ConnectionError, FileNotFoundError):
            return None
    if not answer:
        raise PermissionError
    return RestartStatus.decode(answer)
