"""The Redis keys of history, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class HistoryKey(StrEnum):
    history = "history:"  # + a log's name
    history_limits = "history_limits"


LUA = LuaFolder("robin.features.history", HistoryKey)
