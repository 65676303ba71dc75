"""The replacement for `celery.exceptions`."""

from typing import Any

from robin import errors
from robin.integrations.celery.unsupported import unsupported_getattr

OperationalError = errors.StoreError
"""Raised when Redis fails. This is `robin.StoreError` under Celery's name."""

ImproperlyConfigured = errors.ConfigError
"""Raised for a wrong setting. This is `robin.ConfigError` under Celery's name."""


class CeleryError(errors.RobinError):
    """The base class of the exceptions that this module defines, except the two for time limits."""


class TaskPredicate(CeleryError):
    """The base class of `Retry`, `Ignore` and `Reject`, which a task raises to tell the worker what to do with it."""


class Retry(TaskPredicate):
    """Raised by `Task.retry` to end the current attempt and schedule another.

    Args:
        message: The text of the exception.
        exc: The exception that caused the retry.
        when: Seconds until the next attempt, or its `datetime`. None means at once.

    Attributes:
        message: The text of the exception, or None.
        exc: The exception that caused the retry, or None.
        when: Seconds until the next attempt, or its `datetime`, or None.
    """

    def __init__(self, message: str | None = None, exc: BaseException | None = None, when: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.exc = exc
        self.when = when
        self._options: dict[str, Any] = {}

    def __str__(self) -> str:
        return self.message or f"Retry{f': {self.exc!r}' if self.exc else ''}"


class Ignore(TaskPredicate):
    """Raise this in a task to end it without storing a final state. The rest of its chain is not sent."""


class Reject(TaskPredicate):
    """Raise this in a task to put it back in its queue, or to fail it without an automatic retry.

    Args:
        reason: Why the task was rejected.
        requeue: Whether to run the task again. That does not count as a retry.

    Attributes:
        reason: Why the task was rejected.
        requeue: Whether the task runs again.
    """

    def __init__(self, reason: object = None, requeue: bool = False) -> None:
        super().__init__(reason, requeue)
        self.reason = reason
        self.requeue = requeue


class TaskError(CeleryError):
    """The base class of errors about a task or its result."""


class NotRegistered(KeyError, TaskError):
    """The app has no task with this name."""


class TimeoutError(TaskError):
    """The task did not finish within the `timeout` that was passed to `get`."""


class MaxRetriesExceededError(TaskError):
    """`Task.retry` was called without `exc` when no retries were left."""


class TaskRevokedError(TaskError):
    """The task was revoked, or it expired before it started."""


class ChordError(TaskError):
    """A chord's body could not be sent, usually because a task in its header failed."""


class EncodeError(CeleryError):
    """An argument or a result can't be written as JSON."""


class SoftTimeLimitExceeded(Exception, errors.Interrupt):
    """Raised inside a task that runs past its `soft_time_limit`, so that the task can clean up.

    Unlike Robin's own interrupts, it is caught by `except Exception`.
    """


class TimeLimitExceeded(Exception):
    """The result of a task that was stopped because it ran past its `time_limit`."""


__getattr__ = unsupported_getattr(__name__)
