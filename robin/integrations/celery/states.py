"""The replacement for `celery.states`: the names of the states that a task can be in."""

PENDING = "PENDING"
"""No state is stored: the task has not finished yet, or its id is unknown."""

RECEIVED = "RECEIVED"
"""Defined for compatibility. Robin never stores this state."""

STARTED = "STARTED"
"""The task is running. This is stored only if `track_started` is set."""

RETRY = "RETRY"
"""The task asked for a retry, and its next attempt has not finished."""

SUCCESS = "SUCCESS"
"""The task returned a value."""

FAILURE = "FAILURE"
"""The task raised an exception, and will not be retried."""

REVOKED = "REVOKED"
"""The task was cancelled, or expired before it started."""

REJECTED = "REJECTED"
"""The task raised `Reject`. Only `task_postrun` and eager results show this state."""

IGNORED = "IGNORED"
"""The task raised `Ignore`. Only `task_postrun` and eager results show this state."""

READY_STATES = frozenset({SUCCESS, FAILURE, REVOKED})
"""The final states, for which `AsyncResult.ready` is true."""

UNREADY_STATES = frozenset({PENDING, RECEIVED, STARTED, REJECTED, RETRY})
"""The states of a task that may still run."""

EXCEPTION_STATES = frozenset({RETRY, FAILURE, REVOKED})
"""The states in which `AsyncResult.result` is an exception."""

PROPAGATE_STATES = frozenset({FAILURE, REVOKED})
"""The states in which `AsyncResult.get` raises the task's exception."""

ALL_STATES = frozenset({PENDING, RECEIVED, STARTED, SUCCESS, FAILURE, RETRY, REVOKED})
"""Every state except `REJECTED` and `IGNORED`, which Celery also leaves out."""
