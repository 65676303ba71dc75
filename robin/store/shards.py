"""An app's stores: its own, and its shards."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from robin.config import Config
from robin.config.settings import check_setting
from robin.errors import ConfigError
from robin.model import validators
from robin.model.text import quoted, unknown
from robin.store.redis import address
from robin.store.redis.settings import STORE_SETTINGS, StoreSettings
from robin.store.store import Store

# These say where the app's own Redis is, so a shard with a URL of its own does not inherit them.
_OF_PLACE = {"sentinels": (), "master_name": None, "cluster_nodes": ()}


class Shard:
    """Another Redis, or other keys. Settings that it is not given are the app's."""

    def __init__(self, stores: "Stores", settings: Mapping[str, Any], name: str | None) -> None:
        for setting in settings.keys() - STORE_SETTINGS:
            raise ConfigError(unknown("setting of a shard", setting, STORE_SETTINGS))
        self.name = name
        self._stores = stores
        self._settings = {setting: check_setting(setting, value) for setting, value in settings.items()}
        if "url" in self._settings:
            tls = address.parse(self._settings["url"]).tls
            self._settings = {**_OF_PLACE, **({} if tls else {"ssl_params": {}}), **self._settings}

    def __repr__(self) -> str:
        store = self._store()
        return f"<Shard {store.topology.address} key_prefix={store.settings.key_prefix!r}>"

    def _store(self) -> Store:
        return self._stores.of(self)


class Stores:
    """Shards with the same settings are the same store, with one pool."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._shards: dict[object, Shard] = {}
        self._by_settings: dict[str, Store] = {}
        self.test_override: Callable[[Store], Store] | None = None
        """Set by `robin.testing`: gives the store to use in place of one."""
        self.forget()

    def forget(self) -> None:
        """The settings have changed."""
        self._own: Store | None = None
        self._by_shard: dict[Shard | None, Store] = {}

    def own(self) -> Store:
        """The app's, or the shard's that this process was pointed at."""
        if (store := self._own) is None:
            store = self._own = self._real(None if self._config.shard is None else self.find(self._config.shard))
        return self.test_override(store) if self.test_override else store

    def of(self, shard: Shard | None) -> Store:
        return self.test_override(self._real(shard)) if self.test_override else self._real(shard)

    def _real(self, shard: Shard | None) -> Store:
        if (store := self._by_shard.get(shard)) is None:
            settings = StoreSettings.of({**vars(self._config), **(shard._settings if shard else {})})
            store = self._by_shard[shard] = self._by_settings.setdefault(repr(asdict(settings)), Store(settings))
        return store

    def declare(self, settings: Mapping[str, Any], name: str | None) -> Shard:
        shard = Shard(self, settings, name and validators.word("A shard's name", name))
        known = self._shards.setdefault(name or (repr(sorted(shard._settings.items())),), shard)
        if known._settings != shard._settings:
            raise ConfigError(f"Two shards with different settings are named {quoted(name)}.")
        return known

    def names(self) -> list[str]:
        return sorted({*self._config.shards, *(each.name for each in self._shards.values() if each.name)})

    def find(self, given: "Shard | str") -> Shard:
        """By name or by URL."""
        if isinstance(given, Shard):
            return given
        if "://" in given:
            same = [each for each in self._shards.values() if each._settings.get("url") == given]
            if len(same) > 1:
                raise ConfigError("Several shards have that URL. Give each a name=, and use that.")
            return same[0] if same else self.declare({"url": given}, None)
        if given not in self._shards and given in self._config.shards:
            return self.declare(self._config.shards[given], given)
        if shard := self._shards.get(given):
            return shard
        names = self.names()
        # What is neither a name nor a URL may still hold a password.
        if not (names and re.fullmatch(r"[\w.-]+", given)):
            raise ConfigError("A shard is a Redis URL, or a name from app.shard(url, name=) or the setting shards.")
        raise ConfigError(unknown("shard", given, names))


def check_shard(name: str, value: object) -> Shard | str:
    if not isinstance(value, Shard | str):
        raise ConfigError(f"{name} must come from app.shard(url), or be a shard's name, not a {type(value).__name__}.")
    return value
