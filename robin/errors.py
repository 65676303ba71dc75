"""The exceptions that Robin raises, and those that a job raises to steer itself."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from types import MappingProxyType
from typing import Any


class RobinError(Exception):
    """The base of every error that Robin raises."""


class ConfigError(RobinError, ValueError):
    """A setting, option, flag or config file is wrong."""


class MissingExtra(ConfigError, ImportError):
    """A feature needs a package that is not installed."""


class Unsupported(ConfigError):
    """A Celery app uses something that Robin does not have."""


class DefinitionError(RobinError, TypeError):
    """Something can't be a job, or can't be registered as one."""


class ArgumentError(RobinError, TypeError, ValueError):
    """A push's arguments don't fit the job's signature, JSON or a size limit. That job was not pushed."""


class StoreError(RobinError):
    """Redis could not do what was asked."""


class RedisUnavailable(StoreError):
    """Redis is unreachable or not ready. The command had no effect."""


class KeysMoved(RedisUnavailable):
    """Robin's keys are on another server, or on their way there. A new connection will find them."""


class ReplyLost(StoreError):
    """The connection failed after a command was sent, so it may or may not have taken effect."""


class RedisRefused(StoreError):
    """Redis answered with an error: a wrong password, no memory left, or a key of the wrong type."""


class RedisFull(RedisRefused):
    """Redis has reached its `maxmemory`, and refuses pushes until workers have drained some."""


class PushDropped(StoreError):
    """`reliable_push`'s buffer was full, so its oldest jobs were dropped. This goes to the error handlers."""


class PushLost(StoreError):
    """Jobs in `reliable_push`'s buffer could not be pushed, and never will be. This goes to the error handlers."""


class PoolTimeout(StoreError):
    """All `pool_size` connections stayed in use for `pool_timeout`. Nothing was sent."""


class NotInJob(RobinError, LookupError):
    """`current_job()` was called outside a job."""


class NotInBatch(RobinError, LookupError):
    """`current_batch()` was called outside a batch's block and its jobs."""


class BatchError(RobinError):
    """A batch can't do what was asked."""


class BatchNotFound(BatchError, LookupError):
    """There is no batch with that bid, or it has expired."""


class UnreadableFile(RobinError, ValueError):
    """A file is not in the encoding or the form that it was said to be in."""


class UnknownJob(RobinError):
    """This process has no job of that name, or its job doesn't take those arguments."""


class CorruptJob(RobinError):
    """An entry in Redis is not a job."""


class PoisonJob(RobinError):
    """A job's process died under it more than `max_recoveries` times."""


class DecryptionError(RobinError):
    """Encrypted arguments or a result can't be read: they were changed, or the key is not the one that wrote them."""


class MissingKey(DecryptionError):
    """`encryption_keys` lacks the key that encrypted them."""


class OverLimit(RobinError):
    """A limiter had no room in time. A job that lets this escape is rescheduled, and uses none of its retries.

    `limiter` is its name, and `retry_after` the seconds until it has room, if that is known.
    """

    def __init__(
        self,
        message: str = "Over a rate limit.",
        *,
        limiter: str | None = None,
        retry_after: float | timedelta | str | None = None,
        reschedule: int | None = None,
        backoff: Callable[[int, "OverLimit", dict[str, Any]], float | timedelta | None] | None = None,
    ) -> None:
        super().__init__(message)
        self.limiter = limiter
        self.retry_after: Any = retry_after
        self.reschedule = reschedule
        self.backoff = backoff


class ResultError(RobinError):
    """A job has no result to give."""


class ResultTimeout(ResultError, TimeoutError):
    """The job had not ended when the wait for its result did."""


class JobCancelled(ResultError):
    """The job was cancelled."""


class JobFailed(ResultError):
    """The job died or was dropped. `error_class` and `error_message` are its last failure's, if it had one."""

    def __init__(self, message: str, error_class: str | None = None, error_message: str | None = None) -> None:
        super().__init__(message)
        self.error_class = error_class
        self.error_message = error_message


class Discard(RobinError):
    """Raise in a job to drop it: no retry, no dead set, no error report."""


class Kill(RobinError):
    """Raise in a job to send it straight to the dead set."""


class Retry(RobinError):
    """Raise in a job to use one of its retries, after `wait` or its usual backoff, with no error report."""

    _changes: Mapping[str, Any] = MappingProxyType({})  # to the stored job, for an integration

    def __init__(self, message: str = "", *, wait: float | timedelta | None = None) -> None:
        if not isinstance(message, str):
            raise ConfigError(f"Retry's first argument is a message. For a delay, write Retry(wait={message!r}).")
        super().__init__(message)
        self.wait = wait


class Interrupt(BaseException):
    """Raised into a running job from outside. `except Exception` does not catch it."""


class Shutdown(Interrupt):
    """The shutdown timeout is over. The job goes back to the front of its queue."""


class Timeout(Interrupt):
    """The job ran for longer than its `timeout`. It counts as a failure."""

    def __init__(self, message: str = "The job ran for longer than its timeout.") -> None:
        super().__init__(message)
