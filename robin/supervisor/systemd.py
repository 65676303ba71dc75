"""Reports the state of a `Type=notify` service to systemd, and pings its watchdog."""

import os
import socket
import time
from contextlib import suppress

from sdnotify import SystemdNotifier

from robin.model.text import printable
from robin.system.fork_safety import private


def is_for_systemd(variable: str) -> bool:
    """Whether an environment variable belongs to systemd's notification protocol."""
    return variable == "NOTIFY_SOCKET" or variable.startswith("WATCHDOG_")


class _Notifier(SystemdNotifier):  # type: ignore[misc]
    """sdnotify's notifier, on a socket that it is given.

    Its own constructor is skipped, because that reads the environment, connects only once, and may block.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.debug = True


class Systemd:
    """Sends notifications to systemd. It does nothing if the process was not started by systemd.

    Creating one removes systemd's variables from the environment, so that no child or subprocess can send notifications
    for the service.
    """

    def __init__(self, phase: str = "starting") -> None:
        variables = {name: os.environ.pop(name) for name in list(os.environ) if is_for_systemd(name)}
        address = variables.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        microseconds = variables.get("WATCHDOG_USEC", "")
        has_watchdog = microseconds.isdigit() and variables.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._watchdog_interval = int(microseconds) / 1e6 / 4 if has_watchdog else None
        self._watchdog_due = 0.0
        self.phase = phase
        self._status = ""

    def update(self, phase: str, status: str) -> None:
        """Send what has changed, and ping the watchdog if that is due. A later call retries what can't be sent."""
        if not self._address:
            return
        now, lines = time.monotonic(), []
        if phase != self.phase and phase == "restarting" and self.phase == "starting":
            phase = "running"  # systemd must get READY before it gets RELOADING
        if phase != self.phase:
            lines += {
                "running": ["READY=1"],
                "restarting": ["RELOADING=1", f"MONOTONIC_USEC={int(now * 1e6)}"],
                "stopping": ["STOPPING=1"],
            }.get(phase, [])
        if status != self._status:
            lines.append("STATUS=" + printable(status)[:200].encode("ascii", "backslashreplace").decode())
        ping_watchdog = self._watchdog_interval is not None and now >= self._watchdog_due
        if ping_watchdog:
            lines.append("WATCHDOG=1")
        if not lines:
            return
        with suppress(OSError), private(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as connection:
            connection.setblocking(False)
            connection.connect(self._address)
            _Notifier(connection).notify("\n".join(lines))
            self.phase, self._status = phase, status
            if ping_watchdog:
                self._watchdog_due = now + (self._watchdog_interval or 0)
