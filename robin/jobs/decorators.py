"""The decorators that an app and a `Jobs` both have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Protocol, Unpack, cast, overload

from robin.errors import ConfigError
from robin.jobs import naming, options, validation
from robin.jobs.client import Client
from robin.jobs.definition import Definition
from robin.jobs.job import AsyncJob, Job, P, Pushable, R
from robin.jobs.options import JobOptions, Options
from robin.text import quoted


class JobDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncJob[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[P, R], /) -> Job[P, R]: ...


class DefinesJobs(ABC):
    _defaults: Mapping[str, Any]

    @overload
    def job(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /, **given: Unpack[JobOptions]
    ) -> AsyncJob[P, R]: ...
    @overload
    def job(self, function: Callable[P, R], /, **given: Unpack[JobOptions]) -> Job[P, R]: ...
    @overload
    def job(self, /, **given: Unpack[JobOptions]) -> JobDecorator: ...
    def job(self, function: object = None, /, **given: Any) -> Any:
        """Make a function, static method or class method a job. Use it bare, or with options."""
        checked = options.check(given, options.OF_JOB)
        if function is None:
            return lambda target: self._define(target, checked, remote=False)
        return self._define(function, checked, remote=False)

    def remote(self, name: str, /, **given: Unpack[Options]) -> JobDecorator:
        """Make typed pushes for a job whose code is elsewhere, from a function with its signature."""
        if not isinstance(name, str):
            raise ConfigError('remote needs the job\'s name, as in @app.remote("billing.charge").')
        checked = options.check({**options.check(given, options.SHARED), "name": name}, options.OF_JOB)
        return cast(JobDecorator, lambda target: self._define(target, checked, remote=True))

    @abstractmethod
    def _add(self, job: Pushable[..., Any]) -> None: ...

    @abstractmethod
    def _client_for(self, job: str) -> Client: ...

    def _define(self, target: object, given: Mapping[str, Any], *, remote: bool) -> Pushable[..., Any]:
        function = naming.function_of(target)
        definition = Definition(
            name=given.get("name") or naming.default_name(function),
            function=target if callable(target) and not isinstance(target, staticmethod) else function,
            options={**self._defaults, **{name: given[name] for name in given.keys() & options.SHARED.keys()}},
            aliases=tuple(given.get("aliases", ())),
            named_by_default="name" not in given,
            remote=remote,
            cron=(given["cron"], given.get("tz")) if given.get("cron") is not None else None,
        )
        if given.get("tz") is not None and definition.cron is None:
            raise ConfigError(
                f'Job {quoted(definition.name)} has "tz", which is the time zone of "cron". Give it both.'
            )
        options.check_combination(definition.name, definition.options, function)
        if definition.options.get("validate"):
            validation.require_pydantic(definition.name)
        job: Pushable[..., Any] = (AsyncJob if definition.is_async else Job)(definition, self, target)
        self._add(job)
        return job
