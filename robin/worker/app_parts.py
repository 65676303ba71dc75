"""What a server needs from its app."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from robin.client.client import Client
from robin.client.registry import Registry
from robin.data.context import DataContext
from robin.hooks import Hooks
from robin.jobs.resources import Resources


@dataclass(frozen=True, slots=True)
class AppParts:
    """The internal parts of one `Robin`.

    Attributes:
        client: Has the settings, the stores, the features and the middleware.
        registry: The jobs, by name.
        hooks: The app's handlers.
        resources: What `@app.resource` has made.
        data: Gives access to the data API.
        capsules: The settings that `app.capsule` gave, by capsule.
        dead_sets: The limits that `app.dead_set` gave, by dead set.
    """

    client: Client
    registry: Registry
    hooks: Hooks
    resources: Resources
    data: DataContext
    capsules: Mapping[str, Mapping[str, Any]]
    dead_sets: Mapping[str, Mapping[str, Any]]
