"""The Redis keys of cron, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class CronKey(StrEnum):
    cron = "cron"  # each version of each entry
    cron_ticks = "cron_ticks"  # each entry's last claimed tick
    cron_paused = "cron_paused"
    cron_history = "cron_history:"  # + an entry's name
    cron_outcomes = "cron_outcomes:"  # + an entry's name: how the jobs in its history ended
    cron_delivered = "cron_delivered:"  # + an entry's name: its last tick and jid in a partition other than the home
    cron_watch = "cron_watch"  # for each set of entries, since when servers have been watching it
    cron_saved = "cron_saved"  # `lua/include/saved_entries.lua` describes this key and the next four
    cron_saved_calls = "cron_saved_calls"
    cron_saved_names = "cron_saved_names"
    cron_saved_ticks = "cron_saved_ticks"
    cron_saved_due = "cron_saved_due"
    cron_saved_reader = "cron_saved_reader"  # which process last read due entries, and when


LUA = LuaFolder("robin.features.cron", CronKey)
