"""Checks for the settings that say how to reach Redis. Some hold secrets, so their values are never shown."""

import os
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from robin.errors import ConfigError
from robin.model import validators
from robin.model.text import unknown

_NODE = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?")
_FILES = ("ca_certs", "ca_path", "certfile", "keyfile")
_port = validators.whole(1, 65_535)


def secret(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise ConfigError(f"{name} must be text, not a {type(value).__name__}. In YAML, put it in quotes.")
    return value


def nodes(usual_port: int) -> validators.Check:
    """Read `"a:1,b:2"`, or a list of `"host:port"`, `(host, port)` or `{"host": ..., "port": ...}`."""

    def node(name: str, given: object) -> tuple[str, int]:
        if isinstance(given, Mapping) and given.keys() <= {"host", "port"}:
            given = given.get("host"), given.get("port", usual_port)
        if isinstance(given, str) and (found := _NODE.fullmatch(given.strip())):
            given = found[1] or found[2], found[3] or usual_port
        if not (isinstance(given, list | tuple) and len(given) == 2):
            raise ConfigError(f'Each of {name} must be a host and a port, such as "10.0.0.1:{usual_port}".')
        return validators.label(f"A host in {name}", given[0]), _port(f"A port in {name}", given[1])

    def check(name: str, value: object) -> tuple[tuple[str, int], ...]:
        given = [each for each in value.split(",") if each.strip()] if isinstance(value, str) else value
        if not isinstance(given, list | tuple):
            raise ConfigError(f'{name} must be a list, such as ["10.0.0.1:{usual_port}"].')
        return tuple(node(name, each) for each in given)

    return check


def ssl_params(name: str, value: object) -> Mapping[str, Any]:
    checks: dict[str, validators.Check] = {
        **dict.fromkeys(_FILES, _path),
        "ca_data": secret,
        "password": secret,
        "cert_reqs": validators.one_of("required", "none"),
        "check_hostname": validators.flag,
    }
    if not isinstance(value, Mapping):
        raise ConfigError(f'{name} must be a mapping, such as {{"ca_certs": "ca.pem"}}.')
    given = {str(key).removeprefix("ssl_"): item for key, item in value.items()}
    for key in given.keys() - checks.keys():
        raise ConfigError(unknown(f"key of {name}", key, checks))
    return MappingProxyType({key: checks[key](f"{key} in {name}", item) for key, item in given.items()})


def client_name(name: str, value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"[!-~]{1,100}", value)):
        validators.refuse(name, "up to 100 ASCII characters, with no space", value)
    return value


def _path(name: str, value: object) -> str:
    return os.path.abspath(validators.label(name, os.fspath(value) if isinstance(value, os.PathLike) else value))
