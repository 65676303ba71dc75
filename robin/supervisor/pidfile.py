"""Reads and writes the file that holds a master's PID."""

import os
from contextlib import suppress
from pathlib import Path

from robin.errors import ConfigError
from robin.model.text import quoted
from robin.supervisor import control


def read(path: str) -> int:
    """The PID in the file. Raises `ConfigError` if the file is unreadable or holds something else."""
    try:
        text = Path(path).read_bytes()[:100].decode("utf-8-sig", "replace").strip()
    except OSError as error:
        raise ConfigError(
            f"Can't read the pidfile {quoted(path)}: {error.strerror}. Is the swarm running? "
            "If deploys swap a symlink, keep the pidfile outside the release."
        ) from None
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 2**31):
        raise ConfigError(f"The pidfile {quoted(path)} does not hold a PID.")
    return int(text)


def write(path: str) -> str:
    """Write this process's PID, and return the file's absolute path.

    A stale file is replaced. Raises `ConfigError` if the file belongs to a swarm that is running.
    """
    if owner := _live_owner(path):
        raise ConfigError(f"The pidfile {quoted(path)} belongs to a swarm that is running, with PID {owner}.")
    absolute = os.path.realpath(path)
    try:
        Path(f"{absolute}.new").write_text(f"{os.getpid()}\n")
        os.replace(f"{absolute}.new", absolute)
    except OSError as error:
        raise ConfigError(f"Can't write the pidfile {quoted(path)}: {error.strerror}.") from None
    return absolute


def remove(path: str | None) -> None:
    """Delete the file, if it still holds this process's PID."""
    with suppress(ConfigError, OSError):
        if path and read(path) == os.getpid():
            os.unlink(path)


def _live_owner(path: str) -> int | None:
    """The PID in the file, if that is another master and it is running."""
    with suppress(ConfigError, OSError):
        if (pid := read(path)) != os.getpid() and control.query(pid, 2):
            return pid
    return None
