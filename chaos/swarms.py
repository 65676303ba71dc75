"""Several swarms, each on a host of its own, and the faults that strike processes."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from chaos.nodes import wait_for
from chaos.topologies import PREFIX, Topology

_ROOT = Path(__file__).parent.parent
_CHILDREN = 2


class Swarm:
    def __init__(self, folder: Path, host: int, environment: dict[str, str], app: str) -> None:
        self.skew = folder / f"skew-{host}"
        self.skew.write_text(str(300 * (host - 0.5)))
        self._log = folder / f"swarm-{host}.log"
        self._environment = {**environment, "CHAOS_HOST": str(host)}
        self._command = [sys.executable, "-m", "robin", "swarm", "-r", app, "-n", str(_CHILDREN), "-q", "default"]
        self.groups: list[subprocess.Popen[bytes]] = []

    @property
    def master(self) -> subprocess.Popen[bytes]:
        return self.groups[-1]

    def start(self) -> None:
        with self._log.open("ab") as log:
            options = {"env": self._environment, "stdout": log, "stderr": log, "start_new_session": True}
            self._until_logged(
                "The swarm is ready", lambda: self.groups.append(subprocess.Popen(self._command, **options))
            )

    def roll(self) -> None:
        self._until_logged("Rolling restart: done", lambda: self.master.send_signal(signal.SIGUSR2))

    def children(self) -> list[int]:
        def working() -> list[int]:
            with suppress(psutil.Error):
                family = psutil.Process(self.master.pid).children()
                found = [each.pid for each in family if " ".join(each.cmdline()).rstrip().endswith("busy]")]
                return found if len(found) == _CHILDREN else []
            return []

        return wait_for(working, "a swarm to have its children")

    def destroy(self) -> None:
        for each in self.groups:
            with suppress(ProcessLookupError):
                os.killpg(each.pid, signal.SIGKILL)
            each.wait()

    def _until_logged(self, text: str, act: Callable[[], object]) -> None:
        before = self._log.read_text().count(text)
        act()
        wait_for(lambda: self._log.read_text().count(text) > before, f'"{text}" in {self._log}')


class Swarms:
    """Each fault returns the processes whose jobs it may cause to run again."""

    def __init__(self, stack: ExitStack, folder: Path, topology: Topology, chance: random.Random, app: str) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("ROBIN_", "QUEUE"))}
        environment |= {"CHAOS_FOLDER": str(folder), "CHAOS_SETTINGS": json.dumps(topology.settings)}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
        self._topology = topology
        self._chance = chance
        self._swarms = [Swarm(folder, host, environment, app) for host in range(2)]
        for swarm in self._swarms:
            stack.callback(swarm.destroy)
            swarm.start()
        self.faults = [
            self.kill_a_child,
            self.kill_the_leader,
            self.kill_a_master,
            self.kill_a_host,
            self.freeze_a_child,
            self.freeze_the_leader,
            self.freeze_a_master,
            self.freeze_a_host,
            self.roll,
            self.move_a_clock,
        ]

    def stop(self) -> None:
        for swarm in self._swarms:
            swarm.master.terminate()
        for swarm in self._swarms:
            swarm.master.wait(60)

    def kill_a_child(self) -> list[int]:
        return _signal([self._chance.choice(self._any().children())], signal.SIGKILL)

    def kill_the_leader(self) -> list[int]:
        return _signal([self._leader()], signal.SIGKILL)

    def kill_a_master(self) -> None:
        (swarm := self._any()).master.kill()
        swarm.start()

    def kill_a_host(self) -> list[int]:
        children = (swarm := self._any()).children()
        os.killpg(swarm.master.pid, signal.SIGKILL)
        swarm.start()
        return children

    def freeze_a_child(self) -> None:
        """Its master vouches for it, so this excuses nothing."""
        _freeze([self._chance.choice(self._any().children())])

    def freeze_the_leader(self) -> None:
        _freeze([self._leader()])

    def freeze_a_master(self) -> None:
        _freeze([self._any().master.pid], 1)

    def freeze_a_host(self) -> list[int]:
        children = (swarm := self._any()).children()
        _freeze([swarm.master.pid, *children], 6)
        return children

    def roll(self) -> None:
        self._any().roll()

    def move_a_clock(self) -> None:
        (swarm := self._any()).skew.write_text(str(self._chance.uniform(-600, 600)))
        swarm.roll()

    def _any(self) -> Swarm:
        return self._chance.choice(self._swarms)

    def _leader(self) -> int:
        def ours() -> int:
            holder = self._topology.primary.client.hget(f"{PREFIX}leader", "holder")
            pid = int(holder.split(b":")[1]) if holder else 0
            return pid if any(pid in swarm.children() for swarm in self._swarms) else 0

        return wait_for(ours, "a leader")


def _signal(pids: list[int], number: int) -> list[int]:
    for pid in pids:
        os.kill(pid, number)
    return pids


def _freeze(pids: list[int], seconds: float = 3.5) -> None:
    _signal(pids, signal.SIGSTOP)
    time.sleep(seconds)
    _signal(pids, signal.SIGCONT)
