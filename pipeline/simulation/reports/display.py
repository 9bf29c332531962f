"""A comparison's figures as rows of text, for the terminal and the report alike."""

from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.console import printable
from pipeline.simulation.comparison import Figures

MAX_CLASSES_PRINTED = 20


class Grid(NamedTuple):
    heads: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def overview(summary: Figures) -> Grid:
    heads = ["Learner", "Accuracy", "Balanced", "Kappa", "Labels", "Queries", "Queried", "Rows/s"]
    rows = [
        [
            figures["name"],
            percent(figures["accuracy"])
            + ("" if figures["accuracy_sd"] is None else f" ±{100 * figures['accuracy_sd']:.1f}"),
            percent(figures["balanced_accuracy"]),
            "-" if figures["kappa"] is None else f"{figures['kappa']:.3f}",
            f"{figures['labels']:,.0f}",
            f"{figures['queries']:,.0f}",
            percent(figures["queried_accuracy"]),
            f"{figures['rows_per_second'] or 0:,.0f}",
        ]
        for figures in summary["results"]
    ]
    for name, accuracy in summary["baselines"].items():
        if accuracy is not None:
            rows.append([f"{name.replace('_', '-')} baseline", percent(accuracy), *[""] * 6])
    return Grid(heads, rows)


def by_class(figures: Figures) -> Grid:
    rows = [
        [name, percent(own["precision"]), percent(own["recall"]), f"{own['rows']:,.0f}"]
        for name, own in figures["classes"].items()
    ]
    return Grid(["Class", "Precision", "Recall", "Rows"], rows)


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
        lines.append(f"{most}{abstained:,.0f} came before any label, and count as wrong.")
    if any(figures["queries"] for figures in summary["results"]):
        lines.append("Queried is the accuracy on queried rows alone, which are chosen as hard.")
    for name, how in summary.get("leaks", {}).items():
        lines.append(
            f"Column {name!r} may give the label away: {how}. "
            "If it is only known once the label is, leave it out with --ignore."
        )
    return lines + [f"{count:,} refused: {cause}" for cause, count in summary["refused"].items()]


def show(summary: Figures) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, 160)
    console.print(_table(overview(summary)))
    best = max(summary["results"], key=lambda figures: figures["accuracy"] or 0)
    if 0 < len(best["classes"]) <= MAX_CLASSES_PRINTED:
        if len(summary["results"]) > 1:
            console.print(f"The most accurate is {best['name']}:")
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
