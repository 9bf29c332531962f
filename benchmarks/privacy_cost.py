"""What `keep_rows=False` costs in accuracy.

    python benchmarks/privacy_cost.py --data FOLDER

Each batch of 1,000 rows is predicted and then learned with a random share of its labels. The first
batch is not scored.
"""

from itertools import product
from pathlib import Path

import click
import numpy as np
from query_gain import load_stream

from learners import KINDS, Learner
from learners.compiled import Array

STREAMS = ("sea", "electricity", "weather", "gas_drift", "mnist")
SHARES = (0.25, 0.01)
BATCH = 1000
SEEDS = 3


def accuracy(model: Learner, X: Array, y: Array, share: float) -> float:
    labels = np.where(np.random.default_rng(model.random_state).random(len(y)) < share, y, np.nan)
    guesses = []
    for start in range(0, len(X), BATCH):
        rows = slice(start, start + BATCH)
        guesses.append(model.predict(X[rows]))
        model.partial_fit(X[rows], labels[rows])
    return 100 * float(np.mean(np.concatenate(guesses[1:]) == y[BATCH:]))


def report(data: Path) -> str:
    streams = [load_stream(data, name) for name in STREAMS]
    lines = [
        f"Accuracy in %, by default / with `keep_rows=False`, {SEEDS} seeds\n",
        f"| Learner | Labelled | {' | '.join(STREAMS)} |",
        "|---" * (len(STREAMS) + 2) + "|",
    ]
    for kind, share in product(("parsnet", "mpart"), SHARES):
        scores = [
            accuracy(KINDS[kind](random_state=seed, keep_rows=keep), X, y, share)
            for (X, y), keep, seed in product(streams, (True, False), range(SEEDS))
        ]
        pairs = np.reshape(scores, (len(streams), 2, SEEDS)).mean(axis=2)
        cells = " | ".join(f"{kept:.1f} / {dropped:.1f}" for kept, dropped in pairs)
        lines.append(f"| {kind} | {share:.0%} | {cells} |")
    return "\n".join(lines)


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
def main(data: Path) -> None:
    print(report(data))


if __name__ == "__main__":
    main()
