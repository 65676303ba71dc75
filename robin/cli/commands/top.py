"""`robin top`: its keys, and the thread that reads Redis, so that a key never waits for it."""

import os
import re
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import click

from robin.app import Robin
from robin.cli import flags
from robin.cli.loading import load_client
from robin.cli.top_views import VIEWS, Picture, draw
from robin.errors import StoreError

_SCROLLS = {"j": 1, "\x1b[B": 1, "k": -1, "\x1b[A": -1, " ": 10, "\x1b[6~": 10, "\x1b[5~": -10}


class _Reader(threading.Thread):
    def __init__(self, app: Robin, interval: float) -> None:
        super().__init__(daemon=True)
        self.picture = Picture(str(app._store().topology.address))
        self.again = threading.Event()
        self._app = app
        self._interval = interval

    def run(self) -> None:
        app = self._app
        while True:
            self.again.clear()
            try:
                now = float(app._store().run("time"))
                self.picture = self.picture.then(now, app.stats(), app.processes, app.running)
            except StoreError as error:
                self.picture = replace(self.picture, problem=str(error))
            self.again.wait(self._interval)


@click.command()
@click.option("--interval", type=click.FloatRange(0.1, 3600), default=2, show_default=True, metavar="SECONDS")
@flags.of_client
def top(interval: float, **given: Any) -> None:
    """Show the queues, the processes and the running jobs, live. It changes nothing."""
    from rich.console import Console
    from rich.live import Live

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("robin top needs a terminal. For a script, use robin stats.")
    for name in ("LINES", "COLUMNS"):  # rich would believe these, whatever the window's size has become
        os.environ.pop(name, None)
    reader, console = _Reader(load_client(given), interval), Console()
    reader.start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    view, skipped, drawn = 0, 0, None
    with suppress(KeyboardInterrupt), _keys_at_once(), Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            skipped = max(0, min(skipped, reader.picture.length(view) - 1))
            if (state := (reader.picture, view, skipped, console.size)) != drawn:
                live.update(draw(*state[:3], height=console.height), refresh=True)
                drawn = state
            for key in _keys():
                if key in ("q", "\x04"):
                    return
                if key in ("1", "2", "3", "\t"):
                    view, skipped = (view + 1) % len(VIEWS) if key == "\t" else int(key) - 1, 0
                skipped += _SCROLLS.get(key, 0)
                if key == "r":
                    reader.again.set()


def _keys() -> list[str]:
    if not select.select([sys.stdin], [], [], 0.1)[0]:
        return []
    typed = os.read(sys.stdin.fileno(), 1024).decode(errors="replace") or "q"
    return re.findall(r"\x1b\[[\d;]*.|.", typed, re.DOTALL)


@contextmanager
def _keys_at_once() -> Iterator[None]:
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
