"""A query as an annotator sees it."""

import io
import math
from base64 import b64encode
from typing import Any

import numpy as np
from PIL import Image

from learners import FIELDS, Array
from pipeline.settings import Features
from pipeline.web.desk.context import Context
from pipeline.web.desk.named import named_values

MAX_FEATURES_SHOWN = 200
IN_ORDER = 12  # with more features than this, the most unusual come first
CHOICES = {
    "explorer": "This event stood out from recent ones as worth a label.",
    "memory": "Of its stretch of events, the model expected the most from this one.",
    "random": "This event was drawn at random.",
    "opening": "The model is new, and this event is unlike those that it has asked about.",
}


def card(query: dict[str, Any], context: Context, features: Features) -> dict[str, Any]:
    sample = context.sample(query["stream"], np.array(query["features"]))
    image = picture(sample, features.image)
    named = [
        {"field": f, "name": n, "value": value} for (f, n), value in named_values(query).items()
    ]
    return {name: value for name, value in query.items() if name not in FIELDS} | {
        "named": named,
        "reason": reason(query),
        "classes": context.choices(query["stream"]),
        "picture": image,
        "feature_count": sample.shape[1],
        "features": [] if image else _in_context(sample, feature_names(features, sample.shape[1])),
    }


def feature_names(features: Features, width: int) -> list[str]:
    if features.names and len(features.names) == width:
        return features.names
    return [f"feature {number}" for number in range(1, width + 1)]


def reason(query: dict[str, Any]) -> str:
    """Why the model asked, in words."""
    ranked = sorted(query["probabilities"].items(), key=lambda pair: -(pair[1] or 0))
    if query["guess"] is None or not ranked:
        return "The model had no label yet, so any answer teaches it."
    choice = CHOICES.get(query["strategy"], "")
    if len(ranked) == 1:
        return f"The model knew only one class. {choice}"
    (first, high), (second, low) = ranked[:2]
    if high and low and high - low < 0.3:
        return f"The model was torn between “{first}” and “{second}”. {choice}"
    return choice


def picture(sample: Array, shape: str | None) -> str | None:
    """The first row as a PNG data address, on the scale of all the rows. Higher is brighter."""
    sizes = [int(size) for size in shape.split("x")] if shape else []
    if not sample.size or not sizes or math.prod(sizes) != sample.shape[1]:
        return None
    low, high = np.fmin.reduce(sample, None), np.fmax.reduce(sample, None)
    levels = np.nan_to_num((sample[0] - low) / ((high - low) or 1))
    png = io.BytesIO()
    Image.fromarray(np.rint(levels * 255).astype(np.uint8).reshape(sizes)).save(png, "PNG")
    return "data:image/png;base64," + b64encode(png.getvalue()).decode()


def as_sent(value: float) -> float:
    """Without the digits that a 32-bit float gains as it is widened. A large value is exact.

    >>> as_sent(float(np.float32(124954.7))), as_sent(2.0**30 + 1)
    (124954.7, 1073741825.0)
    """
    return float(str(np.float32(value)) if abs(value) < 2**20 else value)


def _in_context(sample: Array, names: list[str]) -> list[dict[str, Any]]:
    """Each value of the first row, with the range and the quartiles of all the rows."""
    last = np.maximum(np.isfinite(sample).sum(axis=0) - 1, 0)
    ranks = np.rint(np.linspace(0, 1, 5)[:, None] * last).astype(int)
    spread = np.take_along_axis(np.sort(sample, axis=0), ranks, axis=0)  # NaN sorts last
    low, lower, median, upper, high = spread
    with np.errstate(invalid="ignore"):
        oddness = np.nan_to_num(abs(sample[0] - median) / (upper - lower + (high - low) / 4))
    order = np.argsort(-oddness, kind="stable") if len(names) > IN_ORDER else range(len(names))
    return [
        {
            "name": names[i],
            "value": as_sent(sample[0, i]),
            "spread": list(map(as_sent, spread[:, i])),
        }
        for i in order[:MAX_FEATURES_SHOWN]
    ]
