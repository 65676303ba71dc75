"""`robin scale`: sets the number of children in one of a swarm's pools."""

import time
from typing import Any

import click

from robin.cli import flags
from robin.cli.forking_support import require_fork
from robin.cli.masters import find_master, master_options, query_master
from robin.config.pools import check_count
from robin.errors import ConfigError
from robin.model.pool_messages import PoolStatus
from robin.model.pools import range_text
from robin.model.text import unknown_name_message
from robin.supervisor.control import MasterStatus, ScaleRequest

_APPLY_TIMEOUT = 30.0


@click.command()
@click.argument("pool")
@click.argument("count")
@master_options
@flags.config_options
def scale(pool: str, count: str, pid: int | None, **options: Any) -> None:
    """Give a swarm's POOL a COUNT of children, such as 6, or a range, such as 2-8, until its next restart.

    A swarm with no pools has the one pool `default`. A child that is no longer needed finishes its jobs first.
    """
    require_fork("robin scale")
    try:
        request = ScaleRequest(pool, check_count("COUNT", count))
    except ConfigError as error:
        raise click.UsageError(str(error)) from None
    pid = find_master(pid, options)
    deadline = time.monotonic() + _APPLY_TIMEOUT
    # A master that is loading code takes no request, because a restart would undo it at once.
    while time.monotonic() < deadline:
        status = query_master(pid, request=request)
        if not status.loading:
            _find_pool(pid, status, pool)
            status = query_master(pid, "The swarm has exited.")
        if status.last_scale_id == request.id:
            scaled = _find_pool(pid, status, pool)
            click.echo(
                f"Pool {pool} is scaled to {range_text(scaled.minimum, scaled.maximum)}, until the next restart."
            )
            return
        time.sleep(0.05)
    raise click.ClickException(f"The swarm with PID {pid} is still loading its code. Try again later.")


def _find_pool(pid: int, status: MasterStatus, name: str) -> PoolStatus:
    if status.pools is None:
        raise click.ClickException(f"The swarm with PID {pid} runs a Robin that is too old to be scaled.")
    by_name = {pool.name: pool for pool in status.pools}
    if name not in by_name:
        raise click.ClickException(unknown_name_message("pool", name, by_name))
    return by_name[name]
