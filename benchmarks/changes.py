"""What a change costs a model at once, in points of accuracy.

python -m benchmarks.changes --data FOLDER
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path

import click
import numpy as np

from benchmarks import reporting
from learners import KINDS, Learner

STREAMS = ("sea", "electricity", "weather", "keystroke", "gas_drift", "mnist")
LEARNED, SCORED, MOST_FEATURES = 10_000, 1000, 10


def costs(kind: str, X: np.ndarray, y: np.ndarray) -> list[object]:
    end = min(LEARNED, len(X) - min(SCORED, len(X) // 2))
    model = KINDS[kind](random_state=0)
    model.partial_fit(
        X[:end], [None if n % 4 else label for n, label in enumerate(y[:end].tolist())]
    )
    X, y = X[end : end + SCORED], y[end : end + SCORED]
    before = 100 * model.score(X, y)

    def after(change: Callable[[Learner], None], truth: np.ndarray = y) -> float:
        change(changed := deepcopy(model))
        return 100 * changed.score(X, truth) - before

    places = np.unique(np.linspace(0, X.shape[1] - 1, MOST_FEATURES).astype(int))
    removals = [after(lambda own, n=n: own.ignore([f"features[{n}]"])) for n in places]
    old, new = model.classes_[:2].tolist()
    merged = after(lambda own: own.rename_class(old, new), np.where(y == old, new, y))
    changes = np.median(removals), min(removals), after(Learner.forget_rows)
    cells = [f"{round(change, 1) + 0:+.1f}" for change in changes]
    return [before, *cells, f"{merged:+.1f}" if len(model.classes_) > 2 else ""]


def lines(data: Path) -> Iterator[str]:
    heads = "Removing a feature: median", "worst", "Leaving out the rows", "Merging two classes"
    yield reporting.head("Accuracy in %", "Stream", "Learner", "Before", *heads)
    for name in STREAMS:
        stream = np.load(data / f"{name}.npz")
        for kind in ("parsnet", "mpart"):
            yield reporting.row(name, kind, *costs(kind, stream["X"].astype(float), stream["y"]))


@click.command()
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
def main(data: Path) -> None:
    reporting.show(lines(data))


if __name__ == "__main__":
    main()
