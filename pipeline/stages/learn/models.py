"""Each stream's model: its learner, and the figures that are kept beside that."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from learners import ActiveLearner, Learner
from pipeline.settings import Settings
from pipeline.stages import initial_model
from pipeline.stages.learn.cache import LearnerCache, Memory
from pipeline.stages.learn.open_queries import Query
from pipeline.stages.learn.positives import Positives
from pipeline.stages.learn.renames import rename_classes
from pipeline.stages.store import Store

RECENT_LABELS = 1000  # that rolling accuracy spans, as an exponential average
LATELY_LABELS = 100  # and a quicker figure, by which a stream in trouble is found


@dataclass(slots=True)
class Defaults:
    """What controls for all streams have left for those that are yet to come."""

    paused: bool = False
    renames: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Life:
    """Where a model is in its life cycle."""

    kind: str
    paused: bool = False
    renames: dict[str, str] = field(default_factory=dict)
    snapshot: str | None = None
    """The last that it was saved as, or restored from."""
    labels: int = 0
    taught_at: int = 0
    due_labels: int = 0
    due_at: int = 0
    """With the count before it, when the next automatic snapshot is due."""
    challenger: str | None = None
    """The kind of its challenger, once that has met a row."""
    comparison: dict[str, float] = field(default_factory=dict)
    """Decayed sums over the labels that have scored both."""
    lately: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """Like a model's `recent`, over fewer labels."""
    usual: float = 0.0
    """The best that it has lately done, which sinks slowly toward what it does now."""
    times: dict[str, int] = field(default_factory=dict)
    """When it was last scored, saved as a snapshot and rolled back."""

    def values(self) -> dict[str, float]:
        states = {f"kind/{self.kind}": 1, f"challenger/{self.challenger}": bool(self.challenger)}
        states["paused"] = self.paused
        compared = {f"compared/{name}": value for name, value in self.comparison.items()}
        times = {f"{name}_at": time for name, time in self.times.items()}
        lately = dict(zip(("lately_right", "lately_scored"), self.lately, strict=True))
        return (
            {name: 1 for name, holds in states.items() if holds}
            | compared
            | times
            | lately
            | {"usual": self.usual}
        )


@dataclass(slots=True)
class Model:
    stream: str | None
    learners: LearnerCache
    life: Life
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

    @property
    def accuracy(self) -> float | None:
        """On recent labels."""
        right, scored = self.recent
        return min(max(right / scored, 0), 1) if scored >= 1 else None

    def start_over(self) -> None:
        self.learners.replace(self.stream)
        self.candidate = None

    def go_on_with(self, copy: bytes, kind: str) -> None:
        """Takes another learner. What was measured of the last says nothing of it."""
        self.learners.replace(self.stream, copy)
        self.candidate, self.recent = None, (0.0, 0.0)
        self.life.kind, self.life.comparison, self.life.lately = kind, {}, [0.0, 0.0]
        self.life.usual = 0.0

    def score(self, right: int, scored: int, wall: int) -> None:
        self.counts["labels_right"] += right
        self.counts["labels_scored"] += scored
        kept = (1 - 1 / RECENT_LABELS) ** scored
        self.recent = self.recent[0] * kept + right, self.recent[1] * kept + scored
        self.life.times["scored"] = wall
        if scored > 0:  # a batch of many more labels counts as only so many
            kept = (1 - 1 / LATELY_LABELS) ** scored
            new = (1 - kept) * LATELY_LABELS
            was_right, was_scored = (life := self.life).lately
            life.lately = [was_right * kept + new * right / scored, was_scored * kept + new]
            if life.lately[1] >= LATELY_LABELS / 2:
                now = life.lately[0] / life.lately[1]
                life.usual = now + max(life.usual - now, 0) * (1 - 1 / RECENT_LABELS) ** scored

    def values(self) -> dict[str, float]:
        shape = {f"model_{name}": n for name, n in self.learners.shape(self.stream).items()}
        recent = dict(zip(("recent_right", "recent_scored"), self.recent, strict=True))
        return {**self.counts, **recent, **shape, **self.life.values()}


