"""What all learners share: the library's verbs, class discovery and model files."""

import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from learners.encoder import Encoder, open_encoder
from learners.encoder.text import TextModel, open_text_model
from learners.engine import Engine
from learners.estimator import Estimator
from learners.features.matrix import MAX_FEATURES, as_floats
from learners.features.packing import Packed
from learners.inputs.feed import Call, Feed
from learners.inputs.state import Inputs
from learners.kernels.arrays import Array, Floats
from learners.labels import Classes, as_weights, relative
from learners.queries.sampler import MAX_PENDING, QUERY, SAMPLER
from learners.reading import Layout, shuffled
from learners.rows import FIT, LABEL, NO_KEY, PREDICT, UNLABELLED, Shape
from learners.spelling import Label
from learners.storage import files, parts
from learners.storage.files import Arrays, Meta

# Library calls have no EVENT rows, so they never write to these.
IDLE_SAMPLER = np.zeros(1, SAMPLER)
NO_QUERIES = np.zeros(0, QUERY)
NO_PROBA = np.zeros((0, 0), np.float32)


@dataclass(kw_only=True, eq=False)
class Learner[E: Engine = Engine](Estimator, ABC):
    """A classifier that learns from a stream of raw rows, few of which have labels.

    A subclass is a `@dataclass(kw_only=True, eq=False)` whose fields are its settings, each a
    JSON value, and it makes the engine that holds its state. Threads take turns at a model, since
    even predicting writes to its scratch space.
    """

    random_state: int | None = None
    missing_label: Label | None = None
    """A label that means unlabelled, besides None, NaN and the usual blanks, such as "?"."""
    encoder: str | os.PathLike[str] | None = None
    """A file from `weakstream fit-encoder`, or an exported torch model, that rows pass through."""
    text_model: str | os.PathLike[str] | None = None
    """A pretrained model that embeds free text: a hub name or a folder."""
    keep_rows: bool = True
    """False retains no raw row after warm-up."""
    max_classes: int = 256

    default_strategy: ClassVar[str] = "explorer"
    figures: ClassVar[tuple[str, ...]] = ()
    """What the engine describes, each of which is 0 before the first row."""

    def __post_init__(self) -> None:
        """Forget everything. An override checks its own settings, and calls this."""
        if self.max_classes < 1:
            raise ValueError(f"max_classes is {self.max_classes}; it must be at least 1")
        super().__post_init__()
        self._seed = secrets.randbits(63) if self.random_state is None else int(self.random_state)
        self._encoder: Encoder | None = open_encoder(self.encoder) if self.encoder else None
        self._embed: TextModel | None = (
            open_text_model(self.text_model) if self.text_model else None
        )
        self._feed: Feed[E]
        self._width: int | None = None  # raw features; None until the first row
        self._layout, self._classes, self._labels = Layout(), Classes(), 0
        self._weights = 0.0, 0  # the total and the count of those that were given

    @abstractmethod
    def _new_engine(self, shape: Shape) -> E:
        """For rows of this shape, seeded by `self._seed`."""

    @property
    def _takes_tokens(self) -> bool:
        """If not, the engine is given a few features for each column that is not a number."""
        return False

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
            n, known = len(packed.X), len(classes.seen)
            proba = np.zeros((n, known + bool(classes.declared)), np.float32)
            if known:
                columns = constant_columns(PREDICT, n)
                self._feed.run(
                    Call(self._encode(packed), *columns, proba, NO_QUERIES), IDLE_SAMPLER
                )
            elif classes.declared:
                proba += 1 / len(classes.declared)
            return proba.take(classes.numbers, 1)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row, or None before any label is known."""
        with self._lock:
            proba, classes = self.predict_proba(X), self._classes
        if not classes.seen:
            return np.full(len(proba), None)
        likeliest: Array = classes.sorted[proba.argmax(1)]
        return likeliest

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

    def spell_classes(self) -> None:
        """Turn every class into text, for a source of labels that has nothing else and no gaps."""
        with self._lock:
            texts = [str(label) for label in self._classes.seen]
            if len(set(texts)) < len(texts):
                raise ValueError(f"some classes are the same as text: {self._classes.seen!r:.200}")
            self.missing_label, self._classes = None, Classes(texts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file from which `learners.load` continues exactly."""
        with self._lock:
            data = files.pack(*self._snapshot())
        files.write(path, data)

    def __sklearn_is_fitted__(self) -> bool:
        return self._started

    @property
    def _started(self) -> bool:
        return self._width is not None

    @property
    def _engine(self) -> E:
        return self._feed.engine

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
        return packed, layout

    def _encode(self, packed: Packed) -> Packed:
        return Packed(self._encoder(as_floats(packed.X)), *packed[1:]) if self._encoder else packed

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

    def _new_inputs(self, features: int) -> Inputs:
        return Inputs.new(features, self._embed.width if self._embed else 0, bool(self._encoder))

    # Model files

    def _dump(self) -> tuple[list[tuple[str, int]], Arrays]:
        return parts.dump(self._feed.parts() if self._started else {})

    def _snapshot(self) -> tuple[Meta, Arrays]:
        versions, arrays = self._dump()
        module = type(self).__module__
        settings = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }
        for name in ("encoder", "text_model"):
            settings[name] = settings[name] and os.fspath(settings[name])
        meta = {
            "learner": type(self).__name__,
            "module": None if module.startswith("learners.") else module,
            "parts": versions,
            "settings": settings,
            "text_model": self._embed and self._embed.identity,
            "encoder": self._encoder and self._encoder.identity,
            "seed": self._seed,
            "width": self._width,
            **self._layout.settings(),
            "classes": self._classes.seen,
            "declared": self._classes.declared,
            "weights": self._weights,
            "labels": self._labels,
        }
        return meta, arrays

    @classmethod
    def _from_snapshot(cls, meta: Meta, arrays: Arrays, **paths: Any) -> Self:
        """`paths` say where the encoder and the text model are now."""
        model = cls(**meta["settings"] | paths)
        for name, opened in (("encoder", model._encoder), ("text_model", model._embed)):
            if (identity := opened and opened.identity) != meta.get(name):
                what = name.replace("_", " ")
                raise ValueError(
                    f"the model was trained with {what} {meta.get(name) or 'none'}, but is given "
                    f"{identity or 'none'}: supply the same {what}, or start a new model"
                )
        width = meta["width"] if meta["parts"] else None
        names, classes = meta["names"], meta["classes"]
        parts.require(width is None or 0 <= width <= MAX_FEATURES, "the width")
        parts.require(names is None or len(names) == width, "the features' names")
        parts.require(
            len(set(classes) - {None}) == len(classes) * (width is not None), "the classes"
        )
        model._seed, model._labels, model._width = int(meta["seed"]), int(meta["labels"]), width
        model._layout, model._classes = Layout.of(meta), Classes(classes, meta.get("declared", ()))
        total, count = meta.get("weights", model._weights)
        model._weights = float(total), int(count)
        if width is not None:
            features = model._encode(Packed(np.zeros((1, width), np.float32))).X.shape[1]
            stored = parts.Stored(dict(meta["parts"]), arrays)
            inputs = model._new_inputs(features).restored(stored)
            model._feed = Feed(inputs, model._new_engine(inputs.shape), len(classes))
            if unknown := stored.versions.keys() - model._feed.parts().keys():
                raise ValueError(f"the model has a part {min(unknown)!r}: upgrade Weakstream")
            model._feed.restore(stored)
        return model


@lru_cache(maxsize=8)
def constant_columns(op: int, n: int) -> tuple[Array, Array, Array, Floats]:
    """The ops, targets, keys and weights of n unlabelled rows. Loops only read them."""
    targets, keys = np.full(n, UNLABELLED, np.int32), np.full(n, NO_KEY, np.int64)
    return np.full(n, op, np.uint8), targets, keys, np.ones(n, np.float32)


def _labelled(labels: Sequence[Label | None]) -> Array:
    return np.flatnonzero([label is not None for label in labels])
