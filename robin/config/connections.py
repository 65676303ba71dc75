"""Validators for the Redis connection settings. Their errors never show a value that may be a secret.

`ssl` is slow to import, so only the validators that need it do that.
"""

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Protocol, TypeAlias

from robin.errors import ConfigError
from robin.model import validators
from robin.model.text import unknown_name_message

_HOST_AND_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?")
SSL_PATH_KEYS = ("ca_certs", "ca_path", "certfile", "keyfile")
_check_port = validators.integer(1, 65_535)


class HasCredentials(Protocol):
    """What redis-py's `CredentialProvider` has."""

    def get_credentials(self) -> Sequence[str]: ...


CredentialProvider: TypeAlias = HasCredentials | Callable[[], Sequence[str | None]]
"""Gives a user name and a password, or only a password."""


def secret(name: str, value: object) -> str:
    """Validate a string without showing it in the error."""
    if not isinstance(value, str):
        raise ConfigError(f"{name} must be text, not a {type(value).__name__}. In YAML, put it in quotes.")
    return value


def nodes(default_port: int) -> validators.Check:
    """Return a validator for `"a:1,b:2"`, or a list of `"host:port"`, `(host, port)` or `{"host": h, "port": p}`."""

    def node(name: str, address: object) -> tuple[str, int]:
        if isinstance(address, Mapping) and address.keys() <= {"host", "port"}:
            address = address.get("host"), address.get("port", default_port)
        if isinstance(address, str) and (found := _HOST_AND_PORT.fullmatch(address.strip())):
            address = found[1] or found[2], found[3] or default_port
        if not (isinstance(address, list | tuple) and len(address) == 2):
            raise ConfigError(f'Each of {name} must be a host and a port, such as "10.0.0.1:{default_port}".')
        return validators.label(f"A host in {name}", address[0]), _check_port(f"A port in {name}", address[1])

    def check(name: str, value: object) -> tuple[tuple[str, int], ...]:
        addresses = [address for address in value.split(",") if address.strip()] if isinstance(value, str) else value
        if not isinstance(addresses, list | tuple):
            raise ConfigError(f'{name} must be a list, such as ["10.0.0.1:{default_port}"].')
        return tuple(node(name, address) for address in addresses)

    return check


def ssl_params(name: str, value: object) -> Mapping[str, Any]:
    """Validate the TLS options. A key may start with `ssl_`, as it does in redis-py."""
    if not isinstance(value, Mapping):
        raise ConfigError(f'{name} must be a mapping, such as {{"ca_certs": "ca.pem"}}.')
    options = {str(key).removeprefix("ssl_"): item for key, item in value.items()}
    for key in options.keys() - SSL_CHECKS.keys():
        raise ConfigError(unknown_name_message(f"key of {name}", key, SSL_CHECKS))
    given = {key: item for key, item in options.items() if item is not None or key == "cert_reqs"}
    return MappingProxyType({key: SSL_CHECKS[key](f"{key} in {name}", item) for key, item in given.items()})


def credential_provider(name: str, value: object) -> object:
    """Validate a function, one of redis-py's providers, or the import path of either."""
    if isinstance(value, str) and re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*", value):
        return value
    function = getattr(value, "get_credentials", value)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ConfigError(
            f"{name} must be a plain function that returns a user name and a password, one of redis-py's credential "
            'providers, or the import path of either, such as "shop.auth:redis_login".'
        )
    return value


def client_name(name: str, value: object) -> str:
    """Validate a name for Redis's `CLIENT SETNAME`."""
    if not (isinstance(value, str) and re.fullmatch(r"[!-~]{1,100}", value)):
        validators.refuse(name, "up to 100 ASCII characters, with no space", value)
    return value


def _path(name: str, value: object) -> str:
    """Validate a path and make it absolute, so that it still works if the working directory changes."""
    if isinstance(value, str | bytes) and "-----BEGIN" in str(value):  # it may be a private key, so it is not shown
        raise ConfigError(f"{name} must be a file's path, not the text of a key or a certificate.")
    return os.path.abspath(validators.label(name, os.fspath(value) if isinstance(value, os.PathLike) else value))


def _cert_reqs(name: str, value: object) -> str:
    """Accept redis-py's spellings, Celery's and the `ssl` module's. To a client, "optional" means "required"."""
    import ssl

    if isinstance(value, int) and value in list(ssl.VerifyMode):
        value = ssl.VerifyMode(value).name
    word = str(value).strip().lower().removeprefix("ssl.").removeprefix("cert_")
    if word not in ("none", "optional", "required"):
        validators.refuse(name, '"required" or "none"', value)
    return "none" if word == "none" else "required"


def _verify_flags(name: str, value: object) -> tuple[str, ...]:
    """Convert `ssl.VerifyFlags`, their names, or a list of either, to names."""
    import ssl

    if isinstance(value, str):
        value = re.findall(r"[^\s,\[\]]+", value)
    flags = value if isinstance(value, list | tuple | ssl.VerifyFlags) else [value]
    names = tuple(str(flag.name if isinstance(flag, ssl.VerifyFlags) else flag).upper() for flag in flags)
    if not ssl.VerifyFlags.__members__.keys() >= set(names):
        raise ConfigError(f'{name} must be a list of ssl.VerifyFlags or their names, such as ["VERIFY_X509_STRICT"].')
    return names


def _tls_version(name: str, value: object) -> str:
    """Convert an `ssl.TLSVersion`, its number or its name, or "1.2" or "1.3", to its name."""
    import ssl

    text = str(value).strip().lower().replace(".", "_")
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        if text in (str(version.value), version.name.lower(), version.name.removeprefix("TLSv")):
            return version.name
    raise ConfigError(f'{name} must be "1.2" or "1.3".')


SSL_CHECKS: Mapping[str, validators.Check] = {
    **dict.fromkeys(SSL_PATH_KEYS, _path),
    "ca_data": secret,
    "password": secret,
    "cert_reqs": _cert_reqs,
    "check_hostname": validators.flag,
    "include_verify_flags": _verify_flags,
    "exclude_verify_flags": _verify_flags,
    "min_version": _tls_version,
    "ciphers": validators.label,
}
