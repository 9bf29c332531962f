"""MPART with its own queries, against random queries and the nearest labelled row."""

from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.metrics import balanced_accuracy_score, pairwise_distances

from benchmarks.events.columns import typed
from benchmarks.events.ours import evaluate
from benchmarks.events.protocol import UNSCORED, Stream
from benchmarks.reporting import head, row
from learners.kernels.arrays import Array

PERIOD = 50  # rows for each query
STRETCH = 40 * PERIOD


def table(streams: Iterable[Stream], options: list[str]) -> Iterator[str]:
    title = f"\nOne query in {PERIOD} rows and no other label: accuracy (balanced accuracy), in %"
    yield head(title, "Stream", "MPART", "Random queries and 1-NN")
    for stream in streams:
        asking = "--learner", "mpart", "--labelled", "0", "--budget", f"1/{PERIOD}", *options
        ours = evaluate(stream, np.ones(len(stream.y), bool), *asking).proba.argmax(axis=1)
        yield row(stream.name, _figures(stream, ours), _figures(stream, nearest(stream)))


def nearest(stream: Stream, period: int = PERIOD, seed: int = 0) -> Array:
    """The scaling and the words' weights are fitted on the whole stream, to the peer's gain."""
    columns, rows = typed(stream.cells), np.arange(len(stream.y))
    X = columns.sparse(whole=False).fit_transform(columns.frame)
    starts = rows[: len(rows) - period + 1 : period]
    asked = starts + np.random.default_rng(seed).integers(period, size=len(starts))
    guesses = []
    for some in np.split(rows, range(STRETCH, len(rows), STRETCH)):
        distances = pairwise_distances(X[some], X[asked])
        distances[starts + period > some[:, None]] = np.inf  # not answered yet
        guesses.append(stream.y[asked[distances.argmin(axis=1)]])
    return np.concatenate(guesses)


def _figures(stream: Stream, guesses: Array) -> str:
    y, guesses = stream.y[UNSCORED:], guesses[UNSCORED:]
    return f"{100 * np.mean(y == guesses):.1f} ({100 * balanced_accuracy_score(y, guesses):.1f})"