class Models:
    """Only the models used since the last checkpoint are written to the next."""

    def __init__(self, store: Store, settings: Settings, memory: Memory) -> None:
        self._store, self._settings = store, settings
        self._learners = LearnerCache(store, settings, memory, self._new_learner)
        self.defaults = Defaults(**store.get_json("defaults", {}))
        self._unsaved: dict[str | None, Model] = {}
        self._unreported: dict[str | None, None] = {}

    def __contains__(self, stream: str | None) -> bool:
        return stream in self._learners

    def streams(self) -> list[str | None]:
        return self._learners.streams()

    def peek(self, stream: str | None) -> Model:
        """A stream's model, for reading only."""
        if model := self._unsaved.get(stream):
            return model
        kind, defaults = self._settings.learner.kind, self.defaults
        if not (stored := self._store.get_json(figures_name(stream))):
            return Model(
                stream, self._learners, Life(kind, defaults.paused, dict(defaults.renames))
            )
        counts, mix, (right, scored), held, positives, thresholds, life = Figures(*stored)
        if thresholds is None and len(mix) <= 1:
            positives = {}
        return Model(
            stream,
            self._learners,
            Life(**life or {"kind": kind}),
            Counter(counts),
            Counter(mix),
            (right, scored),
            Query(*held) if held else None,
            None if positives is None else Positives(**positives),
            thresholds or {},
        )

    def renames(self, rows: pa.RecordBatch) -> dict[str | None, dict[str, str]]:
        """Of those of the rows' streams that have any."""
        lives = {name: self[name].life for name in rows["stream"].unique().to_pylist()}
        return {name: life.renames for name, life in lives.items() if life.renames}

    def drop(self, stream: str | None) -> None:
        """Its next metric is empty, which says that it has gone."""
        self._learners.drop(stream)
        self._store.delete(figures_name(stream))
        self._unsaved.pop(stream, None)
        self._unreported[stream] = None

    def __getitem__(self, stream: str | None) -> Model:
        self._unreported[stream] = None
        self._unsaved[stream] = model = self.peek(stream)
        return model

    def checkpoint(self) -> None:
        self._learners.checkpoint()
        for stream, model in self._unsaved.items():
            figures: list[Any] = [model.counts, model.mix, model.recent, model.candidate]
            figures += [model.positives and asdict(model.positives), model.thresholds]
            self._store.put_json(figures_name(stream), [*figures, asdict(model.life)])
        self._store.put_json("defaults", asdict(self.defaults))
        self._unsaved = {}

    def metrics(self, most: int | None) -> list[dict[str, Any]]:
        """Of the models that have changed, those that have waited longest."""
        models = [self.peek(stream) for stream in islice(self._unreported, most)]
        for model in models:
            del self._unreported[model.stream]
        budget = self._settings.queries.budget
        allowed = {"budget_share": budget.queries / budget.period}
        return [
            {
                "source": "learn",
                "name": model.stream,
                "values": model.values() | allowed if model.stream in self else {},
                "classes": dict(model.mix),
            }
            for model in models
        ]

    def _new_learner(self, stream: str | None) -> Learner:
        learner, life = initial_model.new_learner(self._settings), self.peek(stream).life
        life.kind = self._settings.learner.kind
        rename_classes(learner, life.renames)
        if self.defaults.ignored:
            learner.ignore([*learner.ignored_, *self.defaults.ignored])
        return learner


class Figures(NamedTuple):
    """A model's, as they are stored. An earlier release's lack the last."""

    counts: dict[str, int]
    mix: dict[str, int]
    recent: tuple[float, float]
    candidate: list[Any] | None
    positives: dict[str, Any] | None = None
    thresholds: dict[str, list[float]] | None = None
    life: dict[str, Any] | None = None


def figures_name(stream: str | None) -> str:
    return f"figures/{json.dumps(stream)}"
