"""What all learners share: the library's verbs."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import nlargest
from typing import Any, ClassVar, Self

import numpy as np

from learners.engine import Engine
from learners.explanation import effects
from learners.features.column import Column
from learners.features.hidden import Hidden
from learners.features.layout import Features
from learners.features.packing import Packed
from learners.inputs.feed import Call, Feed
from learners.kernels.arrays import Array, Floats
from learners.labels import Classes, as_weights, relative
from learners.queries.sampler import MAX_PENDING, QUERY, SAMPLER
from learners.reading import Layout, shuffled
from learners.rows import FIT, LABEL, NO_KEY, PREDICT, UNLABELLED, Choice
from learners.spelling import Label, Spellings
from learners.stateful import Stateful
from learners.storage import files

# Library calls have no EVENT rows, so they never write to these.
IDLE_SAMPLER = np.zeros(1, SAMPLER)
NO_QUERIES = np.zeros(0, QUERY)
NO_PROBA = np.zeros((0, 0), np.float32)


@dataclass(kw_only=True, eq=False)
class Learner[E: Engine = Engine](Stateful[E]):
    """A classifier that learns from a stream of raw rows, few of which have labels.

    A subclass is a `@dataclass(kw_only=True, eq=False)` whose fields are its settings, each a
    JSON value, and it makes the engine that holds its state. Threads take turns at a model, since
    even predicting writes to its scratch space.
    """

    default_strategy: ClassVar[str] = "explorer"
    figures: ClassVar[tuple[str, ...]] = ()
    """What the engine describes, each of which is 0 before the first row."""

    @property
    def max_pending(self) -> int:
        """How many unanswered queries the model keeps in mind: 1 to MAX_PENDING."""
        return MAX_PENDING

    # Learning and predicting

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn new rows. In `y`, None or NaN means unlabelled; `classes` is not needed."""
        return self._learn(X, y, sample_weight, classes, FIT)

    def teach(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn late labels for rows that `partial_fit` has already seen."""
        return self._learn(X, y, sample_weight, None, LABEL)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget everything, then learn these rows in one pass. Their order does not matter."""
        with self._lock:
            fresh = type(self)(**self.get_params())._learn(X, y, sample_weight, None, FIT, True)
            self.__dict__ |= {name: value for name, value in vars(fresh).items() if name != "_lock"}
        return self

    def predict_proba(self, X: Any) -> Floats:
        """A probability for each row and each of `classes_`."""
        with self._lock:
            packed, classes = self._read(X)[0], self._classes
            n, known = len(packed.X), len(classes.heads)
            proba = np.zeros((n, known + bool(classes.declared)), np.float32)
            if known:
                columns = constant_columns(PREDICT, n)
                self._feed.run(
                    Call(self._encode(packed), *columns, proba, NO_QUERIES), IDLE_SAMPLER
                )
            elif classes.declared:
                proba += 1 / len(classes.declared)
            return classes.folded(proba).take(classes.numbers, 1)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row, or None before any label is known."""
        with self._lock:
            proba, classes = self.predict_proba(X), self._classes
        if not classes.seen:
            return np.full(len(proba), None)
        likeliest: Array = classes.sorted[proba.argmax(1)]
        return likeliest

    def explain(self, X: Any, top: int = 3, of: Any = None) -> list[dict[str, float]]:
        """For each row, the `top` columns that moved its prediction most, the strongest first.

        Each comes with what it adds to the probability of the likeliest class, or of the class that
        `of` gives for that row.
        """
        with self._lock:
            packed, known = self._read(X)[0], self._classes.sorted.tolist()
            if not self._classes.seen:
                return [{} for _ in packed.X]
            classes = self.predict_proba(packed).argmax(1)
            if of is not None:
                if strangers := set(wanted := self._clean(of, len(classes))) - set(known):
                    raise ValueError(f"of names {strangers.pop()!r:.60}, which is no class")
                classes = np.array(list(map(known.index, wanted)), int)
            names = self._layout.names_for(self.n_features_in_)
            found = effects(self.predict_proba, packed, classes, names, self._feed.inputs)
            return [dict(nlargest(top, own.items(), lambda item: abs(item[1]))) for own in found]

    def score(self, X: Any, y: Any) -> float:
        """Accuracy on the labelled rows."""
        guesses = self.predict(X).tolist()
        pairs = zip(guesses, self._clean(y, len(guesses)), strict=True)
        return float(np.mean([guess == label for guess, label in pairs if label is not None]))

    @property
    def classes_(self) -> Array:
        """The classes seen so far, or those that `partial_fit` was given, sorted."""
        return self._classes.sorted

    @property
    def n_features_in_(self) -> int:
        if self._width is None:
            raise AttributeError("n_features_in_ is not known before the first row")
        return self._width

    @property
    def feature_names_in_(self) -> Array:
        if self._layout.names is None:
            raise AttributeError("feature_names_in_ needs a first call with named columns")
        return np.array(self._layout.names, object)

    @property
    def columns_(self) -> dict[str, str]:
        """How each column of a frame is read, or why it is left out."""
        return self._layout.readings

    def describe(self) -> dict[str, float]:
        """Figures for dashboards: the labels taught and doubted, and the model's size."""
        with self._lock:
            size = sum(array.nbytes for array in self._dump()[1].values())
            figures = self._engine.describe() if self._started else dict.fromkeys(self.figures, 0)
            doubted = int(self._feed.runs.tally["doubted"][0]) if self._started else 0
            return {**figures, "doubted": doubted, "labels": self._labels, "bytes": size}

    @property
    def features_(self) -> Features:
        """How the columns that it knows are read."""
        return self._layout.features

    @property
    def ignored_(self) -> list[str]:
        return list(self._layout.hidden.columns)

    # Changing a model

    def ignore(self, columns: Iterable[str]) -> None:
        """Do without just these columns from now on, and keep what has been learned."""
        with self._lock:
            layout, rows = self._layout, np.zeros((0, 0))
            if self._started and not self._encoder:
                rows = self._feed.inputs.as_given(self._engine.recent_rows())
            hidden = Hidden.fitted(columns, layout.names_for(self._width or 0), rows)
            self._layout = Layout(layout.names, layout.columns, hidden)

    def name_features(self, names: Sequence[str], columns: Iterable[Column] = ()) -> None:
        """For a model that is given encoded rows: its features' names, and the rows' columns."""
        with self._lock:
            if self._width not in (None, len(names)):
                raise ValueError(f"there are {len(names)} names, but {self._width} features")
            plain = set(names)
            hows = {c.name: c for c in columns if c.kind != "number" or c.name not in plain}
            self._layout = Layout(names, hows, self._layout.hidden)

    def rename_class(self, old: Label, new: Label) -> None:
        """If `new` is a class already, the two are merged."""
        with self._lock:
            spellings = Spellings(self._classes.seen)
            if (found := spellings.find(old)) is None:
                raise ValueError(f"the model has no class {old!r:.60}")
            if (other := spellings.find(new)) not in (None, found):
                self._classes, found = self._classes.renamed(found, other), other
            self._classes = self._classes.renamed(found, new)

    def forget_rows(self, chosen: Choice | None = None) -> None:
        """Erase the raw rows that it keeps: all, or those whose keys are `chosen`."""
        with self._lock:
            if self._started:
                self._feed.inputs.forget_rows()
                self._engine.forget_rows(chosen)

    def spell_classes(self) -> None:
        """Turn every class into text, for a source of labels that has nothing else and no gaps."""
        with self._lock:
            texts = [str(label) for label in self._classes.heads]
            if len(set(texts)) < len(self._classes.seen):
                raise ValueError(f"some classes are the same as text: {self._classes.seen!r:.200}")
            self.missing_label, self._classes = None, Classes(texts, (), self._classes.retired)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file from which `learners.load` continues exactly."""
        files.write(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """What `save` writes, for `learners.loads`."""
        with self._lock:
            return files.pack(*self._snapshot())

    def __sklearn_is_fitted__(self) -> bool:
        return self._started

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, op: int, shuffle: bool = False
    ) -> Self:
        with self._lock:
            (packed, layout), known, weights = self._read(X), self._classes, None
            n = len(packed.X)
            if classes is not None:
                known = known.declaring(classes, self.missing_label, self.max_classes)
            labels: Sequence[Label | None] = (
                [None] * n if y is None else known.clean(y, n, self.missing_label)
            )
            if sample_weight is not None:
                weights = self._weigh(sample_weight, n)
                labels = [y if w else None for y, w in zip(labels, weights.tolist(), strict=True)]
            if shuffle or (op == LABEL and None in labels):
                wanted = (
                    shuffled(packed, labels, weights, self._seed) if shuffle else _labelled(labels)
                )
                packed, labels = packed.take(wanted), [labels[i] for i in wanted.tolist()]
                weights = None if weights is None else weights[wanted]
            if not labels:
                self._classes = known
                return self
            packed, targets = self._admit(packed, layout, known, labels, 0)
            ops, _, keys, shares = constant_columns(op, len(labels))
            if weights is not None:
                shares, self._weights = relative(weights * (targets != UNLABELLED), *self._weights)
            self._feed.run(
                Call(packed, ops, targets, keys, shares, NO_PROBA, NO_QUERIES), IDLE_SAMPLER
            )
        return self

    def _release(self, index: int) -> None:
        with self._lock:
            if self._started:
                self._engine.release(index)

    def _read(self, X: Any) -> tuple[Packed, Layout]:
        packed, layout = self._layout.read(X, self._width or 0, self._embed)
        if self._width not in (None, width := packed.X.shape[1]):
            raise ValueError(f"X has {width} features, but the model has {self._width}")
        return layout.visible(packed), layout

    def _clean(self, y: Any, n: int) -> list[Label | None]:
        return self._classes.clean(y, n, self.missing_label)

    def _weigh(self, sample_weight: Any, n: int) -> Array:
        return as_weights(sample_weight, n)

    def _admit(
        self,
        packed: Packed,
        layout: Layout,
        classes: Classes,
        labels: Sequence[Label | None],
        first: int,
    ) -> tuple[Packed, Array]:
        """Encode rows and number their labels. Whatever can be refused is, before any change.

        The `first` row that a model learns fixes its features.
        """
        encoded = self._encode(packed)
        classes, targets = classes.with_labels(labels, self.max_classes)
        if self._width is None:
            if not (packed.X.shape[1] or len(packed.starts)):
                raise ValueError("X has no column with a value to learn from")
            inputs = self._new_inputs(encoded.X.shape[1])
            inputs = inputs.with_columns_of(packed.named(first), True, not self._takes_tokens)
            self._feed = Feed(inputs, self._new_engine(inputs.shape))
            self._width = packed.X.shape[1]
        self._layout, self._classes = layout, classes
        self._labels += len(targets) - targets.count(UNLABELLED)
        return encoded, np.fromiter(targets, np.int32, len(targets))


@lru_cache(maxsize=8)
def constant_columns(op: int, n: int) -> tuple[Array, Array, Array, Floats]:
    """The ops, targets, keys and weights of n unlabelled rows. Loops only read them."""
    targets, keys = np.full(n, UNLABELLED, np.int32), np.full(n, NO_KEY, np.int64)
    return np.full(n, op, np.uint8), targets, keys, np.ones(n, np.float32)


def _labelled(labels: Sequence[Label | None]) -> Array:
    return np.flatnonzero([label is not None for label in labels])
