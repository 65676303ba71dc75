"""Runs copies of a worker that has no master of its own: `several COUNT COMMAND...`."""

import subprocess
import sys

for process in [subprocess.Popen(sys.argv[2:]) for _ in range(int(sys.argv[1]))]:
    process.wait()
