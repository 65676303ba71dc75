"""A job as Redis stores it: one JSON object."""

import base64
import json
import zlib
from contextlib import suppress
from typing import Any, TypeAlias

import orjson

from robin.errors import CorruptJob

Payload: TypeAlias = dict[str, Any]

# orjson reads an integer beyond 64 bits as a float. Robin never writes one, but other producers may. Mapping digits
# to "0" and whatever can precede a number to "," finds them at a fifth of a regular expression's cost.
_SHAPES = bytes.maketrans(b"-123456789[: \t\r\n", b"0000000000,,,,,,")
_LONG_NUMBER = b"," + b"0" * 20
_MAY_BE_ROUNDED = frozenset({float, list, dict})


def decode(raw: bytes) -> Payload:
    """Read a stored job, every value exactly, or raise `CorruptJob`."""
    return _exact(_read(raw), raw)


def decode_to_run(raw: bytes) -> Payload:
    """As `decode`, but only the arguments are sure to be exact, which takes a third of the time if they are simple."""
    payload = _read(raw)
    for value in payload["args"]:
        if type(value) in _MAY_BE_ROUNDED:
            return _exact(payload, raw)
    if "kwargs" in payload and not _MAY_BE_ROUNDED.isdisjoint(map(type, payload["kwargs"].values())):
        return _exact(payload, raw)
    return payload


def _exact(payload: Payload, raw: bytes) -> Payload:
    if _LONG_NUMBER not in raw.translate(_SHAPES):
        return payload
    try:
        return {**payload, **json.loads(raw)}
    except RecursionError:
        raise CorruptJob("The entry is nested too deeply to read.") from None


def _read(raw: bytes) -> Payload:
    try:
        payload = orjson.loads(raw)
    except ValueError as error:
        raise CorruptJob(f"The entry is not JSON: {error}") from None
    if type(payload) is not dict or type(payload.get("class")) is not str:
        raise CorruptJob('The entry is not a JSON object with a job\'s name under "class".')
    if type(payload.setdefault("args", [])) is not list:
        raise CorruptJob('The entry\'s "args" is not a list.')
    if "kwargs" in payload and type(payload["kwargs"]) is not dict:
        raise CorruptJob('The entry\'s "kwargs" is not an object.')
    return payload


def encode(payload: Payload) -> bytes:
    """Write a job that `decode` read, with every value as it was."""
    try:
        return bytes(memoryview(orjson.dumps(payload)))  # the copy lets go of orjson's 4 KB buffer
    except orjson.JSONEncodeError:
        return json.dumps(payload, separators=(",", ":"), ensure_ascii=False).encode()


def seconds_of(stamp: object) -> float | None:
    """A stored timestamp in epoch seconds. An integer is milliseconds, and a float is seconds."""
    if type(stamp) is int and abs(stamp) < 2**63:
        return stamp / 1000
    return stamp if type(stamp) is float else None


def failures_of(payload: Payload) -> int:
    """How many times the job has failed. The stored `retry_count` is 0 after the first failure."""
    count = payload.get("retry_count")
    return count + 1 if type(count) is int and 0 <= count < 2**62 else 0


def pack_backtrace(lines: list[str]) -> str:
    return base64.b64encode(zlib.compress(orjson.dumps(lines))).decode()


def unpack_backtrace(packed: object) -> list[str] | None:
    """None if it is missing, damaged, or over 4 MiB."""
    with suppress(TypeError, ValueError, zlib.error):
        return [str(line) for line in orjson.loads(zlib.decompressobj().decompress(base64.b64decode(packed), 2**22))]  # type: ignore[arg-type]
    return None
