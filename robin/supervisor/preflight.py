"""Tries new code as a master would run it, in a process whose failure harms nothing."""

import os
import select
from collections.abc import Callable

from robin.errors import ConfigError
from robin.supervisor.child import ChildConfig, ChildProcess
from robin.supervisor.forking import Forker
from robin.supervisor.loaded_app import BootError, LoadedApp
from robin.supervisor.reexec import PreflightReporter


def run_preflight(preflight: PreflightReporter, load: Callable[[], LoadedApp]) -> None:
    """Import the app, and fork one child that boots and takes no job."""
    forker = Forker()
    try:
        preflight.check_version()
        app = load()
    except (BootError, ConfigError) as error:
        preflight.report_result(str(error))
        return
    forker.prepare()
    child = ChildProcess.fork(forker, ChildConfig(slot=1, preflight=True), app.main)
    poller = select.poll()
    poller.register(child.channel, select.POLLIN)
    while child.read_messages():
        poller.poll()
    wait_status = os.waitpid(child.pid, 0)[1]
    preflight.report_result(None if child.latest.ready else child.exit_reason(wait_status))
