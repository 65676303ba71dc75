"""The Redis keys of Celery's beat, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class BeatKey(StrEnum):
    celery_beat = "celery_beat:"  # + a Celery app's name: the record of each of its entries
    celery_beat_apps = "celery_beat_apps"  # the names of the apps that have records
    celery_beat_leases = "celery_beat_leases"  # `lua/include/celery_beat_leases.lua` describes it


LUA = LuaFolder("robin.features.celery_beat", BeatKey)
