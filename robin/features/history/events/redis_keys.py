"""The Redis keys of jobs' events, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class EventKey(StrEnum):
    event_chunks = "events:"  # + a jid
    event_state = "events_state:"  # + a jid
    event_totals = "events_totals"


LUA = LuaFolder("robin.features.history.events", EventKey)
