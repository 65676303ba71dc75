"""Test an app's jobs without a Redis server or a worker process.

`fake` keeps jobs in memory until the test runs them, and `inline` runs each job when it is pushed. Both run Robin's
own Lua scripts on an in-memory Redis, so batches, unique jobs, limiters and results work as they do in production.
They need the `testing` extra: `pip install 'robin-jobs[testing]'`.

With pytest, the `robin_jobs` fixture puts the app in fake mode for one test.
"""

from robin.app import Robin
from robin.testing.jobs import FakeJobs
from robin.testing.modes import Mode

__all__ = ["FakeJobs", "Mode", "fake", "inline", "real"]


def fake(app: Robin, *, default: bool = False) -> Mode[FakeJobs]:
    """Keep pushed jobs in memory, where the test can inspect them, and run them with `drain`.

    Args:
        app: The app whose jobs to keep.
        default: If false, the mode applies to the current thread or task. If true, it applies to every thread
            and task that has no mode of its own, such as the threads of a web framework's test server.

    Returns:
        A context manager that gives a `FakeJobs`, which starts with no jobs.

    Raises:
        ConfigError: `app` is not a `robin.Robin`.

    Example:
        >>> import robin.testing
        >>> with robin.testing.fake(app) as jobs:
        ...     handle = send_receipt.perform_async(7)
        ...     print([entry.args for entry in jobs.of(send_receipt)])
        [[7]]
    """
    return Mode(app, lambda: FakeJobs(app, inline=False), default)


def inline(app: Robin, *, default: bool = False) -> Mode[FakeJobs]:
    """Run each job when it is pushed, before the push returns. If the job fails, the push raises its exception.

    A job that another job pushes runs after that job ends. A scheduled job waits for `FakeJobs.advance`.

    Args:
        app: The app whose jobs to run.
        default: If false, the mode applies to the current thread or task. If true, it applies to every thread
            and task that has no mode of its own, such as the threads of a web framework's test server.

    Returns:
        A context manager that gives a `FakeJobs`, which starts with no jobs.

    Raises:
        ConfigError: `app` is not a `robin.Robin`.

    Example:
        >>> import robin.testing
        >>> @app.job(keep_result=60)
        ... def add(a: int, b: int) -> int:
        ...     return a + b
        >>> with robin.testing.inline(app):
        ...     print(add.perform_async(2, 3).result())
        5
    """
    return Mode(app, lambda: FakeJobs(app, inline=True), default)


def real(app: Robin, *, default: bool = False) -> Mode[None]:
    """Use the app's real Redis for part of a test that is otherwise in fake or inline mode.

    Args:
        app: The app whose Redis to use.
        default: If false, the mode applies to the current thread or task. If true, it applies to every thread
            and task that has no mode of its own, such as the threads of a web framework's test server.

    Returns:
        A context manager. When it ends, the previous mode applies again.

    Raises:
        ConfigError: `app` is not a `robin.Robin`.

    Example:
        >>> import robin.testing
        >>> with robin.testing.fake(app), robin.testing.real(app):
        ...     handle = send_receipt.perform_async(7)
        >>> app.queues["default"].size
        1
    """
    return Mode(app, lambda: None, default)
