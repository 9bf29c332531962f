"""A model as `serve` holds it. It predicts as the learn stage does, and never learns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from learners import ActiveLearner, Alignment, Op, Packed
from pipeline.settings import Settings
from pipeline.stages import initial_model
from pipeline.stages.learn import thresholds
from pipeline.stages.learn.predictions import may_stand_alone
from pipeline.stages.learn.thresholds import NONE
from pipeline.web.serve.reading import Shape

type Prediction = dict[str, Any]


@dataclass
class Served:
    active: ActiveLearner
    settings: Settings
    snapshot: str | None = None
    thresholds: dict[str, list[float]] = field(default_factory=dict)
    _alignments: dict[Shape, Alignment | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._rules = self.settings.predictions.rules

    def predict(self, rows: Packed, shape: Shape, explain: int) -> list[Prediction]:
        """`explain` is how many columns to name."""
        count, classes, rules = len(rows.X), self.active.classes, self._rules
        rows, ops = self._aligned(rows, shape), np.full(count, Op.PREDICT, np.uint8)
        proba = self.active.step(rows, ops, [], np.zeros(count, int), verbatim=True).proba
        chosen = thresholds.as_they_stand(rules, self.thresholds, classes, proba)
        if len(classes) == 1 and not may_stand_alone(classes[0], self.settings):
            chosen[:] = NONE
        about = {"model_version": self.active.version, "snapshot": self.snapshot}
        predictions = [
            {
                "label": None if place == NONE else classes[place],
                "confidence": None if place == NONE else shares[place],
                "probabilities": dict(zip(classes, shares, strict=True)),
                **about,
            }
            for place, shares in zip(chosen.tolist(), proba.tolist(), strict=True)
        ]
        if explain:
            places = np.where(chosen == NONE, proba.argmax(1), chosen) if classes else ()
            found = self.active.model.explain(rows, explain, [classes[n] for n in places])
            for prediction, effects in zip(predictions, found, strict=True):
                prediction["explanation"] = [{"column": c, "effect": e} for c, e in effects.items()]
        return predictions

    def _aligned(self, rows: Packed, shape: Shape) -> Packed:
        if shape.names is not None and len(shape.names) != rows.X.shape[1]:
            raise ValueError(f"it has {rows.X.shape[1]} features, not {len(shape.names)}")
        if shape not in self._alignments:
            self._alignments[shape] = initial_model.alignment(self.active.model, shape.names)
        return align(rows) if (align := self._alignments[shape]) else rows
