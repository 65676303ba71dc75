"""The two ends of the socket pair between a master and one child.

The child holds a `MasterConnection`, and the master holds a `ChildProcess`. The child writes in the format of
`protocol`. The master writes an `Order` as JSON on each line. If the socket is closed, the master is gone.
"""

import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

import orjson

from robin.model.orders import Order
from robin.model.pool_messages import SwarmView
from robin.model.pools import DEFAULT_POOL
from robin.model.text import shorten
from robin.supervisor.deadlines import DeadlineTable, DeadlineWriter
from robin.supervisor.forking import Forker, exit_now
from robin.supervisor.overdue import OverdueJobs
from robin.supervisor.protocol import JsonObject, LatestMessages, Message
from robin.system.fork_safety import private
from robin.system.job_marks import MarkFile
from robin.system.platforms import anonymous_file
from robin.system.prometheus import ClusterReading, Samples
from robin.system.signals import Handlers


@dataclass(frozen=True, slots=True)
class ChildConfig:
    """What a child needs to know about its role when it is forked."""

    slot: int
    wait_for_redis: bool = False
    preflight: bool = False  # boot and exit, without taking a job
    app_handlers: Handlers = field(default_factory=dict)  # the signal handlers that the app set during its import
    is_first: bool = False  # the swarm's very first child, which alone logs warnings about Redis
    pool: str = DEFAULT_POOL
    view: SwarmView = field(default_factory=SwarmView)


class MasterConnection:
    """The child's end of the connection. It implements the worker's `Host` protocol.

    Writes do not block. Bytes that do not fit in the socket are kept, and sent with a later message.
    """

    def __init__(self, config: ChildConfig, channel: socket.socket, deadlines: DeadlineTable, marks: MarkFile) -> None:
        self.config = config
        self.pid = os.getppid()
        self.deadlines = DeadlineWriter(deadlines)
        self.marks = marks
        self._channel = private(channel)
        self._channel.setblocking(False)
        self._unsent = self._received = b""
        self._master_gone = False
        self._published: Samples = {}
        self._cluster_expires_at = 0.0

    @property
    def abandoned(self) -> bool:
        """Whether the master is gone."""
        self._receive()
        return self._master_gone

    @property
    def supervised(self) -> bool:
        """Whether the master is still there, to put back this child's jobs after it exits."""
        return not self._master_gone

    def descriptors(self) -> list[int]:
        """The descriptors to poll in order to notice at once an order, or that the master is gone."""
        return [] if self._master_gone else [self._channel.fileno()]

    def take_orders(self) -> list[Order]:
        """The orders that have arrived since the last call."""
        self._receive()
        *lines, self._received = self._received.split(b"\n")
        return [Order.from_json(orjson.loads(line)) for line in lines]

    def send_identity(self, identity: JsonObject) -> None:
        """Send what a Redis task needs to extend this child's heartbeat, or to put back its jobs."""
        self._send(Message.IDENTITY, identity)

    def ready(self) -> None:
        """Tell the master that this child has booted."""
        self._send(Message.FOLLOWS_ORDERS, True)
        self._send(Message.READY, True)

    def report(self, status: JsonObject) -> None:
        """Send the server's status, which also shows that it is alive. It is dropped if the master is not reading."""
        if self._unsent:
            self._flush()
        else:
            self._send(Message.STATUS, status)

    def publish(self, samples: Samples, *, last: bool = False) -> None:
        """Send the Prometheus counters if they have changed. The `last` ones may wait briefly to be sent."""
        if last:
            self._channel.settimeout(0.2)
        if samples and samples is not self._published and (last or not self._unsent):
            self._published = samples
            self._send(Message.SAMPLES, samples)

    def publish_cluster(self, reading: ClusterReading) -> None:
        """Send the whole cluster's samples, if they are new."""
        if reading.expires_at != self._cluster_expires_at and not self._unsent:
            self._cluster_expires_at = reading.expires_at
            self._send(Message.CLUSTER, {"samples": reading.samples, "expires_at": reading.expires_at})

    def report_failure(self, reason: str) -> None:
        """Tell the master why this child could not boot."""
        self._send(Message.FAILURE, shorten(reason, 20_000))

    def exit(self, *, stopped_cleanly: bool) -> NoReturn:
        """End this child. If it has `stopped_cleanly`, tell the master that it left nothing in Redis to clean up."""
        if stopped_cleanly:
            self._send(Message.IDENTITY, None)
        exit_now(0)

    def _receive(self) -> None:
        try:
            while not self._master_gone:
                self._received += (data := self._channel.recv(4096))
                self._master_gone = not data
        except OSError as error:
            self._master_gone = not isinstance(error, BlockingIOError)

    def _send(self, message: Message, value: object) -> None:
        self._unsent += message.encode_line(value)
        self._flush()

    def _flush(self) -> None:
        with suppress(OSError):
            while self._unsent:
                self._unsent = self._unsent[self._channel.send(self._unsent) :]


