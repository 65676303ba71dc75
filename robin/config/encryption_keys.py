"""Validates the setting `encryption_keys`. Its errors never show a key, or any text that may be one."""

import base64
import re
from collections.abc import Mapping
from types import MappingProxyType

from robin.errors import ConfigError

KEY_BYTES = 32


def check(name: str, value: object) -> Mapping[int, bytes]:
    """Parse `{1: key, 2: key}`, or `"1:key,2:key"` from an environment variable, into keys by number."""
    if isinstance(value, str):
        pairs = [item.partition(":")[::2] for item in re.split(r"[,\n]", value) if item.strip()]
    elif isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        raise ConfigError(f"{name} must map each key's number to the key, as in {{1: key}}.")
    keys: dict[int, bytes] = {}
    for number, key in pairs:
        if not re.fullmatch(r"[0-9]{1,9}", str(number).strip()):
            raise ConfigError(f'Each key in {name} needs a whole number before it, as in {{1: key}} or "1:key,2:key".')
        if int(number) in keys:
            raise ConfigError(f"{name} has two keys with the number {int(number)}; keep one.")
        keys[int(number)] = _decode_key(f"Key {int(number)} of {name}", key)
    return MappingProxyType(keys)


def _decode_key(name: str, key: object) -> bytes:
    """Return a key's 32 bytes. It may be given as those bytes, or in standard or URL-safe base64."""
    if isinstance(key, bytes) and len(key) == KEY_BYTES:
        return key
    text = (key.decode("latin-1") if isinstance(key, bytes) else key if isinstance(key, str) else "").strip()
    if not re.fullmatch(r"[A-Za-z0-9+/_-]{43}=?", text):
        problem = "is empty. It must be" if key in (None, "", b"") else "must be"
        raise ConfigError(f"{name} {problem} {KEY_BYTES} bytes or their base64. Make one with: openssl rand -base64 32")
    return base64.urlsafe_b64decode(text[:43] + "=")
