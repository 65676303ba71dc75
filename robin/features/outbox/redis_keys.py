"""The Redis keys of the outbox, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class OutboxKey(StrEnum):
    outbox_marker = "outbox_marker:"  # + a row's token: what Redis rejected of it, as a JSON array
    outbox_relay = "outbox_relay:"  # + an outbox's name: the identity of the server that relays it
    outbox_backlogs = "outbox_backlogs"  # by an outbox's name: `<until when it holds> <Backlog as JSON>`


LUA = LuaFolder("robin.features.outbox", OutboxKey)
