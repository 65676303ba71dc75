"""Validators for the Redis connection settings. Their errors never show a value that may be a secret."""

import os
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from robin.errors import ConfigError
from robin.model import validators
from robin.model.text import unknown_name_message

_HOST_AND_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?")
_SSL_PATH_KEYS = ("ca_certs", "ca_path", "certfile", "keyfile")
_check_port = validators.integer(1, 65_535)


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
    checks: dict[str, validators.Check] = {
        **dict.fromkeys(_SSL_PATH_KEYS, _path),
        "ca_data": secret,
        "password": secret,
        "cert_reqs": validators.one_of("required", "none"),
        "check_hostname": validators.flag,
    }
    if not isinstance(value, Mapping):
        raise ConfigError(f'{name} must be a mapping, such as {{"ca_certs": "ca.pem"}}.')
    options = {str(key).removeprefix("ssl_"): item for key, item in value.items()}
    for key in options.keys() - checks.keys():
        raise ConfigError(unknown_name_message(f"key of {name}", key, checks))
    return MappingProxyType({key: checks[key](f"{key} in {name}", item) for key, item in options.items()})


def client_name(name: str, value: object) -> str:
    """Validate a name for Redis's `CLIENT SETNAME`."""
    if not (isinstance(value, str) and re.fullmatch(r"[!-~]{1,100}", value)):
        validators.refuse(name, "up to 100 ASCII characters, with no space", value)
    return value


def _path(name: str, value: object) -> str:
    """Validate a path and make it absolute, so that it still works if the working directory changes."""
    return os.path.abspath(validators.label(name, os.fspath(value) if isinstance(value, os.PathLike) else value))
