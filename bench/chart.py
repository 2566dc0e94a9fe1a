"""Draws sandpool's speed against each peer."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bench.figures import Speed, rounded

_FASTER, _SLOWER = "#2a7ab0", "#d9822b"
# Text stays text, which keeps the file small, and a fixed salt keeps its ids from changing.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "sandpool", "font.size": 9, "font.sans-serif": ["DejaVu Sans"]}


def draw(rows: Sequence[Speed], path: Path) -> None:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(9, 0.9 + 0.25 * len(rows)), layout="constrained")
        axes = figure.subplots()
        places, ratios = range(len(rows)), [row.ratio for row in rows]
        colours = [_FASTER if ratio >= 1 else _SLOWER for ratio in ratios]
        axes.barh(places, [ratio - 1 for ratio in ratios], left=1, height=0.6, color=colours)
        axes.axvline(1, color="grey", linewidth=0.8)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlim(min(0.1, *ratios) / 1.3, max(10, *ratios) * 1.3)
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.set_yticks(places, [f"{row.work}  vs  {row.against}".replace("`", "") for row in rows])
        values = axes.secondary_yaxis("right")
        values.set_yticks(places, [f"{rounded(ratio)}×" for ratio in ratios])
        for side in (axes, values):
            side.tick_params(axis="y", length=0)
            side.spines[["top", "left", "right"]].set_visible(False)
        axes.grid(axis="x", color="#e4e4e4")
        axes.set_axisbelow(True)
        axes.set_xlabel("sandpool's speed, as a multiple of the other's")
        figure.savefig(path, metadata={"Date": None})
