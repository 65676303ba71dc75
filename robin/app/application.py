"""`Robin`: the app, which ties together settings, jobs, handlers and Redis."""

from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack

from robin.app.async_app import AsyncApp
from robin.app.features import LUA_FOLDERS, make_push_features
from robin.app.jobs import Jobs
from robin.app.running_job import RunningJob
from robin.client.client import Client
from robin.client.decorators import DefinesJobs
from robin.client.handle import Handle
from robin.client.job import BaseJob
from robin.client.registry import Registry
from robin.client.together import Together
from robin.config import Config, capsules, loading
from robin.config.keywords import (
    AppWideKeywords,
    CapsuleKeywords,
    EmbedKeywords,
    Settings,
    ShardKeywords,
    settings_help,
)
from robin.config.settings import check_setting
from robin.data.api import DataAPI
from robin.data.context import DataContext
from robin.errors import ArgumentError, ConfigError
from robin.features.batches.storage import skip_cancelled
from robin.features.context_vars import ContextPropagator
from robin.features.groups.feature import GroupsFeature
from robin.features.results.tracker import JobTracker
from robin.hooks import Hooks, check_handler, check_lifecycle
from robin.jobs import options
from robin.jobs.feature import Feature
from robin.jobs.middleware import Chain
from robin.jobs.options import PushOptions
from robin.jobs.resources import Resources
from robin.model import validators
from robin.model.docstrings import append_section
from robin.model.payload import Payload
from robin.store.redis.settings import STORE_SETTINGS
from robin.store.shards import Shard, Stores, check_shard
from robin.store.store import Store
from robin.system.threads import run_on_new_loop
from robin.worker.app_parts import AppParts

if TYPE_CHECKING:
    from robin.features.batches.batch import Batch
    from robin.features.batches.manager import Batches
    from robin.features.cron.api import Cron
    from robin.features.cron.table import CronTable
    from robin.features.groups.group import Group, Groups
    from robin.features.groups.rules import Rate
    from robin.features.history.api import History
    from robin.features.limiters.kinds import Limiters
    from robin.features.outbox.api import Outbox
    from robin.features.outbox.table import OutboxTable
    from robin.features.profiling.api import Profiles
    from robin.features.workflows.manager import Workflows
    from robin.features.workflows.starting import WorkflowBuilder
    from robin.worker.embedded import Embedded

T = TypeVar("T")
LifecycleHandler = TypeVar("LifecycleHandler", bound=Callable[[], object])
ErrorHandler = TypeVar("ErrorHandler", bound=Callable[[BaseException, dict[str, Any]], object])
DeathHandler = TypeVar("DeathHandler", bound=Callable[[Payload, BaseException], object])
RecoveryHandler = TypeVar("RecoveryHandler", bound=Callable[[Payload, bool], object])
EventHandler = TypeVar("EventHandler", bound=Callable[[str, dict[str, Any]], object])
ConfigureHandler = TypeVar("ConfigureHandler", bound=Callable[[Config], object])


