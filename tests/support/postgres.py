"""A private PostgreSQL."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.waiting import free_port, until


class Postgres:
    def __init__(self):
        programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).parent
        self.folder, self.port = tempfile.mkdtemp(prefix="robin-"), free_port()
        how = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # it refuses to run as root
            how["user"] = "nobody"
            shutil.chown(self.folder, "nobody")
        subprocess.run([programs / "initdb", "-D", ".", "-U", "robin", "-A", "trust", "--no-sync"], check=True, **how)
        options = ["-D", ".", "-F", "-h", "127.0.0.1", "-p", str(self.port), "-k", self.folder]
        self._process = subprocess.Popen([programs / "postgres", *options], stderr=subprocess.DEVNULL, **how)
        until(self._answers)

    def query(self, text):
        with psycopg.connect(host="127.0.0.1", port=self.port, user="robin", dbname="postgres") as connection:
            return connection.execute(text).fetchall()

    def dispose(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()
        shutil.rmtree(self.folder)

    def _answers(self):
        try:
            return self.query("select 1")
        except psycopg.OperationalError:
            return False
