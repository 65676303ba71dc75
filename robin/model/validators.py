"""Checks for the values of settings and options.

Each takes the value's name and the value, which may be text from a flag or the environment, and returns it in
its normal form or raises `ConfigError`.
"""

import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NoReturn, TypeAlias

from robin.errors import ConfigError
from robin.model.text import shorten

Duration: TypeAlias = float | timedelta
Moment: TypeAlias = float | datetime
Check: TypeAlias = Callable[[str, Any], Any]

LONGEST = 100 * 366 * 86_400
_LAST_MOMENT = 32_503_680_000  # the year 3000; epoch milliseconds given by mistake are far beyond it
_WORDS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def refuse(name: str, wanted: str, value: object) -> NoReturn:
    raise ConfigError(f"{name} must be {wanted}, not {shorten(repr(value), 80)}.")


def _number(value: object) -> float:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(value)
    return math.nan


def offset(name: str, value: object) -> float:
    """Seconds from now. A negative number means a time that has passed."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else _number(value)
    if not abs(seconds) <= LONGEST:
        refuse(name, "a number of seconds or a timedelta, of 100 years at most", value)
    return seconds


def duration(name: str, value: object) -> float:
    if (seconds := offset(name, value)) < 0:
        refuse(name, "0 seconds or more", value)
    return seconds


def interval(name: str, value: object) -> float:
    if (seconds := offset(name, value)) <= 0:
        refuse(name, "more than 0 seconds", value)
    return seconds


def moment(name: str, value: object) -> float:
    """Epoch seconds."""
    if isinstance(value, datetime) and value.utcoffset() is None:
        raise ConfigError(f"{name} is a naive datetime, which hosts would read differently. Give it a tzinfo.")
    seconds = value.timestamp() if isinstance(value, datetime) else _number(value)
    if not abs(seconds) <= _LAST_MOMENT:
        refuse(name, "an aware datetime or epoch seconds, before the year 3000", value)
    return seconds


def number(low: float, high: float) -> Check:
    def check(name: str, value: object) -> float:
        if not low <= (parsed := _number(value)) <= high:
            refuse(name, f"a number from {low:g} to {high:g}", value)
        return parsed

    return check


def whole(low: int, high: int = 10**15) -> Check:
    def check(name: str, value: object) -> int:
        parsed = _number(value)
        if not (low <= parsed <= high and parsed.is_integer()):
            span = f"of {low} or more" if high == 10**15 else f"from {low} to {high:,}"
            refuse(name, f"a whole number {span}", value)
        return int(parsed)

    return check


def as_flag(value: object) -> bool | None:
    """The truth that a bool or a word such as "yes" stands for, or None."""
    return _WORDS.get(str(value).strip().lower()) if isinstance(value, int | str) else None


def flag(name: str, value: object) -> bool:
    if (truth := as_flag(value)) is None:
        refuse(name, "true or false", value)
    return truth


def flag_or_count(name: str, value: object) -> bool | int:
    """A bool, or a whole number. 0 and 1 are numbers."""
    if not math.isnan(_number(value)):
        return int(whole(0)(name, value))
    if (truth := as_flag(value)) is None:
        refuse(name, "true, false or a whole number", value)
    return truth


def text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.isprintable() or len(value) > 500:
        refuse(name, "printable text of 500 characters at most", value)
    return str.__str__(value)


def label(name: str, value: object) -> str:
    if value == "":
        refuse(name, "some text", value)
    return text(name, value)


def word(name: str, value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"[\w.-]{1,100}", value)):
        refuse(name, "up to 100 letters, digits, dots, dashes and underscores", value)
    return str.__str__(value)


def labels(name: str, value: object) -> list[str]:
    if not isinstance(value, list | tuple):
        refuse(name, "a list of strings", value)
    return [label(f"Each of {name}", item) for item in value]


def one_of(*choices: str) -> Check:
    def check(name: str, value: object) -> str:
        if (word := str(value).strip().lower()) not in choices:
            refuse(name, " or ".join(f'"{choice}"' for choice in choices), value)
        return word

    return check


def level(name: str, value: object) -> int:
    """A logging level, by name or number."""
    if type(value) is int and value >= 0:
        return value
    if (found := logging.getLevelNamesMapping().get(str(value).strip().upper())) is None:
        refuse(name, 'a logging level, such as "debug" or "info"', value)
    return found


def function(name: str, value: object) -> object:
    if not callable(value):
        refuse(name, "a function, set in code", value)
    return value


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)
