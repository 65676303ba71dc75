"""Every option of a job and of a push: its type, default and check.

Features' options are listed here too, because `@app.job` and `set` need one static type for their keywords.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import tzinfo
from typing import Any, Literal, Protocol, TypedDict, TypeVar, runtime_checkable

from robin import backoff
from robin.backoff import Backoff
from robin.errors import ConfigError
from robin.jobs import other_spellings
from robin.model import queues, validators
from robin.model.docstrings import append_section, describe_keywords
from robin.model.group_key import key_text
from robin.model.payload import Payload
from robin.model.text import class_name, quoted, unknown_name_message
from robin.model.validators import Check, Duration, Moment, interval, optional
from robin.store.shards import Shard, check_shard

T = TypeVar("T")

DEFAULT_RETRIES = 20
MAX_IDEMPOTENCY_KEY = 500

_EXPONENTIAL = backoff.exponential()
_check_backoff = backoff.check


@runtime_checkable
class NamedGroup(Protocol):
    """What `app.group` returns."""

    name: str
    ordered: bool


class CommonOptions(TypedDict, total=False):
    """The options that an app, a `Jobs`, a job and a push can each set, as the app's code writes them."""

    queue: str
    priority: int
    retry: bool | int
    retry_on: type[BaseException] | Sequence[type[BaseException]] | None
    retry_for: Duration | None
    retry_queue: str | None
    backoff: Backoff
    dead: bool | str
    backtrace: bool | int
    tags: Sequence[str]
    timeout: Duration | None
    log_level: int | str
    logging: bool
    keep_result: Duration | None
    validate: bool
    unique_for: Duration | None
    unique_until: Literal["success", "start"]
    unique_args: Sequence[str] | Callable[..., object] | None
    debounce: Duration | None
    expires_in: Duration | None
    encrypt: bool
    max_iteration_runtime: Duration | None
    history: bool | Literal["no_args"]
    group: NamedGroup | str | None
    group_by: Sequence[str] | Callable[..., str | float] | None
    group_key: str | float | None


class JobOptions(CommonOptions, total=False):
    """The keywords of `@app.job`."""

    name: str
    aliases: Sequence[str]
    cron: str
    tz: str | tzinfo


class PushOptions(CommonOptions, total=False):
    """The keywords of `job.set` and `app.push`."""

    wait: Duration
    at: Moment
    shard: Shard | str | None
    profile: bool | str
    idempotency_key: str | None
    durability: Literal["none", "replicated", "fsync"] | None


def _option(default: T, check: Check, *, affects_run: bool = False) -> T:
    """`affects_run` marks an option that changes how a job runs. The others matter at its push or its failure."""
    return field(default_factory=lambda: default, metadata={"check": check, "affects_run": affects_run})


