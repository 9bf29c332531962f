"""Either learner as a River classifier."""

from typing import Any

from river.base import Classifier

from learners.base import Learner


class RiverClassifier(Classifier):
    """Runs a learner on River's dictionaries, whose keys may vary from row to row.

    `learn_one(x, None)` learns an unlabelled row.
    """

    def __init__(self, model: Learner) -> None:
        self.model = model

    @property
    def _multiclass(self) -> bool:
        return True

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> RiverClassifier:
        """The same settings, and nothing learned."""
        fresh = {"model": type(self.model)(**self.model.get_params())}
        return super().clone(fresh | (new_params or {}), include_attributes)

    def learn_one(self, x: dict[Any, Any], y: Any, w: float | None = None) -> None:
        self.model.partial_fit([x], [y], sample_weight=w)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        proba = self.model.predict_proba([x])
        return dict(zip(self.model.classes_.tolist(), proba[0].tolist(), strict=True))
