"""`robin web`: serves the dashboard on its own HTTP server."""

import os
import pkgutil
import signal
import sys
from contextlib import suppress
from typing import Any, TextIO

import click

from robin.cli import flags, log_setup
from robin.cli.loading import load_client, reporting_app_errors
from robin.errors import ConfigError
from robin.model.text import quoted

DEFAULT_PORT = 8433


@click.command()
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Unless it is loopback, it needs a password or --authorize."
)
@click.option(
    "--port", type=click.IntRange(0, 65_535), default=DEFAULT_PORT, show_default=True, help="0 for any that is free."
)
@click.option("--password-file", type=click.File(encoding="utf-8-sig"), help="Or set ROBIN_WEB_PASSWORD.")
@click.option("--authorize", metavar="MODULE:FUNCTION", help="A hook that is given (request, action, resource).")
@click.option("--read-only", is_flag=True, help="Refuse every change.")
@click.option("--dashboard", "dashboard_path", metavar="MODULE:NAME", help="Serve a Dashboard that your code makes.")
@flags.client_options
def web(
    host: str,
    port: int,
    password_file: TextIO | None,
    authorize: str | None,
    read_only: bool,
    dashboard_path: str | None,
    **options: Any,
) -> None:
    """Serve the dashboard."""
    from robin.web import Dashboard, allow_all
    from robin.web.standalone import DashboardServer

    if dashboard_path and (authorize or read_only):
        raise click.UsageError("With --dashboard, give authorize and read_only to it in the code.")
    password = _read_password(password_file) if password_file else os.environ.get("ROBIN_WEB_PASSWORD", "").strip()
    app = load_client(options)
    dashboard = (
        _import_object(dashboard_path)
        if dashboard_path
        else Dashboard(app, authorize=_import_object(authorize) if authorize else allow_all, read_only=read_only)
    )
    if not isinstance(dashboard, Dashboard):
        raise ConfigError(f"{quoted(dashboard_path)} is not a robin.web.Dashboard.")
    log_setup.before_import(app.config.log_format)
    server = DashboardServer(dashboard, host, port, password)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        click.echo(f"The dashboard is at {server.url}")
        server.serve()


def _read_password(file: TextIO) -> str:
    """Read the password from the file that was given as `--password-file`."""
    try:
        password = file.read(10_000).strip()
    except UnicodeError:
        password = ""
    if not (password and password.isprintable()):
        raise ConfigError(f"{quoted(file.name)} must hold the password, as one line of UTF-8.")
    return password


def _import_object(path: str) -> Any:
    """Import the object that is named as `module:name`. The module may be in the working directory."""
    sys.path.insert(0, os.getcwd())
    with reporting_app_errors():
        try:
            return pkgutil.resolve_name(path)
        except (ValueError, AttributeError, ModuleNotFoundError) as error:
            raise ConfigError(f"Can't load {quoted(path)}: {error}.") from None
