"""The setting `encryption_keys`. No message here shows a key, or anything that may be one."""

import base64
import re
from collections.abc import Mapping
from types import MappingProxyType

from robin.errors import ConfigError

KEY_BYTES = 32


def check(name: str, value: object) -> Mapping[int, bytes]:
    """Read `{1: key, 2: key}`, or `"1:key,2:key"` as the environment gives it."""
    if isinstance(value, str):
        pairs = [each.partition(":")[::2] for each in re.split(r"[,\n]", value) if each.strip()]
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
        keys[int(number)] = _key(f"Key {int(number)} of {name}", key)
    return MappingProxyType(keys)


def _key(name: str, key: object) -> bytes:
    if isinstance(key, bytes) and len(key) == KEY_BYTES:
        return key
    text = (key.decode("latin-1") if isinstance(key, bytes) else key if isinstance(key, str) else "").strip()
    if not re.fullmatch(r"[A-Za-z0-9+/_-]{43}=?", text):
        problem = "is empty. It must be" if key in (None, "", b"") else "must be"
        raise ConfigError(f"{name} {problem} {KEY_BYTES} bytes or their base64. Make one with: openssl rand -base64 32")
    return base64.urlsafe_b64decode(text[:43] + "=")
