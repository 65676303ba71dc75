"""Encodes jobs and results as JSON, and refuses values that would be different after decoding."""

import logging
import math
import sys
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import orjson

from robin.config import Config
from robin.errors import ArgumentError
from robin.jobs.size import is_larger_than
from robin.logs import log
from robin.model.payload import Payload, decode
from robin.model.text import quoted
from robin.store.push import TIMESTAMP_BYTES

MAX_DEPTH = 100
_SMALL = 2**16
"""A payload with up to this many characters and items is safe to encode before its size is known."""
_SIMPLE_TYPES: frozenset[type] = frozenset({str, int, bool, type(None)})
_REMEDIES: list[tuple[Any, str]] = [
    (Enum, "Pass its .value"),
    (tuple | set | frozenset | range, "Pass a list"),
    (date | time, "Pass its .isoformat()"),
    (timedelta, "Pass its .total_seconds()"),
    (UUID | Decimal | PurePath, "Pass str() of it"),
    (bytes | bytearray, "Pass text, such as its base64"),
    (Mapping, "Pass a plain dict"),
    (str | int | float | list, "Convert it to the plain built-in type"),
    (object, "Pass an id, or a dict of plain values"),
]


class _NotSmall(Exception):
    """Raised by a check that has counted more characters and items than it was given room for."""


class _NotJson(Exception):
    """Raised for a value that JSON can't represent exactly.

    Attributes:
        problem: What is wrong with the value, and what to do about it.
        fatal: Whether it is an error even with `strict_args=False`.
        path: The keys and indexes that lead to the value, innermost first. Each container adds its own.
    """

    def __init__(self, problem: str, *, fatal: bool = False) -> None:
        self.problem = problem
        self.fatal = fatal
        self.path: list[int | str] = []

    def describe(self, payload: Payload, secret: bool) -> str:
        """Build the error message, which names the job and the path to the value."""
        root, *steps = reversed(self.path)
        steps = steps[:1] if secret else steps  # the keys of a secret dict are secret too
        path = "".join(f"[{step if isinstance(step, int) else quoted(step)}]" for step in steps[:10])
        return f"Job {quoted(payload['class'])}: {root}{path}{'...' if steps[10:] else ''} {self.problem}."


def encode(payload: Payload, config: Config, secret: bool = False) -> bytes:
    """Encode a payload as JSON, without the closing brace. The push script appends the timestamps and the brace.

    Raises:
        ArgumentError: An argument is not plain JSON, or the job is larger than `max_job_bytes`.
    """
    try:
        # Most jobs take only a few short strings and integers, which need no recursive check.
        size = 0
        for value in payload["args"]:
            size += len(value) if type(value) is str else 1
            if size > _SMALL or type(value) not in _SIMPLE_TYPES:
                _check_plain(payload, config)
                break
        else:
            if "kwargs" in payload:
                _check_plain(payload, config)
        body = orjson.dumps(payload)
    except (_NotJson, orjson.JSONEncodeError):
        body = _encode_leniently(payload, config, secret)
    if len(body) + TIMESTAMP_BYTES > config.max_job_bytes:
        raise _too_large(payload, f"{len(body) + TIMESTAMP_BYTES:,}", config)
    return body[:-1]


def as_stored(payload: Payload, config: Config, *, secret: bool = False) -> Payload:
    """Encode and decode a payload, to get it as a worker would read it."""
    return decode(encode(payload, config, secret) + b"}")


def plain_copy(job: str, what: str, value: object, config: Config) -> Any:
    """Check and copy a value that is stored with a job, by the rules for arguments. Errors call the value `what`."""
    try:
        return as_stored({"class": job, "args": [value]}, config, secret=True)["args"][0]
    except ArgumentError as error:
        message = str(error).replace("args[0]", what, 1)
        raise ArgumentError(message.replace(f"Job {quoted(job)} is ", f"Job {quoted(job)}: {what} is ", 1)) from None


def encode_result(name: str, result: object, config: Config, *, secret: bool = False) -> bytes:
    """Encode the record of a job that returned `result`, by the rules for arguments."""
    record = {"class": name, "status": "done", "result": result}
    try:
        _check_plain(record, config)
        body = orjson.dumps(record)
    except (_NotJson, orjson.JSONEncodeError):
        body = _encode_leniently(record, config, secret)
    if len(body) > config.max_job_bytes:
        raise _too_large(record, f"{len(body):,}", config)
    return body


def refuse_if_too_large(payload: Payload, config: Config) -> None:
    """Raise `ArgumentError` for a job, or a result's record, that is certainly too large. Nothing is encoded."""
    if is_larger_than(payload, config.max_job_bytes):
        raise _too_large(payload, f"over {config.max_job_bytes:,}", config) from None


def _too_large(payload: Payload, size: str, config: Config) -> ArgumentError:
    return ArgumentError(
        f"{'The result of job' if 'result' in payload else 'Job'} {quoted(payload['class'])} is {size} bytes, "
        f"and max_job_bytes is {config.max_job_bytes:,}. Store the data elsewhere, and pass its id."
    )


