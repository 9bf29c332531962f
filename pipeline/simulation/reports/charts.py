"""The report's charts, as SVG."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from learners import Array
from pipeline.simulation.metrics import CURVE_BINS
from pipeline.simulation.trial import Result
from pipeline.stages.learn.ranking import Trade

STYLE: Any = {
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "weakstream",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e5e7eb",
}
# Okabe and Ito's, which the colour-blind tell apart, less its yellow. Grey means unlabelled.
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9"]
CLASS_PALETTE = [*PALETTE, "#882255", "#999933", "#332288", "#8c564b", "#aa44ff"]
DASHES = ["solid", "dashed", "dotted"]
UNLABELLED = "#c4c8cf"
ROWS_PER_POINT = 100  # fewer would draw mostly noise


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def class_colour(index: int) -> str:
    return CLASS_PALETTE[index % len(CLASS_PALETTE)]


def dashes(index: int) -> str:
    """Neighbours differ in this too, so that a line does not hide its twin."""
    return DASHES[index % len(DASHES)]


def accuracy_over_time(results: list[list[Result]]) -> str:
    with _chart("Rows", "Accuracy", percent=True) as (axes, svg):
        for index, seeds in enumerate(results):
            ends, _, right, scored = _curve(seeds)
            axes.plot(ends, right / scored, **_pen(index, len(ends)))
    return svg.getvalue()


def accuracy_by_labels(results: list[list[Result]]) -> str:
    with _chart("Labels learned", "Accuracy so far", percent=True) as (axes, svg):
        for index, seeds in enumerate(results):
            _, labels, right, scored = _curve(seeds)
            axes.plot(labels, right.cumsum() / scored.cumsum(), **_pen(index, len(labels)))
    return svg.getvalue()


def precision_by_recall(trades: dict[int, Trade]) -> str:
    """Each by its contender's place, which gives it its pen."""
    with _chart("Recall", "Precision", percent=True) as (axes, svg):
        for index, trade in trades.items():
            axes.step(trade.recall, trade.precision, **_pen(index, len(trade.recall)))
        axes.set(xlim=(0, 1), ylim=(0, 1.02), xticks=np.linspace(0, 1, 6))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return svg.getvalue()


def size_over_time(results: list[list[Result]], figure: str, label: str) -> str:
    with _chart("Rows", label) as (axes, svg):
        for index, (first, *_) in enumerate(results):
            if points := [(row, size[figure]) for row, size in first.sizes if figure in size]:
                axes.step(*zip(*points, strict=True), where="post", **_pen(index, len(points)))
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return svg.getvalue()


def labels_caught(caught: dict[str, float]) -> str:
    with _chart("Window", "Labels", percent=True) as (axes, svg):
        places, shares = range(len(caught)), list(caught.values())
        axes.bar(places, np.diff(shares, prepend=0), color=UNLABELLED)
        axes.plot(places, shares, marker="o", color="#1f2937")
        axes.set_xticks(places, list(caught), rotation=40, ha="right")
    return svg.getvalue()


def node_graph(graph: Any, classes: Sequence[str]) -> str:
    """MPART's nodes on their two principal axes, coloured in the order of `classes`."""
    centres = np.nan_to_num(graph.centres.astype(float), posinf=0, neginf=0)
    centres = centres.clip(*np.quantile(centres, [0.02, 0.98], axis=0))  # outliers would squash it
    centres -= centres.mean(axis=0)
    left, spread, _ = np.linalg.svd(centres / (centres.std(axis=0) + 1e-12), full_matrices=False)
    points = np.pad(left * spread, ((0, 0), (0, 2)))[:, :2]
    strongest = graph.weights.argsort()[-3 * len(points) :]
    colours = [UNLABELLED if c is None else class_colour(classes.index(c)) for c in graph.classes]
    with _chart("", "") as (axes, svg):
        axes.set_axis_off()
        lines = points[graph.edges[strongest]].tolist()
        axes.add_collection(LineCollection(lines, colors=UNLABELLED, linewidths=0.4, zorder=1))
        areas = 6 + 60 * np.sqrt(graph.wins / max(graph.wins.max(), 1e-12))
        axes.scatter(points[:, 0], points[:, 1], areas, colours, linewidths=0, alpha=0.85)
    return svg.getvalue()


def _curve(seeds: list[Result]) -> tuple[Array, Array, Array, Array]:
    """For each stretch of the stream: its end, the labels by then, the right and scored rows."""
    rows = seeds[0].rows
    tallies = [(r.learned, r.scores.right, r.scores.scored) for r in seeds]
    for tally in (tally for three in tallies for tally in three):
        tally.reach(rows)
    learned, right, scored = np.mean([[tally.sums for tally in three] for three in tallies], axis=0)
    width = seeds[0].learned.width
    used = -(-rows // width)
    points = int(np.clip(scored.sum() // ROWS_PER_POINT, 8, CURVE_BINS // 2))
    step = max(used // points, 1)
    starts = np.arange(0, max(used - step, 1), step)  # a short remainder joins the last stretch
    learned, right, scored = (np.add.reduceat(sums, starts) for sums in (learned, right, scored))
    ends, shown = np.append(starts[1:] * width, rows), scored > 0
    return ends[shown], learned.cumsum()[shown], right[shown], scored[shown]


def _pen(index: int, points: int) -> dict[str, Any]:
    marker = "o" if points < 3 else ""
    return {"color": colour(index), "linestyle": dashes(index), "marker": marker}


@contextmanager
def _chart(x: str, y: str, percent: bool = False) -> Iterator[tuple[Axes, io.StringIO]]:
    """Axes to draw on, and the SVG that they have become when the block ends."""
    svg = io.StringIO()
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(6.4, 3.8), layout="constrained")
        axes = figure.add_subplot(xlabel=x, ylabel=y)
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if percent:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        yield axes, svg
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
