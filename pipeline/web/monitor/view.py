"""The whole pipeline's figures at one moment, as plain values."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pipeline.settings import INPUTS, MINUTE, READ, Settings, spelled
from pipeline.web.monitor import advice
from pipeline.web.monitor.comparison import comparison, kinds_in
from pipeline.web.monitor.history import History, Metric, added, share, total, worst
from pipeline.web.monitor.quality import quality

RECENT = MINUTE
MIN_MIX = 200  # recent predictions, below which a shift in their classes is mostly chance
CLOSURES = ("answered", "labelled", "expired", "withdrawn")
OUTCOMES = ("joined", "late", "duplicate", "conflicting", "refused")
NOT_SIZES = ("model_bytes", "model_labels", "model_doubted", "model_drifts")

type View = dict[str, Any]


def view(settings: Settings, history: History, now: int, **found: Any) -> View:
    """`found` is what the metrics topic does not say."""
    models = [model for model in history.of("learn") if model["values"]]  # or it is forgotten
    workers = history.workers(now)
    counts = added(m["values"] for m in history.latest.values() if m["source"] != "worker")
    recent = history.recent(RECENT)
    lately = added(point.grown for point in recent)
    classes = +added(model["classes"] for model in models)
    mix = +added(point.classes for point in recent)
    allowed = sum(_allowed(model["values"]) for model in models)
    sums = added(card["values"] for card in history.of("scores"))
    scores = quality(sums, settings.labels.silence)
    blind = bool(scores["only_class"])  # accuracy would only be that class's recall
    figures = {
        "name": settings.name,
        "time": now,
        "reported_at": history.heard_at or None,
        "workers": [{"name": worker["name"], **worker["values"]} for worker in workers],
        "silent_workers": list(map(_silent, history.silent_workers(now))),
        "events": counts["features"],
        "predictions": counts["predictions"],
        "events_per_second": total(workers, "events_per_second")["events_per_second"],
        "lag": {role: total(workers, f"lag_{role}")[f"lag_{role}"] for role in READ},
        "latency_ms": {part: worst(workers, f"latency_{part}_ms") for part in ("median", "p99")},
        "accuracy": {
            "rolling": None if blind else _rolling(counts),
            "overall": None if blind else share(counts["labels_right"], counts["labels_scored"]),
            "on_answers": share(counts["answers_right"], counts["queries_answered"]),
            "scored": counts["labels_scored"],
            "right": counts["labels_right"],
            "scored_at": worst(models, "scored_at"),
        },
        "quality": scores,
        "challenger": comparison(counts),
        "labels": {
            **_labels(counts),
            "stray_run": counts["stray_run"],
            "come_first": counts["labels_paired"] > counts["labels_joined"] / 10,
            "awaited_ms": settings.join.window + settings.join.max_label_lag,
            "corrected": counts["labels_corrected"],
            "withheld": counts["labels_withheld"],
            "silent": counts["events_silent"],
            "silence": settings.labels.silence,
            "window": spelled(settings.join.window),
            "max_lag": spelled(settings.join.max_label_lag),
        },
        "held": counts["held"],
        "answers": counts["answers"],
        "queries": {
            "asked": counts["queries"],
            "opening": counts["queries_opening"],
            "open": _open(counts),
            **{reason: counts[f"queries_{reason}"] for reason in CLOSURES},
            "budget": str(settings.queries.budget),
            "budget_spent": share(counts["queries"] - counts["queries_opening"], allowed),
        },
        "classes": [
            {"name": name, "predictions": count, "recent": share(mix[name], mix.total())}
            for name, count in classes.most_common()
        ],
        "models": {
            "kind": kinds_in(counts, "kind") or settings.learner.kind,
            "paused": counts["paused"],
            "count": len(models),
            "bytes": counts["model_bytes"],
            "labels": counts["model_labels"],
            "doubted": counts["model_doubted"],
            "doubted_lately": lately["model_doubted"],
            "size": {
                name.removeprefix("model_"): count
                for name, count in sorted(counts.items())
                if name.startswith("model_") and name not in NOT_SIZES
            },
        },
        "drift": {
            "detected": counts.get("model_drifts"),
            "detected_lately": lately["model_drifts"],
            "class_mix_shift": _shift(mix, classes),
        },
        "dead_letters": {"count": _dead_letters(counts), "lately": _dead_letters(lately)},
        "filtered": {role: counts[f"{role}_filtered"] for role in ("features", "labels")},
        "streams": sorted(map(_stream, models), key=_by_trouble),
        "brokers_down": [],
        "input": None,
        "example_ids": {},
    } | found
    return figures | {"problems": advice.problems(figures, _labels(lately))}


def curves(history: History) -> dict[str, list[float | None]]:
    """The last minutes, for charts."""
    points = list(history.points)
    return {
        "time": [point.time for point in points],
        "events_per_second": [point.rate for point in points],
        "accuracy": [point.accuracy for point in points],
        "lag": [point.lag for point in points],
        "latency_ms": [point.latency for point in points],
    }


def _labels(counts: Counter[str]) -> dict[str, Any]:
    """What became of the labels. Those unmatched include any that still wait for their event.

    Each of two counts can be too high, so the lower is taken. Labels with no outcome include those
    that the join has not reached. Early labels that were never paired include those that joined
    after all, since their event came later but was stamped before them.
    """
    outcomes = {outcome: counts[f"labels_{outcome}"] for outcome in OUTCOMES}
    outcomes["refused"] += (unread := counts["labels_unread"])
    read = max(
        counts["labels"] + unread, sum(outcomes.values())
    )  # intake may report after the join
    unpaired = max(counts["labels_early"] - counts["labels_paired"], 0)
    unmatched, near_edge = min(read - sum(outcomes.values()), unpaired), counts["labels_near_edge"]
    return {"read": read, **outcomes, "unmatched": unmatched, "near_edge": near_edge}


def _dead_letters(counts: Counter[str]) -> float:
    return counts["dead_letters"] + sum(counts[f"{role}_refused"] for role in INPUTS)


def _rolling(values: Mapping[str, float]) -> float | None:
    accuracy = share(values.get("recent_right", 0), values.get("recent_scored", 0))
    return accuracy and min(max(accuracy, 0.0), 1.0)  # corrections may take it a little past


def _allowed(values: Mapping[str, float]) -> int:
    return math.ceil(values.get("predictions", 0) * values.get("budget_share", 0))


def _open(values: Mapping[str, float]) -> float:
    return values.get("queries", 0) - sum(values.get(f"queries_{end}", 0) for end in CLOSURES)


def _shift(recent: Counter[str], overall: Counter[str]) -> float | None:
    """The total variation distance between two mixes of classes: 0 if alike, 1 if disjoint.

    >>> _shift(Counter(a=300, b=100), Counter(a=500, b=500))
    0.25
    """
    few, many = recent.total(), overall.total()
    if few < MIN_MIX:
        return None
    return sum(abs(recent[name] / few - count / many) for name, count in overall.items()) / 2


def _silent(worker: Metric) -> dict[str, Any]:
    pids = ((name[4:], pid) for name, pid in worker["values"].items() if name.startswith("pid/"))
    where = "".join(f" (process {pid:.0f} on {host})" for host, pid in pids)
    return {"name": worker["name"] + where, "since": worker["timestamp"]}


def _fall(usual: float | None, lately: float | None, labels: float) -> float:
    """How far accuracy has fallen, less what chance would explain among many streams.

    >>> _fall(0.9, 0.8, 20), round(_fall(0.9, 0.3, 100), 2)
    (0.0, 0.51)
    """
    if usual is None or lately is None:
        return 0.0
    return max(usual - lately - 3 * math.sqrt(max(usual * (1 - usual), 0.04) / labels), 0.0)


def _by_trouble(stream: View) -> tuple[float, float, float]:
    return (
        -stream["fall"],
        2 if stream["lately"] is None else stream["lately"],
        -stream["predictions"],
    )


def _stream(model: Metric) -> dict[str, Any]:
    values = model["values"]
    usual = values.get("usual") or None
    lately = share(values.get("lately_right", 0), labels := values.get("lately_scored", 0))
    return {
        "usual": usual,
        "lately": lately,
        "fall": _fall(usual, lately, labels),
        "scored_at": values.get("scored_at"),
        "name": model["name"],
        "predictions": values.get("predictions", 0),
        "labels": values.get("model_labels", 0),
        "accuracy": _rolling(values),
        "open_queries": _open(values),
        "bytes": values.get("model_bytes", 0),
    }
