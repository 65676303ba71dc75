"""Applies the broker's `global_keyprefix` to Robin's keys.

The first release ignored that option, so an app that has it may have jobs and results under the plain prefix. Such an
app goes on using them: it would otherwise abandon them, and whatever its older processes still push.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robin.app import Robin, internals
from robin.config import Config
from robin.logs import log
from robin.store.keys import Keys
from robin.store.redis.settings import StoreSettings
from robin.store.store import Store
from robin.version import FORMAT


def global_keyprefix(settings: Mapping[str, Any]) -> str:
    """Return the broker's `global_keyprefix`, or "" if it has none."""
    return str((settings.get("broker_transport_options") or {}).get("global_keyprefix") or "")


def honour(robin: Robin, prefix: str) -> None:
    """Have the app choose its keys when it first needs Redis."""
    stores = internals(robin).client.stores

    def choose(plain: StoreSettings) -> StoreSettings:
        if plain.key_prefix != Config().key_prefix or plain.internal_key_prefix is not None:
            return plain
        prefixed = replace(plain, key_prefix=prefix + plain.key_prefix)
        if stores.test_override or _claim(Store(prefixed, ()), Keys.under(plain.key_prefix, None)):
            return prefixed
        log(
            logging.WARNING,
            f"global_keyprefix is not applied, because Redis already has keys under {plain.key_prefix!r} that may be "
            f"this app's. To keep to those, set robin={{'key_prefix': {plain.key_prefix!r}}} in its settings. If they "
            f"are another app's, or hold no jobs, use {prefixed.key_prefix!r}.",
        )
        return plain

    stores.adjust_settings = choose if prefix else None
    stores.forget()


def _claim(prefixed: Store, plain: Keys) -> bool:
    """Return whether to use the prefixed keys. If so, mark them as in use, so that every later process agrees."""
    connection = prefixed.connect()
    try:
        own, others = connection.pipeline(
            [("EXISTS", keys.format, keys.queues, keys.schedule) for keys in (prefixed.keys, plain)]
        )
        if connection.checked(own):
            return True
        if isinstance(others, int) and others:  # an error means that an ACL keeps this app out of those keys
            return False
        prefixed.partitions.layout()  # first, or the mark would make a new store look like one that must be switched
        connection.call("SETNX", prefixed.keys.format, FORMAT)
        return True
    finally:
        connection.close()
