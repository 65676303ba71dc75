"""StatsD and DogStatsD, over UDP."""

import re
import socket
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from robin.system.fork_safety import private

MAX_BYTES = 1432
_MAX_TAG_BYTES = 1000
_VALUES_IN_A_LINE = 16
_LOOK_UP_EVERY = 60.0

Tags: TypeAlias = Sequence[tuple[str, str]]


class Statsd:
    """For one thread at a time. Lines wait for `flush`, and an agent that is away is no error."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._prefix = f"{settings['prefix']}." if settings["prefix"] else ""
        self._counts: dict[tuple[str, tuple[tuple[str, str], ...]], float] = {}
        self._lines: list[str] = []
        self._socket: socket.socket | None = None
        self._address: Any = None
        self._looked_up_at = -_LOOK_UP_EVERY

    def count(self, name: str, amount: float, tags: Tags = ()) -> None:
        if amount:
            self._counts[name, tuple(tags)] = self._counts.get((name, tuple(tags)), 0) + amount

    def gauge(self, name: str, value: float, tags: Tags = ()) -> None:
        self._lines.append(self._line(name, f"{value:.15g}|g", tags))

    def timing(self, name: str, seconds: float, count: float, tags: Tags = ()) -> None:
        """The mean of `count` times, as a sample that stands for them all."""
        rate = f"|@{1 / count:.9f}".rstrip("0") if count > 1 else ""
        self._lines.append(self._line(name, f"{seconds * 1000:.3f}|ms{rate}", tags))

    def distribution(self, name: str, seconds: Sequence[float], tags: Tags = ()) -> None:
        if self._settings["distributions"]:
            head, tail = self._line(name, "\0|d", tags).split("\0")
            for at in range(0, len(seconds), _VALUES_IN_A_LINE):
                some = seconds[at : at + _VALUES_IN_A_LINE]
                self._lines.append(head + ":".join([f"{each * 1000:.3f}" for each in some]) + tail)
            self._send()  # they would take much room until the next heartbeat

    def flush(self) -> None:
        counts, self._counts = self._counts, {}
        self._lines += [self._line(name, f"{amount:.15g}|c", tags) for (name, tags), amount in counts.items()]
        self._send()

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def _line(self, name: str, value: str, tags: Tags) -> str:
        if not self._settings["dogstatsd"]:
            group, _, what = name.partition(".")
            path = [re.sub(r"[^\w-]", "_", text, flags=re.ASCII)[:200] or "_" for tag, text in tags if tag != "tag"]
            return f"{self._prefix}{'.'.join([group, *path, what])}:{value}"
        shown = [_clean(f"{tag}:{text}") for tag, text in (*tags, *self._settings["tags"].items())]
        while len(",".join(shown).encode()) > _MAX_TAG_BYTES:
            shown.pop(max(range(len(shown)), key=lambda place: len(shown[place])))
        return f"{self._prefix}{name}:{value}{'|#' * bool(shown)}{','.join(shown)}"

    def _send(self) -> None:
        lines, self._lines = self._lines, []
        with suppress(OSError, UnicodeError):
            if lines and time.monotonic() >= self._looked_up_at + _LOOK_UP_EVERY:
                self._looked_up_at = time.monotonic()
                found = socket.getaddrinfo(self._settings["host"], self._settings["port"], type=socket.SOCK_DGRAM)
                family, *_, self._address = min(found, key=lambda each: each[0])  # agents listen on IPv4 by default
                self.close()
                self._socket = private(socket.socket(family, socket.SOCK_DGRAM))
                self._socket.setblocking(False)
            for packet in _packets(lines) if self._socket else ():
                self._socket.sendto(packet, self._address)  # type: ignore[union-attr]


def _clean(tag: str) -> str:
    return re.sub(r"[^\w:./-]", "_", tag)[:200]


def _packets(lines: Iterable[str]) -> Iterable[bytes]:
    packet = b""
    for line in map(str.encode, lines):
        if packet and len(packet) + 1 + len(line) > MAX_BYTES:
            yield packet
            packet = b""
        packet += b"\n" * bool(packet) + line
    if packet:
        yield packet
