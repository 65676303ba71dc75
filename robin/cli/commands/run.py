"""`robin run`: runs jobs in a single process."""

import gc
import logging
from typing import Any

import click

from robin.app import internals
from robin.cli import flags, log_setup, serving
from robin.cli.loading import read_settings
from robin.logs import log
from robin.supervisor.forking import exit_now
from robin.supervisor.standalone import StandaloneHost
from robin.system.platforms import SERVER_SIGNALS
from robin.system.signals import Abort, Signals
from robin.worker.process import ServerProcess
from robin.worker.server import Server

_SWARM_ONLY_SETTINGS = ("memory_limit_mb", "max_jobs_per_child", "drain_timeout", "max_draining", "pidfile", "pools")


@click.command()
@flags.server_options
def run(**options: Any) -> None:
    """Run one server process."""
    host = StandaloneHost()
    signals = Signals(SERVER_SIGNALS)
    try:
        with signals.booting():
            external_settings = read_settings(options, server=True)
            log_setup.before_import(external_settings.settings.get("log_format"))
            host.listen(
                external_settings.settings.get("health_host", ""), external_settings.settings.get("health_port")
            )
            app = serving.load_for_server(external_settings)
            gc.collect()
            gc.freeze()  # later garbage collections then skip the objects that the import created
            signals.reclaim()
            host.listen(app.config.health_host, app.config.health_port)
            host.stall_timeout = app.config.stall_timeout
            server = Server(internals(app), on_remote_stop=signals.wake)
            serving.boot(server, signals, warn=True, attempt=lambda step: step())
    except Abort:
        exit_now(0)
    server.register()
    serving.log_startup(app, external_settings)
    for name in _SWARM_ONLY_SETTINGS:
        if getattr(app.config, name) not in (None, "auto", {}):
            log(logging.WARNING, f"{name} has no effect here. It needs `robin swarm`.")
    ServerProcess(server, signals, host).run()
