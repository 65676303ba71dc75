"""`robin dev`."""

import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from robin.app import Robin
from robin.cli import log_setup
from robin.cli.commands.swarm import swarm
from robin.cli.commands.web import PORT
from robin.cli.loading import load_app, read_settings
from robin.cli.private_redis import redis_for
from robin.errors import ConfigError
from robin.logs import log
from robin.supervisor import control
from robin.system import extras

_WATCHED = (".py", ".yml", ".yaml", ".toml")


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("swarm_flags", nargs=-1, type=click.UNPROCESSED)
@click.option("--web-port", type=click.IntRange(0, 65_535), default=PORT, show_default=True, help="The dashboard's.")
def dev(swarm_flags: tuple[str, ...], web_port: int) -> None:
    """Run the dashboard and a swarm of one child, which it rolls when a file is saved.

    It takes the flags of `robin swarm`.
    If no Redis answers at the app's loopback address, it starts one there, with its data in .robin/.
    """
    extras.require("dev", "watchfiles", "werkzeug", "waitress", by="robin dev")
    arguments, started_in = ["-n", "1", *swarm_flags], os.getcwd()
    given = swarm.make_context("robin dev", list(arguments)).params
    sys.dont_write_bytecode = True  # a file that is saved twice in a second could pass for unchanged
    app = load_app(read_settings(given, server=True))
    log_setup.before_import(app.config.log_format)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as stack:
        stack.enter_context(redis_for(app._store(), Path(".robin")))
        command, environment = [sys.executable, "-m", "robin", "swarm", *arguments], {"PYTHONDONTWRITEBYTECODE": "1"}
        master = stack.enter_context(subprocess.Popen(command, cwd=started_in, env={**os.environ, **environment}))
        stack.callback(master.terminate)
        _serve_dashboard(app, web_port)
        _roll_on_saves(master, stop)
    raise SystemExit(1 if master.returncode > 0 else 0)


def _serve_dashboard(app: Robin, port: int) -> None:
    from robin.web import Dashboard, allow_all
    from robin.web.standalone import DashboardServer

    try:
        server = DashboardServer(Dashboard(app, authorize=allow_all), "127.0.0.1", port, None)
    except ConfigError as error:
        return log(logging.WARNING, f"{error} Choose another with --web-port.")
    threading.Thread(target=server.serve, daemon=True).start()
    return log(logging.INFO, f"The dashboard is at {server.url}")


def _roll_on_saves(master: "subprocess.Popen[bytes]", stop: threading.Event) -> None:
    import watchfiles

    usual, due = watchfiles.DefaultFilter(), False
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    for changes in watchfiles.watch(
        Path.cwd(),
        watch_filter=lambda change, path: path.endswith(_WATCHED) and usual(change, path),
        stop_event=stop,
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        if master.poll() is not None:
            return
        if changes:
            due = True
            log(logging.INFO, f"Saved: {', '.join(sorted({os.path.relpath(path) for _, path in changes})[:5])}")
        with suppress(OSError):
            if due and control.query(master.pid, 5):  # until it answers, USR2 could end it
                master.send_signal(signal.SIGUSR2)
                due = False
