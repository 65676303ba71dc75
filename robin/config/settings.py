"""An app's settings: their names, defaults and checks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from types import MappingProxyType
from typing import Any, Literal, TypeVar

from robin.config import capsules as capsule_settings
from robin.config import connections, encryption_keys
from robin.config import statsd as statsd_settings
from robin.errors import ConfigError, OverLimit
from robin.model import validators
from robin.model.queues import HIGHEST, LOWEST
from robin.model.text import unknown
from robin.model.validators import Check, interval, optional, whole

T = TypeVar("T")
_OF_CAPSULE = capsule_settings.CHECKS


def _setting(default: T, check: Check, *, secret: bool = False) -> T:
    return field(default_factory=lambda: default, metadata={"check": check}, repr=not secret)


def _url(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise ConfigError(f"{name} must be text such as redis://localhost:6379/0, not a {type(value).__name__}.")
    return value.strip()


def _strictness(name: str, value: object) -> bool | str:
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
    if not (isinstance(value, Mapping) and all(isinstance(each, str | Mapping) for each in value.values())):
        raise ConfigError(f"{name} must map each shard's name to its URL, or to its settings.")
    named = {validators.word("A shard's name", str(shard)): given for shard, given in value.items()}
    return MappingProxyType(
        {shard: {"url": each} if isinstance(each, str) else dict(each) for shard, each in named.items()}
    )


def _buffer_size(name: str, value: object) -> bool | int:
    """In the environment, 1 means true."""
    return True if value == "1" else validators.flag_or_count(name, value)


def _index_time(name: str, value: object) -> float:
    """Seconds, which are 0 if it is off."""
    truth = validators.as_flag(value)
    return validators.interval(name, value) if truth is None else truth * 7 * 86_400.0


def _swarm_count(name: str, value: object) -> int | float:
    """A whole number is a count of processes, and one with a decimal point is a count for each core."""
    if isinstance(value, float) or "." in str(value) or "," in str(value):
        return float(validators.number(0.01, 100)(f"{name}, as processes for each core,", value))
    return int(whole(1, 1000)(name, value))


@dataclass(kw_only=True)
class Config:
    """Every setting. Values are checked as they are assigned, and durations become seconds."""

    # Redis
    url: str = _setting("redis://localhost:6379/0", _url, secret=True)
    key_prefix: str = _setting("robin:", validators.text)
    internal_key_prefix: str | None = _setting(None, optional(validators.text))
    pool_size: int | None = _setting(None, optional(whole(1)))
    pool_timeout: float = _setting(5.0, interval)
    connect_timeout: float = _setting(5.0, interval)
    read_timeout: float = _setting(5.0, interval)
    write_timeout: float = _setting(5.0, interval)
    idle_timeout: float | None = _setting(None, optional(interval))
    client_name: str = _setting("robin", connections.client_name)
    ssl_params: Mapping[str, Any] = _setting(MappingProxyType({}), connections.ssl_params, secret=True)
    sentinels: Any = _setting((), connections.nodes(26379))
    master_name: str | None = _setting(None, optional(validators.label))
    sentinel_username: str | None = _setting(None, optional(validators.label))
    sentinel_password: str | None = _setting(None, optional(connections.secret), secret=True)
    cluster_nodes: Any = _setting((), connections.nodes(6379))
    shards: Mapping[str, Any] = _setting(MappingProxyType({}), _shards, secret=True)
    shard: str | None = _setting(None, optional(_url), secret=True)
    reliable_push: bool | int = _setting(False, _buffer_size)
    push_deferrer: Callable[[list[dict[str, Any]], Callable[[], None]], object] | None = _setting(
        None, optional(validators.function)
    )

    # Jobs
    job_defaults: Mapping[str, Any] = _setting(MappingProxyType({}), _mapping)
    strict_args: bool | Literal["warn"] = _setting(True, _strictness)
    max_job_bytes: int = _setting(8 * 2**20, whole(256, 256 * 2**20))
    encryption_keys: Mapping[int, Any] = _setting(MappingProxyType({}), encryption_keys.check, secret=True)
    batch_keep_for: float = _setting(86_400.0, interval)
    max_iteration_runtime: float | None = _setting(None, optional(interval))
    checkpoint_interval: float = _setting(5.0, interval)
    jid_index: bool | validators.Duration = _setting(False, lambda name, value: _index_time(name, value) or False)

    # Failures
    retry_backoff: Callable[[int, BaseException, dict[str, Any], float | None], validators.Duration] | None = _setting(
        None, optional(validators.function)
    )
    rate_limit_backoff: Callable[[int, OverLimit, dict[str, Any]], validators.Duration | None] | None = _setting(
        None, optional(validators.function)
    )
    max_rate_limit_retries: int = _setting(20, whole(0))
    backtrace_cleaner: Callable[[list[str]], list[str]] | None = _setting(None, optional(validators.function))
    dead_max_jobs: int | None = _setting(10_000, optional(whole(1)))
    dead_keep_for: float = _setting(180 * 86_400.0, interval)
    unknown_job_grace: float = _setting(3600.0, validators.duration)
    cancel_keep_for: float = _setting(30 * 86_400.0, interval)
    max_recoveries: int = _setting(3, whole(0, 1000))

    # The default capsule, and all but `queues` for the others too
    concurrency: int | str = _setting(10, _OF_CAPSULE["concurrency"])
    async_concurrency: int = _setting(100, _OF_CAPSULE["async_concurrency"])
    queues: Any = _setting((), _OF_CAPSULE["queues"])
    exclude_queues: Any = _setting((), _OF_CAPSULE["exclude_queues"])
    min_priority: int = _setting(LOWEST, _OF_CAPSULE["min_priority"])
    max_priority: int = _setting(HIGHEST, _OF_CAPSULE["max_priority"])
    starvation_guard: float | None = _setting(None, _OF_CAPSULE["starvation_guard"])

    # A server process
    capsules: Mapping[str, Mapping[str, Any]] = _setting(MappingProxyType({}), capsule_settings.check_capsules)
    only_capsules: Any = _setting((), capsule_settings.check_names)
    shrink_after: float = _setting(10.0, interval)
    sweep_interval: float = _setting(3600.0, interval)
    fetch_batch: int = _setting(1000, whole(1, 5000))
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
    health_port: int | None = _setting(None, optional(whole(1, 65_535)))
    health_host: str = _setting("", validators.text)
    pidfile: str | None = _setting(None, optional(validators.label))

    # Metrics
    metrics: bool = _setting(True, validators.flag)
    metrics_retention_days: int = _setting(90, whole(1, 3660))
    statsd: Mapping[str, Any] | None = _setting(None, optional(statsd_settings.check))
    gil_monitoring: bool = _setting(True, validators.flag)

    # A swarm
    swarm_count: int | float = _setting(1.0, _swarm_count)
    memory_limit_mb: int | None = _setting(None, optional(whole(1)))
    max_jobs_per_child: int | None = _setting(None, optional(whole(1)))
    stall_timeout: float = _setting(300.0, interval)
    boot_timeout: float = _setting(300.0, interval)

    def __setattr__(self, name: str, value: object) -> None:
        checked = check_setting(name, value)
        if name not in self.__dict__.get("_pinned", ()):
            self.__dict__[name] = checked
            if changed := self.__dict__.get("_changed"):
                changed(name)

    def pin(self, settings: Mapping[str, object]) -> None:
        """Apply settings from outside the code, which later assignments in code don't override."""
        self.__dict__.update({name: check_setting(name, value) for name, value in settings.items()})
        self.__dict__["_pinned"] = frozenset(settings)

    def copy(self) -> "Config":
        """The same values and pins, with no watcher."""
        other = Config()
        other.__dict__.update(self.__dict__, _changed=None)
        return other

    def watch(self, changed: Callable[[str], None]) -> None:
        """Call `changed` with the name of each setting that is assigned from now on."""
        self.__dict__["_changed"] = changed


_CHECKS: dict[str, Check] = {each.name: each.metadata["check"] for each in fields(Config)}
SETTINGS = frozenset(_CHECKS)


def check_setting(name: str, value: object, shown_as: str | None = None) -> Any:
    """The normal form of one setting's value. Errors call it `shown_as`, such as the flag that it came from."""
    if name == "timeout":
        raise ConfigError('Unknown setting "timeout". Did you mean "shutdown_timeout", or timeout in job_defaults?')
    if name not in _CHECKS:
        raise ConfigError(unknown("setting", name, SETTINGS))
    return _CHECKS[name](shown_as or name, value)
