"""The markers of idempotency keys. `lua/hooks.lua` reads and writes them, in the step that stores the job."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class IdempotencyKey(StrEnum):
    idempotency = "idempotency:"  # + a key: the jid of the job that was pushed with it


LUA = LuaFolder("robin.features.idempotency", IdempotencyKey)
