"""The Redis keys of Celery's tasks, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class TaskKey(StrEnum):
    celery_rate = "celery_rate:"  # + a node's name, a task's and its rate: `lua/celery_rate.lua` describes it
    celery_once = "celery_once:"  # + a job's jid and the number of its run: "started" or "succeeded"


LUA = LuaFolder("robin.features.celery_tasks", TaskKey)
