"""A user's project in a folder, and the real processes that run it."""

import http.client
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

import robin
from tests.support.waiting import PATIENCE, until

ROBIN = str(Path(sys.executable).with_name("robin"))

# Every project starts with this. Jobs leave marks in a file, and wait at gates that the test opens.
PRELUDE = """\
import ctypes, json, os, signal, sys, threading, time
import robin

HOME = os.environ["PROJECT_HOME"]
RELEASE = {release!r}
app = robin.Robin(**{settings!r})

def mark(what, value=None):
    line = json.dumps(dict(what=what, value=value, pid=os.getpid(), at=time.monotonic(), release=RELEASE))
    with open(f"{{HOME}}/marks", "a") as file:
        file.write(line + "\\n")

def is_open(gate):
    return os.path.exists(f"{{HOME}}/gate-{{gate}}")

def wait_at(gate):
    while not is_open(gate):
        time.sleep(0.01)

def hold_the_gil(seconds):
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        ctypes.PyDLL(None).usleep(int(left * 1e6))

@app.job(name="note", logging=False)
def note(value=None):
    mark("note", value)

@app.job(name="noop", logging=False)
def noop(value=None):
    pass

@app.job(name="nap")
def nap(value, seconds):
    mark("start", value)
    time.sleep(seconds)
    mark("end", value)

@app.job(name="gated")
def gated(value=None, gate="main"):
    mark("start", value)
    wait_at(gate)
    mark("end", value)

"""


class Project:
    def __init__(self, folder, url):
        self.folder = folder
        self.env = {**os.environ, "ROBIN_REDIS_URL": url, "PROJECT_HOME": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
        self.client = robin.Robin(url)
        self._started = []
        (folder / "marks").touch()
        self.write()

    def write(self, code="", *, release=1, path="jobs.py", **settings):
        self.file(path, PRELUDE.format(release=release, settings=settings) + textwrap.dedent(code))

    def file(self, path, text):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def push(self, name, *args, **options):
        return self.client.push(name, args, **options)

    def push_each(self, name, values, *args, **options):
        with self.client.together():
            for value in values:
                self.push(name, value, *args, **options)

    def open(self, gate="main"):
        (self.folder / f"gate-{gate}").touch()

    def marks(self, what):
        lines = (self.folder / "marks").read_text().split("\n")[:-1]
        return [SimpleNamespace(**mark) for mark in map(json.loads, lines) if mark["what"] == what]

    def values(self, what):
        return [mark.value for mark in self.marks(what)]

    def await_marks(self, what, count=1):
        until(lambda: len(self.marks(what)) >= count)
        return self.marks(what)

    def call(self, *arguments, env=None, program=ROBIN):
        """Run a command to its end."""
        process = self.start(*arguments, env=env, before=[program])
        return SimpleNamespace(status=process.wait(), output=process.log)

    def python(self, *arguments):
        return self.call(*arguments, program=sys.executable)

    def start(self, *arguments, env=None, cwd=None, before=(ROBIN,)):
        log = self.folder / f"log-{len(self._started)}"
        process = Running([*before, *map(str, arguments)], cwd or self.folder, {**self.env, **(env or {})}, log)
        self._started.append(process)
        return process

    def run(self, *arguments, **how):
        process = self.start(*arguments, **how)
        process.await_log("queues")
        until(lambda: "busy]" in process.title)
        return process

    def swarm(self, count, *arguments, **how):
        process = self.start("swarm", "-n", count, *arguments, **how)
        process.await_log("The swarm is ready")
        return process

    def close(self):
        for process in self._started:
            if "COVERAGE_PROCESS_CONFIG" in os.environ:
                process.save_coverage()
            process.destroy()
            print(f"---- {process.command}\n{process.log[-6000:]}")
        for process in self._started:
            assert "Error in robin" not in process.log
            assert "failed outside any job" not in process.log


class Running:
    def __init__(self, command, folder, env, log):
        self.command, self._log = command, log
        with log.open("ab") as file:
            self._popen = subprocess.Popen(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        self.pid = self._popen.pid

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def title(self):
        return title_of(self.pid)

    @property
    def alive(self):
        return self._popen.poll() is None

    def await_log(self, text, count=1):
        """A roll is many boots in a row, so the deadline starts again with each child's turn."""

        def over():
            return self.log.count(text) >= count or not self.alive

        def turns():
            return self.log.count("there is new code")

        while not over():
            seen = turns()
            until(lambda seen=seen: over() or turns() > seen)
        assert self.log.count(text) >= count

    def children(self, count=None):
        """The PIDs of the children that work, once there are `count` of them."""

        def working():
            return {each.pid for each in psutil.Process(self.pid).children() if "busy]" in title_of(each.pid)}

        return working() if count is None else until(lambda: len(found := working()) == count and found)

    def signal(self, number):
        os.kill(self.pid, number)

    def roll(self):
        done = self.log.count("Rolling restart: done")
        self.signal(signal.SIGUSR2)
        self.await_log("Rolling restart: done", done + 1)

    def wait(self, within=PATIENCE):
        return self._popen.wait(within)

    def stop(self):
        """Send TERM, and return the seconds that it took to exit with 0."""
        started = time.monotonic()
        self.signal(signal.SIGTERM)
        assert self.wait() == 0
        return time.monotonic() - started

    def save_coverage(self):
        with suppress(psutil.Error):
            family = [first := psutil.Process(self.pid), *first.children(recursive=True)] if self.alive else []
            for each in family:
                with suppress(psutil.Error):
                    each.send_signal(signal.SIGRTMAX)
            with suppress(AssertionError):  # one that is stopped or hung can't
                until(lambda: all(is_gone(each.pid) for each in family), within=2)

    def destroy(self):
        family = []
        with suppress(psutil.Error):
            family = psutil.Process(self.pid).children(recursive=True) if self.alive else []
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        for each in family:
            with suppress(psutil.Error):
                each.kill()
        self._popen.wait()


def title_of(pid):
    try:
        return " ".join(psutil.Process(pid).cmdline()).strip()
    except psutil.Error:
        return ""


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def probe(port, path="/"):
    """The status and report from a health port, or (None, None) if nothing listens."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    except ConnectionError:
        return None, None
    finally:
        connection.close()
