"""The types that Celery's JSON carries, in the same envelopes: `{"__type__": ..., "__value__": ...}`."""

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
_READERS: dict[str, Callable[[Any], Any]] = {
    "datetime": datetime.fromisoformat,
    "date": lambda text: datetime.fromisoformat(text).date(),
    "time": time.fromisoformat,
    "decimal": Decimal,
    "uuid": lambda fields: UUID(fields["hex"]),
    "bytes": str.encode,
    "base64": base64.b64decode,
    # Celery writes these two bare, as plain JSON can't.
    "int": int,
    "float": float,
}


def encode(value: Any) -> Any:
    """As plain JSON. A tuple becomes a list, and a key a string."""
    try:
        return loads(json.dumps(value, default=_wrapped))
    except (TypeError, ValueError, RecursionError) as error:
        raise exceptions.EncodeError(message_of(error)) from None


def loads(text: str | bytes) -> Any:
    """Celery's JSON as plain JSON, with its envelopes left shut."""
    return json.loads(text, parse_int=_integer, parse_constant=lambda name: _envelope("float", name))


def decode(value: Any) -> Any:
    if type(value) is list:
        return [decode(each) if type(each) in CONTAINERS else each for each in value]
    if type(value) is not dict:
        return value
    if len(value) != 2 or "__type__" not in value or "__value__" not in value:
        return {key: decode(each) for key, each in value.items()}
    if (read := _READERS.get(str(value["__type__"]))) is None:
        raise exceptions.EncodeError(
            f"The type {shorten(repr(value['__type__']), 60)} is not one that Celery's JSON has."
        )
    return read(value["__value__"])


def pack(signatures: Sequence[Any], keys: cipher.Keys) -> Any:
    """Any of them may be a task whose arguments are secret."""
    return cipher.seal_calls(keys, encode(signatures)) if keys else encode(signatures)


def unpack(stored: Any, keys: cipher.Keys) -> Any:
    return decode(cipher.open_calls(keys, stored) if isinstance(stored, str) else list(stored))


def encode_error(error: BaseException) -> dict[str, Any]:
    def plain(each: object) -> Any:
        try:
            return encode(shorten(each, 10_000) if isinstance(each, str) else each)
        except exceptions.EncodeError:
            return shorten(repr(each), 10_000)

    kind = type(error)
    return {"exc_type": kind.__qualname__, "exc_module": kind.__module__, "exc_message": list(map(plain, error.args))}


def decode_error(fields: Mapping[str, Any]) -> BaseException:
    """Its own class, if this process has that loaded: nothing that Redis names is imported."""
    name, module, given = (
        str(fields.get("exc_type")),
        str(fields.get("exc_module")),
        decode(fields.get("exc_message", [])),
    )
    kind: Any = sys.modules.get(module if "exc_module" in fields else "builtins")
    for part in name.split("."):
        kind = getattr(kind, "__dict__", {}).get(part)
    arguments = given if isinstance(given, list) else [given]
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        kind = type(name.rpartition(".")[2], (Exception,), {"__module__": module})
    try:
        error: BaseException = kind(*arguments)
    except Exception:
        error = Exception(f"{name}({', '.join(map(repr, arguments))})")
    return error


def _envelope(kind: str, value: object) -> dict[str, object]:
    return {"__type__": kind, "__value__": value}


def _integer(text: str) -> object:
    return number if -(2**63) <= (number := int(text)) < 2**64 else _envelope("int", text)


def _wrapped(value: Any) -> object:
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
    if any(kind.__module__ == "django.utils.functional" and kind.__name__ == "Promise" for kind in type(value).__mro__):
        return str(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
