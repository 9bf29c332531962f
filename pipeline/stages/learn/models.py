"""Each stream's model and its figures: made on first sight, loaded on first use."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from learners import ActiveLearner
from pipeline.settings import Settings
from pipeline.stages import initial_model
from pipeline.stages.learn.open_queries import Query
from pipeline.stages.store import Store

RECENT_LABELS = 1000  # that rolling accuracy spans, as an exponential average


@dataclass
class Model:
    active: ActiveLearner
    counts: Counter[str] = field(default_factory=Counter)
    mix: Counter[str] = field(default_factory=Counter)
    """Predictions of each class."""
    recent: tuple[float, float] = (0.0, 0.0)
    """Decayed counts of right predictions and of scored ones."""
    candidate: Query | None = None
    """The event that Memory holds."""

    @property
    def width(self) -> int | None:
        return getattr(self.active.model, "n_features_in_", None)

    def score(self, right: int, scored: int) -> None:
        self.counts["labels_right"] += right
        self.counts["labels_scored"] += scored
        kept = (1 - 1 / RECENT_LABELS) ** scored
        self.recent = self.recent[0] * kept + right, self.recent[1] * kept + scored

    def values(self) -> dict[str, float]:
        shape = {f"model_{name}": value for name, value in self.active.model.describe().items()}
        recent = dict(zip(("recent_right", "recent_scored"), self.recent, strict=True))
        allowed = {"budget_share": self.active.budget.queries / self.active.budget.period}
        return {**self.counts, **recent, **shape, **allowed}


class Models:
    """Only the models used since the last checkpoint are written to the next."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._loaded: dict[str | None, Model] = {}
        self._unsaved: dict[str | None, Model] = {}
        self._unreported: dict[str | None, Model] = {}
        for stream in self.streams()[:1]:
            self.peek(stream)  # so that the wrong encoder is refused at once

    def streams(self) -> list[str | None]:
        stored = [json.loads(name.removeprefix("model/")) for name in self._store.names("model/")]
        return list(dict.fromkeys([*stored, *self._loaded]))

    def peek(self, stream: str | None) -> Model:
        """A stream's model, for reading only."""
        if stream not in self._loaded:
            self._loaded[stream] = self._load(stream) or Model(self.new_learner())
        return self._loaded[stream]

    def __getitem__(self, stream: str | None) -> Model:
        self._unsaved[stream] = self._unreported[stream] = model = self.peek(stream)
        return model

    def new_learner(self) -> ActiveLearner:
        learner, queries = initial_model.new_learner(self._settings), self._settings.queries
        return ActiveLearner(learner, queries.budget, queries.strategy, self._settings.learner.seed)

    def checkpoint(self) -> None:
        for stream, model in self._unsaved.items():
            self._store.put(f"model/{json.dumps(stream)}", model.active.to_bytes())
            figures = [model.counts, model.mix, model.recent, model.candidate]
            self._store.put_json(f"figures/{json.dumps(stream)}", figures)
        self._unsaved = {}

    def metrics(self) -> list[dict[str, Any]]:
        changed, self._unreported = self._unreported, {}
        return [
            {
                "source": "learn",
                "name": stream,
                "values": model.values(),
                "classes": dict(model.mix),
            }
            for stream, model in changed.items()
        ]

    def _load(self, stream: str | None) -> Model | None:
        data = self._store.get(f"model/{json.dumps(stream)}")
        if data is None:
            return None
        settings = self._settings
        active = ActiveLearner.from_bytes(
            data, settings.learner.encoder, settings.features.text_model
        )
        active.configure(settings.queries.budget, settings.queries.strategy)
        counts, mix, recent, held = self._store.get_json(f"figures/{json.dumps(stream)}")
        return Model(active, Counter(counts), Counter(mix), tuple(recent), held and Query(*held))
