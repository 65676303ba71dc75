"""A store other than the app's own."""

from collections.abc import Mapping
from typing import Any

from robin.config import Config, check_setting
from robin.errors import ConfigError
from robin.store import address
from robin.store.store import OF_STORE, Store, StoreSettings
from robin.text import unknown


class Shard:
    """Another Redis, or other keys. Settings that it is not given are the app's, as they are at its first use."""

    def __init__(self, config: Config, settings: Mapping[str, Any]) -> None:
        for name in settings.keys() - OF_STORE:
            raise ConfigError(unknown("setting of a shard", name, OF_STORE))
        self._config = config
        self._settings = {name: check_setting(name, value) for name, value in settings.items()}
        self._address = address.parse(self._settings["url"])
        self._opened: Store | None = None

    def __repr__(self) -> str:
        return f"<Shard {self._address}>"

    def _store(self) -> Store:
        if (store := self._opened) is None:
            store = self._opened = Store(StoreSettings.of({**vars(self._config), **self._settings}))
        return store
