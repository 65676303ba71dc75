"""Turns a job into JSON, refusing arguments that would not come back as they went in."""

import logging
import math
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
from robin.logs import log
from robin.model.payload import Payload, decode
from robin.model.text import quoted

MAX_DEPTH = 100
_STAMP_BYTES = len(',"created_at":1700000000000,"enqueued_at":1700000000000}')
_SIMPLE: frozenset[type] = frozenset({str, int, bool, type(None)})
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


class _NotJson(Exception):
    """A value that JSON can't carry. The path grows as this rises through the containers."""

    def __init__(self, problem: str, *, fatal: bool = False) -> None:
        self.problem = problem
        self.fatal = fatal
        self.path: list[int | str] = []

    def describe(self, payload: Payload) -> str:
        root, *steps = reversed(self.path)
        steps = steps[:1] if payload.get("encrypt") else steps  # the keys of a secret dict are secret too
        path = "".join(f"[{step if isinstance(step, int) else quoted(step)}]" for step in steps[:10])
        return f"Job {quoted(payload['class'])}: {root}{path}{'...' if steps[10:] else ''} {self.problem}."


def encode(payload: Payload, config: Config) -> bytes:
    """The payload's JSON without its closing brace, where Redis adds the timestamps."""
    try:
        # Most jobs take a few strings and integers, and this spares them the walk.
        if "kwargs" in payload or not _SIMPLE.issuperset(map(type, payload["args"])):
            _walk_arguments(payload, _SIMPLE)
        body = orjson.dumps(payload)
    except (_NotJson, orjson.JSONEncodeError):
        body = _encode_unfit(payload, config)
    if len(body) + _STAMP_BYTES > config.max_job_bytes:
        raise _too_large(f"Job {quoted(payload['class'])}", len(body) + _STAMP_BYTES, config)
    return body[:-1]


def as_stored(payload: Payload, config: Config) -> Payload:
    """The payload as a worker would read it."""
    return decode(encode(payload, config) + b"}")


def plain_copy(job: str, what: str, value: object, config: Config) -> Any:
    """A value that travels with a job, under the rules of its arguments. Errors call it `what`."""
    try:
        return as_stored({"class": job, "args": [value], "encrypt": True}, config)["args"][0]
    except ArgumentError as error:
        raise ArgumentError(str(error).replace("args[0]", what, 1)) from None


def encode_result(name: str, result: object, config: Config, *, secret: bool = False) -> bytes:
    """The record of a job that returned `result`, under the same rules as arguments."""
    record = {"class": name, "status": "done", "result": result, **({"encrypt": True} if secret else {})}
    try:
        _walk_arguments(record, _SIMPLE)
        body = orjson.dumps(record)
    except (_NotJson, orjson.JSONEncodeError):
        body = _encode_unfit(record, config)
    if len(body) > config.max_job_bytes:
        raise _too_large(f"The result of job {quoted(name)}", len(body), config)
    return body


def _too_large(what: str, size: int, config: Config) -> ArgumentError:
    return ArgumentError(
        f"{what} is {size:,} bytes, and max_job_bytes is {config.max_job_bytes:,}. "
        "Store the data elsewhere, and pass its id."
    )


def _encode_unfit(payload: Payload, config: Config) -> bytes:
    unfit = _find_unfit(payload)
    if unfit is not None and (unfit.fatal or config.strict_args is True):
        raise ArgumentError(unfit.describe(payload)) from None
    try:
        body = orjson.dumps(payload, default=_convert, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        where = f" The first argument that is not plain JSON: {unfit.describe(payload)}" if unfit else ""
        raise ArgumentError(f"Job {quoted(payload['class'])} can't be written as JSON: {error}.{where}") from None
    if too_deep := _find_unfit(orjson.loads(body)):
        raise ArgumentError(too_deep.describe(payload)) from None
    if unfit is not None and config.strict_args:
        log(logging.WARNING, unfit.describe(payload))
    return body


def _convert(value: object) -> object:
    if isinstance(value, tuple | set | frozenset | range):
        return list(value)
    if isinstance(value, Decimal | PurePath):
        return str(value)
    if isinstance(value, float):
        return float(value)
    raise TypeError


def _find_unfit(payload: Payload) -> _NotJson | None:
    try:
        _walk_arguments(payload, frozenset())
    except _NotJson as unfit:
        return unfit.with_traceback(None)
    return None


def _walk_arguments(payload: Payload, trusted: frozenset[type]) -> None:
    """Raise `_NotJson` for the first bad value. Values of the `trusted` types are left for orjson to refuse."""
    _walk([("args", list(payload.get("args", ()))), ("kwargs", payload.get("kwargs"))], trusted, -1)
    if "result" in payload:
        _walk([("result", payload["result"])], trusted, 0)


def _walk(items: Iterable[tuple[Any, Any]], trusted: frozenset[type], depth: int) -> None:
    for step, value in items:
        kind = type(value)
        if kind in trusted:
            continue
        try:
            if kind is not list and kind is not dict:
                _check_leaf(value)
            elif depth >= MAX_DEPTH:
                raise _NotJson(f"is nested over {MAX_DEPTH} deep, or contains itself. Flatten it", fatal=True)
            elif kind is list:
                _walk(enumerate(value), trusted, depth + 1)
            else:
                _check_keys(value, trusted)
                _walk(value.items(), trusted, depth + 1)
        except _NotJson as unfit:
            unfit.path.append(step)
            raise


def _check_keys(table: dict[Any, Any], trusted: frozenset[type]) -> None:
    for key in table:
        if type(key) is not str:
            raise _NotJson(f"has a key of type {type(key).__name__}, and JSON's keys are strings. Use str(key)")
        if not trusted:
            _check_leaf(key)


def _check_leaf(value: Any) -> None:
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
    elif kind not in _SIMPLE:
        remedy = next(remedy for kinds, remedy in _REMEDIES if isinstance(value, kinds))
        raise _NotJson(f"is of type {kind.__name__}, which JSON would not bring back unchanged. {remedy}")
