"""The manual's chart."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.rig import LIMIT, ROBIN


def draw(rates: Mapping[str, float], path: Path) -> None:
    names = sorted(rates, key=rates.__getitem__)
    figure = Figure(figsize=(8, 0.6 + 0.32 * len(names)), layout="constrained")
    axes = figure.subplots()
    colours = [{ROBIN: "#d9531e", LIMIT: "#d8d5d0"}.get(name, "#7d8a92") for name in names]
    axes.bar_label(axes.barh(names, [rates[name] for name in names], color=colours), fmt="{:,.0f}", padding=4)
    axes.set_title("No-op jobs drained by one process, each second", loc="left")
    axes.set_xticks([])
    axes.margins(x=0.1, y=0.02)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    with rc_context({"svg.hashsalt": "robin", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
