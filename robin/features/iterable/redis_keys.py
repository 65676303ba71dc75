"""The scripts of iterable jobs, which have no Redis keys of their own."""

from robin.store.scripts import LuaFolder

LUA = LuaFolder("robin.features.iterable", None)
