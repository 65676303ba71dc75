"""The master's judgement of a silent child's overdue job, by what Linux says of its thread."""

import signal
import subprocess

import psutil
import pytest

from robin.supervisor.overdue import OverdueJobs, sample_thread
from tests.support.waiting import until


class Entry:
    row = 0


@pytest.mark.parametrize("state", [psutil.STATUS_SLEEPING, psutil.STATUS_STOPPED])
def test_a_job_in_a_long_call_is_guilty_and_one_that_a_signal_has_frozen_is_only_doubtful(state):
    overdue, entry = OverdueJobs(), Entry()
    with subprocess.Popen(["sleep", "600"]) as child:
        try:
            if state == psutil.STATUS_STOPPED:
                child.send_signal(signal.SIGSTOP)
            until(lambda: psutil.Process(child.pid).status() == state)
            for _ in range(2):
                overdue.check([entry], lambda _: sample_thread(child.pid, child.pid, shared=False))
        finally:
            child.kill()
    assert (overdue.doubtful if state == psutil.STATUS_STOPPED else overdue.guilty) == {entry}
