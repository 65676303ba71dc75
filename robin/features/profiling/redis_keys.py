"""The Redis keys of profiles, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class ProfileKey(StrEnum):
    profiles = "profiles"  # the index, by time
    profile = "profile:"  # + a jid


LUA = LuaFolder("robin.features.profiling", ProfileKey)
