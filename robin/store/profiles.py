"""The profiles in Redis."""

from collections.abc import Mapping
from typing import Any

import orjson

from robin.store.store import Store


def keep(store: Store, jid: str, about: Mapping[str, Any], packed: bytes) -> None:
    store.run("profile", [jid, orjson.dumps(about), packed])


def listed(store: Store) -> list[tuple[str, float, dict[str, Any]]]:
    """Each one's jid, time and description, from the newest."""
    jids = store.read([("ZREVRANGE", store.keys.profiles, 0, -1)])[0]
    found = store.read([("HMGET", store.keys.profile + jid, "at", "about") for jid in jids])
    return [(jid.decode(), float(at), orjson.loads(about)) for jid, (at, about) in zip(jids, found, strict=True) if at]


def data(store: Store, jid: str) -> bytes | None:
    packed: bytes | None = store.read([("HGET", store.keys.profile + jid.encode(), "data")])[0]
    return packed
