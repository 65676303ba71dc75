"""Converts values to and from Celery's JSON format.

A value that JSON lacks, such as a `datetime`, is written as an envelope: `{"__type__": ..., "__value__": ...}`. "Plain
JSON" means Python data that has only JSON's types, with such values still in their envelopes.
"""

import base64
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from robin.features.encryption import cipher
from robin.integrations.celery import exceptions
from robin.model.text import message_of, shorten

CONTAINERS = frozenset({list, dict})
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "datetime": datetime.fromisoformat,
    "date": lambda text: datetime.fromisoformat(text).date(),
    "time": time.fromisoformat,
    "decimal": Decimal,
    "uuid": lambda fields: UUID(fields["hex"]),
    "bytes": str.encode,
    "base64": base64.b64decode,
    # Celery writes huge integers, NaN and infinity without an envelope. Robin's payloads don't allow that.
    "int": int,
    "float": float,
}


def encode(value: Any) -> Any:
    """Convert a value to plain JSON, or raise `EncodeError`. Tuples become lists, and dict keys become strings."""
    try:
        return loads(json.dumps(value, default=_encode_special_type))
    except (TypeError, ValueError, RecursionError) as error:
        raise exceptions.EncodeError(message_of(error)) from None


def loads(text: str | bytes) -> Any:
    """Parse text that Celery wrote into plain JSON. Envelopes are not decoded."""
    return json.loads(text, parse_int=_parse_integer, parse_constant=lambda name: _envelope("float", name))


def decode(value: Any) -> Any:
    """Convert plain JSON back to Python values, by decoding each envelope."""
    if type(value) is list:
        return [decode(item) if type(item) in CONTAINERS else item for item in value]
    if type(value) is not dict:
        return value
    if len(value) != 2 or "__type__" not in value or "__value__" not in value:
        return {key: decode(item) for key, item in value.items()}
    if (decoder := _DECODERS.get(str(value["__type__"]))) is None:
        raise exceptions.EncodeError(
            f"The type {shorten(repr(value['__type__']), 60)} is not one that Celery's JSON has."
        )
    return decoder(value["__value__"])


def pack(signatures: Sequence[Any], keys: cipher.Keys) -> Any:
    """Encode signatures for storage. If the app has keys, encrypt them, since any may have secret arguments."""
    return cipher.encrypt_calls(keys, encode(signatures)) if keys else encode(signatures)


def unpack(stored: Any, keys: cipher.Keys) -> Any:
    """Reverse `pack`, and return the signatures as dicts."""
    return decode(cipher.decrypt_calls(keys, stored) if isinstance(stored, str) else list(stored))


def encode_error(error: BaseException) -> dict[str, Any]:
    """Describe an exception as plain JSON, with the fields that Celery uses."""

    def encode_argument(argument: object) -> Any:
        try:
            return encode(shorten(argument, 10_000) if isinstance(argument, str) else argument)
        except exceptions.EncodeError:
            return shorten(repr(argument), 10_000)

    error_class = type(error)
    return {
        "exc_type": error_class.__qualname__,
        "exc_module": error_class.__module__,
        "exc_message": list(map(encode_argument, error.args)),
    }


def decode_error(fields: Mapping[str, Any]) -> BaseException:
    """Rebuild an exception from the fields that `encode_error` wrote.

    Its real class is used only if that is already imported, because data from Redis must never cause an import.
    Otherwise a new class with the same name is used.
    """
    name, module, stored_args = (
        str(fields.get("exc_type")),
        str(fields.get("exc_module")),
        decode(fields.get("exc_message", [])),
    )
    error_class: Any = sys.modules.get(module if "exc_module" in fields else "builtins")
    for part in name.split("."):
        error_class = getattr(error_class, "__dict__", {}).get(part)
    arguments = stored_args if isinstance(stored_args, list) else [stored_args]
    if not (isinstance(error_class, type) and issubclass(error_class, Exception)):
        error_class = type(name.rpartition(".")[2], (Exception,), {"__module__": module})
    try:
        error: BaseException = error_class(*arguments)
    except Exception:
        error = Exception(f"{name}({', '.join(map(repr, arguments))})")
    return error


def _envelope(type_name: str, value: object) -> dict[str, object]:
    return {"__type__": type_name, "__value__": value}


def _parse_integer(text: str) -> object:
    """Parse a JSON integer, and put it in an envelope if it does not fit in 64 bits."""
    return number if -(2**63) <= (number := int(text)) < 2**64 else _envelope("int", text)


def _encode_special_type(value: Any) -> object:
    """The `default` function for `json.dumps`: encode a value whose type JSON lacks."""
    if hasattr(value, "__json__"):
        return value.__json__()
    if isinstance(value, date | time):
        return _envelope(
            "datetime" if isinstance(value, datetime) else "date" if isinstance(value, date) else "time",
            value.isoformat(),
        )
    if isinstance(value, Decimal | UUID):
        return _envelope("decimal", str(value)) if isinstance(value, Decimal) else _envelope("uuid", {"hex": value.hex})
    if isinstance(value, bytes):
        return _envelope("base64", base64.b64encode(value).decode())
    if any(base.__module__ == "django.utils.functional" and base.__name__ == "Promise" for base in type(value).__mro__):
        return str(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
