"""The same jobs on each system. Every module has:

- `ONE` and `FOUR`: its commands for one process and for four children
- `RESTART`: the signal that restarts the latter, or None if it must be stopped and started
- `push_noops(count)`, `push_task(label, seconds)` and, if it can schedule, `schedule_task(wait, label)`
"""
