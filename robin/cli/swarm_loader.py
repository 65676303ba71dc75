"""Imports the app for `robin swarm`: once in the master, or with `preload` off in each child."""

import gc
from collections.abc import Mapping
from functools import partial
from typing import Any

from robin.app import Robin, internals
from robin.cli import flags, log_setup, serving, swarm_child, swarm_pools
from robin.cli.forking_support import warn_if_fork_is_unsafe
from robin.cli.loading import read_settings
from robin.config.loading import ExternalSettings
from robin.supervisor.configuring import MasterSettings
from robin.supervisor.loaded_app import LoadedApp
from robin.worker.server import OVERTIME, tag_of


class SwarmLoader:
    """The `AppLoader` for a command's `options`. With `log_startup`, it logs what the swarm is about to run."""

    def __init__(self, options: Mapping[str, Any], *, log_startup: bool) -> None:
        self._options = options
        self._log_startup = log_startup

    def configure(self) -> ExternalSettings:
        return read_settings(self._options, server=True)

    def preload(self, external: ExternalSettings) -> LoadedApp:
        app = serving.load_for_server(external, for_swarm=True)
        if app.config.preload:  # otherwise the master starts again, and reads the settings
            self._announce(app, external)
            if self._log_startup:
                warn_if_fork_is_unsafe()
        settings = _settings_of(app)
        if any(limits.jobs for limits in settings.pool_limits.values()):
            # This would be a third of what a short-lived child costs.
            internals(app).client.stores.without_connecting().scripts.assemble_all()
        return LoadedApp(settings, partial(swarm_child.main, lambda: app))

    def read_settings(self, external: ExternalSettings) -> MasterSettings:
        app = serving.load_for_server(external, for_swarm=True)
        self._announce(app, external)
        return _settings_of(app)

    def without_preload(self, external: ExternalSettings, settings: MasterSettings) -> LoadedApp:
        log_setup.without_import(settings.log_format, settings.log_level)
        return LoadedApp(settings, partial(swarm_child.main, partial(_import_in_child, external)))

    def _announce(self, app: Robin, external: ExternalSettings) -> None:
        if self._log_startup:
            serving.log_startup(app, external, for_swarm=True)
            swarm_pools.warn_of_mistakes(app, flags.settings_from(self._options))


def _settings_of(app: Robin) -> MasterSettings:
    return MasterSettings.of(app.config, tag_of(app.config), OVERTIME)


def _import_in_child(external: ExternalSettings) -> Robin:
    app = serving.load_for_server(external, for_swarm=True)
    gc.collect()
    gc.freeze()  # later garbage collections then skip the objects that the import created
    return app
