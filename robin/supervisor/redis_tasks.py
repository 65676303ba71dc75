"""Runs short-lived processes that use Redis for the master.

The master has no Redis connection of its own, so a slow or unreachable Redis can never block it.
"""

import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Final, Literal, TypeAlias

import orjson

from robin.logs import log
from robin.supervisor.forking import Forker
from robin.supervisor.protocol import JsonObject
from robin.system.job_marks import NumberRange
from robin.system.platforms import SERVER_SIGNALS, anonymous_file

# These values are in the hand-over, so they keep their spelling.
TaskKind: TypeAlias = Literal["vouch", "died", "bloated", "stopped"]
EXTEND_HEARTBEAT: Final = "vouch"
RECOVER_AFTER_CRASH: Final = "died"
RECOVER_AFTER_MEMORY_LIMIT: Final = "bloated"
RECOVER_AFTER_STOP: Final = "stopped"

_MAX_RECOVERY_TRIES = 3


@dataclass(frozen=True, slots=True)
class RedisTask:
    """One thing to do in Redis for a child: extend its heartbeat, or put back its jobs after it has exited.

    A task that extends the heartbeat also puts back the jobs in `unstarted`. That is not a kind of its own, because
    the first release takes any kind that it does not know for a recovery.
    """

    kind: TaskKind
    child_identity: JsonObject  # as the child sent it; the supervisor never looks inside
    overdue_tokens: list[str]  # the deadlines that had passed when the child exited
    doubtful_tokens: list[str] = field(default_factory=list)  # those that may have passed because of another job
    unstarted: list[NumberRange] = field(default_factory=list)
    replaced: bool = False  # the child exited because its time to drain was over
    succeeded: list[NumberRange] = field(default_factory=list)  # the jobs that only need to be acknowledged
    failed_tries: int = 0  # how many processes were started for it, and did not finish

    def to_json(self) -> JsonObject:
        """The task as another release reads it, from the hand-over or from standard input."""
        optional = {
            "doubtful": self.doubtful_tokens,
            "unstarted": self.unstarted,
            "replaced": self.replaced,
            "succeeded": self.succeeded,
            "failed_tries": self.failed_tries,
        }
        stored = {"kind": self.kind, "ticket": self.child_identity, "overdue": self.overdue_tokens}
        return stored | {name: value for name, value in optional.items() if value}

    @classmethod
    def from_json(cls, stored: JsonObject) -> "RedisTask":
        return cls(
            kind=stored["kind"],
            child_identity=stored["ticket"],
            overdue_tokens=stored["overdue"],
            doubtful_tokens=stored.get("doubtful", []),
            unstarted=[(capsule, first, end) for capsule, first, end in stored.get("unstarted", ())],
            replaced=stored.get("replaced", False),
            succeeded=[(capsule, first, end) for capsule, first, end in stored.get("succeeded", ())],
            failed_tries=stored.get("failed_tries", 0),
        )


@dataclass(frozen=True, slots=True)
class SavedTasks:
    """The tasks in the hand-over: those that have not started, and the PIDs of those that are running."""

    waiting: list[RedisTask]
    pids: list[int]
    recoveries: dict[int, RedisTask] = field(default_factory=dict)  # those of the running tasks that recover, by PID


class RedisTaskRunner:
    """Queues tasks, and starts a process for each.

    That process is normally a fork which calls `run`. When forking is not safe, the module that defines `run` is
    started as a program instead, and must read the task from its standard input.
    """

    def __init__(self, forker: Forker, run: Callable[[RedisTask], None], saved: SavedTasks | None) -> None:
        self._forker = forker
        self._run = run
        self._environment = dict(os.environ)  # before the app can change it
        self.waiting: list[RedisTask] = saved.waiting if saved else []
        self.pids: list[int] = saved.pids if saved else []
        self._recoveries: dict[int, RedisTask] = saved.recoveries if saved else {}

    def add(self, task: RedisTask) -> None:
        """Queue a task, unless the same one is already waiting."""
        if task not in self.waiting:
            self.waiting.append(task)

    def start(self, *, may_fork: bool) -> None:
        """Start every waiting task."""
        with suppress(OSError):  # if no process can be started now, the tasks wait for the next call
            while self.waiting:
                task = self.waiting[0]
                pid = self._forker.fork(partial(self._run_in_fork, task)) if may_fork else self._spawn(task)
                self.pids.append(pid)
                if task.kind != EXTEND_HEARTBEAT:
                    self._recoveries[pid] = task
                del self.waiting[0]

    def on_exit(self, pid: int, wait_status: int) -> None:
        """Forget a task's process. If that was killed or failed during a recovery, queue the recovery again."""
        self.pids.remove(pid)
        task = self._recoveries.pop(pid, None)
        if task is None or not (code := os.waitstatus_to_exitcode(wait_status)):
            return
        fate = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        problem = f"PID {pid} {fate} while it was putting back the jobs of a child that has exited."
        if task.failed_tries + 1 < _MAX_RECOVERY_TRIES:
            log(logging.WARNING, f"{problem} Trying again.")
            self.add(replace(task, failed_tries=task.failed_tries + 1))
        else:
            log(logging.ERROR, f"{problem} The leader will put them back when that child's heartbeat expires.")

    def kill(self) -> None:
        """Kill and reap the tasks that are still running."""
        for pid in self.pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def save(self) -> SavedTasks:
        return SavedTasks(self.waiting, self.pids, self._recoveries)

    def _spawn(self, task: RedisTask) -> int:
        """Run a task in a new interpreter. That is slower than a fork, but safe while the app is being imported."""
        with anonymous_file() as file:
            os.write(file.fileno(), orjson.dumps(task.to_json()))
            os.lseek(file.fileno(), 0, os.SEEK_SET)
            command = [sys.executable, "-P", "-m", self._run.__module__]
            redirect_stdin = (os.POSIX_SPAWN_DUP2, file.fileno(), 0)
            return os.posix_spawn(
                command[0], command, self._environment, file_actions=[redirect_stdin], setsigmask=SERVER_SIGNALS
            )

    def _run_in_fork(self, task: RedisTask) -> int:
        self._run(task)  # signals stay blocked, so that Ctrl-C does not interrupt the task
        return 0
