"""One child, from both sides of the socket pair that ties it to its master.

The child writes a JSON object to a line. The master writes nothing, so its end of the stream means that it is gone.
"""

import os
import signal
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from robin.model.text import shorten
from robin.supervisor.board import Board, Poster
from robin.supervisor.forking import Forker
from robin.system.fork_safety import private
from robin.system.prometheus import Samples
from robin.system.signals import Handlers


@dataclass(frozen=True, slots=True)
class Brief:
    """What a child is told at its birth."""

    slot: int
    patient: bool = False
    trial: bool = False
    app_handlers: Handlers = field(default_factory=dict)


class Parent:
    """The child's view of its master."""

    def __init__(self, brief: Brief, channel: socket.socket, board: Board) -> None:
        self.brief = brief
        self.pid = os.getppid()
        self.deadlines = Poster(board)
        self._channel = private(channel)
        self._channel.setblocking(False)
        self._unsent = b""
        self._gone = False
        self._published: Samples = {}

    @property
    def abandoned(self) -> bool:
        if not self._gone:
            try:
                self._gone = not self._channel.recv(1)
            except OSError as error:
                self._gone = not isinstance(error, BlockingIOError)
        return self._gone

    @property
    def supervised(self) -> bool:
        return not self.abandoned

    def descriptors(self) -> list[int]:
        return [] if self._gone else [self._channel.fileno()]

    def leave_ticket(self, ticket: Mapping[str, Any]) -> None:
        """Give the master what its errands need to tidy up after this child, or to vouch for it."""
        self._send(ticket=ticket)

    def ready(self) -> None:
        self._send(ready=True)

    def report(self, status: Mapping[str, Any]) -> None:
        """Also the sign of life. If the master isn't reading, these are dropped, so that the child never blocks."""
        if self._unsent:
            self._flush()
        else:
            self._send(status=status)

    def publish(self, samples: Samples, *, last: bool = False) -> None:
        if last:
            self._channel.settimeout(0.2)
        if samples and samples is not self._published and (last or not self._unsent):
            self._published = samples
            self._send(samples=samples)

    def failed(self, reason: str) -> None:
        self._send(failure=shorten(reason, 20_000))

    def tidied(self) -> None:
        """There is nothing to tidy up after this child."""
        self._send(ticket=None)

    def _send(self, **message: object) -> None:
        self._unsent += orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE)
        self._flush()

    def _flush(self) -> None:
        with suppress(OSError):
            while self._unsent:
                self._unsent = self._unsent[self._channel.send(self._unsent) :]


@dataclass(slots=True)
class ChildProcess:
    """The master's view of a child."""

    pid: int
    slot: int
    channel: socket.socket
    board: Board
    said: dict[str, Any] = field(default_factory=dict)  # the latest value of each kind of message
    unread: bytes = b""
    dismissed: bool = False  # it was sent TERM, whether or not it could hear that
    bloated: bool = False  # it was over the memory limit when it was last measured

    def __post_init__(self) -> None:
        private(self.channel).setblocking(False)
        private(self.board.file)

    @classmethod
    def fork(cls, forker: Forker, brief: Brief, main: Callable[[Parent], int]) -> "ChildProcess":
        ours, theirs = socket.socketpair()
        with theirs:
            private(ours)
            board = Board()
            return cls(forker.fork(lambda: main(Parent(brief, theirs, board))), brief.slot, ours, board)

    @classmethod
    def adopt(cls, state: Mapping[str, Any]) -> "ChildProcess":
        channel, board = socket.socket(fileno=state["channel"]), Board(state["board"])
        unread = state["unread"].encode("latin-1")
        return cls(state["pid"], state["slot"], channel, board, state["said"], unread, state["dismissed"])

    def state(self, keep: Callable[[int], int]) -> dict[str, Any]:
        return {
            "pid": self.pid,
            "slot": self.slot,
            "channel": keep(self.channel.fileno()),
            "board": keep(self.board.file.fileno()),
            "said": self.said,
            "unread": self.unread.decode("latin-1"),
            "dismissed": self.dismissed,
        }

    def listen(self) -> bool:
        """Read what the child has said. Returns False at the end of the stream."""
        while True:
            try:
                data = self.channel.recv(65_536)
            except OSError as error:
                return isinstance(error, BlockingIOError)
            if not data:
                return False
            *lines, self.unread = (self.unread + data).split(b"\n")
            for line in lines:
                self.said.update(orjson.loads(line))

    def how_it_ended(self, wait_status: int) -> str:
        return self.said.get("failure") or f"PID {self.pid} {describe_exit(wait_status)}."

    def close(self) -> None:
        self.channel.close()
        self.board.file.close()


def describe_exit(wait_status: int) -> str:
    code = os.waitstatus_to_exitcode(wait_status)
    return f"exited with status {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"
