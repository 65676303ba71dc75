"""The options of a job and of one push."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from datetime import tzinfo
from typing import Any, Literal, TypedDict

from robin import backoff
from robin.backoff import Backoff
from robin.errors import ConfigError
from robin.model import validators
from robin.model.queues import priority, queue_name
from robin.model.text import class_name, quoted, unknown
from robin.model.validators import Check, Duration, Moment, optional
from robin.store.shards import Shard, check_shard

DEFAULT_RETRIES = 20


class Options(TypedDict, total=False):
    """What an app, a `Jobs`, a job and a push can each set. The later in that list wins."""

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


class JobOptions(Options, total=False):
    name: str
    aliases: Sequence[str]
    cron: str
    tz: str | tzinfo


class PushOptions(Options, total=False):
    wait: Duration
    at: Moment
    shard: Shard | str | None
    profile: bool | str


def _exception_classes(name: str, value: object) -> tuple[type[BaseException], ...]:
    classes = tuple(value) if isinstance(value, list | tuple | set) else (value,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        validators.refuse(name, "an exception class, or a list of them", value)
    return classes


def _dead(name: str, value: object) -> bool | str:
    truth = validators.as_flag(value)
    return validators.word(f"{name}, if not true or false, is a dead set's name and", value) if truth is None else truth


def _unique_args(name: str, value: object) -> object:
    if callable(value):
        return value
    if not isinstance(value, list | tuple | str):
        validators.refuse(name, "a list of parameter names, or a function that takes the job's arguments", value)
    return validators.labels(name, [value] if isinstance(value, str) else value)


def _profile(name: str, value: object) -> bool | str:
    return (
        value if isinstance(value, bool) else validators.label(f"{name}, if not true or false, is a label and", value)
    )


def _later(name: str, value: object) -> object:
    """A schedule is checked by `app.cron.verify()`, which lists all its problems at once."""
    return value


TERMS = ("unique_for", "unique_until", "debounce", "expires_in", "encrypt")
"""The options that act on the push itself. A payload has those that differ from their defaults."""

COMMON_OPTIONS: dict[str, Check] = {
    "queue": queue_name,
    "priority": priority,
    "retry": validators.flag_or_count,
    "retry_on": optional(_exception_classes),
    "retry_for": optional(validators.interval),
    "retry_queue": optional(queue_name),
    "backoff": backoff.check,
    "dead": _dead,
    "backtrace": validators.flag_or_count,
    "tags": validators.labels,
    "timeout": optional(validators.interval),
    "log_level": validators.level,
    "logging": validators.flag,
    "keep_result": optional(validators.interval),
    "validate": validators.flag,
    "unique_for": optional(validators.interval),
    "unique_until": validators.one_of("success", "start"),
    "unique_args": optional(_unique_args),
    "debounce": optional(validators.interval),
    "expires_in": optional(validators.interval),
    "encrypt": validators.flag,
    "max_iteration_runtime": optional(validators.interval),
}
JOB_OPTIONS: dict[str, Check] = {
    **COMMON_OPTIONS,
    "name": validators.label,
    "aliases": validators.labels,
    "cron": _later,
    "tz": _later,
}
PUSH_OPTIONS: dict[str, Check] = {
    **COMMON_OPTIONS,
    "wait": validators.offset,
    "at": validators.moment,
    "shard": optional(check_shard),
    "profile": _profile,
}

DEFAULTS: dict[str, Any] = {
    "queue": "default",
    "priority": 0,
    "retry": True,
    "retry_on": None,
    "retry_for": None,
    "retry_queue": None,
    "backoff": backoff.exponential(),
    "dead": True,
    "backtrace": False,
    "tags": [],
    "timeout": None,
    "log_level": validators.level("log_level", "info"),
    "logging": True,
    "keep_result": None,
    "validate": False,
    "unique_for": None,
    "unique_until": "success",
    "unique_args": None,
    "debounce": None,
    "expires_in": None,
    "encrypt": False,
    "max_iteration_runtime": None,
}

# A payload names exception classes, since nothing that is read from Redis is imported.
_IN_PAYLOAD: dict[str, Check] = {**COMMON_OPTIONS, "retry_on": optional(validators.labels)}
del _IN_PAYLOAD["unique_args"]


def check(options: Mapping[str, object], known: Mapping[str, Check]) -> dict[str, Any]:
    """The options in their normal form. `known` is `COMMON_OPTIONS`, `JOB_OPTIONS` or `PUSH_OPTIONS`."""
    for name in options.keys() - known.keys():
        if name in JOB_OPTIONS:
            raise ConfigError(f"\"{name}\" describes one job's definition. Give it to that job's decorator.")
        if name in PUSH_OPTIONS:
            raise ConfigError(f'"{name}" describes one push. Give it to set().')
        raise ConfigError(unknown("option", name, known))
    if "wait" in options and "at" in options:
        raise ConfigError('Give a push "wait" or "at", not both.')
    return {name: known[name](name, value) for name, value in options.items()}


def check_combination(job: str, chosen: Mapping[str, Any], function: Callable[..., Any] | None = None) -> None:
    """Refuse options that are each right, but not together, or not for this function."""
    if chosen.get("unique_for") and chosen.get("debounce"):
        raise ConfigError(
            f"Job {quoted(job)} has unique_for, which keeps the first of several pushes, and debounce, which keeps "
            "the last. Choose one, and set the other to None."
        )
    if function is not None and isinstance(names := chosen.get("unique_args"), list):
        parameters = inspect.signature(function).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            for name in set(names) - parameters.keys():
                raise ConfigError(f"Job {quoted(job)}, unique_args: {unknown('parameter', name, parameters)}")


def terms_in(chosen: Mapping[str, Any]) -> dict[str, Any]:
    return {name: chosen[name] for name in TERMS if chosen.get(name, DEFAULTS[name]) != DEFAULTS[name]}


def as_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """Checked options as a payload carries them."""
    fields = {name: value for name, value in options.items() if name in _IN_PAYLOAD and name not in TERMS}
    if "backoff" in fields:
        fields["backoff"] = asdict(fields["backoff"])
    if fields.get("retry_on") is not None:
        fields["retry_on"] = [class_name(each) for each in fields["retry_on"]]
    return fields


def for_run(defined: Mapping[str, Any], payload: Mapping[str, Any]) -> Mapping[str, Any]:
    """The options of one run: the definition's, and over them those that the payload carries.

    A payload's `"retry": true` leaves the count to the definition. So does any value that makes no sense, since
    another producer may use the same field for something else.
    """
    options = defined
    for name in filter(_IN_PAYLOAD.__contains__, payload):
        given = payload[name]
        if not (given is True and name == "retry") and not (type(given) is str and given == options.get(name)):
            try:
                options = {**options, name: _IN_PAYLOAD[name](name, given)}
            except ConfigError:
                continue
    return options


def merged(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """One push's options over another's. A later time replaces an earlier one, whether it is `wait` or `at`."""
    if "wait" in later or "at" in later:
        earlier = {name: value for name, value in earlier.items() if name not in ("wait", "at")}
    return {**earlier, **later}
