"""The learners' speed as a library, beside their peers on the same rows.

    python -m benchmarks.learner_speed --data FOLDER

Every contender predicts each row and then learns it, on one thread. Each is given its input in
the form that it likes best, made before the clock starts, and keeps its best of three runs.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import vowpalwabbit
from artlib.optimized.backends.cpp.FuzzyART import FuzzyART
from river import linear_model, preprocessing, tree
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from benchmarks.protocols import annotate
from benchmarks.reporting import head, row, show
from benchmarks.streams import data_option, load
from learners import KINDS, MPART, ActiveLearner
from learners.kernels.arrays import Array

BATCH = 1000
RUNS = 3

type Run = Callable[[], object]


class Rows(NamedTuple):
    X: Array
    y: Array
    labelled: Array

    def batches(self) -> Iterator[Rows]:
        for start in range(0, len(self.X), BATCH):
            yield Rows(*(column[start : start + BATCH] for column in self))

    def labels(self) -> list[int | None]:
        return np.where(self.labelled, self.y, None).tolist()


def half_labelled(data: Path, name: str, rows: int) -> Rows:
    """Scaled to [0, 1], which the peers need."""
    _, X, y, _ = load(data, name, rows=rows)
    X = (X - X.min(axis=0)) / np.maximum(np.ptp(X, axis=0), 1e-9)
    return Rows(X, y, np.random.default_rng(0).random(len(X)) < 0.5)


def ours(kind: str, stream: Rows, size: int = BATCH) -> Run:
    model, labels = KINDS[kind](random_state=0), stream.labels()
    calls = [(stream.X[i : i + size], labels[i : i + size]) for i in range(0, len(labels), size)]
    return lambda: [(model.predict(X), model.partial_fit(X, y)) for X, y in calls]


def river(make: Callable[[], Any], stream: Rows) -> Run:
    model, rows = make(), [dict(enumerate(x)) for x in stream.X.tolist()]
    labels = stream.labels()

    def run() -> None:
        for x, label in zip(rows, labels, strict=True):
            model.predict_one(x)
            if label is not None:
                model.learn_one(x, label)

    return run


def vowpal_wabbit(stream: Rows) -> Run:
    model = vowpalwabbit.Workspace(quiet=True, loss_function="logistic")
    lines = [
        ("" if label is None else str(2 * label - 1))
        + " | "
        + " ".join(f"{feature}:{value:.6g}" for feature, value in enumerate(x))
        for x, label in zip(stream.X.tolist(), stream.labels(), strict=True)
    ]
    # Learning a line predicts it first, so each line needs only one call.
    return lambda: [model.predict(line) if line[0] == " " else model.learn(line) for line in lines]


def mlp(passes: int, stream: Rows) -> Run:
    model, classes = MLPClassifier(batch_size=32, random_state=0), np.unique(stream.y)

    def run() -> None:
        for index, (X, y, labelled) in enumerate(stream.batches()):
            if index:
                model.predict(X)
            for _ in range(passes):
                model.partial_fit(X[labelled], y[labelled], classes=classes)

    return run


def whole_mpart(vigilance: float, stream: Rows) -> Run:
    """Predict, score, query at 1/500 and learn."""
    active = ActiveLearner(MPART(vigilance=vigilance, random_state=0))
    return lambda: annotate(active, stream.X, stream.y)


def fuzzy_art(vigilance: float, stream: Rows) -> Run:
    model = FuzzyART(rho=vigilance, alpha=0.01, beta=0.1)
    coded = np.hstack([stream.X, 1 - stream.X]).astype(float)
    return lambda: model.fit(coded)


def rate(prepare: Callable[[Rows], Run], stream: Rows) -> tuple[float, float]:
    """Rows per CPU-second and per second. The first run also loads or compiles kernels."""
    timings = []
    for _ in range(RUNS):
        run = prepare(stream)
        cpu, wall = time.process_time(), time.perf_counter()
        run()
        timings.append((time.process_time() - cpu, time.perf_counter() - wall))
    cpu, wall = min(timings)
    return len(stream.X) / cpu, len(stream.X) / wall


def race(
    work: str,
    stream: Rows,
    learners: dict[str, Callable[[Rows], Run]],
    peers: dict[str, Callable[[Rows], Run]],
) -> Iterator[str]:
    rates = {name: rate(prepare, stream) for name, prepare in (learners | peers).items()}
    fastest = max(rates[name][0] for name in peers)
    for name, (cpu, wall) in rates.items():
        ratio = f"**{cpu / fastest:.1f}x**" if name in learners else ""
        yield row(work, name, f"{cpu:,.0f}", f"{wall:,.0f}", ratio)
        work = ""


def table(data: Path) -> Iterator[str]:
    rates = "Rows per CPU-second", "Rows per second"
    yield head("On one thread", "Work", "Contender", *rates, "Against the fastest peer")
    batched = {"ParsNet": partial(ours, "parsnet"), "MPART": partial(ours, "mpart")}
    electricity = half_labelled(data, "electricity", 45_000)
    linear = partial(
        river, lambda: preprocessing.StandardScaler() | linear_model.LogisticRegression()
    )
    yield from race(
        "8 features, 50% labels",
        electricity,
        batched,
        {"River linear": linear, "Vowpal Wabbit": vowpal_wabbit, "MLP, one pass": partial(mlp, 1)},
    )
    yield from race(
        "784 features, 50% labels",
        half_labelled(data, "mnist", 10_000),
        batched,
        {"MLP, ten passes": partial(mlp, 10)},
    )
    adaptive_tree = partial(river, lambda: tree.HoeffdingAdaptiveTreeClassifier(seed=0))
    yield from race(
        "8 features, 50% labels, one row a call",
        half_labelled(data, "weather", 18_000),
        {name: partial(run, size=1) for name, run in batched.items()},
        {"River Hoeffding adaptive tree": adaptive_tree},
    )
    # The two scale features differently; these vigilances give each about 600 nodes.
    yield from race(
        "4 features, 1/500 queried",
        half_labelled(data, "hyperplane", 20_000),
        {"MPART, L = 3": partial(whole_mpart, 0.85)},
        {"artlib C++ Fuzzy ART": partial(fuzzy_art, 0.87)},
    )


@click.command(help=__doc__)
@data_option
def main(data: Path) -> None:
    with threadpool_limits(1):
        show(table(data))


if __name__ == "__main__":
    main()
