"""What `keep_rows=False` costs in accuracy.

    python -m benchmarks.privacy_cost --data FOLDER

Each batch of 1,000 rows is predicted and then learned with a random share of its labels. The first
batch is not scored.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import click
import numpy as np

from benchmarks.protocols import in_batches
from benchmarks.reporting import head, row, show
from benchmarks.streams import SHORTENED, data_option, load
from learners import KINDS

STREAMS = ("sea", "electricity", "weather", "gas_drift", "mnist")
SHARES = ("25%", "1%")
SEEDS = 3


def report(data: Path) -> Iterator[str]:
    streams = [load(data, name, rows=SHORTENED.get(name)) for name in STREAMS]
    title = f"Accuracy in %, by default / with `keep_rows=False`, {SEEDS} seeds"
    yield head(title, "Learner", "Labelled", *STREAMS)
    for kind, share in product(("parsnet", "mpart"), SHARES):
        scores = [
            in_batches(KINDS[kind](random_state=seed, keep_rows=keep), stream, share, seed)
            for stream, keep, seed in product(streams, (True, False), range(SEEDS))
        ]
        pairs = np.reshape(scores, (len(streams), 2, SEEDS)).mean(axis=2)
        cells = (f"{kept:.1f} / {dropped:.1f}" for kept, dropped in pairs)
        yield row(kind, share, *cells)


@click.command(help=__doc__)
@data_option
def main(data: Path) -> None:
    show(report(data))


if __name__ == "__main__":
    main()
