"""The profiles in Redis."""

from collections.abc import Mapping
from typing import NamedTuple, TypedDict

import orjson

from robin.features.profiling.redis_keys import ProfileKey
from robin.store.store import Store


class Description(TypedDict):
    name: str
    label: str
    seconds: float
    failed: bool


class StoredProfile(NamedTuple):
    jid: str
    saved_at: float
    description: Description


def save(store: Store, jid: str, description: Mapping[str, object], packed: bytes) -> None:
    """Save a run's packed samples. `description` has the fields of `Description`."""
    store.run("profile_save", [jid, orjson.dumps(description), packed])


def listed(store: Store) -> list[StoredProfile]:
    """All the profiles, from the newest, without their samples."""
    jids = store.read([("ZREVRANGE", store.keys.of(ProfileKey.profiles), 0, -1)])[0]
    found = store.read([("HMGET", store.keys.of(ProfileKey.profile) + jid, "at", "about") for jid in jids])
    return [
        StoredProfile(jid.decode(), float(saved_at), orjson.loads(description))
        for jid, (saved_at, description) in zip(jids, found, strict=True)
        if saved_at
    ]


def data(store: Store, jid: str) -> bytes | None:
    """A profile's packed samples, or None if it has expired."""
    packed: bytes | None = store.read([("HGET", store.keys.of(ProfileKey.profile) + jid.encode(), "data")])[0]
    return packed
