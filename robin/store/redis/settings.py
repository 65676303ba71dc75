"""The settings that a store needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from robin.config import Config


@dataclass(frozen=True, slots=True)
class StoreSettings:
    """They are plain JSON, so a process without the app can be given them."""

    url: str = field(repr=False)
    key_prefix: str
    internal_key_prefix: str | None
    pool_size: int | None
    pool_timeout: float
    idle_timeout: float | None
    connect_timeout: float
    read_timeout: float
    write_timeout: float
    client_name: str
    ssl_params: dict[str, Any] = field(repr=False)
    sentinels: Sequence[tuple[str, int]]
    master_name: str | None
    sentinel_username: str | None
    sentinel_password: str | None = field(repr=False)
    cluster_nodes: Sequence[tuple[str, int]]
    max_recoveries: int

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "StoreSettings":
        """Pick them out of an app's settings. One that an earlier release did not have takes its default."""
        given = {**vars(Config()), **settings}
        given["ssl_params"] = dict(given["ssl_params"])
        return cls(**{each.name: given[each.name] for each in fields(cls)})


STORE_SETTINGS = frozenset(each.name for each in fields(StoreSettings))
