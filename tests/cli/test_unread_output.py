"""A server whose output nobody reads."""

import os
import re
import signal
import socket
import subprocess
import urllib.request
from contextlib import suppress

import psutil
import pytest

from robin.system import output
from tests.support.project import ROBIN
from tests.support.waiting import PATIENCE, free_port, until

pytestmark = pytest.mark.usefixtures("without_coverage")

NOISY = """
    import logging, socket
    socket.setdefaulttimeout(30)
    if os.environ.get("OWN_HANDLER"):
        logging.basicConfig(level="INFO", stream=sys.stdout)

    @app.job(name="noisy")
    def noisy():
        for _ in range(6000):
            logging.getLogger("noisy").warning("x" * 1000)
        print("printed")
        mark("noisy")

    @app.job(name="forks")
    def forks(stream):
        noisy()
        if not (pid := os.fork()):
            if stream == "original":
                sys.stderr = sys.__stderr__
            raise ValueError("x" * 10_000)
        mark(f"status-{os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}")
"""


def open_channel(kind):
    return os.pipe() if kind == "pipe" else [end.detach() for end in socket.socketpair()]


@pytest.fixture
def start(project):
    """Starts a server on a new channel, and returns it with both of the channel's ends."""
    started = []

    def start(kind, *arguments, **env):
        project.write(NOISY)
        reader, writer = open_channel(kind)
        streams = {"stdin": subprocess.DEVNULL, "stdout": writer, "stderr": writer}
        process = subprocess.Popen(
            [ROBIN, *arguments], cwd=project.folder, env=project.env | env, start_new_session=True, **streams
        )
        started.append((process, reader, writer))
        return started[-1]

    yield start
    for process, *ends in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        for end in ends:
            os.close(end)


@pytest.mark.parametrize(
    ("kind", "command", "own_handler"),
    [("pipe", "run", ""), ("pipe", "swarm -n 1", ""), ("socket", "swarm -n 1", "yes")],
)
def test_jobs_go_on_and_term_works(project, start, kind, command, own_handler):
    process, _, writer = start(kind, *command.split(), OWN_HANDLER=own_handler)
    project.push("noisy")
    first = project.await_marks("noisy")[0].pid
    if command != "run":  # the master now has to log, and to fork
        os.kill(first, signal.SIGKILL)
        until(lambda: not psutil.pid_exists(first))
        project.push("note")
        project.await_marks("note")
        assert psutil.Process(process.pid).num_threads() == 1
    process.terminate()
    assert process.wait(PATIENCE) == 0
    assert os.get_blocking(writer)


@pytest.mark.parametrize(("kind", "stream"), [("pipe", "replaced"), ("socket", "replaced"), ("pipe", "original")])
def test_a_forked_copy_that_raises_still_exits(project, start, kind, stream):
    start(kind, "run")
    project.push("forks", stream)
    project.await_marks("status-1")


def test_every_line_is_either_written_whole_or_counted_in_the_log_and_the_metrics(project, start):
    port, received = free_port(2), bytearray()
    # At a lower level, the line which says that the child leads could be among those that are dropped.
    _, reader, _ = start("pipe", "swarm", "-n", "1", ROBIN_HEALTH_PORT=str(port), ROBIN_LOG_LEVEL="warning")
    project.push("noisy", logging=False)
    project.await_marks("noisy")
    os.set_blocking(reader, False)

    def reported():
        with suppress(BlockingIOError):
            while True:
                received.extend(os.read(reader, 2**20))
        return re.search(rb"Dropped ([\d,]+) lines", received[-5000:])

    def metrics():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
            return response.read().decode()

    dropped = int(until(reported)[1].replace(b",", b""))
    assert received.count(b"noisy: " + b"x" * 1000 + b" job=") + dropped == 6000
    until(lambda: f"robin_log_lines_dropped_total {dropped}.0" in metrics())


@pytest.mark.parametrize("kind", ["pipe", "pipe without /proc", "socket"])
def test_what_waited_arrives_in_order(kind):
    reader, writer = open_channel(kind.split()[0])
    stream, lines = output.NonBlockingOutput(writer, print), [b"%d %s\n" % (n, b"x" * n * 20) for n in range(300)]
    own_descriptor = stream.own_descriptor
    if "without" in kind:
        stream.own_descriptor = None
    stream.writelines(lines)
    with open(reader, "rb") as file:
        assert [file.readline() for _ in lines] == lines
    until(lambda: stream.write(b"to a reader that has gone\n") and stream.dropped_lines)
    until(lambda: not stream._thread_lock.locked())
    for descriptor in filter(None, (writer, own_descriptor, stream._socket and stream._socket.detach())):
        os.close(descriptor)
