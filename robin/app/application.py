"""`Robin`: ties settings, jobs, handlers and Redis together."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack

from robin.app.features import LUA_FOLDERS, make_features
from robin.app.job_group import Jobs
from robin.app.running_job import RunningJob
from robin.client.client import Client
from robin.client.decorators import DefinesJobs
from robin.client.handle import Handle
from robin.client.job import BaseJob
from robin.client.registry import Registry
from robin.client.together import Together
from robin.config import Config, capsules, loading
from robin.config.settings import Settings, check_setting, settings_help
from robin.data.api import DataAPI
from robin.data.context import DataContext
from robin.errors import ArgumentError, ConfigError
from robin.features.batches.batch import Batch
from robin.features.batches.manager import Batches
from robin.features.context_vars import ContextPropagator
from robin.features.cron.api import Cron
from robin.features.cron.table import CronTable
from robin.features.limiters.kinds import Limiters
from robin.features.profiling.api import Profiles
from robin.features.results.tracker import JobTracker
from robin.hooks import Hooks, check_handler, check_lifecycle
from robin.jobs import options
from robin.jobs.middleware import Chain
from robin.jobs.options import PushOptions
from robin.jobs.resources import Resources
from robin.model import validators
from robin.model.payload import Payload
from robin.store.redis import address
from robin.store.redis.settings import STORE_SETTINGS
from robin.store.shards import Shard, Stores, check_shard
from robin.store.store import Store
from robin.system.threads import off_loop
from robin.worker.app_parts import AppParts

if TYPE_CHECKING:
    from robin.worker.embedded import Embedded

T = TypeVar("T")
Lifecycle = TypeVar("Lifecycle", bound=Callable[[], object])
OnError = TypeVar("OnError", bound=Callable[[BaseException, dict[str, Any]], object])
OnDeath = TypeVar("OnDeath", bound=Callable[[Payload, BaseException], object])
OnRecovery = TypeVar("OnRecovery", bound=Callable[[Payload, bool], object])
OnEvent = TypeVar("OnEvent", bound=Callable[[str, dict[str, Any]], object])
Configure = TypeVar("Configure", bound=Callable[[Config], object])


class Robin(DefinesJobs, DataAPI):
    """An app. Making one opens no connection and starts no thread. `settings` are the fields of `app.config`."""

    def __init__(
        self, url: str | None = None, *, include: Iterable[Jobs | str] = (), **settings: Unpack[Settings]
    ) -> None:
        address.import_client()
        external = loading.current()
        self.config = Config(**{name: check_setting(name, value) for name, value in settings.items()})
        self.config.pin(external.settings)
        if url := url or external.url:
            self.config.url = url
        self._in_server = external.server
        self._defaults = {}
        self._hooks = Hooks()
        self._capsules: dict[str, dict[str, Any]] = {}
        self._dead_sets = {}
        self._server_setup: list[Callable[[Config], object]] = []
        self._tracker = JobTracker(lambda: self._data)
        self._client: Client = Client(
            self.config,
            self._hooks,
            Stores(self.config, LUA_FOLDERS),
            self._tracker,
            lambda run: RunningJob(run, self.batches),
        )
        self._registry = Registry(self._client)
        self._data = DataContext(self._store, self._registry, self._hooks)
        self._context_propagator = ContextPropagator(self._client)
        self._await_in_tests: Callable[[Coroutine[Any, Any, Any]], Any] = asyncio.run
        self.client_middleware = self._client.client_middleware
        self.server_middleware: Chain[RunningJob] = self._client.server_middleware
        self.resource = Resources(self._hooks)
        self._parts = AppParts(
            self._client, self._registry, self._hooks, self.resource, self._data, self._capsules, self._dead_sets
        )

        cron_table = CronTable(self._registry)
        self._client.features.register(make_features(self.config, cron_table))
        self.batches: Batches = Batches(self._client)
        self.cron = Cron(self._data, cron_table)
        self.limiter = Limiters(lambda: self._client.stores)
        self.aio = AsyncApp(self)
        self.config.watch(self._setting_changed)
        self.include(*([include] if isinstance(include, str | Jobs) else include))

    @property
    def jobs(self) -> Mapping[str, BaseJob[..., Any]]:
        """The jobs that this app can run, by name."""
        return self._registry

    @property
    def profiles(self) -> Profiles:
        """The runs that were profiled, by jid."""
        return Profiles(self._data.current().store())

    def include(self, *collections: Jobs | str) -> None:
        """Add the jobs of each `Jobs`. A path such as "billing.jobs:jobs" is imported when it is first needed."""
        for jobs in collections:
            self._registry.include(jobs)

    def push(
        self,
        name: str,
        /,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **overrides: Unpack[PushOptions],
    ) -> Handle[Any]:
        """Push a job by name. If this app knows the name, that job's options and signature apply."""
        name = validators.label("A job's name", name)
        if not isinstance(args, list | tuple) or not isinstance(kwargs, Mapping | None):
            raise ArgumentError("push takes args as a list and kwargs as a dict, as in push(name, args=[1]).")
        template = self._client.template(
            self._registry.to_push(name) or name, options.check(overrides, options.PUSH_OPTIONS)
        )
        return self._client.push(template, list(args), dict(kwargs or {}))

    def together(self) -> Together:
        """Send the block's pushes in one atomic round trip at its end, and none of them if it raises."""
        return self._client.together()

    def batch(
        self, description: str = "", *, tags: Sequence[str] = (), atomic: bool = False, standalone: bool = False
    ) -> Batch:
        """A new batch, for `with`. In another's block or job it is that one's child, unless it is `standalone`.

        With `atomic`, the batch and its jobs reach Redis in one step as the block ends, and not at all if it raises.
        """
        return self.batches._new(description, tags, atomic, standalone)

    def handle(self, jid: str) -> Handle[Any]:
        """A handle for a job that was pushed elsewhere."""
        return Handle(validators.label("A jid", jid), True, self._tracker.on(self._client.store()))

    def cancel(self, *jids: str) -> None:
        """Have these jobs skipped if they have not started. Those that have see `cancelled`."""
        self._tracker.on(self._client.store()).cancel(validators.labels("the jids", jids))

    def shard(self, url: str | None = None, *, name: str | None = None, **settings: Any) -> Shard:
        """Another Redis, or other keys in this one. It takes the settings of connections, and has the app's otherwise.

        `name` lets `--shard` and `shard=` refer to it.
        """
        return self._client.stores.declare(settings if url is None else {**settings, "url": url}, name)

    def via(self, shard: Shard | str) -> AbstractContextManager[None]:
        """In this block, pushes, new batches and the data API use that shard."""
        return self._client.using(self._client.stores.store_of(check_shard("via's argument", shard)))

    def capsule(self, name: str, **settings: Any) -> None:
        """Give servers a set of workers with queues of its own. The config file's `capsules` overrides this."""
        checked = capsules.check_capsule(name, settings)
        if name != capsules.DEFAULT:
            self._capsules.setdefault(name, {}).update(checked)
            return
        for setting, value in checked.items():
            setattr(self.config, setting, value)

    def carry(
        self, variable: ContextVar[T], *, dump: Callable[[T], Any] | None = None, load: Callable[[Any], T] | None = None
    ) -> ContextVar[T]:
        """Give each job the value that the variable had at its push. `dump` and `load` convert it to JSON and back."""
        self._context_propagator.add(variable, dump, load)
        return variable

    def embed(self, **settings: Any) -> "Embedded":
        """A server on threads of this process, for `with`, or for `start` and `stop`. It leaves signals alone."""
        from robin.worker.embedded import Embedded

        for name in settings.keys() & {
            *STORE_SETTINGS,
            "job_defaults",
            "shard",
            "shards",
            "reliable_push",
            "push_deferrer",
            "jid_index",
        }:
            raise ConfigError(f"\"{name}\" is the whole app's, and not one server's. Give it to Robin().")
        config = self.config.copy()
        for configure in self._server_setup:
            configure(config)
        config.pin(settings)
        return Embedded(self._parts, config)

    def on(
        self, event: Literal["fork", "startup", "quiet", "shutdown", "heartbeat", "leader"]
    ) -> Callable[[Lifecycle], Lifecycle]:
        """Call a function, with no arguments, at this point in the life of each server process."""
        check_lifecycle(event)
        return lambda handler: self._hooks.add(event, handler)

    def on_error(self, handler: OnError) -> OnError:
        """Call `(error, context)` for each failed job, and for errors in handlers and in Robin's own work."""
        return self._hooks.add("error", handler)

    def on_death(self, handler: OnDeath) -> OnDeath:
        """Call `(payload, error)` when a job has failed and will not run again."""
        return self._hooks.add("death", handler)

    def on_recovery(self, handler: OnRecovery) -> OnRecovery:
        """Call `(payload, poison)`, in the leader, for each job that was taken from a dead process."""
        return self._hooks.add("recovery", handler)

    def on_event(self, handler: OnEvent) -> OnEvent:
        """Call `(name, data)` for each of the events in `robin.events`."""
        return self._hooks.add("event", handler)

    def configure_server(self, configure: Configure) -> Configure:
        """Call `(config)` now if this process is a server, and otherwise for each server that it embeds."""
        check_handler("configure_server", configure, ("config",))
        if self._in_server:
            configure(self.config)
        else:
            self._server_setup.append(configure)
        return configure

    def configure_client(self, configure: Configure) -> Configure:
        """Call `(config)` now, unless this process is a server."""
        check_handler("configure_client", configure, ("config",))
        if not self._in_server:
            configure(self.config)
        return configure

    def __repr__(self) -> str:
        return f"<Robin key_prefix={self.config.key_prefix!r}>"

    def _store(self) -> Store:
        return self._client.stores.own()

    def _setting_changed(self, name: str) -> None:
        if name in STORE_SETTINGS or name == "shard":
            self._client.stores.forget()
        elif name in ("job_defaults", "jid_index"):
            self._client.reload_settings()

    def _add(self, job: BaseJob[..., Any]) -> None:
        self._registry.add(job)

    def _find_client(self, subject: str) -> Client:
        return self._client


Robin.__init__.__doc__ = f"{Robin.__init__.__doc__}\n        Settings:\n{settings_help()}"


class AsyncApp:
    """`app.aio`: the app's own pushes, to await."""

    def __init__(self, app: Robin) -> None:
        self._app = app

    async def push(
        self,
        name: str,
        /,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **overrides: Unpack[PushOptions],
    ) -> Handle[Any]:
        return await off_loop(lambda: self._app.push(name, args, kwargs, **overrides))

    async def cancel(self, *jids: str) -> None:
        await off_loop(lambda: self._app.cancel(*jids))
