"""`robin top`: the keyboard loop, and the thread that reads from Redis. `robin.cli.top_views` draws the screen."""

import os
import re
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any

import click

from robin.app import Robin, internals
from robin.cli import flags
from robin.cli.loading import load_client
from robin.cli.top_views import ClusterSnapshot, draw
from robin.data.flow import read_flows
from robin.errors import StoreError
from robin.store.all_partitions import describe, noting_missing, read_home
from robin.system import platforms

# How many rows each key scrolls. The escape sequences are Down, Up, Page Down and Page Up.
_SCROLL_KEYS = {"j": 1, "\x1b[B": 1, "k": -1, "\x1b[A": -1, " ": 10, "\x1b[6~": 10, "\x1b[5~": -10}


class _SnapshotReader(threading.Thread):
    """Reads from Redis in the background, so that the keyboard still responds when Redis is slow."""

    def __init__(self, app: Robin, interval: float) -> None:
        super().__init__(daemon=True)
        self.snapshot = ClusterSnapshot(str(internals(app).store().topology.address))
        self.refresh_now = threading.Event()
        self._app = app
        self._interval = interval

    def run(self) -> None:
        while True:
            self.refresh_now.clear()
            try:
                self.snapshot = self._read()
            except StoreError as error:
                self.snapshot = replace(self.snapshot, problem=str(error))
            self.refresh_now.wait(self._interval)

    def _read(self) -> ClusterSnapshot:
        app, store = self._app, internals(self._app).store()
        with noting_missing() as missing:
            stats = app.stats()
            flows = read_flows(store, stats, stats.queues)
            live, running, pools = read_home(store, lambda _: (app.processes, app.running, app.pools)) or ([], [], [])
            nodes = app.nodes() if store.is_partitioned else []
        snapshot = self.snapshot.updated(stats.at.timestamp(), stats, live, running, flows, pools)
        return replace(snapshot, nodes=nodes, partial=f"This is partial. {describe(missing)}" if missing else "")


@click.command()
@click.option("--interval", type=click.FloatRange(0.1, 3600), default=2, show_default=True, metavar="SECONDS")
@flags.client_options
def top(interval: float, **options: Any) -> None:
    """Show the queues, the processes and the running jobs, live. It changes nothing."""
    from rich.console import Console
    from rich.live import Live

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("robin top needs a terminal. For a script, use robin stats.")
    for name in ("LINES", "COLUMNS"):  # Rich would use these instead of the window's real size
        os.environ.pop(name, None)
    reader, console = _SnapshotReader(load_client(options), interval), Console()
    reader.start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    view, scroll_offset, last_drawn = 0, 0, None
    with (
        suppress(KeyboardInterrupt),
        platforms.keyboard() as read_input,
        Live(console=console, screen=True, auto_refresh=False) as live,
    ):
        while True:
            scroll_offset = max(0, min(scroll_offset, reader.snapshot.row_count(view) - 1))
            if (state := (reader.snapshot, view, scroll_offset, console.size)) != last_drawn:
                live.update(draw(*state[:3], height=console.height), refresh=True)
                last_drawn = state
            for key in _keys_in(read_input(0.1)):
                if key in ("q", "\x04"):
                    return
                if key == "\t" or key in "1234"[: len(reader.snapshot.views)]:
                    view, scroll_offset = (view + 1) % len(reader.snapshot.views) if key == "\t" else int(key) - 1, 0
                scroll_offset += _SCROLL_KEYS.get(key, 0)
                if key == "r":
                    reader.refresh_now.set()


def _keys_in(typed: str | None) -> list[str]:
    """Split input into the keys that were pressed. The end of the input counts as `q`."""
    return ["q"] if typed is None else re.findall(r"\x1b\[[\d;]*.|.", typed, re.DOTALL)