def _check_exception_classes(name: str, value: object) -> tuple[type[BaseException], ...]:
    classes = tuple(value) if isinstance(value, list | tuple | set) else (value,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        validators.refuse(name, "an exception class, or a list of them", value)
    return classes


def _check_dead(name: str, value: object) -> bool | str:
    flag = validators.as_flag(value)
    return validators.word(f"{name}, if not true or false, is a dead set's name and", value) if flag is None else flag


def _check_history(name: str, value: object) -> bool | str:
    flag = validators.as_flag(value)
    if flag is None and value != "no_args":
        validators.refuse(name, 'true, false or "no_args"', value)
    return "no_args" if flag is None else flag


def _check_parameter_choice(name: str, value: object) -> object:
    if callable(value):
        return value
    if not isinstance(value, list | tuple | str):
        validators.refuse(name, "a list of parameter names, or a function that takes the job's arguments", value)
    return validators.labels(name, [value] if isinstance(value, str) else value)


def _check_group(name: str, value: object) -> str:
    if not isinstance(value, str | NamedGroup):
        validators.refuse(name, "what app.group() returned, or its name", value)
    return validators.word(name, value if isinstance(value, str) else value.name)


def _check_group_by(name: str, value: object) -> object:
    return _check_parameter_choice(name, value) or validators.refuse(name, "at least one parameter's name", value)


def _check_profile(name: str, value: object) -> bool | str:
    if isinstance(value, bool):
        return value
    return validators.label(f"{name}, if not true or false, is a label and", value)


def _check_idempotency_key(name: str, value: object) -> str:
    if not isinstance(value, str) or len(value) > MAX_IDEMPOTENCY_KEY:
        validators.refuse(name, f'text of {MAX_IDEMPOTENCY_KEY} characters at most, such as "charge:7"', value)
    return validators.label(name, value)


def _check_at_boot(name: str, value: object) -> object:
    """A schedule is checked by `app.cron.verify()`, which lists all its problems at once."""
    return value


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)  # generating those would slow every start
class Options:
    """The checked options of a job, a push or a run. Durations are in seconds.

    Attributes:
        queue: The queue that the job waits on. Its name has up to 200 characters, with no `*`, comma or whitespace,
            and is not all digits.
        priority: From -100 to 100. Higher goes first.
        retry: How many times a failed job is tried again. `True` means 20, or as many as `retry_for` has time for.
            `False` drops it at its first failure.
        retry_on: The exception classes that are retried. Any other is the last failure. By default, all are.
        retry_for: How long after the first failure to stop retrying.
        retry_queue: The queue for its retries, if not its own.
        backoff: The wait before each retry. See `robin.backoff`.
        dead: Whether it is kept in the dead set after its last failure, or the name of a dead set for it.
        backtrace: How many of a traceback's last lines are stored with a failure. `True` means all, and `False` none.
        tags: Text that is shown in log lines and in the dashboard.
        timeout: How long one run may take before `robin.Timeout` is raised in it.
        log_level: The level of its start line and end line.
        logging: Whether those two lines are written.
        keep_result: How long to keep its result, for `handle.result()`.
        validate: Whether pydantic converts its arguments and result, by their annotations.
        unique_for: For how long a second push with the same arguments is dropped.
        unique_until: Whether the job stops being unique at its "success" or at its "start".
        unique_args: The names of the parameters that make two pushes the same, or a function of the arguments.
        debounce: Run once, this long after the last of several pushes with the same arguments.
        expires_in: Skip the job if it has not started this long after it was due.
        encrypt: Whether its arguments and result are encrypted in Redis.
        max_iteration_runtime: How long an iterable job runs before it goes to the back of its queue.
        history: Whether it is kept in `app.history` after it ends. With "no_args" it is, without its arguments.
        group: The group whose order and limits apply to it: what `app.group` returned, or its name.
        group_by: The names of the parameters that are its key in that group, or a function of the arguments.
        group_key: Its key in that group, in place of what `group_by` gives. With neither, the group has one key.
        name: The name under which it is stored. By default, its module and function.
        aliases: Earlier names, which workers also accept.
        cron: A cron expression. The job is pushed at each of its times.
        tz: The time zone of `cron`. By default, UTC.
        wait: Run the job after this delay.
        at: Run the job at this time.
        shard: The Redis to push it to.
        profile: Whether to profile its next run, or a label for that profile.
        idempotency_key: A later push with this key, within `idempotency_keep_for`, stores nothing and returns this
            job's handle.
        durability: What the push waits for: a replica ("replicated"), the disk ("fsync") or neither ("none"). By
            default, the setting `push_durability`.
    """

    queue: str = _option("default", queues.queue_name)
    priority: int = _option(0, queues.priority)
    retry: bool | int = _option(True, validators.flag_or_count)
    retry_on: tuple[type[BaseException], ...] | list[str] | None = _option(None, optional(_check_exception_classes))
    retry_for: float | None = _option(None, optional(interval))
    retry_queue: str | None = _option(None, optional(queues.queue_name))
    backoff: Backoff = _option(_EXPONENTIAL, _check_backoff)
    dead: bool | str = _option(True, _check_dead)
    backtrace: bool | int = _option(20, validators.flag_or_count)
    tags: Sequence[str] = _option([], validators.labels)
    timeout: float | None = _option(None, optional(interval), affects_run=True)
    log_level: int = _option(validators.level("log_level", "info"), validators.level, affects_run=True)
    logging: bool = _option(True, validators.flag, affects_run=True)
    keep_result: float | None = _option(None, optional(interval), affects_run=True)
    validate: bool = _option(False, validators.flag, affects_run=True)
    unique_for: float | None = _option(None, optional(interval))
    unique_until: str = _option("success", validators.one_of("success", "start"))
    unique_args: list[str] | Callable[..., object] | None = _option(None, optional(_check_parameter_choice))
    debounce: float | None = _option(None, optional(interval))
    expires_in: float | None = _option(None, optional(interval))
    encrypt: bool = _option(False, validators.flag)
    max_iteration_runtime: float | None = _option(None, optional(interval), affects_run=True)
    history: bool | str = _option(True, _check_history, affects_run=True)
    group: str | None = _option(None, optional(_check_group))
    group_by: list[str] | Callable[..., object] | None = _option(None, optional(_check_group_by))
    group_key: str | None = _option(None, optional(key_text))

    name: str | None = _option(None, validators.label)
    aliases: Sequence[str] = _option((), validators.labels)
    cron: object = _option(None, _check_at_boot)
    tz: object = _option(None, _check_at_boot)

    wait: float | None = _option(None, validators.offset)
    at: float | None = _option(None, validators.moment)
    shard: Shard | str | None = _option(None, optional(check_shard))
    profile: bool | str | None = _option(None, _check_profile)
    idempotency_key: str | None = _option(None, optional(_check_idempotency_key))
    durability: str | None = _option(None, optional(validators.one_of("none", "replicated", "fsync")))

    @property
    def can_resend(self) -> bool:
        """Whether sending the push a second time is harmless."""
        return self.idempotency_key is not None

    @property
    def has_secret_arguments(self) -> bool:
        """Whether error messages must show nothing of the arguments, not even a dict's keys."""
        return self.encrypt

    def overridden_by(self, payload: Payload) -> "Options":
        """Return the options for one run: these, and over them those that the job's payload carries.

        A payload's `"retry": true` leaves the count to the worker's code. A value that makes no sense is ignored,
        because another producer may use the same field for something else.
        """
        changes = {}
        for name in filter(_PAYLOAD_CHECKS.__contains__, payload):
            given, own = payload[name], getattr(self, name)
            if not (given is True and name == "retry") and not (type(given) is type(own) and given == own):
                try:
                    changes[name] = _PAYLOAD_CHECKS[name](name, given)
                except ConfigError:
                    continue
        return replace(self, **changes) if changes else self

    def fields_lua_reads_at_death(self) -> Payload:
        """The options that Redis reads from a payload when it moves the job to a dead set, with no worker's help."""
        result: Payload = {"keep_result": self.keep_result} if self.keep_result else {}
        if not self.history:
            result["history"] = False
        return {**result, "dead": self.dead} if isinstance(self.dead, str) else result


