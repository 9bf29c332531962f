"""Each stream's model: its learner, and the figures that are kept beside that."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

from learners import ActiveLearner
from pipeline.settings import Settings
from pipeline.stages.learn.cache import LearnerCache, Memory
from pipeline.stages.learn.open_queries import Query
from pipeline.stages.learn.positives import Positives
from pipeline.stages.store import Store

RECENT_LABELS = 1000  # that rolling accuracy spans, as an exponential average


@dataclass(slots=True)
class Model:
    stream: str | None
    learners: LearnerCache
    counts: Counter[str] = field(default_factory=Counter)
    mix: Counter[str] = field(default_factory=Counter)
    """Predictions of each class."""
    recent: tuple[float, float] = (0.0, 0.0)
    """Decayed counts of right predictions and of scored ones."""
    candidate: Query | None = None
    """The event that the memory strategy holds."""
    positives: Positives | None = field(default_factory=Positives)
    """None once its labels have named two classes."""
    thresholds: dict[str, list[float]] = field(default_factory=dict)
    """What it takes to hold a class's precision or share."""

    @property
    def active(self) -> ActiveLearner:
        """Good until another model's is asked for."""
        return self.learners[self.stream]

    @property
    def width(self) -> int | None:
        return self.learners.width(self.stream)

    def score(self, right: int, scored: int) -> None:
        self.counts["labels_right"] += right
        self.counts["labels_scored"] += scored
        kept = (1 - 1 / RECENT_LABELS) ** scored
        self.recent = self.recent[0] * kept + right, self.recent[1] * kept + scored

    def values(self) -> dict[str, float]:
        shape = {f"model_{name}": n for name, n in self.learners.shape(self.stream).items()}
        recent = dict(zip(("recent_right", "recent_scored"), self.recent, strict=True))
        return {**self.counts, **recent, **shape}


class Models:
    """Only the models used since the last checkpoint are written to the next."""

    def __init__(self, store: Store, settings: Settings, memory: Memory) -> None:
        self._store, self._learners = store, LearnerCache(store, settings, memory)
        self._budget = settings.queries.budget
        self._unsaved: dict[str | None, Model] = {}
        self._unreported: dict[str | None, None] = {}

    def streams(self) -> list[str | None]:
        return self._learners.streams()

    def peek(self, stream: str | None) -> Model:
        """A stream's model, for reading only."""
        if model := self._unsaved.get(stream):
            return model
        if not (figures := self._store.get_json(f"figures/{json.dumps(stream)}")):
            return Model(stream, self._learners)
        counts, mix, recent, held, *more = figures
        found = Counter(counts), Counter(mix), tuple(recent), held and Query(*held)
        positives, thresholds = more or (None if len(mix) > 1 else {}, {})  # an earlier release's
        positives = None if positives is None else Positives(**positives)
        return Model(stream, self._learners, *found, positives, thresholds)

    def __getitem__(self, stream: str | None) -> Model:
        self._unreported[stream] = None
        self._unsaved[stream] = model = self.peek(stream)
        return model

    def checkpoint(self) -> None:
        self._learners.checkpoint()
        for stream, model in self._unsaved.items():
            figures: list[Any] = [model.counts, model.mix, model.recent, model.candidate]
            figures += [model.positives and asdict(model.positives), model.thresholds]
            self._store.put_json(f"figures/{json.dumps(stream)}", figures)
        self._unsaved = {}

    def metrics(self, most: int | None) -> list[dict[str, Any]]:
        """Of the models that have changed, those that have waited longest."""
        models = [self.peek(stream) for stream in islice(self._unreported, most)]
        for model in models:
            del self._unreported[model.stream]
        allowed = {"budget_share": self._budget.queries / self._budget.period}
        return [
            {
                "source": "learn",
                "name": model.stream,
                "values": model.values() | allowed,
                "classes": dict(model.mix),
            }
            for model in models
        ]
