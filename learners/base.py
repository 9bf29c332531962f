"""What both learners share: the library's verbs, class discovery and model files."""

import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from learners import storage
from learners.compiled import Array, Floats
from learners.encoder import Encoder, open_encoder
from learners.gate import GATE, MAX_PENDING, QUERY
from learners.inputs import Label, as_label, as_list, as_matrix, column_names
from learners.rows import FIT, LABEL, PREDICT, UNLABELLED, Rows

# Library calls have no EVENT rows, so they never write to these.
IDLE_GATE = np.zeros(1, GATE)
NO_QUERIES = np.zeros(0, QUERY)
NO_PROBA = np.zeros((0, 0), np.float32)


@dataclass(kw_only=True, eq=False)
class Learner(ABC):
    """A classifier that learns from a stream of raw rows, few of which have labels.

    A subclass is a `@dataclass(kw_only=True, eq=False)` whose fields are its settings, each a
    JSON value, and it implements the abstract methods below. Its state and results must not depend
    on how the same rows are split into calls.
    """

    random_state: int | None = None
    missing_label: Label | None = None
    """A label that means unlabelled, besides None and NaN."""
    encoder: str | os.PathLike[str] | None = None
    """A file from `weakstream fit-encoder`, or an exported torch model, that rows pass through."""
    keep_rows: bool = True
    """False retains no raw row after warm-up."""
    max_classes: int = 256

    default_strategy: ClassVar[str] = "explorer"

    def __post_init__(self) -> None:
        """Forget everything. An override checks its own settings, and calls this."""
        if self.max_classes < 1:
            raise ValueError(f"max_classes is {self.max_classes}; it must be at least 1")
        self._seed = secrets.randbits(63) if self.random_state is None else int(self.random_state)
        self._encoder: Encoder | None = open_encoder(self.encoder) if self.encoder else None
        self._width = 0  # raw features; 0 until the first row
        self._names: list[str] | None = None
        self._classes: list[Label] = []  # in order of first appearance
        self._targets: dict[Label | None, int] = {None: UNLABELLED}  # and the classes
        self._labels = 0
        self._sorted: tuple[Array, Array] | None = None

    # What a subclass implements

    @abstractmethod
    def _start(self, n_features: int) -> None:
        """Make the state for rows of this width and no class, seeded by `self._seed`.

        Called once, just before the first `_make_room` or `_run`. Keep it small: a worker holds
        1,000 models.
        """

    @abstractmethod
    def _make_room(self, n_classes: int) -> None:
        """Make room for this many classes, just before a `_run` in which new ones appear.

        Only the loop may bring a class to life, at the row that first names it. The room made
        must depend on `n_classes` alone, or equal histories would save as different bytes.
        """

    @abstractmethod
    def _run(self, rows: Rows, gate: Array) -> None:
        """Handle the rows in order, in a compiled loop that does this:

        for i in range(len(rows.ops)):
            op = rows.ops[i]
            if op == EVENT or op == PREDICT:
                ...  # fill rows.proba[i, :classes known so far]; PREDICT changes no state
            if op == EVENT:  # even in warm-up, and before any class is known
                hold, seat = offer(gate[0], rows.keys[i], score, rows.queries)
                if hold: ...  # note this row as the candidate
                if seat >= 0: ...  # move the candidate's note to `seat`, replacing any there
            if op == EVENT or op == FIT:
                ...  # learn a new row; only FIT may have rows.targets[i] != UNLABELLED
            if op == LABEL:
                seat = settle(gate[0], rows.keys[i])
                ...  # drop the note of that seat or of the CANDIDATE; learn rows.targets[i]

        The score is a finite float64. `offer` and `settle` are in `learners.gate`. The types in
        `rows` and `gate` never vary, so `learners.compiled.pinned` can spare the loop's dispatch.
        """

    @abstractmethod
    def _release(self, seat: int) -> None:
        """Drop the note of this seat or of the CANDIDATE, if any: no answer will come."""

    @abstractmethod
    def _dump(self) -> dict[str, Array]:
        """The whole state, uncopied. Structured arrays are fine; scratch space is left out."""

    @abstractmethod
    def _restore(self, arrays: dict[str, Array]) -> None:
        """Take over what `_dump` gave, in place of `_start` and `_make_room`."""

    @abstractmethod
    def _describe(self) -> dict[str, float]:
        """A few cheap figures about the model. Called before `_start` too: see `_started`."""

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
        self.__post_init__()
        return self.partial_fit(X, y)

    def predict_proba(self, X: Any) -> Floats:
        """A probability for each row and each of `classes_`."""
        return self._predict(X).take(self._in_order()[1], 1)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row, or None before any label is known."""
        proba = self.predict_proba(X)
        if not self._classes:
            return np.full(len(proba), None)
        likeliest: Array = self.classes_[proba.argmax(1)]
        return likeliest

    def score(self, X: Any, y: Any) -> float:
        """Accuracy on the labelled rows."""
        guesses = self.predict(X).tolist()
        pairs = zip(guesses, self._clean(y, len(guesses)), strict=True)
        return float(np.mean([guess == label for guess, label in pairs if label is not None]))

    @property
    def classes_(self) -> Array:
        """The classes seen so far, sorted."""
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
        size = sum(array.nbytes for array in self._dump().values()) if self._started else 0
        return {**self._describe(), "labels": self._labels, "bytes": size}

    def spell_classes(self) -> None:
        """Turn every class into text, for a source of labels that has nothing else and no gaps."""
        texts = [str(label) for label in self._classes]
        if len(set(texts)) < len(texts):
            raise ValueError(f"some classes are the same as text: {self._classes!r:.200}")
        self.missing_label, self._classes, self._targets = None, [], {None: UNLABELLED}
        self._add_classes(texts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file from which `learners.load` continues exactly."""
        storage.write(path, storage.pack(*self._snapshot()))

    @property
    def _started(self) -> bool:
        return self._width > 0

    def _learn(self, X: Any, y: Any, op: int) -> Self:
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
            self._run(Rows(encoded, ops, targets, keys, NO_PROBA, NO_QUERIES), IDLE_GATE)
        return self

    def _predict(self, X: Any) -> Floats:
        matrix = self._matrix(X)
        proba = np.zeros((len(matrix), len(self._classes)), np.float32)
        if self._classes:
            columns = _constant_columns(PREDICT, len(matrix))
            self._run(Rows(self._encode(matrix), *columns, proba, NO_QUERIES), IDLE_GATE)
        return proba

    def _matrix(self, X: Any) -> Floats:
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
            if self._targets.keys() >= set(labels):
                return labels
        except TypeError:
            pass  # `as_label` says what is wrong with it
        return [as_label(label, self.missing_label) for label in labels]

    def _admit(self, matrix: Floats, labels: Sequence[Label | None]) -> tuple[Floats, Array]:
        """Encode rows and number their labels. Whatever can be refused is, before any change."""
        encoded = self._encode(matrix)
        new = []
        if not self._targets.keys() >= set(labels):
            new = [y for y in dict.fromkeys(labels) if y is not None and y not in self._targets]
            if len(new) > (room := self.max_classes - len(self._classes)):
                raise ValueError(
                    f"label {new[room]!r:.60} is one class more than max_classes={self.max_classes}"
                )
        if not self._width:
            self._start(encoded.shape[1])
            self._width = matrix.shape[1]
        if new:
            self._add_classes(new)
            self._make_room(len(self._classes))
        targets = [self._targets[label] for label in labels]
        self._labels += len(targets) - targets.count(UNLABELLED)
        return encoded, np.array(targets, np.int32)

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

    def _snapshot(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }
        meta = {
            "learner": type(self).__name__,
            "settings": settings | {"encoder": self.encoder and os.fspath(self.encoder)},
            "encoder": self._encoder and self._encoder.identity,
            "seed": self._seed,
            "width": self._width,
            "names": self._names,
            "classes": self._classes,
            "labels": self._labels,
        }
        return meta, self._dump() if self._started else {}

    @classmethod
    def _from_snapshot(
        cls,
        meta: Mapping[str, Any],
        arrays: dict[str, Array],
        encoder: str | os.PathLike[str] | None,
    ) -> Self:
        model = cls(**meta["settings"] | {"encoder": encoder})
        identity = model._encoder and model._encoder.identity
        if identity != meta["encoder"]:
            raise ValueError(
                f"the model was trained with encoder {meta['encoder'] or 'none'}, "
                f"but is given {identity or 'none'}: supply the same encoder, or start a new model"
            )
        model._seed, model._width, model._names = meta["seed"], meta["width"], meta["names"]
        model._add_classes(meta["classes"])
        model._labels = meta["labels"]
        if model._started:
            model._restore(arrays)
        return model

    # scikit-learn's protocol, without importing it

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings, and forget what was learned under the old ones."""
        if unknown := settings.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no setting {min(unknown)!r}")
        self.__dict__ = type(self)(**self.get_params() | settings).__dict__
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
