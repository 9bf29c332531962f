"""How much a query strategy gains over Random, from the same number of labels.

    python -m benchmarks.query_gain --data FOLDER [--learner NAME]

Each row is predicted, then learned unlabelled, in the stream's own order. The only labels are the
answers to queries, which arrive when their period ends, or ten periods after that. Abstaining
counts as wrong.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import click
import numpy as np

from benchmarks.protocols import annotate
from benchmarks.reporting import head, row, show
from benchmarks.streams import SHORTENED, Stream, data_option, load
from learners import KINDS, STRATEGIES, ActiveLearner, Budget

STREAMS = ("electricity", "weather", "gas_drift", "outdoor", "keystroke", "mnist")
BUDGETS = (Budget(1, 100), Budget(1, 500))
DELAYS = (0, 10)


def accuracy(
    kind: str, strategy: str | None, stream: Stream, budget: Budget, delay: int, seeds: int
) -> float:
    """The mean over seeds. Each drops its own few first rows, so that slots fall differently."""
    X, y = stream.X, stream.y
    scores = []
    for seed in range(seeds):
        active = ActiveLearner(KINDS[kind](random_state=seed), budget, strategy, seed)
        skipped = 37 * seed % 200
        scores.append(annotate(active, X[skipped:], y[skipped:], delay))
    return float(np.mean(scores))


def table(data: Path, kind: str, strategy: str | None, seeds: int) -> Iterator[str]:
    streams = [load(data, name, rows=SHORTENED.get(name)) for name in STREAMS]
    name = strategy or KINDS[kind]().default_strategy
    title = f"{kind}: accuracy in % with {name} / with random, {seeds} seeds"
    yield head(title, "Budget", "Periods late", *STREAMS, "Mean gain")
    for budget, delay in product(BUDGETS, DELAYS):
        pairs = [
            [accuracy(kind, each, stream, budget, delay, seeds) for each in (strategy, "random")]
            for stream in streams
        ]
        cells = (f"{ours:.1f} / {random:.1f}" for ours, random in pairs)
        gain = np.mean([ours - random for ours, random in pairs])
        yield row(budget, delay, *cells, f"{gain:+.1f}")


def report(
    data: Path,
    kinds: Sequence[str] = ("mpart", "parsnet"),
    strategy: str | None = None,
    seeds: int = 10,
) -> Iterator[str]:
    for kind in kinds:
        yield from table(data, kind, strategy, seeds)
        yield ""


@click.command(help=__doc__)
@data_option
@click.option("--learner", multiple=True, default=("mpart", "parsnet"), type=click.Choice(KINDS))
@click.option("--strategy", type=click.Choice(STRATEGIES), help="Default: the learner's own.")
@click.option("--seeds", default=10, show_default=True)
def main(data: Path, learner: Sequence[str], strategy: str | None, seeds: int) -> None:
    show(report(data, learner, strategy, seeds))


if __name__ == "__main__":
    main()
