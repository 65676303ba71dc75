"""Short processes that do in Redis what the master needs done, since it has no connection of its own."""

import os
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import orjson

from robin.supervisor.board import anonymous_file
from robin.supervisor.forking import Forker
from robin.system.signals import SERVER_SIGNALS

Errand: TypeAlias = Mapping[str, Any]
"""`kind` ("vouch", "died", "bloated" or "stopped"), a child's `ticket`, and the tokens of its `overdue` deadlines."""


class Errands:
    """`run` is called in a fork. Its module must also run as a program, which reads an errand from its input."""

    def __init__(self, forker: Forker, run: Callable[[Errand], None], state: Mapping[str, Any] | None) -> None:
        self._forker = forker
        self._run = run
        self._environment = dict(os.environ)  # before the app can change it
        self.waiting: list[Errand] = state["waiting"] if state else []
        self.pids: list[int] = state["pids"] if state else []

    def add(self, kind: str, ticket: Mapping[str, Any], overdue: list[str]) -> None:
        if (errand := {"kind": kind, "ticket": ticket, "overdue": overdue}) not in self.waiting:
            self.waiting.append(errand)

    def start(self, *, may_fork: bool) -> None:
        with suppress(OSError):  # no room for a process: they wait for the next call
            while self.waiting:
                errand = self.waiting[0]
                self.pids.append(self._forker.fork(partial(self._main, errand)) if may_fork else self._spawn(errand))
                del self.waiting[0]

    def kill(self) -> None:
        for pid in self.pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def state(self) -> dict[str, Any]:
        return {"waiting": self.waiting, "pids": self.pids}

    def _spawn(self, errand: Errand) -> int:
        """Slower than a fork, but safe while another thread imports the app."""
        with anonymous_file() as file:
            os.write(file.fileno(), orjson.dumps(errand))
            os.lseek(file.fileno(), 0, os.SEEK_SET)
            command, given = [sys.executable, "-P", "-m", self._run.__module__], (os.POSIX_SPAWN_DUP2, file.fileno(), 0)
            return os.posix_spawn(
                command[0], command, self._environment, file_actions=[given], setsigmask=SERVER_SIGNALS
            )

    def _main(self, errand: Errand) -> int:
        self._run(errand)  # with signals still blocked, so that a Ctrl-C doesn't cut it short
        return 0
