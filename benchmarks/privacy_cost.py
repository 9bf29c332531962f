"""What `keep_rows=False` costs in accuracy.

    python benchmarks/privacy_cost.py --data FOLDER

Each batch of 1,000 rows is predicted and then learned with a random share of its labels. The first
batch is not scored.
"""

from itertools import product
from pathlib import Path

import click
import numpy as np
from parsnet_protocol import in_batches, load

from learners import KINDS

STREAMS = ("sea", "electricity", "weather", "gas_drift", "mnist")
SHARES = ("25%", "1%")
ROWS = {"mnist": 20_000}
SEEDS = 3


def report(data: Path) -> str:
    streams = [load(data, name, rows=ROWS.get(name)) for name in STREAMS]
    lines = [
        f"Accuracy in %, by default / with `keep_rows=False`, {SEEDS} seeds\n",
        f"| Learner | Labelled | {' | '.join(STREAMS)} |",
        "|---" * (len(STREAMS) + 2) + "|",
    ]
    for kind, share in product(("parsnet", "mpart"), SHARES):
        scores = [
            in_batches(KINDS[kind](random_state=seed, keep_rows=keep), stream, share, seed)
            for stream, keep, seed in product(streams, (True, False), range(SEEDS))
        ]
        pairs = np.reshape(scores, (len(streams), 2, SEEDS)).mean(axis=2)
        cells = " | ".join(f"{kept:.1f} / {dropped:.1f}" for kept, dropped in pairs)
        lines.append(f"| {kind} | {share} | {cells} |")
    return "\n".join(lines)


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
def main(data: Path) -> None:
    print(report(data))


if __name__ == "__main__":
    main()
