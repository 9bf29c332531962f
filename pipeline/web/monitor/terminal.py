"""The pipeline's view as text, for `status`."""

from collections.abc import Iterator
from itertools import chain

from rich.console import Group
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from pipeline.console import printable
from pipeline.settings import MINUTE, roughly
from pipeline.web.monitor.quality import OF_CLASS
from pipeline.web.monitor.view import CLOSURES, OUTCOMES, View

LISTED = 8


def status(view: View) -> Group:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in _rows(view):
        table.add_row(name, Text(printable(value, " ")))
    problems = (
        Text.assemble(
            "\n", (_title(problem, view), "bold yellow"), printable(problem["advice"], " ")
        )
        for problem in view["problems"]
    )
    return Group(table, *problems)


def _title(problem: View, view: View) -> str:
    age = f", for {roughly(view['time'] - problem['since'])}" if problem["since"] else ""
    return f"{problem['title']}{age}. "


def _rows(view: View) -> Iterator[tuple[str, str]]:
    labels, queries, models = view["labels"], view["queries"], view["models"]
    drift, latency = view["drift"], view["latency_ms"]
    yield "Pipeline", view["name"]
    yield "Workers", str(len(view["workers"]))
    yield "Events", f"{view['events']:,.0f}, now {view['events_per_second']:,.0f} a second"
    yield "Predictions", f"{view['predictions']:,.0f}"
    if view["workers"]:
        yield "Lag", _counts(view["lag"])
    if latency["median"] is not None:
        yield "Latency", f"median {latency['median']:,.0f} ms, p99 {latency['p99']:,.0f} ms"
    figures = [[("Accuracy", _accuracy(view))], list(_quality(view["quality"]))]
    yield from chain(*(figures if view["quality"]["rare_class"] is None else reversed(figures)))
    if view["challenger"]:
        yield from _challenger(view["challenger"])
    ends = *OUTCOMES, "corrected", "unmatched", "withheld"
    outcomes = _counts({name: labels[name] for name in ends if labels[name]})
    yield "Labels", f"{labels['read']:,.0f} read" + (outcomes and f": {outcomes}")
    if labels["silence"]:
        yield "Silence", f"{labels['silent']:,.0f} events taught as {labels['silence']}"
    yield "Queries", _counts({name: queries[name] for name in ("asked", "open", *CLOSURES)})
    opening = f", beside {queries['opening']:,.0f} opening queries" * bool(queries["opening"])
    yield "Budget", f"{queries['budget']}, {_percent(queries['budget_spent'] or 0)} spent{opening}"
    if classes := view["classes"]:
        whole = sum(each["predictions"] for each in classes)
        shares = (f"{c['name']} ({c['predictions'] / whole:.0%})" for c in classes[:LISTED])
        yield "Classes", ", ".join(shares) + ", ..." * (len(classes) > LISTED)
    doubted = {"of them doubted": models["doubted"]} if models["doubted"] else {}
    size = _counts({"labels learned": models["labels"], **doubted, **models["size"]})
    yield "Models", f"{models['count']:,} {models['kind']}, {decimal(int(models['bytes']))}, {size}"
    detected = "" if drift["detected"] is None else f"{drift['detected']:,.0f} detected, "
    yield "Drift", f"{detected}class mix shift {_percent(drift['class_mix_shift'])}"
    if changes := (view["input"] or {}).get("columns"):
        yield "Input moved", ", ".join(f"{own['column']} ({own['moved']:.0%})" for own in changes)
    if any(view["filtered"].values()):
        yield "Filtered out", _counts({f"from {role}": n for role, n in view["filtered"].items()})
    yield "Dead letters", f"{view['dead_letters']['count']:,.0f}"
    for letter in view["dead_letters"]["recent"]:
        yield "", "{topic}, partition {partition}, offset {offset}: {cause}".format_map(letter)


def _accuracy(view: View) -> str:
    accuracy = view["accuracy"]
    if view["quality"]["only_class"] is not None:
        return "unknown, since the labels name only one class"
    spans = (f"{_percent(accuracy[span])} {span}" for span in ("rolling", "overall"))
    age = view["time"] - (accuracy["scored_at"] or view["time"])
    old = f", as of {roughly(age)} ago" * (age > MINUTE)
    return ", ".join(spans) + old if accuracy["scored"] else "no label has scored it yet"


def _quality(quality: View) -> Iterator[tuple[str, str]]:
    """The rare class first, and then the rarest."""
    classes = sorted(quality["classes"], key=lambda own: own["name"] != quality["rare_class"])
    for place, own in enumerate(classes[:LISTED]):
        figures = (f"{name.replace('_', ' ')} {_percent(own[name])}" for name in OF_CLASS)
        yield "" if place else "By class", f"{own['name']}: {', '.join(figures)}"
    if len(classes) > LISTED:
        yield "", f"and {len(classes) - LISTED:,} more, which --json lists"
    if quality["log_loss"] is not None:
        yield "Log loss", f"{quality['log_loss']:.3f}"
    if quality["caveat"]:
        yield "", quality["caveat"]


def _challenger(own: View) -> Iterator[tuple[str, str]]:
    yield (
        "Challenger",
        f"{own['kind']}, on {own['rows']:,.0f} recent {own['rests_on']}. {own['text']}",
    )
    for name, form in {"accuracy": ".1%", "log_loss": ".3f"}.items():
        if figures := own[name]:
            low, high = figures["interval"]
            both = f"{figures['challenger']:{form}} against {figures['champion']:{form}}"
            gap = f"{figures['difference']:+{form}} (95%: {low:+{form}} to {high:+{form}})"
            yield "", f"{name.replace('_', ' ')} {both}, {gap}"


def _counts(counts: dict[str, float]) -> str:
    return ", ".join(f"{count:,.0f} {name.replace('_', ' ')}" for name, count in counts.items())


def _percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"
