"""What a server, a command or an integration needs from its app."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from robin.client.client import Client
from robin.client.registry import Registry
from robin.config import Config
from robin.data.context import DataContext
from robin.hooks import Hooks
from robin.jobs.resources import Resources
from robin.store.store import Store


class AppParts(NamedTuple):
    """The internal parts of one `Robin`. `robin.app.internals` returns them.

    Attributes:
        client: Has the settings, the stores, the features and the middleware.
        registry: The jobs, by name.
        hooks: The app's handlers.
        resources: What `@app.resource` has made.
        data: Gives access to the data API.
        capsules: The settings that `app.capsule` gave, by capsule.
        dead_sets: The limits that `app.dead_set` gave, by dead set.
        in_server: Whether the app was created in a server process, such as that of `robin run`.
        import_target: Where a flag, the environment or the config file said to import the app from, if any did.
        server_setup: The functions that change the settings of each embedded server.
    """

    client: Client
    registry: Registry
    hooks: Hooks
    resources: Resources
    data: DataContext
    capsules: Mapping[str, Mapping[str, Any]]
    dead_sets: Mapping[str, Mapping[str, Any]]
    in_server: bool
    import_target: str | None
    server_setup: list[Callable[[Config], object]]

    def store(self) -> Store:
        """Return the app's own store, even inside an `app.via` block."""
        return self.client.stores.own()
