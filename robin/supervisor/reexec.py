"""Running the master's original command again: as a trial of new code, or in the master's own place."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from robin.errors import ConfigError
from robin.model.text import shorten
from robin.supervisor.child import describe_exit
from robin.supervisor.deadlines import anonymous_file
from robin.supervisor.handover import HANDOVER_VERSION, Handover, inherited_descriptors
from robin.supervisor.systemd import is_for_systemd
from robin.system.fork_safety import private
from robin.system.signals import SERVER_SIGNALS

_HANDOVER_VARIABLE = "_ROBIN_HANDOVER"
_PREFLIGHT_VARIABLE = "_ROBIN_TRIAL"


@dataclass(frozen=True, slots=True)
class Command:
    arguments: list[str]
    folder: str
    environment: dict[str, str]

    @classmethod
    def of_this_process(cls, *, resumed: bool) -> "Command":
        """Call it before the app is imported, which may change the folder and the environment."""
        arguments = list(sys.orig_argv)
        # Through its own #! line, a script under `current` finds the new release's interpreter.
        if arguments[1:] == sys.argv and os.access(sys.argv[0], os.X_OK) and _has_shebang(sys.argv[0]):
            arguments = [sys.argv[0] if "/" in sys.argv[0] else f"./{sys.argv[0]}", *sys.argv[1:]]
        folder = os.environ["PWD"] if resumed else unresolved_folder(Path.cwd(), os.environ.get("PWD"))
        return cls(arguments, folder, {**os.environ, "PWD": folder})


def unresolved_folder(real: Path, logical: str | None) -> str:
    """The path by which the working folder was entered, so that a symlink in it can be followed anew.

    A shell leaves that in PWD. systemd and other launchers don't, and then a link named `current` is looked for.
    """
    if logical and os.path.isabs(logical) and Path(logical) != real and Path(logical).resolve() == real:
        return logical
    for parent in real.parents:
        link = parent / "current"
        if os.path.islink(link) and real.is_relative_to(release := link.resolve()):
            return str(link / real.relative_to(release))
    return str(real)


def _has_shebang(path: str) -> bool:
    with open(path, "rb") as script:
        return script.read(2) == b"#!"


def replace_process(command: Command, make_handover: Callable[[], Handover]) -> None:
    """Replace this process with `command`, which calls `take_handover`. Raises `OSError` if the exec fails.

    `make_handover` runs with signals blocked. They stay blocked until the new master is ready for them.
    """
    kept: list[int] = []
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, SERVER_SIGNALS)
    with anonymous_file() as file:
        try:
            handover = make_handover()
            kept = handover.descriptors
            file.write(orjson.dumps(handover.to_json()))
            file.seek(0)
            for descriptor in (*kept, file.fileno()):
                os.set_inheritable(descriptor, True)
            os.chdir(command.folder)
            os.execvpe(
                command.arguments[0], command.arguments, {**command.environment, _HANDOVER_VARIABLE: str(file.fileno())}
            )
        finally:
            for descriptor in kept:
                os.set_inheritable(descriptor, False)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def take_handover() -> Handover | None:
    """What the previous master left, if this process was one."""
    if (descriptor := os.environ.pop(_HANDOVER_VARIABLE, None)) is None:
        return None
    with open(int(descriptor), "rb") as file:
        stored = orjson.loads(file.read())
    for kept in inherited_descriptors(stored):
        os.set_inheritable(kept, False)
    return Handover.from_json(stored)


class PreflightProcess:
    """The master's side of a trial."""

    def __init__(self, command: Command, timeout: float) -> None:
        self._deadline = time.monotonic() + timeout
        self._timeout_message = f"It took over boot_timeout ({timeout:g} s)."
        self._result_file = private(anonymous_file())
        environment = {name: value for name, value in command.environment.items() if not is_for_systemd(name)}
        environment[_PREFLIGHT_VARIABLE] = f"{self._result_file.fileno()} {HANDOVER_VERSION}"
        self._process = subprocess.Popen(
            command.arguments,
            cwd=command.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            pass_fds=[self._result_file.fileno()],
            start_new_session=True,
        )
        self.pid = self._process.pid

    def kill_if_late(self) -> None:
        if time.monotonic() >= self._deadline:
            self.kill()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def failure(self, wait_status: int) -> str | None:
        """Why the trial failed, or None. Call it once the master has reaped it."""
        self._process.returncode = os.waitstatus_to_exitcode(wait_status)
        self.kill()  # whatever the import or the hooks left running
        with self._result_file as file:
            result = os.pread(file.fileno(), 2**20, 0).decode(errors="replace")
        if result:
            return None if result == "ok" else result
        return (
            self._timeout_message if time.monotonic() >= self._deadline else f"The trial {describe_exit(wait_status)}."
        )


class PreflightReporter:
    """The trial's own side."""

    def __init__(self, descriptor: int, master_version: int) -> None:
        self._file = private(open(descriptor, "wb", buffering=0))  # noqa: SIM115
        os.set_inheritable(descriptor, False)
        self._master_version = master_version

    @classmethod
    def detect(cls) -> "PreflightReporter | None":
        variable = os.environ.pop(_PREFLIGHT_VARIABLE, None)
        return cls(*map(int, variable.split())) if variable else None

    def check_version(self) -> None:
        if self._master_version > HANDOVER_VERSION:
            raise ConfigError("This Robin is too old to take over from the running one. Stop the swarm and start it.")

    def report_result(self, failure: str | None) -> None:
        self._file.write(shorten(failure or "ok", 20_000).encode())
