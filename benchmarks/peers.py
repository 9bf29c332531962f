"""Other libraries' stream classifiers, untuned, behind the batch protocol.

scikit-learn is always here. River, Vowpal Wabbit and CapyMOA take part where they are installed.
"""

import csv
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks.protocols import Classifier, in_batches
from benchmarks.streams import Stream
from learners.kernels.arrays import Array

MOST_FEATURES = 256  # for the peers that handle one feature at a time, and would take hours


class Standardised:
    """Gives a peer rows scaled by the labelled rows so far."""

    def __init__(self, peer: Classifier) -> None:
        self.peer, self.scaler = peer, StandardScaler()

    def predict(self, X: Array) -> Array:
        return self.peer.predict(self._scaled(X))

    def partial_fit(self, X: Array, y: Array) -> None:
        if (known := ~np.isnan(y)).any():
            self.scaler.partial_fit(X[known])
        self.peer.partial_fit(self._scaled(X), y)

    def _scaled(self, X: Array) -> Array:
        # Pixels share one scale: standardising each would blow up those that are rarely lit.
        if X.shape[1] > MOST_FEATURES:
            return X / 255
        return np.asarray(self.scaler.transform(X)) if hasattr(self.scaler, "mean_") else X


class Mlp:
    def __init__(self, passes: int, stream: Stream) -> None:
        self.model = MLPClassifier(batch_size=32, random_state=0)
        self.passes, self.classes = passes, np.unique(stream.y)

    def predict(self, X: Array) -> Array:
        return self.model.predict(X) if hasattr(self.model, "coefs_") else np.full(len(X), -1)

    def partial_fit(self, X: Array, y: Array) -> None:
        known = ~np.isnan(y)
        with warnings.catch_warnings(action="ignore"):  # of batches under 32 rows
            for _ in range(self.passes if known.any() else 0):
                self.model.partial_fit(X[known], y[known].astype(int), classes=self.classes)


class RowByRow:
    def __init__(self, guess: Callable[[Array], Any], learn: Callable[[Array, int], Any]) -> None:
        self.guess, self.learn = guess, learn
        self.observe: Callable[[Array], Any] = lambda row: None
        self.taught = False  # SLEADE fails on an unlabelled row before its first label

    def predict(self, X: Array) -> Array:
        return np.array([self.guess(row) for row in X])

    def partial_fit(self, X: Array, y: Array) -> None:
        for row, label in zip(X, y, strict=True):
            if not np.isnan(label):
                self.learn(row, int(label))
                self.taught = True
            elif self.taught:
                self.observe(row)


def river(kind: str, stream: Stream) -> Classifier:
    from river import forest, linear_model, tree

    linear = (
        linear_model.LogisticRegression if stream.y.max() < 2 else linear_model.SoftmaxRegression
    )
    model: Any = {
        "linear": linear,
        "hat": partial(tree.HoeffdingAdaptiveTreeClassifier, seed=0),
        "arf10": partial(forest.ARFClassifier, n_models=10, seed=0),
    }[kind]()
    peer = RowByRow(
        lambda row: model.predict_one(dict(enumerate(row.tolist()))),
        lambda row, label: model.learn_one(dict(enumerate(row.tolist())), label),
    )
    return Standardised(peer) if kind == "linear" else peer


def vowpal_wabbit(stream: Stream) -> Classifier:
    import vowpalwabbit

    model = vowpalwabbit.Workspace(quiet=True, oaa=int(stream.y.max()) + 1)

    def line(row: Array) -> str:
        return "| " + " ".join(f"{j}:{value:.6g}" for j, value in enumerate(row.tolist()) if value)

    return RowByRow(
        lambda row: model.predict(line(row)) - 1,
        lambda row, label: model.learn(f"{label + 1} {line(row)}"),
    )


def capymoa(kind: str, stream: Stream) -> Classifier:
    from capymoa.classifier import AdaptiveRandomForestClassifier
    from capymoa.core import Instance, LabeledInstance
    from capymoa.ssl import SLEADE
    from capymoa.stream import NumpyStream

    schema = NumpyStream(stream.X, stream.y, target_type="categorical").get_schema()
    model = (
        SLEADE(schema)
        if kind == "sleade"
        else AdaptiveRandomForestClassifier(schema, ensemble_size=10)
    )
    peer = RowByRow(
        lambda row: model.predict(Instance.from_array(schema, row)),
        lambda row, label: model.train(LabeledInstance.from_array(schema, row, label)),
    )
    if kind == "sleade":
        peer.observe = lambda row: model.train_on_unlabeled(Instance.from_array(schema, row))
    return peer


def available(stream: Stream) -> dict[str, Callable[[Stream], Classifier]]:
    peers: dict[str, Callable[[Stream], Classifier]] = {
        "sklearn_mlp": lambda stream: Standardised(Mlp(1, stream)),
        "sklearn_mlp_10pass": lambda stream: Standardised(Mlp(10, stream)),
    }
    if find_spec("vowpalwabbit"):
        peers["vw_oaa"] = vowpal_wabbit
    if stream.X.shape[1] <= MOST_FEATURES:
        if find_spec("river"):
            peers |= {f"river_{kind}": partial(river, kind) for kind in ("linear", "hat", "arf10")}
        if find_spec("capymoa"):
            peers |= {f"capymoa_{kind}": partial(capymoa, kind) for kind in ("arf10", "sleade")}
    return peers


def best(stream: Stream, regime: str, recorded: Path | None) -> tuple[float, str]:
    """The best peer's accuracy on seed 0, and its name: from the CSV file if that has the cell."""
    if recorded:
        with recorded.open(newline="") as file:
            rows = [
                r
                for r in csv.DictReader(file)
                if (r["dataset"], r["regime"]) == (stream.name, regime)
            ]
        if rows:
            return max((float(row["accuracy"]), row["peer"]) for row in rows)
    peers = available(stream)
    return max((in_batches(make(stream), stream, regime, 0), name) for name, make in peers.items())
