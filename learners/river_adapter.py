"""Either learner as a River classifier."""

import math
from typing import Any

import numpy as np
from river.base import Classifier

from learners.base import Learner
from learners.kernels.arrays import Floats


class RiverClassifier(Classifier):
    """Runs a learner on River's dictionaries. The first row that it learns names the features.

    A feature that a later row leaves out is missing. `learn_one(x, None)` learns an unlabelled row.
    """

    def __init__(self, model: Learner) -> None:
        self.model = model
        self._features: dict[Any, None] = dict.fromkeys(getattr(model, "feature_names_in_", ()))

    @property
    def _multiclass(self) -> bool:
        return True

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> RiverClassifier:
        """The same settings, and nothing learned."""
        fresh = {"model": type(self.model)(**self.model.get_params())}
        return super().clone(fresh | (new_params or {}), include_attributes)

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        features = self._features or dict.fromkeys(x)
        self.model.partial_fit(_as_row(x, features), [y])
        self._features = features

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        proba = self.model.predict_proba(_as_row(x, self._features or dict.fromkeys(x)))
        return dict(zip(self.model.classes_.tolist(), proba[0].tolist(), strict=True))


def _as_row(x: dict[Any, Any], features: dict[Any, None]) -> Floats:
    if not x.keys() <= features.keys():
        name = next(name for name in x if name not in features)
        raise ValueError(f"feature {name!r} was not in the first row, which fixed the features")
    row = np.empty((1, len(features)), np.float32)
    for index, name in enumerate(features):
        try:
            row[0, index] = math.nan if (value := x.get(name)) is None else value
        except TypeError, ValueError:
            raise ValueError(f"feature {name!r} is {value!r:.40}; encode it as a number") from None
    return row