def _checks_of(keywords: type) -> dict[str, Check]:
    return {each.name: each.metadata["check"] for each in fields(Options) if each.name in keywords.__annotations__}


DEFAULTS = Options()
COMMON_OPTIONS = _checks_of(CommonOptions)
JOB_OPTIONS = _checks_of(JobOptions)
PUSH_OPTIONS = _checks_of(PushOptions)
RUN_OPTIONS = frozenset(each.name for each in fields(Options) if each.metadata["affects_run"])
USED_UP_BY_PUSH = frozenset({"unique_args", "group", "group_by", "group_key"})
"""The options that a payload does not carry as they were given."""

# A payload has the names of exception classes, because nothing that is read from Redis is imported.
_PAYLOAD_CHECKS: dict[str, Check] = {
    **{name: each for name, each in COMMON_OPTIONS.items() if name not in USED_UP_BY_PUSH},
    "retry_on": optional(validators.labels),
}


def check(given: Mapping[str, object], allowed: Mapping[str, Check]) -> dict[str, Any]:
    """Return the options in their normal form. `allowed` is `COMMON_OPTIONS`, `JOB_OPTIONS` or `PUSH_OPTIONS`."""
    for name in given.keys() - allowed.keys():
        if name in JOB_OPTIONS:
            raise ConfigError(f"\"{name}\" describes one job's definition. Give it to that job's decorator.")
        if name in PUSH_OPTIONS:
            raise ConfigError(f'"{name}" describes one push. Give it to set().')
        if name in other_spellings.OPTIONS:
            raise ConfigError(f'Unknown option "{name}". {other_spellings.OPTIONS[name]}')
        raise ConfigError(unknown_name_message("option", name, allowed))
    if "wait" in given and "at" in given:
        raise ConfigError('Give a push "wait" or "at", not both.')
    return {name: allowed[name](name, value) for name, value in given.items()}


