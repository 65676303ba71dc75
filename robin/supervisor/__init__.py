"""The master process of `robin swarm`, which forks children, watches them and replaces them.

The master is given a function to run in each child. It knows nothing about jobs or Redis.

Start with `master`, the main loop. It turns what happens into `events` and passes them to `fleet`, which makes every
decision and returns `actions`. The loop then performs those actions.

A rolling restart has three steps. `preflight` checks in a subprocess that the new code boots. `reexec` replaces the
master's program under the same PID, and passes its state on as a `handover`. Then the fleet replaces the children, one
at a time.

`standalone` serves `robin run`, which has no master.
"""
