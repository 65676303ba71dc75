"""`robin dev`: everything that is needed in development, in one command."""

import logging
import os
import signal
import sys
import threading
from pathlib import Path

import click

from robin.app import Robin, internals
from robin.cli import log_setup
from robin.cli.commands.swarm import swarm
from robin.cli.commands.web import DEFAULT_PORT
from robin.cli.dev_servers import DevProcess, DevSwarm
from robin.cli.loading import load_app, read_settings
from robin.cli.private_redis import ensure_redis
from robin.errors import ConfigError
from robin.logs import log
from robin.system import extras, platforms
from robin.system.green import patches

_WATCHED_SUFFIXES = (".py", ".yml", ".yaml", ".toml")


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("swarm_flags", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "--web-port", type=click.IntRange(0, 65_535), default=DEFAULT_PORT, show_default=True, help="The dashboard's port."
)
def dev(swarm_flags: tuple[str, ...], web_port: int) -> None:
    """Run the dashboard and a swarm of one child, and restart the child when a file is saved.

    It takes the flags of `robin swarm`. If no Redis answers at the app's loopback address, it starts one there, with
    its data in .robin/. On macOS and Windows it restarts a single process, and runs no swarm.
    """
    extras.require("dev", "watchfiles", "werkzeug", "waitress", by="robin dev")
    original_directory = os.getcwd()
    options = swarm.make_context("robin dev", ["-n", "1", *swarm_flags]).params
    sys.dont_write_bytecode = True  # a cached .pyc would be stale if a file were saved twice in one second
    app = load_app(read_settings(options, server=True))
    log_setup.before_import(app.config.log_format)
    stop = threading.Event()
    for signal_number in (*platforms.STOP, *platforms.TERMINAL_CLOSED):
        signal.signal(signal_number, lambda *_: stop.set())
    with ensure_redis(internals(app).store(), Path(".robin")):
        server = (DevSwarm if platforms.FORK_IS_SAFE else DevProcess)(swarm_flags, original_directory)
        try:
            _serve_dashboard(app, web_port)
            _restart_on_changes(server, stop)
        finally:
            status = server.stop()
    raise SystemExit(1 if status > 0 else 0)


def _serve_dashboard(app: Robin, port: int) -> None:
    """Serve the dashboard in a background thread. If the port is in use, log a warning and go on without it."""
    from robin.web import Dashboard, allow_all
    from robin.web.standalone import DashboardServer

    try:
        server = DashboardServer(Dashboard(app, authorize=allow_all), "127.0.0.1", port, None)
    except ConfigError as error:
        return log(logging.WARNING, f"{error} Choose another with --web-port.")
    threading.Thread(target=server.serve, daemon=True).start()
    return log(logging.INFO, f"The dashboard is at {server.url}")


def _restart_on_changes(server: DevSwarm | DevProcess, stop: threading.Event) -> None:
    """Tell the server whenever a file changes, until `stop` is set or the server has ended for good."""
    import watchfiles

    default_filter = watchfiles.DefaultFilter()
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    watcher = watchfiles.watch(
        Path.cwd(),
        watch_filter=lambda change, path: path.endswith(_WATCHED_SUFFIXES) and default_filter(change, path),
        stop_event=stop,
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    while (changes := patches.call_blocking(lambda: next(watcher, None))) is not None:
        if changes:
            log(logging.INFO, f"Saved: {', '.join(sorted({os.path.relpath(path) for _, path in changes})[:5])}")
        if not server.update(saved=bool(changes)):
            return
