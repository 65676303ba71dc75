"""Tries new code as a master would run it, in a process whose failure harms nothing."""

import os
import select
from collections.abc import Callable

from robin.errors import ConfigError
from robin.supervisor.child import Brief, ChildProcess
from robin.supervisor.forking import Forker
from robin.supervisor.program import BootError, Program
from robin.supervisor.reexec import OnTrial


def stand_trial(trial: OnTrial, load: Callable[[], Program]) -> None:
    """Import the app, and fork one child that boots and takes no job."""
    forker = Forker()
    try:
        trial.check_version()
        program = load()
    except (BootError, ConfigError) as error:
        trial.conclude(str(error))
        return
    forker.prepare()
    child = ChildProcess.fork(forker, Brief(slot=1, trial=True), program.main)
    poller = select.poll()
    poller.register(child.channel, select.POLLIN)
    while child.listen():
        poller.poll()
    wait_status = os.waitpid(child.pid, 0)[1]
    trial.conclude(None if child.said.ready else child.how_it_ended(wait_status))
