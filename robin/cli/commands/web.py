"""`robin web`."""

import os
import pkgutil
import signal
import sys
from contextlib import suppress
from typing import Any, TextIO

import click

from robin.cli import flags, log_setup
from robin.cli.loading import apps_code, load_client
from robin.errors import ConfigError
from robin.model.text import quoted

PORT = 8433


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a password or a hook.")
@click.option("--port", type=click.IntRange(0, 65_535), default=PORT, show_default=True, help="0 for any that is free.")
@click.option("--password-file", type=click.File(encoding="utf-8-sig"), help="Or set ROBIN_WEB_PASSWORD.")
@click.option("--authorize", metavar="MODULE:FUNCTION", help="A hook that is given (request, action, resource).")
@click.option("--read-only", is_flag=True, help="Refuse every change.")
@click.option("--dashboard", "own", metavar="MODULE:NAME", help="Serve a Dashboard that your code makes.")
@flags.of_client
def web(
    host: str,
    port: int,
    password_file: TextIO | None,
    authorize: str | None,
    read_only: bool,
    own: str | None,
    **given: Any,
) -> None:
    """Serve the dashboard."""
    from robin.web import Dashboard, allow_all
    from robin.web.standalone import DashboardServer

    if own and (authorize or read_only):
        raise click.UsageError("With --dashboard, give authorize and read_only to it in the code.")
    password = _password_in(password_file) if password_file else os.environ.get("ROBIN_WEB_PASSWORD", "").strip()
    app = load_client(given)
    dashboard = (
        _named(own)
        if own
        else Dashboard(app, authorize=_named(authorize) if authorize else allow_all, read_only=read_only)
    )
    if not isinstance(dashboard, Dashboard):
        raise ConfigError(f"{quoted(own)} is not a robin.web.Dashboard.")
    log_setup.before_import(app.config.log_format)
    server = DashboardServer(dashboard, host, port, password)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        click.echo(f"The dashboard is at {server.url}")
        server.serve()


def _password_in(file: TextIO) -> str:
    try:
        password = file.read(10_000).strip()
    except UnicodeError:
        password = ""
    if not (password and password.isprintable()):
        raise ConfigError(f"{quoted(file.name)} must hold the password, as one line of UTF-8.")
    return password


def _named(path: str) -> Any:
    sys.path.insert(0, os.getcwd())
    with apps_code():
        try:
            return pkgutil.resolve_name(path)
        except (ValueError, AttributeError, ModuleNotFoundError) as error:
            raise ConfigError(f"Can't load {quoted(path)}: {error}.") from None
