"""One HTML page of a comparison, which loads nothing from outside itself."""

from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pyarrow as pa
from markupsafe import Markup

from learners import class_key
from pipeline.simulation.comparison import Figures, name_of
from pipeline.simulation.reports import charts, display
from pipeline.simulation.reports.verdict import verdict
from pipeline.simulation.trial import Result

MAX_MATRIX_CLASSES = 30
SIZES = {
    "width": ("ParsNet's width", "Hidden units"),
    "components": ("ParsNet's mixture", "Components"),
    "nodes": ("MPART's size", "Nodes"),
}


class Chart(NamedTuple):
    title: str
    caption: str
    svg: Markup


def render(
    source: str,
    about: str,
    results: list[list[Result]],
    summary: Figures,
    conditions: dict[str, str],
) -> str:
    text = (files(__package__) / "page.html").read_text(encoding="utf-8")
    template = jinja2.Template(text, autoescape=True, undefined=jinja2.StrictUndefined)
    page: str = template.render(
        source=source,
        about=about,
        verdict=verdict(summary),
        conditions=conditions,
        overview=display.overview(summary),
        heading=display.heading(summary),
        trades=[_trade(results, name) for name in _traded(results[0][0], summary)],
        notes=display.notes(summary),
        pens=[(charts.colour(i), charts.dashes(i)) for i in range(len(results))],
        charts=_charts(results),
        delays=summary["windows"] and _inline(charts.labels_caught(summary["windows"])),
        windows=display.windows(summary),
        contenders=[
            _details(seeds[0], figures)
            for seeds, figures in zip(results, summary["results"], strict=True)
        ],
    )
    return page


def _charts(results: list[list[Result]]) -> list[Chart]:
    drawn = [
        (
            "Accuracy over time",
            "Each point scores the rows since the point before.",
            charts.accuracy_over_time(results),
        ),
        (
            "Accuracy against labels spent",
            "The accuracy on all rows so far, by the labels and answers learned so far.",
            charts.accuracy_by_labels(results),
        ),
    ]
    for figure, (title, label) in SIZES.items():
        if any(figure in size for first, *_ in results for _, size in first.sizes):
            svg = charts.size_over_time(results, figure, label)
            drawn.append((title, "The first seed's model of the first stream.", svg))
    return [Chart(title, caption, _inline(svg)) for title, caption, svg in drawn]


def _traded(result: Result, summary: Figures) -> list[str]:
    """The classes whose trade is shown: the rare one, or the rarer of two, and any with a rule."""
    rows = {name: own["rows"] for name, own in summary["classes"].items() if own["rows"]}
    first = min(rows, key=rows.__getitem__) if len(rows) == 2 else summary["rare_class"]
    rules = result.settings.predictions.rules
    return [name for name in rows if name == first or class_key(name) in rules]


def _trade(results: list[list[Result]], name: str) -> dict[str, Any]:
    """In each contender's first seed, unless that scored no row of the class."""
    trades = {}
    for index, (first, *_) in enumerate(results):
        number = first.classes.number(pa.array([name]))[0]
        if first.confusion.support[number : number + 1].any():
            trades[index] = first.probabilities.trade(number, first.confusion)
    return {
        "name": name,
        "chart": _inline(charts.precision_by_recall(trades)),
        "tables": {index: display.thresholds(trade) for index, trade in trades.items()},
    }


def _details(result: Result, figures: Figures) -> dict[str, Any]:
    """A contender's classes, its first seed's confusion matrix, and its graph if it has one."""
    confusion, names = result.confusion, result.classes.names
    commonest = np.argsort(-confusion.support, kind="stable")[:MAX_MATRIX_CLASSES]
    shown = sorted(commonest.tolist(), key=names.__getitem__)
    counts = np.column_stack((confusion.matrix[:, shown], confusion.abstained))
    shades = counts / np.maximum(confusion.support, 1)[:, None]
    details = {
        "name": name_of(result),
        "classes": display.by_class(figures),
        "guesses": [names[i] for i in shown],
        "matrix": [(names[i], list(zip(counts[i], shades[i], strict=True))) for i in shown],
        "is_cut": len(shown) < len(confusion.support),
        "graph": None,
    }
    if result.graph is not None and len(result.graph.centres):
        classes = sorted(set(result.graph.classes) - {None})
        details["graph"] = _inline(charts.node_graph(result.graph, classes))
        details["key"] = [(name, charts.class_colour(i)) for i, name in enumerate(classes)]
    return details


def _inline(svg: str) -> Markup:
    """Charts hold no user's text: legends are written by the template, which escapes."""
    return Markup(svg[svg.index("<svg") :])
