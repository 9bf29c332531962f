"""What `keep_rows=False` costs in accuracy.

    python benchmarks/privacy_cost.py --data FOLDER

Each batch of 1,000 rows is predicted and then learned with a random share of its labels. The first
batch is not scored.
"""

from itertools import product
from pathlib import Path

import click
import numpy as np
from protocols import SHORTENED, in_batches, load
from reporting import data_option, head, row

from learners import KINDS

STREAMS = ("sea", "electricity", "weather", "gas_drift", "mnist")
SHARES = ("25%", "1%")
SEEDS = 3


def report(data: Path) -> str:
    streams = [load(data, name, rows=SHORTENED.get(name)) for name in STREAMS]
    title = f"Accuracy in %, by default / with `keep_rows=False`, {SEEDS} seeds"
    lines = [head(title, "Learner", "Labelled", *STREAMS)]
    for kind, share in product(("parsnet", "mpart"), SHARES):
        scores = [
            in_batches(KINDS[kind](random_state=seed, keep_rows=keep), stream, share, seed)
            for stream, keep, seed in product(streams, (True, False), range(SEEDS))
        ]
        pairs = np.reshape(scores, (len(streams), 2, SEEDS)).mean(axis=2)
        cells = (f"{kept:.1f} / {dropped:.1f}" for kept, dropped in pairs)
        lines.append(row(kind, share, *cells))
    return "\n".join(lines)


@click.command(help=__doc__)
@data_option
def main(data: Path) -> None:
    print(report(data))


if __name__ == "__main__":
    main()
