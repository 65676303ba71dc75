"""The Redis keys of batches, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class BatchKey(StrEnum):
    batches = "batches"  # the index of all batches, by creation time
    batch_tag = "batch_tag:"  # + a tag: the index of the batches that have it
    batch_holds = "batch_holds"  # every hold, by its deadline
    batch_expiries = "batch_expiries"  # complete batches, by when they expire
    batch_settling = "batch_settling"  # batches that may have settled unnoticed, by when to look at them
    batch = "batch:"  # + a bid
    batch_jobs = "batch_jobs:"  # + a bid: its pending jobs
    batch_other_members = "batch_others:"  # + a bid: its pending children, and their callbacks
    batch_failures = "batch_failures:"  # + a bid
    batch_children = "batch_children:"  # + a bid: the index of its children
    batch_cancel_search = "batch_cancel_search"  # how far the search for cancelled jobs has come
    batch_events = "batch_news"  # events that wait to be sent to StatsD
    batch_events_wanted = "batch_news_wanted"  # exists while some server reads those events


LUA = LuaFolder("robin.features.batches", BatchKey)
