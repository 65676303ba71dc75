"""The Redis keys of workflows, and the scripts that use them."""

from enum import StrEnum

from robin.store.scripts import LuaFolder


class WorkflowKey(StrEnum):
    workflow = "workflow:"  # + an id: its hash
    workflow_end = "workflow_end:"  # + an id: the state that it has ended in, for those who wait for its result
    workflows = "workflows:"  # + a state: ids, scored by their start
    workflow_timers = "workflow_timers"  # `<node> <id>` of sleeps and timeouts, and `tasks <id>`, scored by when due
    workflow_expiries = "workflow_expiries"  # the ids of ended workflows, scored by when they expire
    workflow_totals = "workflow_totals"  # how many times a workflow has ended, by state
    workflow_due = "workflow_due:"  # + a jid: its score in the schedule or the retry set, until then
    workflows_stuck = "workflows_stuck"  # the ids of those that have a dead undo


LUA = LuaFolder("robin.features.workflows", WorkflowKey)
