"""`encrypt=True`: AES-256-GCM for a job's arguments, cursor and result.

The field `encrypted` holds `<key's number>:<base64 of nonce, ciphertext and tag>`. What it is for, the jid and, for
arguments, the job's name are authenticated with it, so it can't be moved to another job.
"""

import base64
import hmac
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import orjson

from robin.errors import ConfigError, DecryptionError, MissingKey
from robin.model.payload import Payload
from robin.model.text import quoted

Keys: TypeAlias = Mapping[int, bytes]

_NONCE_BYTES = 12


def require_keys(keys: Keys, job: str) -> None:
    if not keys:
        raise ConfigError(
            f"Job {quoted(job)} has encrypt=True, which needs the setting encryption_keys={{1: key}}. "
            "Make a key with: openssl rand -base64 32"
        )


def encrypt_arguments(keys: Keys, job: Payload) -> Payload:
    """The job as Redis may see it. Its arguments must be plain JSON."""
    require_keys(keys, job["class"])
    secret = orjson.dumps({name: job[name] for name in ("args", "kwargs") if name in job})
    rest = {name: value for name, value in job.items() if name != "kwargs"}
    return {**rest, "args": [], "encrypted": _encrypt(keys, secret, "arguments", job["jid"], job["class"])}


def decrypt_arguments(keys: Keys, job: Payload) -> Payload:
    """`args`, and `kwargs` if there are any."""
    opened: Payload = orjson.loads(_decrypt(keys, job["encrypted"], "arguments", job.get("jid"), job["class"]))
    return opened


def encrypt_result(keys: Keys, name: str, jid: str, record: bytes) -> bytes:
    require_keys(keys, name)
    return orjson.dumps({"status": "done", "encrypted": _encrypt(keys, record, "result", jid)})


def decrypt_result(keys: Keys, jid: str, record: bytes) -> bytes:
    """The record of a job's ending, whether or not it was encrypted."""
    sealed = record.startswith(b'{"status":"done","encrypted":')
    return _decrypt(keys, orjson.loads(record)["encrypted"], "result", jid) if sealed else record


def encrypt_cursor(keys: Keys, jid: str, cursor: object) -> str:
    return _encrypt(keys, orjson.dumps(cursor), "cursor", jid)


def decrypt_cursor(keys: Keys, jid: str, field: object) -> Any:
    return orjson.loads(_decrypt(keys, field, "cursor", jid))


def encrypt_calls(keys: Keys, calls: object) -> str:
    """For jobs that wait inside another, to be pushed when it ends."""
    return _encrypt(keys, orjson.dumps(calls), "later calls", "")


def decrypt_calls(keys: Keys, field: str) -> Any:
    return orjson.loads(_decrypt(keys, field, "later calls", ""))


def keys_for(keys: Keys, job: Payload) -> Keys:
    """The key of the job's arguments, if they are encrypted. Its producer has that one, and may lack a newer."""
    return {number: keys[number] for number in keys if str(job.get("encrypted")).startswith(f"{number}:")} or keys


def digests(keys: Keys, text: bytes) -> list[bytes]:
    """One for each key. Without that key, nobody can test a guess at `text` against it."""
    return [hmac.digest(hmac.digest(key, b"robin unique_key", "sha256"), text, "sha256") for key in keys.values()]


def _cipher(key: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # an app that encrypts nothing need not load it

    return AESGCM(key)


def _encrypt(keys: Keys, secret: bytes, *bound_to: object) -> str:
    number, nonce = max(keys), os.urandom(_NONCE_BYTES)
    sealed = nonce + _cipher(keys[number]).encrypt(nonce, secret, orjson.dumps(bound_to))
    return f"{number}:{base64.b64encode(sealed).decode()}"


def _decrypt(keys: Keys, field: object, what: str, jid: object, *more: object) -> bytes:
    from cryptography.exceptions import InvalidTag

    subject = f"Can't decrypt the {what} of job {quoted(jid)}"
    try:
        prefix, _, text = str(field).partition(":")
        number, sealed = int(prefix), base64.b64decode(text, validate=True)
        if number not in keys:
            raise MissingKey(f"{subject}: encryption_keys has no key {number} in this process. Add it.")
        bound_to = orjson.dumps([what, jid, *more])
        return bytes(_cipher(keys[number]).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], bound_to))
    except (InvalidTag, ValueError):
        raise DecryptionError(
            f"{subject}: it was changed in Redis, or its key's number stands for another key in this process."
        ) from None
