"""The Redis keys of groups, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class GroupsKey(StrEnum):
    groups = "groups"  # each group's rules
    group_keys = "group_keys:"  # + a group's name: each key's state
    group_backlogs = "group_backlogs:"  # + a group's name: its keys, scored by minus the number of their waiting jobs
    group_waiting = "group_waiting:"  # + "<group>:<list> <key>": a waiting list
    group_starts = "group_starts:"  # + "<group>:<key>": the starts that count against its rate
    group_counts = "group_counts"  # how many jobs wait, by "<group> <queue>"
    group_wakes = "group_wakes"  # "<group>:<key>", scored by when its pause ends or its rate allows a start
    group_retries = "group_retries"  # when each ordered key's head is due again, by jid
    group_ties = "group_ties:"  # + a time: how many more jobs are scheduled for it, by "<group>:<key>"
    group_search_at = "group_search_at"  # when to search for lost slots next


LUA = LuaFolder("robin.features.groups", GroupsKey)