class Robin(DefinesJobs, DataAPI):
    """An app: a set of jobs, the settings for running them, and the Redis that stores them.

    Creating an app opens no connection and starts no thread. Run its jobs with `robin run`, or with `app.embed()`.

    Attributes:
        config: The settings. Assign to its attributes to change them.
        aio: Versions to await of `push`, `cancel`, `pools`, `nodes`, `attention` and `send_command`.
        resource: A decorator for something that jobs share, such as a connection pool.
        client_middleware: A decorator for a generator that runs around each push.
        server_middleware: A decorator for a generator that runs around each run of a job.

    Example:
        >>> shop = robin.Robin(app.config.url, concurrency=5)
        >>> @shop.job
        ... def ship(order_id: int) -> None: ...
        >>> ship.perform_async(7).pushed
        True
    """

    def __init__(
        self, url: str | None = None, *, include: Iterable[Jobs | str] = (), **settings: Unpack[Settings]
    ) -> None:
        """Create an app.

        Args:
            url: The URL of Redis. By default it comes from the environment, or else is `redis://localhost:6379/0`.
            include: `Jobs` objects to add, or import paths to them. See `include`.
            **settings: The values of `app.config`. Flags, the environment and the config file override them.

        Raises:
            ConfigError: A setting is unknown, or its value is not valid.
        """
        external = loading.current()
        self.config = Config(**{name: check_setting(name, value) for name, value in settings.items()})
        self.config.pin(_with_converted_job_defaults(external.settings))
        if url := url or external.url:
            self.config.url = url
        self._defaults = {}
        self._hooks = Hooks()
        self._capsules: dict[str, dict[str, Any]] = {}
        self._dead_sets = {}
        self._tracker = JobTracker(lambda: self._data, skip_cancelled)
        self._client: Client = Client(
            self.config,
            self._hooks,
            Stores(self.config, LUA_FOLDERS),
            self._tracker,
            lambda run: RunningJob(run, lambda: self.batches, lambda: self.workflows),
        )
        self._registry = Registry(self._client)
        self._data = DataContext(self._store, self._registry, self._hooks)
        self._context_propagator = ContextPropagator(self._client)
        self._await_in_tests: Callable[[Coroutine[Any, Any, Any]], Any] = run_on_new_loop
        self.client_middleware = self._client.client_middleware
        self.server_middleware: Chain[RunningJob] = self._client.server_middleware
        self.resource = Resources(self._hooks)
        self._parts = AppParts(
            client=self._client,
            registry=self._registry,
            hooks=self._hooks,
            resources=self.resource,
            data=self._data,
            capsules=self._capsules,
            dead_sets=self._dead_sets,
            in_server=external.server,
            import_target=external.app,
            server_setup=[],
        )

        self._outbox_tables: dict[str, OutboxTable] = {}
        self._groups = GroupsFeature(self._data)
        self._client.features.register(make_push_features(self.config, self._groups), self._make_features)
        self.aio = AsyncApp(self)
        self.config.watch(self._setting_changed)
        self.include(*([include] if isinstance(include, str | Jobs) else include))

    @property
    def jobs(self) -> Mapping[str, BaseJob[..., Any]]:
        """The jobs that this app can run, by name."""
        return self._registry

    # Each feature's API is imported when it is first used, so that an app does not load those that it has no use for.

    @cached_property
    def batches(self) -> "Batches":
        """Finds and lists batches. `app.batch()` creates one."""
        from robin.features.batches.manager import Batches

        return Batches(self._client)

    @cached_property
    def workflows(self) -> "Workflows":
        """Finds, lists and counts workflows. `app.workflow()` starts one."""
        from robin.features.workflows.manager import Workflows

        return Workflows(self._registry)

    @cached_property
    def cron(self) -> "Cron":
        """The cron entries, by name. `app.cron.register` adds one."""
        from robin.features.cron.api import Cron

        return Cron(self._data, self._cron_table)

    @cached_property
    def _cron_table(self) -> "CronTable":
        from robin.features.cron.table import CronTable

        table: CronTable = vars(self).setdefault("_cron_table", CronTable(self._registry))  # two threads may be here
        return table

    @cached_property
    def limiter(self) -> "Limiters":
        """Creates rate limiters and concurrency limiters."""
        from robin.features.limiters.kinds import Limiters

        return Limiters(lambda: self._client.stores)

    @cached_property
    def outbox(self) -> "Outbox":
        """The backlog of the transactional outbox."""
        from robin.features.outbox.api import Outbox

        return Outbox(self._outbox_tables, self._client.stores, self._hooks)

    @property
    def history(self) -> "History":
        """The jobs that have ended, newest first.

        Example:
            >>> len(app.history.filter(status="dead"))
            0
        """
        from robin.features.history.api import History

        return History(self._data.current())

    @property
    def profiles(self) -> "Profiles":
        """The profiles that have been recorded, by jid. `job.set(profile=True)` asks for one."""
        from robin.features.profiling.api import Profiles

        return Profiles(self._data.current().store())

    def include(self, *collections: Jobs | str) -> None:
        """Add jobs that were defined on a `robin.Jobs`.

        Args:
            *collections: Each is a `Jobs`, or a path such as `"billing.jobs:jobs"`. A path is imported when its jobs
                are first needed. A path with no `:name` adds every `Jobs` in the module.

        Raises:
            DefinitionError: Two jobs have the same name.

        Example:
            >>> billing = robin.Jobs(queue="billing")
            >>> app.include(billing)
        """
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
        """Push a job by its name, without importing its code.

        If this app has a job with that name, that job's options and signature apply.

        Args:
            name: The job's name.
            args: Its positional arguments, as a list or a tuple.
            kwargs: Its keyword arguments.
            **overrides: Options for this push, such as `queue` or `wait`. They are the same as for `Job.set`.

        Returns:
            A handle with the job's `jid`.

        Raises:
            ArgumentError: The arguments can't be stored, or don't fit the job. Nothing was stored.

        Example:
            >>> app.push("billing.charge", args=[7], queue="billing").pushed
            True
        """
        name = validators.label("A job's name", name)
        if not isinstance(args, list | tuple) or not isinstance(kwargs, Mapping | None):
            raise ArgumentError("push takes args as a list and kwargs as a dict, as in push(name, args=[1]).")
        template = self._client.template(
            self._registry.to_push(name) or name, options.check(overrides, options.PUSH_OPTIONS)
        )
        return self._client.push(template, list(args), dict(kwargs or {}))

    def together(self) -> Together:
        """Collect the pushes in a block, and send them in one atomic round trip when it ends.

        Returns:
            A context manager, for `with` or `async with`. If the block raises, nothing is sent.

        Example:
            >>> with app.together():
            ...     send_receipt.perform_async(7)
            ...     send_receipt.perform_async(8)
            >>> app.queues["default"].size
            2
        """
        return self._client.together()

    def batch(
        self, description: str = "", *, tags: Sequence[str] = (), atomic: bool = False, standalone: bool = False
    ) -> "Batch":
        """Create a batch: a set of jobs that is tracked as a whole, and has callbacks for when it ends.

        A batch that is created in another batch's block, or in one of its jobs, is a child of that batch.

        Args:
            description: Text to show in the dashboard.
            tags: Labels by which `app.batches.list` can find the batch.
            atomic: Store the batch and its jobs in one step when the block ends, and store nothing if it raises.
            standalone: Do not make the batch a child of another.

        Returns:
            The batch, for `with` or `async with`. Every job that is pushed in the block joins it.

        Example:
            >>> with app.batch("Receipts") as batch:
            ...     send_receipt.perform_async(7)
            >>> batch.status().total
            1
        """
        return self.batches._new(description, tags, atomic, standalone)

    def group(
        self,
        name: str,
        *,
        ordered: bool = False,
        concurrency: int | None = None,
        rate: "Rate | None" = None,
        on_death: Literal["free", "block"] = "free",
    ) -> "Group":
        """Declare a group: an order, limits or just fair turns for each key, such as a customer or a host.

        A job joins it with the option `group`, and gets its key from `group_by` or `group_key`. A job that must wait
        for its key holds no thread, and delays no other key.

        Args:
            name: The name under which processes share it.
            ordered: Run each key's jobs one at a time, in the order in which they became ready (FIFO).
            concurrency: How many jobs of one key may run at once.
            rate: How many jobs of one key may start in any period, as in `(10, "second")`. The period is `"second"`,
                `"minute"`, `"hour"`, `"day"` or a duration.
            on_death: With `"block"`, a job that dies holds up its ordered key until that job is retried or gone, or
                until the key's `resume()`. With `"free"`, the key goes on.

        Returns:
            The group. `group[key]` inspects and controls one key.

        Raises:
            ConfigError: An argument is not valid, or has no meaning beside another.
            DefinitionError: A group of this name has been declared with other limits.

        Example:
            >>> per_customer = app.group("customer", ordered=True)
            >>> @app.job(group=per_customer, group_by="customer_id")
            ... def apply_event(customer_id: int, event: str) -> None: ...
            >>> apply_event.perform_async(7, "opened").status().value
            'queued'
            >>> apply_event.perform_async(7, "closed").status().value
            'waiting'
        """
        from robin.features.groups.group import Group
        from robin.features.groups.rules import Rules

        name = validators.word("A group's name", name)
        rules = Rules.checked(name, ordered, concurrency, rate, on_death)
        self._groups.declarations.add(name, rules)
        return Group(self._data, self._groups.declarations, name, rules)

    @property
    def groups(self) -> "Groups":
        """The groups that this app declares or that Redis knows, by name. `app.group()` declares one."""
        from robin.features.groups.group import Groups

        return Groups(self._data.current(), self._groups.declarations)

    def workflow(
        self, name: str, *, id: str | None = None, on_failure: Literal["undo", "hold"] = "undo"
    ) -> "WorkflowBuilder":
        """Build a workflow: a graph of steps that pass results, wait for signals, and are undone after a failure.

        Args:
            name: What kind of workflow it is, for listings and the dashboard.
            id: An id by which `app.workflows.get` finds it. While a workflow with this id is kept, another starts
                nothing, and its handle is the first one's. By default the id is random.
            on_failure: What a step's last failure leads to: "undo" the steps that have succeeded, or "hold" them
                until the workflow is retried or cancelled.

        Returns:
            The workflow, for `with` or `async with`. It is stored in one atomic step as the block ends.

        Example:
            >>> with app.workflow("receipts", id="receipts:march") as flow:
            ...     first = flow.step(send_receipt.prepare(7))
            ...     second = flow.step(send_receipt.prepare(8), after=[first])
            >>> with app.embed():
            ...     flow.result(timeout=10)
            'sent'
        """
        return self.workflows._new(name, id, on_failure)

    def handle(self, jid: str) -> Handle[Any]:
        """Return a handle for a job that was pushed elsewhere, to read its status or result.

        Args:
            jid: The job's id. This does not check that the job exists.

        Example:
            >>> jid = send_receipt.perform_in(60, 7).jid
            >>> app.handle(jid).status() is robin.Status.SCHEDULED
            True
        """
        store = self._client.store().partitions.for_id(validators.label("A jid", jid))
        return Handle(jid, True, self._tracker.on(store))

    def cancel(self, *jids: str, interrupt: bool = False) -> None:
        """Cancel jobs. One that has not started is skipped, and a running one sees `current_job().cancelled`.

        Args:
            *jids: The jobs' ids.
            interrupt: Whether to stop those that are running, as a timeout does, by raising `Cancellation` in them.

        Example:
            >>> app.cancel(send_receipt.perform_in(60, 7).jid)
        """
        partitions, by_partition = self._client.store().partitions, dict[Store, list[str]]()
        for jid in validators.labels("the jids", jids):
            by_partition.setdefault(partitions.for_id(jid), []).append(jid)
        for partition, its_jids in by_partition.items():
            self._tracker.on(partition).cancel(its_jids, interrupt=interrupt)

    def shard(self, url: str | None = None, *, name: str | None = None, **settings: Unpack[ShardKeywords]) -> Shard:
        """Declare a shard: another Redis server, or another key prefix in the same one.

        Args:
            url: The shard's Redis. By default, it is the app's.
            name: A name by which `--shard`, `via` and the option `shard` can refer to it.
            **settings: The connection settings that differ from the app's.

        Returns:
            The shard, for `via` or `job.set(shard=...)`.

        Raises:
            ConfigError: A setting is not valid for a shard, or a shard with other settings has this name.

        Example:
            >>> europe = app.shard(name="europe", key_prefix="europe:")
            >>> send_receipt.set(shard=europe).perform_async(7)
        """
        return self._client.stores.declare(settings if url is None else {**settings, "url": url}, name)

    def via(self, shard: Shard | str) -> AbstractContextManager[None]:
        """Use a shard for the pushes, new batches and data API calls in a `with` block.

        Args:
            shard: A shard from `app.shard`, or its name or URL.

        Example:
            >>> with app.via(app.shard(key_prefix="europe:")):
            ...     send_receipt.perform_async(7)
            >>> app.stats().enqueued  # the app's own queues are still empty
            0
        """
        return self._client.using(self._client.stores.store_of(check_shard("via's argument", shard)))

    def capsule(self, name: str, **settings: Unpack[CapsuleKeywords]) -> None:
        """Declare a capsule: a set of workers, in each server process, that has its own queues and concurrency.

        Args:
            name: The capsule's name. `"default"` changes the app's own settings, which the default capsule uses.
            **settings: The capsule's settings. Any that is left out is the app's, except for `queues`. The setting
                `capsules`, as in the config file, overrides them.

        Raises:
            ConfigError: A setting is not valid for a capsule.

        Example:
            >>> app.capsule("serial", concurrency=1, queues=["payments"])
        """
        checked = capsules.check_capsule(name, settings)
        if name != capsules.DEFAULT:
            self._capsules.setdefault(name, {}).update(checked)
            return
        for setting, value in checked.items():
            setattr(self.config, setting, value)

    def carry(
        self, variable: ContextVar[T], *, dump: Callable[[T], Any] | None = None, load: Callable[[Any], T] | None = None
    ) -> ContextVar[T]:
        """Propagate a context variable, so that each job sees the value that it had when the job was pushed.

        Args:
            variable: The context variable. Its value is stored in the job's payload, under the variable's name.
            dump: Converts a value to one that JSON can hold.
            load: Converts what `dump` returned back to the value.

        Returns:
            The same variable.

        Raises:
            ConfigError: Another propagated variable has the same name.

        Example:
            >>> from contextvars import ContextVar
            >>> tenant = app.carry(ContextVar("tenant"))
            >>> tenant.set("acme")
            >>> send_receipt.perform_async(7)  # in this job, tenant.get() returns "acme"
        """
        self._context_propagator.add(variable, dump, load)
        return variable

    def embed(self, **settings: Unpack[EmbedKeywords]) -> "Embedded":
        """Create a server that runs on threads of this process. It does not change signal handlers or logging.

        Args:
            **settings: Settings for this server only. They override the app's.

        Returns:
            The server, not yet started. Use it in `with` or `async with`, or call its `start` and `stop`.

        Raises:
            ConfigError: A setting is not valid, or can only be set for the whole app.

        Example:
            >>> with app.embed(concurrency=2):
            ...     result = send_receipt.perform_async(7).result(timeout=30)
            >>> result
            'sent'
        """
        from robin.worker.embedded import Embedded

        for name in settings.keys() & {*STORE_SETTINGS, *AppWideKeywords.__annotations__}:
            raise ConfigError(f"\"{name}\" is the whole app's, and not one server's. Give it to Robin().")
        config = self.config.copy()
        for configure in self._parts.server_setup:
            configure(config)
        config.pin(settings)
        return Embedded(self._parts, config)

    def on(
        self, event: Literal["fork", "startup", "quiet", "shutdown", "heartbeat", "leader"]
    ) -> Callable[[LifecycleHandler], LifecycleHandler]:
        """Register a function to call at a point in the life of each server process.

        Args:
            event: When to call it. `"fork"` is in a new child process, and `"startup"` is before the first job.
                `"quiet"` is when the process stops fetching jobs, and `"shutdown"` is when it is stopping.
                `"heartbeat"` is after each heartbeat, and `"leader"` is when the process becomes the leader.

        Returns:
            A decorator, for a function that takes no arguments.

        Example:
            >>> @app.on("startup")
            ... def warm_cache() -> None: ...
        """
        check_lifecycle(event)
        return lambda handler: self._hooks.add(event, handler)

    def on_error(self, handler: ErrorHandler) -> ErrorHandler:
        """Decorate a function to call for each failed run, and for errors in handlers and in Robin's own work.

        Args:
            handler: Takes `(error, context)`. `context["source"]` says where the error came from, such as `"job"`.

        Example:
            >>> @app.on_error
            ... def report(error, context):
            ...     print(context["source"], error)
        """
        return self._hooks.add("error", handler)

    def on_death(self, handler: DeathHandler) -> DeathHandler:
        """Decorate a function to call when a job has failed and will not be retried.

        Args:
            handler: Takes `(payload, error)`.

        Example:
            >>> @app.on_death
            ... def alert(payload, error):
            ...     print(payload["jid"], "failed for the last time:", error)
        """
        return self._hooks.add("death", handler)

    def on_recovery(self, handler: RecoveryHandler) -> RecoveryHandler:
        """Decorate a function that the leader calls for each job that was recovered from a dead process.

        Args:
            handler: Takes `(payload, poison)`. `poison` is true if the job has exceeded `max_recoveries`, and so
                went to the dead set and not back to its queue.

        Example:
            >>> @app.on_recovery
            ... def note_recovery(payload, poison):
            ...     print(payload["jid"], "is dead" if poison else "will run again")
        """
        return self._hooks.add("recovery", handler)

    def on_event(self, handler: EventHandler) -> EventHandler:
        """Decorate a function to call for each of the events in `robin.events`.

        Args:
            handler: Takes `(name, data)`. Each event's documentation lists the keys of its `data`.

        Example:
            >>> @app.on_event
            ... def note_outage(name, data):
            ...     if name == robin.events.REDIS_DOWN:
            ...         print(data["reason"])
        """
        return self._hooks.add("event", handler)

    def configure_server(self, configure: ConfigureHandler) -> ConfigureHandler:
        """Decorate a function that changes the settings of servers only.

        In a server process it is called at once. In any other, it is called for each server that `embed` creates.

        Args:
            configure: Takes the `Config`, and assigns to its attributes.

        Example:
            >>> @app.configure_server
            ... def server_settings(config):
            ...     config.shutdown_timeout = 60
        """
        check_handler("configure_server", configure, ("config",))
        if self._parts.in_server:
            configure(self.config)
        else:
            self._parts.server_setup.append(configure)
        return configure

    def configure_client(self, configure: ConfigureHandler) -> ConfigureHandler:
        """Decorate a function that changes the settings at once, unless this is a server process.

        Args:
            configure: Takes the `Config`, and assigns to its attributes.

        Example:
            >>> @app.configure_client
            ... def client_settings(config):
            ...     config.pool_size = 5
            >>> app.config.pool_size
            5
        """
        check_handler("configure_client", configure, ("config",))
        if not self._parts.in_server:
            configure(self.config)
        return configure

    def __repr__(self) -> str:
        return f"<Robin key_prefix={self.config.key_prefix!r}>"

    def _store(self) -> Store:
        return self._client.stores.own()

    def _make_features(self) -> list[Feature]:
        from robin.app.all_features import make_features

        stores = self._client.stores
        return make_features(
            self.config, lambda: self._cron_table, self._outbox_tables, stores, self._groups, self._registry
        )

    def _setting_changed(self, name: str) -> None:
        """Discard whatever was computed from the old value of a setting."""
        if name in STORE_SETTINGS or name == "shard":
            self._client.stores.forget()
        elif name in ("job_defaults", "jid_index"):
            self._client.reload_settings()

    def _add(self, job: BaseJob[..., Any]) -> None:
        self._registry.add(job)

    def _find_client(self, subject: str) -> Client:
        return self._client


append_section(Robin.__init__, "Settings", settings_help())
append_section(Robin.shard, "Settings", settings_help(ShardKeywords))
append_section(Robin.capsule, "Settings", settings_help(CapsuleKeywords))
append_section(Robin.embed, "Settings", settings_help(EmbedKeywords))


def internals(app: Robin) -> AppParts:
    """Return an app's parts, for Robin's own commands, dashboard and integrations. They are not public API."""
    return app._parts


def _with_converted_job_defaults(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """A file or a variable may give an option as text. `robin.config` can't convert it, as it knows no options."""
    if "job_defaults" not in settings:
        return settings
    return {**settings, "job_defaults": options.check(settings["job_defaults"], options.COMMON_OPTIONS)}
