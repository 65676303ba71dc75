"""`celery.exceptions`."""

from typing import Any

from robin import errors
from robin.integrations.celery.unsupported import unsupported_getattr

OperationalError = errors.StoreError
ImproperlyConfigured = errors.ConfigError


class CeleryError(errors.RobinError):
    pass


class TaskPredicate(CeleryError):
    """A task raises one to steer itself."""


class Retry(TaskPredicate):
    def __init__(self, message: str | None = None, exc: BaseException | None = None, when: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.exc = exc
        self.when = when
        self._options: dict[str, Any] = {}

    def __str__(self) -> str:
        return self.message or f"Retry{f': {self.exc!r}' if self.exc else ''}"


class Ignore(TaskPredicate):
    """End the task, and record no state."""


class Reject(TaskPredicate):
    def __init__(self, reason: object = None, requeue: bool = False) -> None:
        super().__init__(reason, requeue)
        self.reason = reason
        self.requeue = requeue


class TaskError(CeleryError):
    pass


class NotRegistered(KeyError, TaskError):
    pass


class TimeoutError(TaskError):
    """The wait for a result has ended."""


class MaxRetriesExceededError(TaskError):
    pass


class TaskRevokedError(TaskError):
    pass


class ChordError(TaskError):
    pass


class EncodeError(CeleryError):
    """An argument or a result can't be written as JSON."""


class SoftTimeLimitExceeded(Exception, errors.Interrupt):
    """Raised into a task. Unlike Robin's own interrupts, `except Exception` catches it."""


class TimeLimitExceeded(Exception):
    pass


__getattr__ = unsupported_getattr(__name__)