def _check_plain(payload: Payload, config: Config) -> None:
    """Raise `_NotJson` for the first bad value, or `ArgumentError` if the payload is too large to encode."""
    try:
        _walk_arguments(payload, _SIMPLE_TYPES, _SMALL)
    except _NotSmall:
        refuse_if_too_large(payload, config)
        _walk_arguments(payload, _SIMPLE_TYPES, sys.maxsize)


def _encode_leniently(payload: Payload, config: Config, secret: bool) -> bytes:
    """Encode a payload that is not plain JSON, if `strict_args` allows that. Otherwise raise `ArgumentError`."""
    refuse_if_too_large(payload, config)
    bad_value = _find_bad_value(payload)
    if bad_value is not None and (bad_value.fatal or config.strict_args is True):
        raise ArgumentError(bad_value.describe(payload, secret)) from None
    try:
        body = orjson.dumps(payload, default=_convert_leniently, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        where = (
            f" The first argument that is not plain JSON: {bad_value.describe(payload, secret)}" if bad_value else ""
        )
        raise ArgumentError(f"Job {quoted(payload['class'])} can't be written as JSON: {error}.{where}") from None
    if too_deep := _find_bad_value(orjson.loads(body)):
        raise ArgumentError(too_deep.describe(payload, secret)) from None
    if bad_value is not None and config.strict_args:
        log(logging.WARNING, bad_value.describe(payload, secret))
    return body


def _convert_leniently(value: object) -> object:
    """Convert a value that orjson can't encode to the closest JSON type."""
    if isinstance(value, tuple | set | frozenset | range):
        return list(value)
    if isinstance(value, Decimal | PurePath):
        return str(value)
    if isinstance(value, float):
        return float(value)
    raise TypeError


def _find_bad_value(payload: Payload) -> _NotJson | None:
    """Check every value, trusting no type, and return the first problem or None."""
    try:
        _walk_arguments(payload, frozenset(), sys.maxsize)
    except _NotJson as bad_value:
        return bad_value.with_traceback(None)
    return None


def _walk_arguments(payload: Payload, trusted: frozenset[type], room: int) -> None:
    """Raise `_NotJson` for the first bad value, or `_NotSmall` after more than `room` characters and items.

    Values of `trusted` types are only counted, since orjson checks them.
    """
    room = _walk([("args", list(payload.get("args", ()))), ("kwargs", payload.get("kwargs"))], trusted, -1, room)
    if "result" in payload:
        _walk([("result", payload["result"])], trusted, 0, room)


def _walk(items: Iterable[tuple[Any, Any]], trusted: frozenset[type], depth: int, room: int) -> int:
    """Check `(key or index, value)` pairs recursively, and return the room that is left."""
    for step, value in items:
        kind = type(value)
        room -= len(value) + 1 if kind is str else 1
        if room < 0:
            raise _NotSmall
        if kind in trusted:
            continue
        try:
            if kind is not list and kind is not dict:
                _check_leaf(value)
            elif depth >= MAX_DEPTH:
                raise _NotJson(f"is nested over {MAX_DEPTH} deep, or contains itself. Flatten it", fatal=True)
            elif kind is list:
                room = _walk(enumerate(value), trusted, depth + 1, room)
            else:
                room = _walk(value.items(), trusted, depth + 1, room - _check_keys(value, trusted))
        except _NotJson as bad_value:
            bad_value.path.append(step)
            raise
    return room


def _check_keys(table: dict[Any, Any], trusted: frozenset[type]) -> int:
    """Check a dict's keys, and return their total length."""
    length = 0
    for key in table:
        if type(key) is not str:
            raise _NotJson(f"has a key of type {type(key).__name__}, and JSON's keys are strings. Use str(key)")
        if not trusted:
            _check_leaf(key)
        length += len(key)
    return length


def _check_leaf(value: Any) -> None:
    """Raise `_NotJson` unless a value that is not a plain list or dict is the same after encoding and decoding."""
    kind = type(value)
    if kind is float:
        if not math.isfinite(value):
            raise _NotJson(f"is {value}, which JSON can't carry. Pass None or a string")
    elif kind is int:
        if not -(2**63) <= value < 2**64:
            raise _NotJson("is an integer of over 64 bits. Pass it as a string", fatal=True)
    elif kind is str:
        try:
            value.encode()
        except UnicodeEncodeError:
            problem = "holds a lone surrogate, which UTF-8 can't carry. Pass the base64 of os.fsencode() of it"
            raise _NotJson(problem, fatal=True) from None
    elif kind not in _SIMPLE_TYPES:
        remedy = next(remedy for kinds, remedy in _REMEDIES if isinstance(value, kinds))
        raise _NotJson(f"is of type {kind.__name__}, which JSON would not bring back unchanged. {remedy}")
