"""The challenger against the models that publish, on the same labels."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

ENOUGH = 30  # labels, for the normal approximation
Z = 1.96
VERDICTS = {
    "ahead": "The challenger is ahead.",
    "behind": "The challenger is behind.",
    "mixed": "The challenger is ahead on one measure, and behind on the other.",
    "undecided": "The labels cannot tell the two apart yet.",
}
ON_ANSWERS = " This rests on answers, which are about the events that the model found hard."


def comparison(counts: Counter[str]) -> dict[str, Any] | None:
    """`counts` are the models' figures, added up. Labels are preferred to answers."""
    if not (kinds := kinds_in(counts, "challenger")):
        return None
    on_answers = counts["compared/labels/rows"] < ENOUGH <= counts["compared/answers/rows"]
    basis = "answers" if on_answers else "labels"
    sums = {
        name.rpartition("/")[2]: n for name, n in counts.items() if f"compared/{basis}/" in name
    }
    figures: dict[str, Any] = {"kind": kinds, "rests_on": basis, "rows": sums.get("rows", 0)}
    verdict = "undecided"
    if figures["rows"] >= ENOUGH:
        figures |= {"accuracy": _paired(sums, "right"), "log_loss": _paired(sums, "loss")}
        right, loss = (figures[name]["interval"] for name in ("accuracy", "log_loss"))
        ahead, behind = right[0] > 0 or loss[1] < 0, right[1] < 0 or loss[0] > 0
        verdict = ("undecided", "ahead", "behind", "mixed")[ahead + 2 * behind]
    text = VERDICTS[verdict] + ON_ANSWERS * on_answers
    return {"accuracy": None, "log_loss": None} | figures | {"verdict": verdict, "text": text}


def kinds_in(counts: Mapping[str, float], role: str) -> str:
    """
    >>> kinds_in({"kind/parsnet": 2, "kind/mpart": 1, "queries": 5}, "kind")
    'mpart and parsnet'
    """
    return " and ".join(sorted(n.partition("/")[2] for n in counts if n.startswith(f"{role}/")))


def _paired(sums: Mapping[str, float], name: str) -> dict[str, Any]:
    """A 95% interval for the mean difference. Older labels count less, which only widens it."""
    rows = sums["rows"]
    champion, gain = sums[name] / rows, sums[f"{name}_gain"] / rows
    margin = Z * math.sqrt(max(sums[f"{name}_square"] / rows - gain**2, 0) / rows)
    return {
        "champion": champion,
        "challenger": champion + gain,
        "difference": gain,
        "interval": [gain - margin, gain + margin],
    }