@dataclass(frozen=True, slots=True)
class SavedChild:
    """A `ChildProcess` in the hand-over, with file descriptors in place of its open files."""

    pid: int
    slot: int
    channel_descriptor: int
    deadlines_descriptor: int
    latest: LatestMessages
    partial_line: bytes
    sent_term: bool
    sent_drain: bool = False
    marks_descriptor: int | None = None
    pool: str = DEFAULT_POOL


@dataclass(slots=True)
class ChildProcess:
    """The master's end of the connection, with what it knows about the child's process."""

    pid: int
    slot: int
    channel: socket.socket
    deadlines: DeadlineTable
    latest: LatestMessages = field(default_factory=LatestMessages)
    partial_line: bytes = b""
    sent_term: bool = False  # true even if the child was too stuck to handle the signal
    sent_drain: bool = False
    marks: MarkFile | None = None  # None if a master of the first release has had the child
    pool: str = DEFAULT_POOL
    view: SwarmView | None = None  # the last that it was given by this master
    over_memory_limit: bool = False  # at the last measurement
    overdue_jobs: OverdueJobs = field(default_factory=OverdueJobs)

    def __post_init__(self) -> None:
        private(self.channel).setblocking(False)
        private(self.deadlines.file)
        if self.marks:
            private(self.marks)

    @classmethod
    def fork(cls, forker: Forker, config: ChildConfig, main: Callable[[MasterConnection], int]) -> "ChildProcess":
        """Fork a child that runs `main`, and exits with the status that it returns."""
        master_end, child_end = socket.socketpair()
        with child_end:
            private(master_end)
            deadlines, marks = DeadlineTable(), MarkFile(anonymous_file())
            try:
                pid = forker.fork(lambda: main(MasterConnection(config, child_end, deadlines, private(marks))))
            except OSError:
                for each in (master_end, deadlines.file, marks):
                    each.close()
                raise
            return cls(pid, config.slot, master_end, deadlines, marks=marks, pool=config.pool, view=config.view)

    @classmethod
    def restore(cls, saved: SavedChild) -> "ChildProcess":
        channel, deadlines = socket.socket(fileno=saved.channel_descriptor), DeadlineTable(saved.deadlines_descriptor)
        return cls(
            pid=saved.pid,
            slot=saved.slot,
            channel=channel,
            deadlines=deadlines,
            latest=saved.latest,
            partial_line=saved.partial_line,
            sent_term=saved.sent_term,
            sent_drain=saved.sent_drain,
            marks=None if saved.marks_descriptor is None else MarkFile.inherited(saved.marks_descriptor),
            pool=saved.pool,
        )

    def save(self) -> SavedChild:
        return SavedChild(
            pid=self.pid,
            slot=self.slot,
            channel_descriptor=self.channel.fileno(),
            deadlines_descriptor=self.deadlines.file.fileno(),
            latest=self.latest,
            partial_line=self.partial_line,
            sent_term=self.sent_term,
            sent_drain=self.sent_drain,
            marks_descriptor=self.marks.fileno() if self.marks else None,
            pool=self.pool,
        )

    def send_order(self, order: Order) -> None:
        """Send an order, unless the child has died. A silent child gets only a few, so they fit in the socket."""
        with suppress(OSError):
            self.channel.send(orjson.dumps(order, option=orjson.OPT_APPEND_NEWLINE))

    def read_messages(self) -> bool:
        """Read all that the child has sent, without blocking. Returns False once it has closed the socket."""
        while True:
            try:
                data = self.channel.recv(65_536)
            except OSError as error:
                return isinstance(error, BlockingIOError)
            if not data:
                return False
            *lines, self.partial_line = (self.partial_line + data).split(b"\n")
            for line in lines:
                self.latest.add_line(line)

    def exit_reason(self, wait_status: int) -> str:
        """The failure that the child reported, or else a sentence about its exit status."""
        return self.latest.failure or f"PID {self.pid} {describe_exit(wait_status)}."

    def close(self) -> None:
        self.channel.close()
        self.deadlines.file.close()
        if self.marks:
            self.marks.close()


def describe_exit(wait_status: int) -> str:
    """Describe a status from `os.waitpid`, as in "exited with status 1"."""
    code = os.waitstatus_to_exitcode(wait_status)
    return f"exited with status {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"
