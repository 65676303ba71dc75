"""The code that each child of a swarm runs after the fork."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from robin.app import Robin, internals
from robin.cli import serving, swarm_pools
from robin.cli.errand import ChildIdentity
from robin.cli.loading import reporting_app_errors
from robin.errors import RedisUnavailable, ReplyLost, RobinError
from robin.model.pools import SERVICE_POOL
from robin.supervisor.child import MasterConnection
from robin.supervisor.loaded_app import BootError
from robin.system import subprocesses
from robin.system.platforms import SERVER_SIGNALS
from robin.system.signals import Abort, Signals
from robin.worker.outage import Outage
from robin.worker.pools import Membership, capsules_by_pool
from robin.worker.process import ServerProcess
from robin.worker.server import Server

_RETRY_SECONDS = 0.25


def main(get_app: Callable[[], Robin], master: MasterConnection) -> int:
    """Start a server in this child, run it until it stops, and return the exit status.

    `get_app` returns the app that the master has imported, or with `preload` off imports it.
    """
    config = master.config
    subprocesses.tag_and_kill_at_exit()
    signals = Signals(SERVER_SIGNALS, app_handlers=config.app_handlers)
    try:
        with signals.booting():
            app = get_app()
            pool, configs = swarm_pools.join_pool(app, config)
            with reporting_app_errors():
                internals(app).hooks.fire_or_raise("fork")
            signals.reclaim()
            # An app whose keys depend on what Redis holds finds them here, since the master may not connect.
            _call_with_retries(Outage(internals(app).hooks, lambda: None), master, internals(app).store)
            server = Server(
                internals(app),
                shared_deadlines=master.deadlines,
                marks=master.marks,
                labels={"swarm": master.pid, **({} if pool == SERVICE_POOL else {"child": config.slot})},
                membership=Membership(pool, capsules_by_pool(internals(app), configs), config.view, signals.wake),
                on_remote_stop=signals.wake,
                on_job_limit=signals.wake,
            )
            attempt = partial(_call_with_retries, server.state.outage, master)
            serving.boot(server, signals, warn=config.is_first, attempt=attempt)
            # These two also check for the pools that have no child yet.
            checks_all = config.preflight or (pool == SERVICE_POOL and not config.wait_for_redis)
            swarm_pools.check_memory(configs, (app.config.only_pools or configs) if checks_all else {pool} & {*configs})
            if config.preflight:
                master.ready()
                return 0
            identity = ChildIdentity.of(app, server.state.identity, server.state.store.settings)
            master.send_identity(identity.to_json())
            attempt(server.register)
    except Abort:
        return 0
    except (BootError, RobinError) as error:
        master.report_failure(str(error) if isinstance(error, BootError) else f"Error: {error}")
        return 1
    return ServerProcess(server, signals, master).run()


def _call_with_retries(outage: Outage, master: MasterConnection, step: Callable[[], Any]) -> Any:
    """Call a start-up step that needs Redis.

    A child that replaces another keeps trying while Redis is down, so that it starts work as soon as Redis is back. Any
    other child fails at once.
    """
    while True:
        try:
            return step()
        except (RedisUnavailable, ReplyLost) as error:
            if not master.config.wait_for_redis:
                raise
            outage.failed(error)
        time.sleep(_RETRY_SECONDS)
        if master.abandoned:
            raise Abort
