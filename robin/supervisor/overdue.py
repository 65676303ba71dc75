"""Tells a job that has outlasted its timeout from one that is only held up, because another job holds the GIL.

A child that can run moves its deadlines on after a stall. So if it keeps sending messages and a deadline stays in the
past, that job is stuck. While a child is silent, the kernel's view of the job's thread decides. A thread that waits
for the GIL wakes every 5 ms to ask for it, and one that is in a long call does not.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from robin.supervisor.deadlines import DeadlineEntry
from robin.system.platforms import read_thread_file

_MESSAGES_TO_CONFIRM = 2  # the first after a stall may be sent before the deadlines are moved
_SILENT_CHECKS_TO_JUDGE = 2
_WAKE_UPS_OF_A_WAITER = 3  # between two checks, at least


@dataclass(frozen=True, slots=True)
class ThreadSample:
    """What the kernel says of a job's thread."""

    wake_ups: int
    ambiguous: bool  # it runs other jobs too, waits for a lock that a held-up job may have, or was stopped by a signal


def sample_thread(pid: int, thread_id: int, *, shared: bool) -> ThreadSample | None:
    """Look at a thread, which is `shared` if it runs an event loop. Returns None if the system does not tell."""
    try:
        status = read_thread_file(pid, thread_id, "status")
        waits_for_lock = b"futex" in read_thread_file(pid, thread_id, "wchan")
    except OSError:
        return None
    switches, is_stopped = re.search(rb"\nvoluntary_ctxt_switches:\s*(\d+)", status), b"\nState:\tT" in status
    return ThreadSample(int(switches[1]), shared or waits_for_lock or is_stopped) if switches else None


@dataclass(slots=True)
class _Evidence:
    messages_before: int  # how many the child had sent when the job was first seen to be overdue
    sample: ThreadSample | None = None


class OverdueJobs:
    """The master's judgement of one child's overdue jobs.

    Attributes:
        guilty: The jobs that are known to have outlasted their timeouts.
        doubtful: Those that may have, but may also be held up by another job.
    """

    def __init__(self) -> None:
        self.guilty: set[DeadlineEntry] = set()
        self.doubtful: set[DeadlineEntry] = set()
        self._evidence: dict[DeadlineEntry, _Evidence] = {}
        self._messages = 0
        self._silent_checks = 0

    @property
    def silent(self) -> bool:
        """Whether the child has sent nothing for a whole interval between two checks."""
        return self._silent_checks >= _SILENT_CHECKS_TO_JUDGE

    def on_message(self) -> None:
        """Note that the child has sent something, which it can't while a job holds the GIL."""
        self._messages += 1
        self._silent_checks = 0

    def check(self, overdue: Sequence[DeadlineEntry], sample: Callable[[int], ThreadSample | None]) -> None:
        """Judge the jobs that are overdue now. `sample` looks at the thread of the job in a row."""
        self._silent_checks += 1
        self.guilty.intersection_update(overdue)
        self.doubtful.clear()
        known, self._evidence = self._evidence, {}
        for entry in overdue:
            evidence = self._evidence[entry] = known.get(entry) or _Evidence(self._messages)
            before, evidence.sample = evidence.sample, sample(entry.row)
            if self._messages - evidence.messages_before >= _MESSAGES_TO_CONFIRM:
                self.guilty.add(entry)
            elif self.silent and entry in known:
                self._judge_in_silence(entry, before, evidence.sample)

    def _judge_in_silence(self, entry: DeadlineEntry, before: ThreadSample | None, after: ThreadSample | None) -> None:
        if before is None or after is None:
            self.doubtful.add(entry)
        elif after.wake_ups - before.wake_ups < _WAKE_UPS_OF_A_WAITER:
            (self.doubtful if before.ambiguous or after.ambiguous else self.guilty).add(entry)
