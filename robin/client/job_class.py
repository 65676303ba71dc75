"""Jobs that are written as classes, and other objects that stand for a job."""

from collections.abc import Callable
from typing import Any, ParamSpec

from robin.client.job import BaseJob
from robin.config import Config
from robin.errors import DefinitionError

P = ParamSpec("P")


class JobClass:
    """The base of a feature's class that `@app.job` accepts. The decorator keeps the job in the class's `_job`."""

    __slots__ = ()

    @classmethod
    def _as_function(cls, get_config: Callable[[], Config]) -> Callable[..., Any]:
        """Check the class, and return the function that a worker calls to run it."""
        raise NotImplementedError


def job_of(job_class: Callable[P, Any]) -> BaseJob[P, Any]:
    """Return the job that `@app.job` made for this class. A subclass does not inherit it."""
    job: BaseJob[P, Any] | None = vars(job_class).get("_job")
    if job is None:
        raise DefinitionError(f"{job_class.__qualname__} is not a job yet. Put @app.job above its class.")
    return job


def job_behind(target: object) -> object:
    """Return the job that a class, a model's method or another framework's task stands for, or else `target`."""
    if isinstance(target, type) and issubclass(target, JobClass):
        return job_of(target)
    return getattr(target, "_job", target)
