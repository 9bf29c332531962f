"""Each class's live figures, and which rows they rest on."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pipeline.stages.learn.positives import ENOUGH
from pipeline.stages.learn.ranking import rare_class
from pipeline.web.monitor.history import share

OF_CLASS = ("precision", "recall", "average_precision")
CAVEATS = {
    "labels": None,
    "answers": "These figures rest only on queried events, which are chosen for being hard.",
    "positives": "These figures rest only on events labelled {!r}, so they show no false alarm.",
}


def quality(sums: Mapping[str, float], silence: str | None) -> dict[str, Any]:
    """`sums` are those of the scorecards. Labels are preferred, if they tell classes apart."""
    labelled = _by_class(sums, "labels", "labelled")
    only = next(iter(labelled)) if len(labelled) == 1 and not silence else None
    basis = "answers" if sums.get("answers/rows") and (only or not labelled) else "labels"
    kind = "positives" if only and basis == "labels" else basis
    rows, guessed, right, ranked = (
        _by_class(sums, basis, figure) for figure in ("labelled", "guessed", "right", "ranked")
    )
    classes = [
        {
            "name": name,
            "precision": None if kind == "positives" else _share(right[name], guessed[name]),
            "recall": _share(right[name], rows[name]),
            "average_precision": None if kind == "positives" else _share(ranked[name], rows[name]),
            "rows": rows[name],
        }
        for name in sorted(rows | guessed, key=lambda name: (rows[name], name))
    ]
    loss = share(sums.get(f"{basis}/loss", 0), sums.get(f"{basis}/rows_with_loss", 0))
    return {
        "rests_on": kind if classes else None,
        "caveat": (caveat := CAVEATS[kind]) and caveat.format(only),
        "only_class": only if labelled.total() >= ENOUGH - 1 else None,
        "rare_class": rare_class(rows),
        "log_loss": None if kind == "positives" else loss,
        "classes": classes,
    }


def _by_class(sums: Mapping[str, float], basis: str, figure: str) -> Counter[str]:
    prefix = f"{basis}/{figure}/"
    return Counter({n.removeprefix(prefix): v for n, v in sums.items() if n.startswith(prefix)})


def _share(part: float, whole: float) -> float | None:
    """A correction takes back a whole label, of which the figures may have forgotten some."""
    return min(part / whole, 1.0) if whole >= 0.5 else None
