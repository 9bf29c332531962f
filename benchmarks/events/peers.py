"""What a data scientist would set up. Each prepares its own features, on its own time."""

import re
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from benchmarks.events.columns import Columns
from benchmarks.events.protocol import Peer, Stream
from learners import open_text_model
from learners.kernels.arrays import Array

GROWTH = 1.2  # of the labels, between refits
MOST_CATBOOST_CLASSES = 10  # past which it would take hours

type Fit = Callable[[Array, Array], Callable[[Array], Array]]
"""From rows and their classes, numbered from 0, to what gives other rows' probabilities."""


class Refitted:
    """A batch learner, fitted anew on all the labels whenever they have grown enough."""

    def __init__(self, fit: Fit, stream: Stream) -> None:
        self._fit, self._width = fit, len(stream.classes)
        self._rows = self._y = self._known = np.zeros(0, int)
        self._fitted_on = 0

    def predict(self, rows: Array) -> Array:
        proba = np.zeros((len(rows), self._width))
        if self._fitted_on:
            proba[:, self._known] = self._predict(rows)
        return proba

    def learn(self, rows: Array, y: Array) -> None:
        self._rows, self._y = np.r_[self._rows, rows], np.r_[self._y, y]
        if len(self._y) >= GROWTH * self._fitted_on and len(np.unique(self._y)) > 1:
            self._known, numbered = np.unique(self._y, return_inverse=True)
            with warnings.catch_warnings(action="ignore"):  # of convergence, and of few rows
                self._predict = self._fit(self._rows, numbered)
            self._fitted_on = len(self._y)


def _on(frame: pd.DataFrame, make: Callable[[], Any]) -> Fit:
    def fit(rows: Array, y: Array) -> Callable[[Array], Array]:
        model = make().fit(frame.iloc[rows], y)
        return lambda new: model.predict_proba(frame.iloc[new])

    return fit


def lightgbm(stream: Stream, columns: Columns) -> Peer | None:
    from lightgbm import LGBMClassifier

    if not (names := columns.numbers + columns.categories):
        return None
    frame = columns.frame[names].astype(dict.fromkeys(columns.categories, "category"))
    options = {"learning_rate": 0.05, "num_leaves": 15, "reg_lambda": 1, "colsample_bytree": 0.8}
    return Refitted(_on(frame, lambda: LGBMClassifier(**options, n_jobs=1, verbose=-1)), stream)


def catboost(stream: Stream, columns: Columns) -> Peer | None:
    from catboost import CatBoostClassifier

    names = columns.numbers + columns.categories
    if not names or len(stream.classes) > MOST_CATBOOST_CLASSES:
        return None
    # A column of whole numbers with many values is most likely an id.
    ids = [name for name in columns.whole if columns.frame[name].nunique() > 100]
    options = {"iterations": 150, "learning_rate": 0.08, "cat_features": columns.categories + ids}
    quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    fit = _on(columns.frame[names + ids], lambda: CatBoostClassifier(**options, **quiet))
    return Refitted(fit, stream)


def logistic(stream: Stream, columns: Columns) -> Peer:
    def make() -> Any:
        # TF-IDF's values are small, and would else be held back more than ones and zeros are.
        features = columns.sparse(text_weight=10)
        return make_pipeline(features, LogisticRegression(C=0.3, max_iter=200))

    return Refitted(_on(columns.frame, make), stream)


def embeddings(stream: Stream, columns: Columns, text_model: str) -> Peer | None:
    """Logistic regression on the text's embeddings alone. Each row is embedded once."""
    if not columns.texts:
        return None
    embed, texts = open_text_model(text_model), columns.frame[columns.texts].to_numpy()
    embed.forget()
    vectors: dict[int, Array] = {}

    def X(rows: Array) -> Array:
        for row in set(rows.tolist()) - vectors.keys():
            vectors[row] = np.frombuffer(embed("\n".join(texts[row])), np.int8)
        return normalize(np.float32([vectors[row] for row in rows.tolist()]))

    def fit(rows: Array, y: Array) -> Callable[[Array], Array]:
        model = LogisticRegression(C=30, max_iter=200).fit(X(rows), y)
        return lambda new: model.predict_proba(X(new))

    return Refitted(fit, stream)


class VowpalWabbit:
    """Online. A number is given as its logarithm, since one far-out value would throw it."""

    def __init__(self, stream: Stream, columns: Columns) -> None:
        from vowpalwabbit import Workspace

        self._binary, self._columns = len(stream.classes) == 2, columns
        task = "--link logistic" if self._binary else f"--oaa {len(stream.classes)} --probabilities"
        self._model = Workspace(f"{task} --loss_function logistic -b 22 --quiet")
        self._lines: dict[int, str] = {}

    def predict(self, rows: Array) -> Array:
        self._lines = dict(zip(rows.tolist(), self._written(rows), strict=True))
        proba = np.array([self._model.predict(line) for line in self._lines.values()])
        return np.column_stack([1 - proba, proba]) if self._binary else proba

    def learn(self, rows: Array, y: Array) -> None:
        for row, label in zip(rows.tolist(), 2 * y - 1 if self._binary else y + 1, strict=True):
            self._model.learn(f"{label} {self._lines[row]}")

    def _written(self, rows: Array) -> list[str]:
        columns, parts = self._columns, []
        for name, column in columns.frame.iloc[rows].items():
            if name in columns.numbers:
                logs = np.arcsinh(column.to_numpy()).tolist()
                parts.append([f"|{name} x:{x:.5g}" if x == x else f"|{name} none" for x in logs])
            elif name in columns.texts:
                parts.append([f"|{name} {_words(text)}" for text in column.tolist()])
            else:
                parts.append([f"|{name} _{UNSAFE.sub('_', value)}" for value in column.tolist()])
        return list(map(" ".join, zip(*parts, strict=True)))


UNSAFE, WORD = re.compile(r"[\s:|]"), re.compile(r"\w+")


def _words(text: str) -> str:
    words = WORD.findall(text.lower())
    return " ".join([*words, *map("_".join, pairwise(words))])


PEERS: dict[str, Callable[[Stream, Columns], Peer | None]] = {
    "lightgbm": lightgbm,
    "catboost": catboost,
    "logistic": logistic,
    "vw": VowpalWabbit,
}
