"""The pipeline's view as text, for `status`."""

from collections.abc import Iterator

from rich.console import Group
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from pipeline.console import printable
from pipeline.web.monitor.view import CLOSURES, OUTCOMES, View

LISTED = 8


def status(view: View) -> Group:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in _rows(view):
        table.add_row(name, Text(printable(value, " ")))
    problems = (
        Text.assemble("\n", (f"{problem['title']}. ", "bold yellow"), problem["advice"])
        for problem in view["problems"]
    )
    return Group(table, *problems)


def _rows(view: View) -> Iterator[tuple[str, str]]:
    labels, queries, models = view["labels"], view["queries"], view["models"]
    accuracy, drift, latency = view["accuracy"], view["drift"], view["latency_ms"]
    yield "Pipeline", view["name"]
    yield "Workers", str(len(view["workers"]))
    yield "Events", f"{view['events']:,.0f}, now {view['events_per_second']:,.0f} a second"
    yield "Predictions", f"{view['predictions']:,.0f}"
    if view["workers"]:
        yield "Lag", _counts(view["lag"])
    if latency["median"] is not None:
        yield "Latency", f"median {latency['median']:,.0f} ms, p99 {latency['p99']:,.0f} ms"
    spans = (f"{_percent(accuracy[n])} {n.replace('_', ' ')}" for n in ("rolling", "overall"))
    yield "Accuracy", ", ".join(spans) if accuracy["scored"] else "no label has scored it yet"
    outcomes = _counts({name: labels[name] for name in (*OUTCOMES, "unmatched") if labels[name]})
    yield "Labels", f"{labels['read']:,.0f} read" + (outcomes and f": {outcomes}")
    yield "Queries", _counts({name: queries[name] for name in ("asked", "open", *CLOSURES)})
    yield "Budget", f"{queries['budget']}, {_percent(queries['budget_spent'] or 0)} spent"
    if classes := view["classes"]:
        whole = sum(each["predictions"] for each in classes)
        shares = (f"{c['name']} ({c['predictions'] / whole:.0%})" for c in classes[:LISTED])
        yield "Classes", ", ".join(shares) + ", ..." * (len(classes) > LISTED)
    size = _counts({"labels learned": models["labels"], **models["size"]})
    yield "Models", f"{models['count']:,} {models['kind']}, {decimal(int(models['bytes']))}, {size}"
    detected = "" if drift["detected"] is None else f"{drift['detected']:,.0f} detected, "
    yield "Drift", f"{detected}class mix shift {_percent(drift['class_mix_shift'])}"
    yield "Dead letters", f"{view['dead_letters']['count']:,.0f}"
    for letter in view["dead_letters"]["recent"]:
        yield "", "{topic}, partition {partition}, offset {offset}: {cause}".format_map(letter)


def _counts(counts: dict[str, float]) -> str:
    return ", ".join(f"{count:,.0f} {name.replace('_', ' ')}" for name, count in counts.items())


def _percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"
