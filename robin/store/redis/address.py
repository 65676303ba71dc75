"""Parsing a Redis URL. A mistyped URL may have its password anywhere, so no error message quotes one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from robin.config import connections
from robin.config.settings import check_setting
from robin.errors import ConfigError
from robin.model.text import nearest, printable
from robin.model.validators import Check

_SCHEMES = {"redis": "redis", "rediss": "rediss", "unix": "unix", "valkey": "redis", "valkeys": "rediss"}
# redis-py's names for Robin's settings.
_SETTING_OPTIONS = {
    "client_name": ("client_name",),
    "max_connections": ("pool_size",),
    "socket_connect_timeout": ("connect_timeout",),
    "socket_timeout": ("read_timeout", "write_timeout"),
    "timeout": ("pool_timeout",),
}
# An app's other clients may share its URL. These options configure them, and Robin decides such things itself.
_IGNORED_OPTIONS = {
    *("decode_responses", "encoding", "encoding_errors", "health_check_interval", "legacy_responses", "lib_name"),
    *("lib_version", "protocol", "retry_on_error", "retry_on_timeout", "socket_keepalive", "socket_read_size"),
}
_TLS_OPTIONS = {f"ssl_{name}" for name in connections.SSL_CHECKS}
_OPTIONS = {"db", "username", "password", *_SETTING_OPTIONS, *_IGNORED_OPTIONS, *_TLS_OPTIONS}
_ESCAPING_ADVICE = "If its password has any of / ? # @ [ ] %, percent-encode them."


@dataclass(frozen=True, slots=True)
class Address:
    display: str  # without the user name and password
    tls: bool
    node: tuple[str, int] | None  # None for a Unix socket
    path: str  # of the Unix socket
    name: str  # the host as it was written, which for Sentinel is the master's name
    database: int
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)
    ssl_params: Mapping[str, Any] = field(repr=False)
    settings: Mapping[str, Any]  # those that the URL's options override

    def __str__(self) -> str:
        return self.display


def parse(url: str) -> Address:
    try:
        parts = urlsplit(url)
        port = 6379 if parts.port is None else parts.port
    except ValueError:
        _refuse(f"has a host or port that can't be read. {_ESCAPING_ADVICE}")
    if (scheme := _SCHEMES.get(parts.scheme)) is None or "://" not in url:
        _refuse("must start with redis://, rediss:// or unix://, as in redis://localhost:6379/0.")
    options, is_unix = _options_of(parts, scheme), scheme == "unix"
    database = options.get("db", "" if is_unix else parts.path.strip("/")) or "0"
    if not re.fullmatch("[0-9]{1,9}", database):
        _refuse("must give the database as a number, as in redis://localhost:6379/0.")
    if is_unix and (parts.hostname or not parts.path):
        _refuse("must give a socket's absolute path, as in unix:///run/redis.sock.")
    host = unquote(parts.hostname or "localhost")
    shown_host = f"[{host}]" if ":" in host else host
    return Address(
        display=printable(f"{scheme}://{parts.path if is_unix else f'{shown_host}:{port}/{database}'}"),
        tls=scheme == "rediss",
        node=None if is_unix else (host, port),
        path=unquote(parts.path) if is_unix else "",
        name=parts.netloc.rpartition("@")[2].partition(":")[0],
        database=int(database),
        username=unquote(parts.username or "") or options.get("username"),
        password=unquote(parts.password or "") or options.get("password"),
        ssl_params={
            name.removeprefix("ssl_"): _checked(name, connections.SSL_CHECKS[name.removeprefix("ssl_")], value)
            for name, value in options.items()
            if name in _TLS_OPTIONS
        },
        settings={
            setting: _checked(name, partial(_check_setting, setting), value)
            for name, value in options.items()
            for setting in _SETTING_OPTIONS.get(name, ())
        },
    )


def _options_of(parts: SplitResult, scheme: str) -> dict[str, str]:
    """The options after the `?` that have a value."""
    options = dict(reversed(parse_qsl(parts.query, keep_blank_values=True)))  # of a repeated one, the first counts
    if parts.fragment or any("@" in name for name in options) or (scheme != "unix" and "@" in parts.path):
        _refuse(f"has parts out of place. {_ESCAPING_ADVICE}")
    for name in options.keys() - _OPTIONS:
        match = nearest(name, _OPTIONS, 0.7)
        advice = f'Did you mean "{match}"?' if match else f"It takes {', '.join(sorted(_OPTIONS - _IGNORED_OPTIONS))}."
        _refuse(f"has an unknown option after its ?. {advice}")
    if scheme != "rediss" and (tls_options := options.keys() & _TLS_OPTIONS):
        _refuse(f"has the option {min(tls_options)}, but does not start with rediss://, so it has no TLS.")
    return {name: value for name, value in options.items() if value}


def _check_setting(setting: str, shown_as: str, value: str) -> Any:
    return check_setting(setting, value, shown_as)


def _checked(option: str, check: Check, value: str) -> Any:
    try:
        return check(option, value)
    except ConfigError as error:
        wanted = re.split(", not ['\"]", str(error), maxsplit=1)[0]  # the rest quotes the value
    raise ConfigError(f"The Redis URL has an option with a value that can't be read: {wanted.rstrip('.')}.")


def _refuse(problem: str) -> NoReturn:
    raise ConfigError(f"The Redis URL {problem}") from None
