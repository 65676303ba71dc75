"""A file in memory that a child writes and its master reads, so that it can be read while the child is silent."""

import faulthandler
import mmap
import os
import signal
import struct
import tempfile
from typing import BinaryIO

from robin.system.fork_safety import private

_ENTRY = struct.Struct("d24s")  # a deadline by the monotonic clock, and the token that names it
_PLACES = 16_384
_TABLE_BYTES = _ENTRY.size * _PLACES  # stack dumps follow the table
_EMPTY = bytes(_TABLE_BYTES)


def anonymous_file() -> BinaryIO:
    """A file with no name. On Linux it needs no writable folder."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("robin"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


class Board:
    """The master's side."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.file = anonymous_file() if descriptor is None else open(descriptor, "r+b", buffering=0)  # noqa: SIM115
        if descriptor is None:
            self.file.truncate(_TABLE_BYTES)
            self.file.seek(_TABLE_BYTES)

    def overdue(self, by: float) -> list[str]:
        """The tokens of the deadlines that are no later than `by`."""
        table = os.pread(self.file.fileno(), _TABLE_BYTES, 0)
        if table == _EMPTY:
            return []
        return [token.rstrip(b"\0").decode() for deadline, token in _ENTRY.iter_unpack(table) if 0 < deadline <= by]

    def stacks(self) -> str:
        return os.pread(self.file.fileno(), 2**20, _TABLE_BYTES).decode(errors="replace")


class Poster:
    """The child's side. QUIT makes it write its threads' stacks, which needs no GIL."""

    def __init__(self, board: Board) -> None:
        self._file = board.file
        self._table = mmap.mmap(self._file.fileno(), _TABLE_BYTES)
        faulthandler.register(signal.SIGQUIT, self._file, chain=callable(signal.getsignal(signal.SIGQUIT)))
        private(self)

    def post(self, place: int, deadline: float, token: bytes) -> None:
        """Set one place's deadline. 0 clears it."""
        if place < _PLACES:
            _ENTRY.pack_into(self._table, place * _ENTRY.size, deadline, token)

    def close(self) -> None:
        faulthandler.unregister(signal.SIGQUIT)
        self._table.close()
        self._file.close()
