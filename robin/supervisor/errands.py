"""Short processes that do in Redis what the master needs done, since it has no connection of its own."""

import os
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from robin.supervisor.forking import Forker

Errand: TypeAlias = Mapping[str, Any]
"""`kind` ("vouch", "died" or "stopped"), a child's `ticket`, and the tokens of its `overdue` deadlines."""


class Errands:
    def __init__(self, forker: Forker, run: Callable[[Errand], None], state: Mapping[str, Any] | None) -> None:
        self._forker = forker
        self._run = run
        self.waiting: list[Errand] = state["waiting"] if state else []
        self.pids: list[int] = state["pids"] if state else []

    def add(self, kind: str, ticket: Mapping[str, Any], overdue: list[str]) -> None:
        if (errand := {"kind": kind, "ticket": ticket, "overdue": overdue}) not in self.waiting:
            self.waiting.append(errand)

    def start(self) -> None:
        with suppress(OSError):  # no room for a process: they wait for the next call
            while self.waiting:
                self.pids.append(self._forker.fork(partial(self._main, self.waiting[0])))
                del self.waiting[0]

    def kill(self) -> None:
        for pid in self.pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def state(self) -> dict[str, Any]:
        return {"waiting": self.waiting, "pids": self.pids}

    def _main(self, errand: Errand) -> int:
        self._run(errand)  # with signals still blocked, so that a Ctrl-C doesn't cut it short
        return 0
