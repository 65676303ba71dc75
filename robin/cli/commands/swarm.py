"""`robin swarm`."""

from functools import partial
from typing import Any

import click

from robin.cli import flags, log_setup, serving, swarm_child
from robin.cli.errand import run_redis_task
from robin.cli.loading import read_settings
from robin.config.loading import ExternalSettings
from robin.supervisor import reexec
from robin.supervisor.forking import exit_now
from robin.supervisor.loaded_app import LoadedApp
from robin.supervisor.master import Master
from robin.supervisor.preflight import run_preflight
from robin.worker.server import OVERTIME, tag_of


@click.command()
@flags.setting(
    "swarm_count",
    "-n",
    "--count",
    metavar="N",
    help="Children: 4 is four, and 1.5 is one and a half for each usable core. [default: 1.0]",
)
@flags.of_server
@flags.setting("memory_limit_mb", "--memory-limit-mb", metavar="MB", help="Replace a child whose RSS is over this.")
@flags.setting("max_jobs_per_child", "--max-jobs-per-child", metavar="N", help="Replace a child after this many jobs.")
@flags.setting("pidfile", "--pidfile", metavar="FILE", help="Write the master's PID here.")
def swarm(**given: Any) -> None:
    """Import the app once, and run it in forked children.

    USR2 replaces them, one at a time, with children that run the code now on disk.
    """
    configure = partial(read_settings, given, server=True)
    if preflight := reexec.PreflightReporter.detect():
        log_setup.before_import(given["log_format"])
        run_preflight(preflight, lambda: _load(configure(), greet=False))
        exit_now(0)
    handover = reexec.take_handover()
    log_setup.before_import(given["log_format"] or (handover.log_format if handover else None))
    Master(run_redis_task, handover).run(configure, partial(_load, greet=True))


def _load(outside: ExternalSettings, *, greet: bool) -> LoadedApp:
    app = serving.load_for_server(outside)
    if greet:
        serving.greet(app, outside)
    return LoadedApp(app.config, tag_of(app.config), OVERTIME, partial(swarm_child.main, app))