def check_for_function(given: Mapping[str, Any]) -> None:
    """Refuse the options that only a class can have."""
    if given.get("max_iteration_runtime"):
        raise ConfigError("max_iteration_runtime is for subclasses of robin.IterableJob. A function has timeout.")


def check_without_key(given: Options, reason: str) -> None:
    """Refuse an idempotency key where it has no meaning. `reason` ends the sentence "idempotency_key can't be"."""
    if given.idempotency_key is not None:
        raise ConfigError(f"idempotency_key can't be {reason}")


def check_combination(job: str, options: Options, function: Callable[..., Any] | None = None) -> None:
    """Refuse options that are each valid, but not together, or not for this function."""
    if options.tz is not None and options.cron is None:
        raise ConfigError(f'Job {quoted(job)} has "tz", which is the time zone of "cron". Give it both.')
    if options.unique_for and options.debounce:
        raise ConfigError(
            f"Job {quoted(job)} has unique_for, which keeps the first of several pushes, and debounce, which keeps "
            "the last. Choose one, and set the other to None."
        )
    if function is not None:
        for option, names in (("unique_args", options.unique_args), ("group_by", options.group_by)):
            if isinstance(names, list):
                _check_parameter_names(job, option, names, function)


def _check_parameter_names(job: str, option: str, names: Sequence[str], function: Callable[..., Any]) -> None:
    parameters = inspect.signature(function).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for name in set(names) - parameters.keys():
            raise ConfigError(f"Job {quoted(job)}, {option}: {unknown_name_message('parameter', name, parameters)}")


def as_payload_fields(given: Mapping[str, Any]) -> Payload:
    """Return checked options as a payload carries them."""
    result = {name: value for name, value in given.items() if name in _PAYLOAD_CHECKS}
    if "backoff" in result:
        result["backoff"] = asdict(result["backoff"])
    if result.get("retry_on") is not None:
        result["retry_on"] = [class_name(each) for each in result["retry_on"]]
    if given.get("profile"):
        result["profile"] = given["profile"]
    return result


def merged(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Lay one push's options over another's. A later time replaces an earlier one, whether it is `wait` or `at`."""
    if "wait" in later or "at" in later:
        earlier = {name: value for name, value in earlier.items() if name not in ("wait", "at")}
    return {**earlier, **later}


def list_in_help(function: Callable[..., Any], keywords: type) -> None:
    """Add each of these options, with its type and default, to what `help(function)` shows."""
    defaults = {each.name: getattr(DEFAULTS, each.name) for each in fields(Options)}
    append_section(function, "Options", describe_keywords(keywords, Options.__doc__, defaults))
