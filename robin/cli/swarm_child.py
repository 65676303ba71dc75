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
from robin.supervisor.brood import resident_mb
from robin.supervisor.child import Parent
from robin.supervisor.program import BootError
from robin.system.signals import SERVER_SIGNALS, Abort, Signals
from robin.worker.process import ServerProcess
from robin.worker.server import Server

_RETRY_GAP = 0.25


def main(app: Robin, parent: Parent) -> int:
    brief = parent.brief
    signals = Signals(SERVER_SIGNALS, of_app=brief.app_handlers)
    try:
        with signals.booting():
            with apps_code():
                app._hooks.boot("fork")
            signals.reclaim()
            server = Server(app, None, parent.deadlines, {"swarm": parent.pid, "child": brief.slot})
            attempt = partial(_attempt, server, parent)
            serving.boot(server, signals, warn=brief.slot == 1 and not (brief.patient or brief.trial), attempt=attempt)
            _check_memory(app.config.memory_limit_mb)
            if brief.trial:
                parent.ready()
                return 0
            identity = ChildIdentity(server.state.identity, app.config.heartbeat_ttl, server.state.store.settings)
            parent.leave_ticket(identity.to_json())
            attempt(server.register)
    except Abort:
        return 0
    except (BootError, RobinError) as error:
        parent.failed(str(error) if isinstance(error, BootError) else f"Error: {error}")
        return 1
    if ServerProcess(server, signals, parent).run():
        parent.tidied()
    return 0


def _attempt(server: Server, parent: Parent, step: Callable[[], Any]) -> Any:
    """A child that replaces another waits for Redis, so that it works as soon as Redis does."""
    while True:
        try:
            return step()
        except (RedisUnavailable, ReplyLost) as error:
            if not parent.brief.patient:
                raise
            server.state.outage.failed(error)
        time.sleep(_RETRY_GAP)
        if parent.abandoned:
            raise Abort


def _check_memory(limit: int | None) -> None:
    if limit and (used := resident_mb(os.getpid())) >= limit:
        raise ConfigError(
            f"memory_limit_mb is {limit}, but a child uses {used:.0f} MB before its first job. Raise the limit."
        )
