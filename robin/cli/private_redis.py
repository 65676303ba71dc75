"""The Redis that `robin dev` starts, at the app's own address, so that other processes find it there too."""

import logging
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from robin.errors import ConfigError, RedisUnavailable, ReplyLost
from robin.logs import log
from robin.store.store import Store

_LOOPBACK = {"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::1": "::1"}
_START_WITHIN = 30.0


@contextmanager
def redis_for(store: Store, folder: Path) -> Iterator[None]:
    if _answers(store):
        yield
        return
    config = _config(store, folder.absolute())
    if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
        raise ConfigError(f"No Redis answers at {store.topology.address}, and redis-server is not installed.")
    folder.mkdir(exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    # In a session of its own, so that Ctrl-C does not take it from the swarm that is still stopping.
    with (
        (folder / "redis.log").open("wb") as output,
        subprocess.Popen(
            [program, "-"], stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        ) as server,
    ):
        try:
            assert server.stdin
            server.stdin.write(config.encode())  # not in its arguments, where others could read the password
            server.stdin.close()
            give_up = time.monotonic() + _START_WITHIN
            while not _answers(store):
                if server.poll() is not None or time.monotonic() > give_up:
                    raise ConfigError(f"The private Redis did not start. See {folder}/redis.log.")
                time.sleep(0.05)
            log(logging.INFO, f"Started a private Redis at {store.topology.address}, with its data in {folder}/.")
            yield
        finally:
            server.terminate()


def _answers(store: Store) -> bool:
    with closing(store.connect()) as link:
        try:
            return bool(link.call("PING"))
        except (RedisUnavailable, ReplyLost):
            return False


def _config(store: Store, folder: Path) -> str:
    address = store.topology.address
    local = address.node is None or address.node[0] in _LOOPBACK
    if not local or address.tls or store.topology.moves or address.options.get("username", "default") != "default":
        raise ConfigError(f"No Redis answers at {address}. `robin dev` starts only a plain one, on this machine.")
    place = {"bind": _LOOPBACK[address.node[0]], "port": address.node[1]} if address.node else {}
    place = place or {"port": 0, "unixsocket": address.options["path"], "unixsocketperm": 700}
    login = {"requirepass": address.options["password"]} if address.options.get("password") else {}
    settings = {
        **place,
        **login,
        "dir": folder,
        "appendonly": "yes",
        "databases": max(16, address.options.get("db", 0) + 1),
    }
    return "".join(f'{name} "{_escaped(value)}"\n' for name, value in settings.items())


def _escaped(value: object) -> str:
    return "".join(f"\\x{byte:02x}" for byte in str(value).encode())
