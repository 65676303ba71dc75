"""A swarm's child, which runs a server."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from robin.app import Robin
from robin.cli import serving
from robin.cli.errand import ChildIdentity
from robin.cli.loading import apps_code
from robin.errors import ConfigError, RedisUnavailable, ReplyLost, RobinError
from robin.supervisor.child import MasterConnection
from robin.supervisor.child_processes import resident_mb
from robin.supervisor.loaded_app import BootError
from robin.system.signals import SERVER_SIGNALS, Abort, Signals
from robin.worker.process import ServerProcess
from robin.worker.server import Server

_RETRY_SECONDS = 0.25


def main(app: Robin, master: MasterConnection) -> int:
    config = master.config
    signals = Signals(SERVER_SIGNALS, of_app=config.app_handlers)
    try:
        with signals.booting():
            with apps_code():
                app._hooks.boot("fork")
            signals.reclaim()
            server = Server(app, None, master.deadlines, {"swarm": master.pid, "child": config.slot})
            attempt = partial(_attempt, server, master)
            serving.boot(
                server,
                signals,
                warn=config.slot == 1 and not (config.wait_for_redis or config.preflight),
                attempt=attempt,
            )
            _check_memory(app.config.memory_limit_mb)
            if config.preflight:
                master.ready()
                return 0
            identity = ChildIdentity(server.state.identity, app.config.heartbeat_ttl, server.state.store.settings)
            master.send_identity(identity.to_json())
            attempt(server.register)
    except Abort:
        return 0
    except (BootError, RobinError) as error:
        master.report_failure(str(error) if isinstance(error, BootError) else f"Error: {error}")
        return 1
    if ServerProcess(server, signals, master).run():
        master.clear_identity()
    return 0


def _attempt(server: Server, master: MasterConnection, step: Callable[[], Any]) -> Any:
    """A child that replaces another waits for Redis, so that it works as soon as Redis does."""
    while True:
        try:
            return step()
        except (RedisUnavailable, ReplyLost) as error:
            if not master.config.wait_for_redis:
                raise
            server.state.outage.failed(error)
        time.sleep(_RETRY_SECONDS)
        if master.abandoned:
            raise Abort


def _check_memory(limit: int | None) -> None:
    if limit and (used_mb := resident_mb(os.getpid())) >= limit:
        raise ConfigError(
            f"memory_limit_mb is {limit}, but a child uses {used_mb:.0f} MB before its first job. Raise the limit."
        )
