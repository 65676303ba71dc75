"""Records a master's hand-over: `python -m tests.promises.record_handover REVISION FILE`.

A committed file is never made again.
"""

import http.client
import json
import os
import signal
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.installation import Installation
from tests.support.project import Project
from tests.support.redis_server import RedisServer
from tests.support.waiting import free_port, until

# Python imports `sitecustomize` as it starts, so this copies the hand-over before the new master reads it.
COPY_HANDOVER = """
import os

if descriptor := os.environ.get("_ROBIN_HANDOVER"):
    with open("handover.part", "wb") as copy:
        copy.write(os.pread(int(descriptor), 2**24, 0))
    os.rename("handover.part", "handover.json")
"""

# While the master can't fork, the work that it owes a dead child waits, and so is handed over.
APP = """
real_fork = os.fork

def fork():
    if is_open(f"no-forks-for-{os.getpid()}"):
        raise BlockingIOError(11, "Resource temporarily unavailable")
    return real_fork()

os.fork = fork
assert not is_open("broken"), "The app is broken."
"""


def record(project, version):
    """Returns what a master of that version hands over, in a state where it has every kind of record."""
    site = Installation(project.folder / "site", version)
    project.file("site/sitecustomize.py", COPY_HANDOVER)
    project.write(APP, shutdown_timeout=60, heartbeat_interval=0.5)
    port = free_port(3)
    flags = ["--health-port", port, "--pidfile", "robin.pid", "--max-jobs-per-child", 2, "--log-format", "json"]
    swarm = project.swarm(2, *flags, env={**site.env, "ROBIN_HEALTH_HOST": "127.0.0.1"})

    project.open("broken")
    swarm.signal(signal.SIGUSR2)
    swarm.await_log("nothing was changed")
    (project.folder / "gate-broken").unlink()

    # One child runs a job and dies. The other reaches its limit of jobs, and can't be replaced.
    project.open(f"no-forks-for-{swarm.pid}")
    project.push("note")
    (first,) = project.await_marks("note")
    until(lambda: jobs_counted(port) == 1)
    os.kill(first.pid, signal.SIGKILL)
    swarm.await_log("died")
    project.push_each("note", range(2))
    swarm.await_log("and the limit is 2")
    until(lambda: jobs_counted(port) == 3)

    # The master drops a client after 5 s, so a new one connects and sends half a request for as long as it takes.
    copy = project.folder / "handover.json"
    swarm.signal(signal.SIGUSR2)
    with ExitStack() as clients:

        def handed_over():
            clients.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(b"GET /rea")
            time.sleep(0.5)
            return copy.exists()

        until(handed_over)
    return json.loads(copy.read_text())


def jobs_counted(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("robin_jobs_total"))


def main(revision, target):
    with ExitStack() as stack:
        server, folder = RedisServer(), stack.enter_context(tempfile.TemporaryDirectory())
        stack.callback(server.dispose)
        project = Project(Path(folder), server.url)
        stack.callback(project.close)
        recorded = json.dumps(record(project, revision), indent=1)
        Path(target).write_text(recorded.replace(folder, "/srv/shop") + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
