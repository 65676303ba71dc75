"""`robin health`: queries a server's health port, for a container's health check."""

import http.client
from typing import Any

import click

from robin.cli import flags
from robin.cli.loading import read_settings
from robin.model.text import printable

_TIMEOUT = 5.0


@click.command()
@flags.health_port_option
@click.option(
    "--live/--ready", default=False, help="Ask whether it is hung, or whether it can work. [default: --ready]"
)
@flags.config_options
def health(live: bool, **options: Any) -> None:
    """Exit with 0 if this host's server is healthy, and print its report. The app is not loaded."""
    settings = read_settings(options, server=False).settings
    if (port := settings.get("health_port")) is None:
        raise click.UsageError("Give the server's port with --health-port, ROBIN_HEALTH_PORT or the config file.")
    host = settings.get("health_host", "")
    connection = http.client.HTTPConnection("127.0.0.1" if host in ("", "0.0.0.0") else host, port, timeout=_TIMEOUT)
    try:
        connection.request("GET", "/live" if live else "/ready")
        response = connection.getresponse()
        click.echo(printable(response.read(2**20).decode(errors="replace").strip()))
    except (OSError, http.client.HTTPException) as error:
        raise click.ClickException(f"No server answers on health port {port}: {printable(str(error))}.") from None
    finally:
        connection.close()
    raise SystemExit(0 if response.status == 200 else 1)
