"""Testing an app's jobs with no server: `fake`, `inline` and `real`. The pytest fixture is `robin_jobs`."""

from robin.app import Robin
from robin.testing.jobs import FakeJobs
from robin.testing.modes import Mode

__all__ = ["FakeJobs", "Mode", "fake", "inline", "real"]


def fake(app: Robin, *, default: bool = False) -> Mode[FakeJobs]:
    """Jobs wait in memory until `drain`. The mode is this thread's or task's, or with `default`, everyone's."""
    return Mode(app, lambda: FakeJobs(app, eager=False), default)


def inline(app: Robin, *, default: bool = False) -> Mode[FakeJobs]:
    """As `fake`, but each job runs as soon as it is due, and its push raises what it raises."""
    return Mode(app, lambda: FakeJobs(app, eager=True), default)


def real(app: Robin, *, default: bool = False) -> Mode[None]:
    """The app's own Redis, inside another mode."""
    return Mode(app, lambda: None, default)
