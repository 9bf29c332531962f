"""The models and their snapshots, for `model list`."""

from collections import defaultdict
from typing import Any

from rich.console import Group
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from pipeline.console import printable
from pipeline.operating.plans import Found
from pipeline.stages.learn.snapshots import AUTOMATIC, time_name

SHOWN = 20  # models
OF_SNAPSHOT = ("name", "reason", "taken_at", "version", "accuracy", "bytes", "kind")

type Listing = list[dict[str, Any]]


def listing(found: Found) -> Listing:
    return [
        {
            "stream": model.stream,
            "kind": model.life.kind,
            "version": int(model.values().get("model_labels", 0)),
            "accuracy": model.accuracy,
            "paused": model.life.paused,
            "snapshot": model.life.snapshot,
            "challenger": model.life.challenger,
            "snapshots": [
                {name: getattr(own, name) for name in OF_SNAPSHOT}
                for own in stage.snapshots.of(model.stream)
            ],
        }
        for stage, model in sorted(found, key=lambda own: own[1].stream or "")
    ]


def display(models: Listing) -> Group:
    """Several models' automatic snapshots share one line, since each has its own times."""
    live = _table("Stream", "Learner", "Version", "Accuracy", "Learning", "Comes from")
    for own in models[:SHOWN]:
        figures = f"{own['version']:,}", _percent(own["accuracy"])
        state = "paused" if own["paused"] else "on", own["snapshot"] or ""
        live.add_row(Text(printable(own["stream"] or "(none)")), own["kind"], *figures, *state)
    by_name = defaultdict[str, Listing](list)
    for snapshot in (each for own in models for each in own["snapshots"]):
        is_pooled = len(models) > 1 and snapshot["reason"] == AUTOMATIC
        by_name["(automatic)" if is_pooled else snapshot["name"]].append(snapshot)
    past = _table("Snapshot", "Taken", "Version", "Accuracy", "Size")
    for name, same in sorted(by_name.items(), key=lambda item: item[1][0]["taken_at"]):
        figures = f"{same[0]['version']:,}", _percent(same[0]["accuracy"])
        figures = figures if len(same) == 1 else (f"{len(same):,} of them", "")
        taken = time_name(min(each["taken_at"] for each in same))
        past.add_row(name, taken, *figures, decimal(sum(each["bytes"] for each in same)))
    notes = [f"And {len(models) - SHOWN:,} more models."] * (len(models) > SHOWN)
    notes += ["--stream lists one model's automatic snapshots."] * ("(automatic)" in by_name)
    return Group(live, "", past if by_name else "There is no snapshot yet.", *notes)


def _table(*heads: str) -> Table:
    table = Table(*heads, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"  # a name that is cut short could not be typed
    return table


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
