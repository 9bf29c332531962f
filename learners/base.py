"""What all learners share: the library's verbs, class discovery and model files."""

import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from threading import RLock
from typing import Any, ClassVar, Self

import numpy as np

from learners.encoder import Encoder, open_encoder
from learners.engine import Engine
from learners.features.matrix import MAX_FEATURES, Label, as_label, as_list, as_matrix, column_names
from learners.kernels.arrays import Array, Floats
from learners.queries.sampler import MAX_PENDING, QUERY, SAMPLER
from learners.rows import FIT, LABEL, PREDICT, UNLABELLED, Rows
from learners.storage import files, parts
from learners.storage.files import Arrays, Meta

# Library calls have no EVENT rows, so they never write to these.
IDLE_SAMPLER = np.zeros(1, SAMPLER)
NO_QUERIES = np.zeros(0, QUERY)
NO_PROBA = np.zeros((0, 0), np.float32)


@dataclass(kw_only=True, eq=False)
class Learner[E: Engine = Engine](ABC):
    """A classifier that learns from a stream of raw rows, few of which have labels.

    A subclass is a `@dataclass(kw_only=True, eq=False)` whose fields are its settings, each a
    JSON value, and it makes the engine that holds its state. Threads take turns at a model, since
    even predicting writes to its scratch space.
    """

    random_state: int | None = None
    missing_label: Label | None = None
    """A label that means unlabelled, besides None and NaN."""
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
        self._lock: RLock = getattr(self, "_lock", None) or RLock()
        self._engine: E
        self._seed = secrets.randbits(63) if self.random_state is None else int(self.random_state)
        self._encoder: Encoder | None = open_encoder(self.encoder) if self.encoder else None
        self._width = 0  # raw features; 0 until the first row
        self._names: list[str] | None = None
        self._classes: list[Label] = []  # in order of first appearance
        self._targets: dict[Label | None, int] = {None: UNLABELLED}  # and the classes
        self._labels = 0
        self._sorted: tuple[Array, Array] | None = None

    @abstractmethod
    def _new_engine(self, features: int) -> E:
        """For rows of this width, seeded by `self._seed`."""

    @property
    def max_pending(self) -> int:
        """How many unanswered queries the model keeps in mind: 1 to MAX_PENDING."""
        return MAX_PENDING

    # Learning and predicting

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Learn new rows. In `y`, None or NaN means unlabelled; `classes` is not needed."""
        return self._learn(X, y, FIT)

    def teach(self, X: Any, y: Any) -> Self:
        """Learn late labels for rows that `partial_fit` has already seen."""
        return self._learn(X, y, LABEL)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Forget everything, then learn these rows in one pass."""
        with self._lock:
            self.__post_init__()
            return self.partial_fit(X, y)

    def predict_proba(self, X: Any) -> Floats:
        """A probability for each row and each of `classes_`."""
        with self._lock:
            matrix = self._matrix(X)
            proba = np.zeros((len(matrix), len(self._classes)), np.float32)
            if self._classes:
                columns = _constant_columns(PREDICT, len(matrix))
                rows = Rows(self._encode(matrix), *columns, proba, NO_QUERIES)
                self._engine.run(rows, IDLE_SAMPLER)
            return proba.take(self._in_order()[1], 1)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row, or None before any label is known."""
        with self._lock:
            proba, classes = self.predict_proba(X), self._in_order()[0]
        likeliest: Array = classes[proba.argmax(1)] if len(classes) else np.full(len(proba), None)
        return likeliest

    def score(self, X: Any, y: Any) -> float:
        """Accuracy on the labelled rows."""
        guesses = self.predict(X).tolist()
        pairs = zip(guesses, self._clean(y, len(guesses)), strict=True)
        return float(np.mean([guess == label for guess, label in pairs if label is not None]))

    @property
    def classes_(self) -> Array:
        """The classes seen so far, sorted."""
        with self._lock:
            return self._in_order()[0]

    @property
    def n_features_in_(self) -> int:
        if not self._started:
            raise AttributeError("n_features_in_ is not known before the first row")
        return self._width

    @property
    def feature_names_in_(self) -> Array:
        if self._names is None:
            raise AttributeError("feature_names_in_ needs a first call with named columns")
        return np.array(self._names, object)

    def describe(self) -> dict[str, float]:
        """Figures for dashboards: the labels learned, the bytes of state, and the model's size."""
        with self._lock:
            size = sum(array.nbytes for array in self._dump()[1].values())
            figures = self._engine.describe() if self._started else dict.fromkeys(self.figures, 0)
            return {**figures, "labels": self._labels, "bytes": size}

    def spell_classes(self) -> None:
        """Turn every class into text, for a source of labels that has nothing else and no gaps."""
        with self._lock:
            texts = [str(label) for label in self._classes]
            if len(set(texts)) < len(texts):
                raise ValueError(f"some classes are the same as text: {self._classes!r:.200}")
            self.missing_label, self._classes, self._targets = None, [], {None: UNLABELLED}
            self._add_classes(texts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file from which `learners.load` continues exactly."""
        with self._lock:
            data = files.pack(*self._snapshot())
        files.write(path, data)

    @property
    def _started(self) -> bool:
        return self._width > 0

    def _learn(self, X: Any, y: Any, op: int) -> Self:
        with self._lock:
            matrix = self._matrix(X)
            n = len(matrix)
            labels: Sequence[Label | None] = [None] * n if y is None else self._clean(y, n)
            if op == LABEL and None in labels:
                matrix = matrix[[label is not None for label in labels]]
                labels = [label for label in labels if label is not None]
            if labels:
                names = self._names if self._width else column_names(X)
                encoded, targets = self._admit(matrix, labels)
                self._names = names
                ops, _, keys = _constant_columns(op, len(labels))
                rows = Rows(encoded, ops, targets, keys, NO_PROBA, NO_QUERIES)
                self._engine.run(rows, IDLE_SAMPLER)
        return self

    def _release(self, index: int) -> None:
        with self._lock:
            if self._started:
                self._engine.release(index)

    def _matrix(self, X: Any) -> Floats:
        if hasattr(X, "X"):
            X = X.X if X.X.shape[1] else np.zeros((len(X.X), 1), np.float32)
        matrix = as_matrix(X, self._names)
        if self._width and matrix.shape[1] != self._width:
            raise ValueError(f"X has {matrix.shape[1]} features, but the model has {self._width}")
        return matrix

    def _encode(self, matrix: Floats) -> Floats:
        return matrix if self._encoder is None else self._encoder(matrix)

    def _clean(self, y: Any, n: int) -> list[Label | None]:
        """One label a row, with None for each way of saying that there is none."""
        labels = as_list(y, n)
        try:
            distinct = set(labels)
        except TypeError:  # `as_label` says what is wrong with it
            return [as_label(label, self.missing_label) for label in labels]
        if self._targets.keys() >= distinct:
            return labels
        plain = {label: as_label(label, self.missing_label) for label in dict.fromkeys(labels)}
        return list(map(plain.__getitem__, labels))

    def _admit(self, matrix: Floats, labels: Sequence[Label | None]) -> tuple[Floats, Array]:
        """Encode rows and number their labels. Whatever can be refused is, before any change."""
        encoded = self._encode(matrix)
        new, targets = [], list(map(self._targets.get, labels))
        if None in targets:
            new = [y for y in dict.fromkeys(labels) if y is not None and y not in self._targets]
            if len(new) > (room := self.max_classes - len(self._classes)):
                raise ValueError(
                    f"label {new[room]!r:.60} is one class more than max_classes={self.max_classes}"
                )
        if not self._width:
            self._engine = self._new_engine(encoded.shape[1])
            self._width = matrix.shape[1]
        if new:
            self._add_classes(new)
            self._engine.make_room(len(self._classes))
            targets = list(map(self._targets.get, labels))
        self._labels += len(targets) - targets.count(UNLABELLED)
        return encoded, np.fromiter(targets, np.int32, len(targets))

    def _add_classes(self, labels: Sequence[Label]) -> None:
        self._targets |= {label: index for index, label in enumerate(labels, len(self._classes))}
        self._classes += labels
        self._sorted = None

    def _in_order(self) -> tuple[Array, Array]:
        """The classes sorted, as scikit-learn's metrics assume, and the column of each."""
        if self._sorted is None:
            labels = sorted(self._classes, key=lambda label: (isinstance(label, str), label))
            mixed = len({type(label) for label in labels}) > 1
            columns = np.array([self._targets[label] for label in labels], np.intp)
            self._sorted = np.array(labels, object if mixed else None), columns
        return self._sorted

    # Model files

    def _dump(self) -> tuple[list[tuple[str, int]], Arrays]:
        return parts.dump(self._engine.parts() if self._started else {})

    def _snapshot(self) -> tuple[Meta, Arrays]:
        versions, arrays = self._dump()
        module = type(self).__module__
        settings = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }
        meta = {
            "learner": type(self).__name__,
            "module": None if module.startswith("learners.") else module,
            "parts": versions,
            "settings": settings | {"encoder": self.encoder and os.fspath(self.encoder)},
            "encoder": self._encoder and self._encoder.identity,
            "seed": self._seed,
            "width": self._width,
            "names": self._names,
            "classes": self._classes,
            "labels": self._labels,
        }
        return meta, arrays

    @classmethod
    def _from_snapshot(
        cls, meta: Meta, arrays: Arrays, encoder: str | os.PathLike[str] | None
    ) -> Self:
        model = cls(**meta["settings"] | {"encoder": encoder})
        identity = model._encoder and model._encoder.identity
        if identity != meta["encoder"]:
            raise ValueError(
                f"the model was trained with encoder {meta['encoder'] or 'none'}, "
                f"but is given {identity or 'none'}: supply the same encoder, or start a new model"
            )
        width, names, classes = meta["width"], meta["names"], meta["classes"]
        parts.require(0 <= width <= MAX_FEATURES, "the width")
        parts.require(names is None or len(names) == width, "the features' names")
        parts.require(len(set(classes) - {None}) == len(classes) * bool(width), "the classes")
        model._seed, model._labels = int(meta["seed"]), int(meta["labels"])
        model._width, model._names = width, names
        model._add_classes(classes)
        if width:
            features = model._encode(np.zeros((1, width), np.float32)).shape[1]
            model._engine = model._new_engine(features)
            stored = parts.Stored(dict(meta["parts"]), arrays)
            if unknown := stored.versions.keys() - model._engine.parts().keys():
                raise ValueError(f"the model has a part {min(unknown)!r}: upgrade Weakstream")
            model._engine.restore(stored, len(classes))
        return model

    def __getstate__(self) -> dict[str, Any]:
        """A copy gets a lock of its own."""
        return self.__dict__ | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_lock": RLock()}

    # scikit-learn's protocol, without importing it

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings, and forget what was learned under the old ones."""
        if unknown := settings.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no setting {min(unknown)!r}")
        fresh = type(self)(**self.get_params() | settings)
        with self._lock:
            self.__dict__ = fresh.__dict__ | {"_lock": self._lock}
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._started

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=False),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(allow_nan=True),
        )


@lru_cache(maxsize=4)
def _constant_columns(op: int, n: int) -> tuple[Array, Array, Array]:
    """The ops, targets and keys of n unlabelled rows. Loops only read them, so they are shared."""
    return np.full(n, op, np.uint8), np.full(n, UNLABELLED, np.int32), np.zeros(n, np.int64)
