"""`robin restart`."""

import os
import signal
import time
from typing import Any

import click

from robin.cli import flags
from robin.cli.loading import read_settings
from robin.supervisor import control, pidfile

_ANSWER_WITHIN = 30.0


@click.command()
@flags.setting("pidfile", "--pidfile", metavar="FILE", help="The file that holds the master's PID.")
@click.option("--pid", type=click.IntRange(1, 2**31 - 1), metavar="PID", help="The master's PID.")
@click.option("--wait", is_flag=True, help="Wait for the end, and exit with 1 if the restart failed.")
@flags.of_config
def restart(pid: int | None, wait: bool, **given: Any) -> None:
    """Have a swarm replace its children, one at a time, with ones that run the code now on disk."""
    if pid is not None and given["pidfile"]:
        raise click.UsageError("Give --pidfile or --pid, not both.")
    if pid is None:
        if not (path := given["pidfile"] or read_settings(given, server=False).settings.get("pidfile")):
            raise click.UsageError("Say which swarm, with --pidfile or --pid.")
        pid = pidfile.read(path)
    # Asking first also keeps USR2, which ends most programs, from whatever has a stale pidfile's PID by now.
    request = str(_ask(pid, f"PID {pid} is not the master of a running swarm.").last_request + 1)
    os.kill(pid, signal.SIGUSR2)
    if not wait:
        click.echo(f"Asked the swarm with PID {pid} to restart.")
        return
    while request not in (results := _ask(pid, "The swarm exited before the restart was done.").results):
        time.sleep(0.05)
    if results[request] is not None:
        raise click.ClickException(f"The restart failed.\n{results[request]}")
    click.echo(f"The swarm with PID {pid} is running the new code.")


def _ask(pid: int, if_absent: str) -> control.RestartStatus:
    try:
        status = control.query(pid, _ANSWER_WITHIN)
    except PermissionError:
        raise click.ClickException(f"The swarm with PID {pid} belongs to another user.") from None
    except OSError:
        raise click.ClickException(f"The swarm with PID {pid} does not answer.") from None
    if status is None:
        raise click.ClickException(if_absent)
    return status
