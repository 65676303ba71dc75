"""The Redis keys of Celery's nodes, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class NodeKey(StrEnum):
    celery_node = "celery_node:"  # + a node's id: `lua/celery_node_sync.lua` describes it
    celery_turn = "celery_turn:"  # + a node's id, and something that only one of its processes may do


LUA = LuaFolder("robin.features.celery_nodes", NodeKey)
