"""An app's settings: their names, defaults and checks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from types import MappingProxyType
from typing import Any, Literal, TypeVar

from robin.config import capsules as capsule_settings
from robin.config import connections, encryption_keys
from robin.config import pools as pool_settings
from robin.config import statsd as statsd_settings
from robin.errors import ConfigError, OverLimit
from robin.model import validators
from robin.model.queues import HIGHEST, LOWEST
from robin.model.text import unknown_name_message
from robin.model.validators import Check, Duration, integer, interval, optional

T = TypeVar("T")
_CAPSULE_CHECKS = capsule_settings.CHECKS


def _setting(default: T, check: Check, *, secret: bool = False) -> T:
    """Declare a field of `Config`, with the function that validates it. A `secret` is left out of the repr."""
    return field(default_factory=lambda: default, metadata={"check": check, "default": default}, repr=not secret)


def _url(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise ConfigError(f"{name} must be text such as redis://localhost:6379/0, not a {type(value).__name__}.")
    return value.strip()


def _strictness(name: str, value: object) -> bool | str:
    """Validate `strict_args`. "raise" is another spelling of true."""
    word = str(value).strip().lower()
    if word == "warn":
        return word
    if (truth := True if word == "raise" else validators.as_flag(value)) is None:
        validators.refuse(name, 'true, "warn" or false', value)
    return truth


def _mapping(name: str, value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        validators.refuse(name, "a mapping", value)
    return MappingProxyType(dict(value))


def _shards(name: str, value: object) -> Mapping[str, Any]:
    """Validate `shards`. A shard that is given as a URL becomes `{"url": url}`."""
    if not (isinstance(value, Mapping) and all(isinstance(settings, str | Mapping) for settings in value.values())):
        raise ConfigError(f"{name} must map each shard's name to its URL, or to its settings.")
    by_name = {validators.word("A shard's name", str(shard)): settings for shard, settings in value.items()}
    return MappingProxyType(
        {
            shard: {"url": settings} if isinstance(settings, str) else dict(settings)
            for shard, settings in by_name.items()
        }
    )


def _buffer_size(name: str, value: object) -> bool | int:
    """Validate `reliable_push`. The text "1", as an environment variable gives it, means true and not one job."""
    return True if value == "1" else validators.flag_or_count(name, value)


def _index_time(name: str, value: object) -> float:
    """Convert `jid_index` to the seconds for which an index key is kept: a week for true, and 0 for false."""
    truth = validators.as_flag(value)
    return validators.interval(name, value) if truth is None else truth * 7 * 86_400.0


def _swarm_count(name: str, value: object) -> pool_settings.Count:
    return pool_settings.check_count(name, value, fewest=1)


def _pools(name: str, value: object) -> Mapping[str, Mapping[str, Any]]:
    return pool_settings.check_pools(name, value, _CHECKS)


def _drain_timeout(name: str, value: object) -> float | str:
    """Validate `drain_timeout`. `None` is another spelling of "none"."""
    if (word := str(value).strip().lower()) in ("auto", "none"):
        return word
    try:
        return validators.duration(name, value)
    except ConfigError:
        validators.refuse(name, '0 seconds or more, "none" or "auto"', value)


def _max_draining(name: str, value: object) -> int | str:
    return "auto" if str(value).strip().lower() == "auto" else int(integer(1, 1000)(name, value))


@dataclass(kw_only=True, repr=False, eq=False)  # for so many fields, generating these two would slow every start
class Config:
    """An app's settings, available as `app.config`.

    Each value is validated when it is assigned, and a bad one raises `ConfigError`. A duration may be given in seconds
    or as a `timedelta`, and is stored in seconds. A value from a flag, the environment or the config file takes
    precedence over one that is assigned in code.

    Attributes:
        url: The URL of Redis.
        key_prefix: The start of every Redis key. If it is empty, a server must be told which queues to work.
        internal_key_prefix: The start of Robin's own bookkeeping keys. `None` means `key_prefix`.
        pool_size: The maximum number of connections for pushes. `None` means no limit. A server has up to nine more of
            its own, and two for each capsule.
        pool_timeout: How long a push waits for a free connection before it raises `PoolTimeout`.
        connect_timeout: How long to wait for a connection to Redis to open.
        read_timeout: How long to wait for a reply from Redis.
        write_timeout: How long to wait for a command to be sent to Redis.
        idle_timeout: Pooled connections that have been idle for this long are closed at the next push.
        client_name: The name of each connection, as `CLIENT LIST` shows it. `None` sends no name.
        credential_provider: For passwords that expire: a function that returns a user name and a password, one of
            redis-py's credential providers, or the import path of either.
        ssl_params: TLS options, such as `ca_certs`, `certfile` and `keyfile`.
        sentinels: The addresses of the Redis Sentinels, such as `["10.0.0.1:26379"]`.
        master_name: The name by which the Sentinels know the Redis master.
        sentinel_username: The username for logging in to the Sentinels.
        sentinel_password: The password for logging in to the Sentinels.
        cluster_nodes: The addresses of more nodes of a Redis Cluster, besides the one in the URL.
        partitions: How many parts the store has, to spread it over a Cluster's nodes. It can't be changed later.
        shards: Other Redis servers by name, each given as a URL or as a mapping of connection settings.
        shard: The name or URL of a shard that this process uses in place of the app's own Redis.
        reliable_push: Buffer pushes in memory while Redis is down: `True` for up to 1,000 jobs, or a number of jobs.
        push_deferrer: A function `(jobs, send)` that can delay a push, for example until a transaction commits.
        push_durability: A push returns only once a replica has it (`"replicated"`), or the disk (`"fsync"`).
        idempotency_keep_for: For how long after a push its `idempotency_key` is remembered.
        job_defaults: Default options for every job, such as `{"retry": 10}`.
        strict_args: What an argument that JSON would change does: raise (`True`), log (`"warn"`) or pass (`False`).
            If it is not given, such an argument is stored with its type, and arrives as it was sent.
        max_job_bytes: The maximum size of a job or a result, as JSON.
        encryption_keys: The keys for jobs with `encrypt=True`, by number. Each is 32 bytes, or their base64.
        events_keep_for: How long a job's events are kept after it ends.
        events_max_bytes: The most memory for one job's events, from 128 KiB to 256 MiB. Beyond it, the oldest are
            dropped.
        batch_keep_for: How long a batch's status is kept after the batch ends.
        workflow_keep_for: How long a workflow is kept after it ends. One that failed is kept as long as dead jobs are.
        max_iteration_runtime: How long an iterable job runs before it goes back to its queue to let others run.
        checkpoint_interval: How often an iterable job's cursor is saved.
        jid_index: Record each job's queue to speed up `app.locate`: `True` for a week, or a duration.
        retry_backoff: A function `(count, error, payload, requested_delay)` that returns the delay before a retry.
        rate_limit_backoff: A function `(count, error, payload)` that returns the delay of a job that is over a limit.
        max_rate_limit_retries: How many times a job that is over a limit is rescheduled before that is a failure.
        backtrace_cleaner: A function that takes the lines of a failed job's backtrace and returns those to store.
        dead_max_jobs: The maximum number of jobs in the dead set (the dead-letter queue). `None` means no limit.
        dead_keep_for: How long the dead set keeps a job.
        history_max_jobs: How many ended jobs `app.history` keeps, and as many failed ones. 0 turns history off.
        history_keep_for: How long history keeps a job.
        unknown_job_grace: How long a job that this code can't run is rescheduled, waiting for a newer deploy.
        cancel_keep_for: How long a cancellation is remembered.
        max_recoveries: How many times a job is always put back after its process dies. After that, it goes to the dead
            set if its process dies while it runs alone.
        concurrency: The number of worker threads, from 1 to 1,000, or a range such as `"5-10"`.
        async_concurrency: How many async jobs may run at once, up to 10,000.
        queues: The queues or patterns to work, with optional weights, as in `["mail,3", "default"]`. Empty means all.
        exclude_queues: The queues or patterns not to work.
        min_priority: The lowest priority of job to fetch.
        max_priority: The highest priority of job to fetch.
        starvation_guard: The longest time that strict ordering may leave waiting jobs unserved.
        capsules: More sets of workers by name, each with its own `queues`, `concurrency` and so on.
        only_capsules: The names of the capsules that this server runs. Empty means all.
        isolated: Whether a server process runs one job at a time, sync or async, so that a crash is that job's alone.
        shrink_after: With a range of threads or of children, how long those that are not needed are kept.
        sweep_interval: How often the leader removes empty queues, and old dead jobs, cancellations and cron entries.
        fetch_batch: The maximum number of jobs in one fetch.
        fetch_timeout: How often an idle process checks its queues, in case it missed a notification.
        shutdown_timeout: How long running jobs get to finish at shutdown, before they are put back on their queues.
        timeout_grace: How long after its timeout a job that is still running counts as stuck.
        heartbeat_interval: The time between a process's heartbeats.
        heartbeat_ttl: How long after its last heartbeat a process is considered dead.
        orphan_check_interval: How often a process looks for jobs that it fetched but that no worker holds.
        leader_candidate: Whether this process may become the leader, which enqueues scheduled, retried and cron jobs.
        leader_ttl: How long the leader's lease lasts if it is not renewed.
        poll_interval: How often the leader checks the schedule, in case it missed a notification. Other candidates
            look this often for saved cron entries that the leader has left.
        idle_gc: Collect garbage after a second of idleness: `True`, or the minimum number of jobs between collections.
        environment: The section of the config file that applies, such as `"production"`.
        tag: A label for the process title. `None` means the name of the working directory.
        log_format: `"text"` or `"json"`. `None` keeps the app's own logging setup if it has one, and is otherwise text.
        log_level: The level of Robin's loggers, as a name or a number. `None` means `"info"`.
        health_port: The port on which a server answers HTTP health checks. `None` turns them off.
        health_host: The address on which `health_port` listens. Empty means every interface.
        pidfile: The file to which the PID is written. In a swarm, it is the master's PID.
        metrics: Whether servers record metrics.
        metrics_retention_days: For how many days hourly metrics, daily metrics and deploy markers are kept.
        statsd: Where and how to send metrics to StatsD, such as `{"host": "127.0.0.1", "dogstatsd": True}`.
        gil_monitoring: Whether servers measure how long their threads wait for the GIL.
        swarm_count: The number of child processes in a swarm. A float means that many for each CPU core, and a range
            such as `"2-8"` follows the backlog.
        target_latency: With a range of children, a pool grows while its jobs wait longer than this.
        pools: Sets of a swarm's children by name, each with its own `queues`, `count`, `concurrency` and limits.
        only_pools: The names of the pools that this swarm runs. Empty means all.
        preload: Whether a swarm's master imports the app, for its children to share. If not, each child imports it.
        memory_limit_mb: A swarm replaces a child that uses more megabytes than this, with its subprocesses.
        max_jobs_per_child: A swarm replaces a child after it has run this many jobs.
        drain_timeout: How long a replaced child may finish its jobs, or `"none"` for no limit. `"auto"` means no limit
            after `max_jobs_per_child`, and otherwise `shutdown_timeout`.
        max_draining: How many replaced children may still be finishing jobs before the next replacement waits.
            `"auto"` means one while they have `shutdown_timeout` to do so, and otherwise as many as the swarm has.
        stall_timeout: How long a child may be silent, or its workers hung, before it is replaced. For a single server,
            how long before `/live` fails.
        boot_timeout: How long importing the app, a preflight check, or starting a child process may take.

    Example:
        >>> app.config.shutdown_timeout = timedelta(minutes=1)
        >>> app.config.shutdown_timeout
        60.0
    """

    # Redis
    url: str = _setting("redis://localhost:6379/0", _url, secret=True)
    key_prefix: str = _setting("robin:", validators.text)
    internal_key_prefix: str | None = _setting(None, optional(validators.text))
    pool_size: int | None = _setting(None, optional(integer(1)))
    pool_timeout: float = _setting(5.0, interval)
    connect_timeout: float = _setting(5.0, interval)
    read_timeout: float = _setting(5.0, interval)
    write_timeout: float = _setting(5.0, interval)
    idle_timeout: float | None = _setting(None, optional(interval))
    client_name: str | None = _setting("robin", optional(connections.client_name))
    credential_provider: connections.CredentialProvider | str | None = _setting(
        None, optional(connections.credential_provider), secret=True
    )
    ssl_params: Mapping[str, Any] = _setting(MappingProxyType({}), connections.ssl_params, secret=True)
    sentinels: Any = _setting((), connections.nodes(26379))
    master_name: str | None = _setting(None, optional(validators.label))
    sentinel_username: str | None = _setting(None, optional(validators.label))
    sentinel_password: str | None = _setting(None, optional(connections.secret), secret=True)
    cluster_nodes: Any = _setting((), connections.nodes(6379))
    partitions: int = _setting(1, integer(1, 256))
    max_recoveries: int = _setting(3, integer(0, 1000))
    shards: Mapping[str, Any] = _setting(MappingProxyType({}), _shards, secret=True)
    shard: str | None = _setting(None, optional(_url), secret=True)
    reliable_push: bool | int = _setting(False, _buffer_size)
    push_deferrer: Callable[[list[dict[str, Any]], Callable[[], None]], object] | None = _setting(
        None, optional(validators.function)
    )
    push_durability: str | None = _setting(None, optional(validators.one_of("none", "replicated", "fsync")))
    idempotency_keep_for: float = _setting(86_400.0, interval)

    # Jobs
    job_defaults: Mapping[str, Any] = _setting(MappingProxyType({}), _mapping)
    jid_index: bool | Duration = _setting(False, lambda name, value: _index_time(name, value) or False)
    strict_args: bool | Literal["warn"] | None = _setting(None, validators.optional(_strictness))
    max_job_bytes: int = _setting(8 * 2**20, integer(256, 256 * 2**20))
    encryption_keys: Mapping[int, Any] = _setting(MappingProxyType({}), encryption_keys.check, secret=True)
    events_keep_for: float = _setting(3600.0, interval)
    events_max_bytes: int = _setting(8 * 2**20, integer(128 * 2**10, 256 * 2**20))
    batch_keep_for: float = _setting(86_400.0, interval)
    workflow_keep_for: float = _setting(86_400.0, interval)
    max_iteration_runtime: float | None = _setting(None, optional(interval))
    checkpoint_interval: float = _setting(5.0, interval)

    # Failures
    retry_backoff: Callable[[int, BaseException, dict[str, Any], float | None], Duration] | None = _setting(
        None, optional(validators.function)
    )
    rate_limit_backoff: Callable[[int, OverLimit, dict[str, Any]], Duration | None] | None = _setting(
        None, optional(validators.function)
    )
    max_rate_limit_retries: int = _setting(20, integer(0))
    backtrace_cleaner: Callable[[list[str]], list[str]] | None = _setting(None, optional(validators.function))
    dead_max_jobs: int | None = _setting(10_000, optional(integer(1)))
    dead_keep_for: float = _setting(180 * 86_400.0, interval)
    history_max_jobs: int = _setting(10_000, integer(0, 100_000_000))
    history_keep_for: float = _setting(7 * 86_400.0, interval)
    unknown_job_grace: float = _setting(3600.0, validators.duration)
    cancel_keep_for: float = _setting(30 * 86_400.0, interval)

    # The default capsule. Other capsules inherit all of these but `queues`.
    concurrency: int | str = _setting(10, _CAPSULE_CHECKS["concurrency"])
    async_concurrency: int = _setting(100, _CAPSULE_CHECKS["async_concurrency"])
    queues: Any = _setting((), _CAPSULE_CHECKS["queues"])
    exclude_queues: Any = _setting((), _CAPSULE_CHECKS["exclude_queues"])
    min_priority: int = _setting(LOWEST, _CAPSULE_CHECKS["min_priority"])
    max_priority: int = _setting(HIGHEST, _CAPSULE_CHECKS["max_priority"])
    starvation_guard: float | None = _setting(None, _CAPSULE_CHECKS["starvation_guard"])

    # A server process
    capsules: Mapping[str, Mapping[str, Any]] = _setting(MappingProxyType({}), capsule_settings.check_capsules)
    only_capsules: Any = _setting((), capsule_settings.check_names)
    isolated: bool = _setting(False, validators.flag)
    shrink_after: float = _setting(10.0, interval)
    sweep_interval: float = _setting(3600.0, interval)
    fetch_batch: int = _setting(1000, integer(1, 5000))
    fetch_timeout: float = _setting(2.0, interval)
    shutdown_timeout: float = _setting(25.0, interval)
    timeout_grace: float = _setting(2.0, interval)
    heartbeat_interval: float = _setting(5.0, interval)
    heartbeat_ttl: float = _setting(60.0, interval)
    orphan_check_interval: float = _setting(60.0, interval)
    leader_candidate: bool = _setting(True, validators.flag)
    leader_ttl: float = _setting(15.0, interval)
    poll_interval: float = _setting(5.0, interval)
    idle_gc: bool | int = _setting(False, validators.flag_or_count)
    environment: str = _setting("development", validators.label)
    tag: str | None = _setting(None, optional(validators.text))
    log_format: str | None = _setting(None, optional(validators.one_of("text", "json")))
    log_level: int | str | None = _setting(None, optional(validators.level))
    health_port: int | None = _setting(None, optional(integer(1, 65_535)))
    health_host: str = _setting("", validators.text)
    pidfile: str | None = _setting(None, optional(validators.label))

    # Metrics
    metrics: bool = _setting(True, validators.flag)
    metrics_retention_days: int = _setting(90, integer(1, 3660))
    statsd: Mapping[str, Any] | None = _setting(None, optional(statsd_settings.check))
    gil_monitoring: bool = _setting(True, validators.flag)

    # A swarm
    swarm_count: int | float | str = _setting(1.0, _swarm_count)
    target_latency: float = _setting(5.0, interval)
    pools: Mapping[str, Mapping[str, Any]] = _setting(MappingProxyType({}), _pools)
    only_pools: Any = _setting((), pool_settings.check_names)
    preload: bool = _setting(True, validators.flag)
    memory_limit_mb: int | None = _setting(None, optional(integer(1)))
    max_jobs_per_child: int | None = _setting(None, optional(integer(1)))
    drain_timeout: float | Literal["auto", "none"] | None = _setting("auto", _drain_timeout)
    max_draining: int | Literal["auto"] = _setting("auto", _max_draining)
    stall_timeout: float = _setting(300.0, interval)
    boot_timeout: float = _setting(300.0, interval)

    def __setattr__(self, name: str, value: object) -> None:
        checked = check_setting(name, value)
        if name not in self.__dict__.get("_pinned", ()):
            earlier, self.__dict__[name] = self.__dict__.get(name), checked
            if changed := self.__dict__.get("_changed"):
                try:
                    changed(name)
                except ConfigError:  # only the app can check the options in `job_defaults`
                    self.__dict__[name] = earlier
                    raise

    def __repr__(self) -> str:
        shown = (f"{setting.name}={getattr(self, setting.name)!r}" for setting in fields(self) if setting.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(getattr(self, name) == getattr(other, name) for name in SETTINGS)

    def pin(self, settings: Mapping[str, object], *, keep_earlier: bool = False) -> None:
        """Apply settings that later assignments in code can't override. Flags and config files are applied this way.

        Args:
            settings: The values, by name. Settings that an earlier call pinned keep their values, but are unpinned.
            keep_earlier: Leave those settings pinned.

        Raises:
            ConfigError: A name is unknown, or a value is not valid.
        """
        self.__dict__.update({name: check_setting(name, value) for name, value in settings.items()})
        self.__dict__["_pinned"] = frozenset((*settings, *(self.__dict__.get("_pinned", ()) if keep_earlier else ())))

    def copy(self) -> "Config":
        """Copy the settings.

        Returns:
            A `Config` with the same values and the same pinned settings, but without the `watch` callback.
        """
        other = object.__new__(Config)  # `Config()` would validate every default, only to have it overwritten
        other.__dict__.update(self.__dict__, _changed=None)
        return other

    def watch(self, changed: Callable[[str], None]) -> None:
        """Set the function that is called after each assignment. The app sets its own, which this would replace.

        Args:
            changed: Called with the name of the setting that was assigned.
        """
        self.__dict__["_changed"] = changed


_CHECKS: dict[str, Check] = {setting.name: setting.metadata["check"] for setting in fields(Config)}
SETTINGS = frozenset(_CHECKS)


def check_setting(name: str, value: object, shown_as: str | None = None) -> Any:
    """Validate a setting's value and return it normalised. Errors call the setting `shown_as`, if that is given."""
    if name == "timeout":
        raise ConfigError('Unknown setting "timeout". Did you mean "shutdown_timeout", or timeout in job_defaults?')
    if name not in _CHECKS:
        raise ConfigError(unknown_name_message("setting", name, SETTINGS))
    return _CHECKS[name](shown_as or name, value)
