"""The decorators that an app and a `Jobs` both have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Protocol, TypeVar, Unpack, cast, overload

from robin.client.client import Client
from robin.client.job import AsyncJob, BaseJob, Job, P, R
from robin.errors import ConfigError
from robin.features.iterable.iteration import runner
from robin.features.iterable.job import IterableJob, check_class
from robin.jobs import naming, options, validation
from robin.jobs.definition import Definition
from robin.jobs.options import JobOptions, Options
from robin.model.text import quoted

Kind = TypeVar("Kind", bound=type[IterableJob])


class JobDecorator(Protocol):
    @overload
    def __call__(self, function: Kind, /) -> Kind: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncJob[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[P, R], /) -> Job[P, R]: ...


class DefinesJobs(ABC):
    _defaults: Mapping[str, Any]

    @overload
    def job(self, function: Kind, /, **given: Unpack[JobOptions]) -> Kind: ...  # type: ignore[overload-overlap]
    @overload
    def job(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /, **given: Unpack[JobOptions]
    ) -> AsyncJob[P, R]: ...
    @overload
    def job(self, function: Callable[P, R], /, **given: Unpack[JobOptions]) -> Job[P, R]: ...
    @overload
    def job(self, /, **given: Unpack[JobOptions]) -> JobDecorator: ...
    def job(self, function: object = None, /, **given: Any) -> Any:
        """Make a function, static method, class method or `IterableJob` a job. Use it bare, or with options."""
        checked = options.check(given, options.JOB_OPTIONS)
        if function is None:
            return lambda target: self._define(target, checked, remote=False)
        return self._define(function, checked, remote=False)

    def remote(self, name: str, /, **given: Unpack[Options]) -> JobDecorator:
        """Make typed pushes for a job whose code is elsewhere, from a function with its signature."""
        if not isinstance(name, str):
            raise ConfigError('remote needs the job\'s name, as in @app.remote("billing.charge").')
        checked = options.check({**options.check(given, options.COMMON_OPTIONS), "name": name}, options.JOB_OPTIONS)
        return cast(JobDecorator, lambda target: self._define(target, checked, remote=True))

    @abstractmethod
    def _add(self, job: BaseJob[..., Any]) -> None: ...

    @abstractmethod
    def _client_for(self, job: str) -> Client: ...

    def _define(self, target: object, given: Mapping[str, Any], *, remote: bool) -> object:
        if remote or not (isinstance(target, type) and issubclass(target, IterableJob)):
            if given.get("max_iteration_runtime") and not remote:
                raise ConfigError(
                    "max_iteration_runtime is for subclasses of robin.IterableJob. A function has timeout."
                )
            return self._register(target, None, given, remote=remote)
        check_class(target)
        function = runner(target, lambda: self._client_for(target.__qualname__).config)
        setattr(target, "_job", self._register(function, target, given, remote=False))  # noqa: B010
        return target

    def _register(
        self, target: object, iterable: type | None, given: Mapping[str, Any], *, remote: bool
    ) -> BaseJob[..., Any]:
        function = naming.function_of(target)
        definition = Definition(
            name=given.get("name") or naming.default_name(iterable or function),
            iterable=iterable,
            function=target if callable(target) and not isinstance(target, staticmethod) else function,
            options={**self._defaults, **{name: given[name] for name in given.keys() & options.COMMON_OPTIONS.keys()}},
            aliases=tuple(given.get("aliases", ())),
            named_by_default="name" not in given,
            remote=remote,
            cron=(given["cron"], given.get("tz")) if given.get("cron") is not None else None,
        )
        if given.get("tz") is not None and definition.cron is None:
            raise ConfigError(
                f'Job {quoted(definition.name)} has "tz", which is the time zone of "cron". Give it both.'
            )
        options.check_combination(definition.name, definition.options, iterable or function)
        if definition.options.get("validate"):
            validation.require_pydantic(definition.name)
        job: BaseJob[..., Any] = (AsyncJob if definition.is_async else Job)(definition, self, target)
        self._add(job)
        return job
