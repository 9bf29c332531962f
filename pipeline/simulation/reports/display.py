"""A comparison's figures as rows of text, for the terminal and the report alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.console import printable
from pipeline.simulation.comparison import Figures
from pipeline.stages.learn.ranking import Trade

MAX_CLASSES_PRINTED = 20
OF_CLASS = {"precision": "Precision", "recall": "Recall", "average_precision": "AP"}
THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01)


class Grid(NamedTuple):
    heads: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def overview(summary: Figures) -> Grid:
    """Accuracy hides a rare class, so if there is one, its figures come first."""
    rare = summary["rare_class"]
    rows = [_cells(figures, rare) for figures in summary["results"]]
    for name, accuracy in summary["baselines"].items():
        if accuracy is not None:
            baseline = f"{name.replace('_', '-')} baseline"
            rows.append({"Learner": baseline, "Accuracy": percent(accuracy)})
    return Grid(list(rows[0]), [[row.get(head, "") for head in rows[0]] for row in rows])


def _cells(figures: Figures, rare: str | None) -> dict[str, str]:
    spread = "" if figures["accuracy_sd"] is None else f" ±{100 * figures['accuracy_sd']:.1f}"
    overall = {
        "Accuracy": percent(figures["accuracy"]) + spread,
        "Balanced": percent(figures["balanced_accuracy"]),
        "Kappa": decimal(figures["kappa"]),
    }
    loss = {"Log loss": decimal(figures["log_loss"])}
    if rare is not None:
        overall = _of_class(figures["classes"].get(rare, {})) | loss | overall
        del overall["Kappa"]
    spent = {
        "Labels": f"{figures['labels']:,.0f}",
        "Queries": f"{figures['queries']:,.0f}",
        "Queried": percent(figures["queried_accuracy"]),
        "Rows/s": f"{figures['rows_per_second'] or 0:,.0f}",
    }
    return {"Learner": figures["name"]} | overall | loss | spent


def _of_class(own: Figures) -> dict[str, str]:
    return {head: percent(own.get(name)) for name, head in OF_CLASS.items()}


def by_class(figures: Figures) -> Grid:
    rows = [
        [name, *_of_class(own).values(), f"{own['rows']:,.0f}"]
        for name, own in figures["classes"].items()
    ]
    return Grid(["Class", *OF_CLASS.values(), "Rows"], rows)


def thresholds(trade: Trade) -> Grid:
    """What some round thresholds would have given."""
    rows = []
    for threshold in THRESHOLDS:
        if (at := np.count_nonzero(trade.threshold >= threshold) - 1) >= 0:
            rows.append([f"{threshold:g}", *(percent(figure[at]) for figure in trade[1:])])
    return Grid(["Threshold", "Precision", "Recall", "Share of events"], rows)


def windows(summary: Figures) -> Grid:
    rows = [[window, percent(share)] for window, share in summary["windows"].items()]
    return Grid(["Window", "Labels caught"], rows)


def notes(summary: Figures) -> list[str]:
    """What a reader must know to trust the figures."""
    where = "held-out rows" if summary["scored_on"] == "hold-out" else "of them"
    lines = [f"{summary['rows']:,.0f} rows streamed, {summary['scored']:,.0f} {where} scored."]
    if len(summary["seeds"]) > 1:
        lines.append(f"Means of {len(summary['seeds'])} seeds; ± is one standard deviation.")
    if abstained := max(figures["abstained"] for figures in summary["results"]):
        most = "Up to " * (len(summary["results"]) > 1)
        lines.append(f"{most}{abstained:,.0f} were given no class, and count as wrong.")
    if any(figures["queries"] for figures in summary["results"]):
        lines.append("Queried is the accuracy on queried rows alone, which are chosen as hard.")
    lines += _notes_on_classes(summary)
    for name, how in summary.get("leaks", {}).items():
        lines.append(
            f"Column {name!r} may give the label away: {how}. "
            "If it is only known once the label is, leave it out with --ignore."
        )
    return lines + [f"{count:,} refused: {cause}" for cause, count in summary["refused"].items()]


def heading(summary: Figures) -> str:
    """What to say above the overview, if anything."""
    if (rare := summary["rare_class"]) is None:
        return ""
    share = summary["classes"][rare]["rows"] / summary["scored"]
    return (
        f"The class {rare!r} is rare ({share:.1%} of rows), so its precision, recall and average "
        "precision (AP) come first."
    )


def _notes_on_classes(summary: Figures) -> Iterator[str]:
    labelled = [name for name, own in summary["classes"].items() if own["rows"]]
    if len(labelled) == 1 and not summary["silence"]:
        yield (
            f"Every label is {labelled[0]!r}, so the figures rest on those rows alone. If an event "
            "with no label is of another class, name that with --silence."
        )
    if summary["silence"] and not summary["silent"]:
        yield (
            f"No event was taught as {summary['silence']!r} for its silence: each had a label, or "
            "the stream ended before join.window and join.max_label_lag had passed."
        )
    if summary["opening_queries"]:
        yield f"{summary['opening_queries']:,.0f} of the queries were of the opening allowance."
    for first, second in summary["near_twins"][:MAX_CLASSES_PRINTED]:
        yield f"{first!r} and {second!r} are two classes. If they are one, spell them alike."
    for name in summary["unknown_classes"]:
        yield f"There is no class {name!r}, so its threshold had no effect."


def show(summary: Figures) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, 160)
    if line := heading(summary):
        console.print(_text(line), soft_wrap=True)
    console.print(_table(overview(summary)))
    merit = "accuracy" if summary["rare_class"] is None else "average_precision"
    best = max(summary["results"], key=lambda figures: figures[merit] or 0)
    if 0 < len(best["classes"]) <= MAX_CLASSES_PRINTED:
        if len(summary["results"]) > 1:
            console.print(f"The best {merit.replace('_', ' ')} is that of {best['name']}:")
        console.print(_table(by_class(best)))
    if len(summary["windows"]) > 2:
        console.print(_table(windows(summary)))
    for line in notes(summary):
        console.print(_text(line), soft_wrap=True)


def _table(grid: Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(grid.heads[0], overflow="fold")
    for head in grid.heads[1:]:
        table.add_column(head, justify="right", no_wrap=True)
    for row in grid.rows:
        table.add_row(*map(_text, row))
    return table


def _text(text: str) -> Text:
    return Text(printable(text, "?"))
