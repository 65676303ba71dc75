"""Parsing a Redis URL. A mistyped URL may have its password anywhere, so no error message quotes one."""

import importlib
import re
from dataclasses import dataclass, field
from typing import Any, NoReturn
from urllib.parse import parse_qsl, urlsplit

from robin.errors import ConfigError
from robin.model.text import nearest, printable

_COMMON_OPTIONS = {"db", "username", "password"}
_TLS_OPTIONS = {"ssl_ca_certs", "ssl_cert_reqs", "ssl_certfile", "ssl_check_hostname", "ssl_keyfile"}
_OPTIONS = {"redis": _COMMON_OPTIONS, "rediss": _COMMON_OPTIONS | _TLS_OPTIONS, "unix": _COMMON_OPTIONS}
_ESCAPING_ADVICE = "If its password has any of / ? # @ [ ] %, percent-encode them."


@dataclass(frozen=True, slots=True)
class Address:
    display: str  # without the user name and password
    options: dict[str, Any] = field(repr=False)  # for redis-py's connection classes
    tls: bool
    node: tuple[str, int] | None  # None for a Unix socket
    name: str  # the host as it was written, which for Sentinel is the master's name

    def __str__(self) -> str:
        return self.display


def import_client() -> None:
    """Importing redis-py takes 240 ms. An app does it when it is created, so that its first push is not slow.

    `import robin` does not import it, so that a master restarts quickly, and `robin health` starts quickly.
    """
    importlib.import_module("redis")


def parse(url: str) -> Address:
    from redis import connection

    try:
        parts = urlsplit(url)
        port = 6379 if parts.port is None else parts.port
    except ValueError:
        _refuse(f"has a host or port that can't be read. {_ESCAPING_ADVICE}")
    if parts.scheme not in _OPTIONS or "://" not in url:
        _refuse("must start with redis://, rediss:// or unix://, as in redis://localhost:6379/0.")
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    if parts.fragment or any("@" in name for name in query) or (parts.scheme != "unix" and "@" in parts.path):
        _refuse(f"has parts out of place. {_ESCAPING_ADVICE}")
    known = _OPTIONS[parts.scheme]
    for name in query.keys() - known:
        match = nearest(name, known, 0.7)
        advice = f'Did you mean "{match}"?' if match else f"It takes {', '.join(sorted(known))}."
        _refuse(f"has an unknown option after its ?. {advice}")
    database = query.get("db", "" if parts.scheme == "unix" else parts.path.strip("/")) or "0"
    if not re.fullmatch("[0-9]{1,9}", database):
        _refuse("must give the database as a number, as in redis://localhost:6379/0.")
    if parts.scheme == "unix" and (parts.hostname or not parts.path):
        _refuse("must give a socket's absolute path, as in unix:///run/redis.sock.")
    place = parts.path if parts.scheme == "unix" else f"{parts.hostname or 'localhost'}:{port}/{database}"
    try:
        options: dict[str, Any] = connection.parse_url(f"{parts.scheme}://{url.partition('://')[2]}")  # type: ignore[no-untyped-call]
    except ValueError:
        _refuse("has an option with a value that can't be read.")
    options.setdefault("connection_class", connection.Connection)
    node = None if parts.scheme == "unix" else (parts.hostname or "localhost", port)
    name = parts.netloc.rpartition("@")[2].partition(":")[0]
    return Address(printable(f"{parts.scheme}://{place}"), options, parts.scheme == "rediss", node, name)


def _refuse(problem: str) -> NoReturn:
    raise ConfigError(f"The Redis URL {problem}") from None
