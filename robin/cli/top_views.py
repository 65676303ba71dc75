"""What `robin top` draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from robin.cli import output, tables
from robin.cli.output import Row
from robin.cli.tables import state_of
from robin.data.processes import Process, Work
from robin.data.stats import Stats
from robin.model.text import printable

VIEWS = ("Queues", "Processes", "Jobs")
_OTHER_LINES = 7


@dataclass(frozen=True, slots=True, eq=False)
class Picture:
    """What Redis last said. `problem` is why it has said nothing since."""

    address: str
    at: float = 0.0
    totals: Stats | None = None
    rate: float | None = None
    processes: Sequence[Process] = ()
    running: Sequence[Work] = ()
    problem: str = ""

    def then(self, at: float, totals: Stats, live: Sequence[Process], running: Sequence[Work]) -> "Picture":
        rate = (
            max(0, totals.processed - self.totals.processed) / (at - self.at) if self.totals and at > self.at else None
        )
        return Picture(self.address, at, totals, rate, live, running)

    def table(self, view: int) -> tuple[Sequence[str], list[Row]]:
        return (_queues, _processes, _jobs)[view](self)

    def length(self, view: int) -> int:
        return len(self.table(view)[1])


def draw(picture: Picture, view: int, skipped: int, *, height: int) -> Any:
    from rich.console import Group
    from rich.text import Text

    def line(*parts: tuple[str, str]) -> Text:
        return Text.assemble(*((printable(text), style) for text, style in parts), no_wrap=True, overflow="ellipsis")

    columns, rows = picture.table(view)
    shown = rows[skipped : skipped + max(1, height - _OTHER_LINES)]
    clock = f"  {datetime.fromtimestamp(picture.at, UTC):%H:%M:%S} UTC" if picture.at else ""
    tabs = [(f" {number + 1} {name} ", "reverse" if number == view else "") for number, name in enumerate(VIEWS)]
    more = f"{skipped + 1}-{skipped + len(shown)} of {len(rows)}, j/k scroll  " if len(shown) < len(rows) else ""
    return Group(
        line(("robin top", "bold"), (f"  {picture.address}{clock}", "")),
        *(line(*parts) for parts in _totals(picture)),
        line((f"No answer, so this is out of date. {picture.problem}" if picture.problem else "", "bold red")),
        line(*tabs, (f"  {more}tab next  r refresh  q quit", "dim")),
        output.table_of(columns, shown, cropped=True) if rows else line((f"No {VIEWS[view].lower()}.", "dim")),
    )


def _totals(picture: Picture) -> list[list[tuple[str, str]]]:
    def parts(*names: str) -> list[tuple[str, str]]:
        counts = [(name, f"{getattr(picture.totals, name):,}" if picture.totals else "-") for name in names]
        return [part for name, count in counts for part in ((f"{name.title()} ", "dim"), (f"{count}   ", "bold"))]

    rate = [] if picture.rate is None else [(f"{picture.rate:,.1f}/s", "bold")]
    return [parts("processes", "busy", "processed", "failed") + rate, parts("enqueued", "scheduled", "retries", "dead")]


def _queues(picture: Picture) -> tuple[Sequence[str], list[Row]]:
    rows: list[Row] = []
    if totals := picture.totals:
        for name, size in sorted(totals.queues.items(), key=lambda pair: -pair[1]):
            busy = sum(work.queue == name for work in picture.running)
            rows.append([name, size, output.span(totals.latency[name]), busy, state_of(totals, name)])
    return ["Queue", "Size", "Latency", "Busy", "State"], rows


def _processes(picture: Picture) -> tuple[Sequence[str], list[Row]]:
    rows: list[Row] = []
    for (host, master), group in groupby(tables.by_swarm(picture.processes), lambda each: (each.hostname, each.swarm)):
        children = list(group)
        if master:
            load = sum(each.busy for each in children), sum(each.concurrency for each in children)
            rows.append([f"{host}:{master}", children[0].tag, f"swarm of {len(children)}", *load, "", "", ""])
        for each in children:
            name, _, tag, *rest = tables.row_of(each)
            rows.append([f"  {each.info.get('child')}: {each.pid}", "", *rest] if master else [name, tag, *rest])
    return [name for name in tables.COLUMNS if name != "Swarm"], rows


def _jobs(picture: Picture) -> tuple[Sequence[str], list[Row]]:
    rows: list[Row] = []
    for work in sorted(picture.running, key=lambda work: work._score or 0):
        percent, message = (work.progress.percent, work.progress.message) if work.progress else (None, None)
        bar = "" if percent is None else f"{'█' * round(percent / 10):░<10} {percent:.0f}%"
        ran_for = output.span(max(0.0, picture.at - (work._score or 0)))
        where = work.process.rpartition(":")[0]
        rows.append([work.name, work.queue, ran_for, f"{bar} {message or ''}".strip(), where, work.jid])
    return ["Job", "Queue", "For", "Progress", "Process", "Jid"], rows
