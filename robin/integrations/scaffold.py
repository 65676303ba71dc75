"""Writes the starter files for `robin init` and the Django commands. Existing content is never overwritten."""

from pathlib import Path

CONFIG = """\
# Robin's settings. Flags and ROBIN_ variables beat these, and these beat the code's.
{app}concurrency: 10 # threads in each process
shutdown_timeout: 25 # seconds that running jobs get after TERM
# queues: [critical, default] # in strict order; with none named, all are worked

# For `robin swarm -e production`.
production:
  swarm_count: 1.5 # children for each core
  log_format: json
"""


def create(path: Path, text: str) -> str:
    """Write a file unless it exists, and return a message that says what was done."""
    if path.exists():
        return f"Kept {display_path(path)}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return f"Wrote {display_path(path)}"


def append(path: Path, text: str) -> str:
    """Add text to the end of a file, with the file's own line endings. Return a message that says so."""
    old = path.read_bytes()
    added = ("" if old.endswith(b"\n") or not old else "\n") + text
    with path.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in old else "\n") as file:
        file.write(added)
    return f"Added to {display_path(path)}"


def display_path(path: Path) -> Path:
    """Return a path for a message: relative to the current directory, if it is inside it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
