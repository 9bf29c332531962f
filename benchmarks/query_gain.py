"""How much a query strategy gains over Random, from the same number of labels.

    python benchmarks/query_gain.py --data FOLDER [--learner NAME]

Each row is predicted, then learned unlabelled, in the stream's own order. The only labels are the
answers to queries, which arrive when their period ends, or ten periods after that. Abstaining
counts as wrong.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import click
import numpy as np

from learners import KINDS, ActiveLearner, Budget, Op
from learners.budget import STRATEGIES
from learners.compiled import Array

STREAMS = ("electricity", "weather", "gas_drift", "outdoor", "keystroke", "mnist")
BUDGETS = (Budget(1, 100), Budget(1, 500))
DELAYS = (0, 10)
MAX_IMAGES = 20_000


def load_stream(data: Path, name: str) -> tuple[Array, Array]:
    with np.load(data / f"{name}.npz") as stream:
        rows = slice(MAX_IMAGES if name == "mnist" else None)
        return stream["X"][rows].astype(np.float32), stream["y"][rows]


def annotate(active: ActiveLearner, X: Array, y: Array, delay: int = 0) -> float:
    """Stream the rows, answering each query `delay` periods late. Returns the accuracy in %."""
    period, right = active.budget.period, 0
    waiting: deque[list[int]] = deque([] for _ in range(delay))
    for start in range(0, len(X), period):
        keys = np.arange(start, min(start + period, len(X)))
        step = active.step(X[keys], np.full(len(keys), Op.EVENT), [], keys)
        if active.classes:
            right += int(np.sum(np.take(active.classes, step.proba.argmax(axis=1)) == y[keys]))
        waiting.append([query.key for query in step.queries])
        if due := waiting.popleft():
            active.step(X[due], np.full(len(due), Op.LABEL), y[due].tolist(), due)
    return 100 * right / len(X)


def accuracy(
    kind: str,
    strategy: str | None,
    stream: tuple[Array, Array],
    budget: Budget,
    delay: int,
    seeds: int,
) -> float:
    """The mean over seeds. Each drops its own few first rows, so that slots fall differently."""
    X, y = stream
    scores = []
    for seed in range(seeds):
        active = ActiveLearner(KINDS[kind](random_state=seed), budget, strategy, seed)
        skipped = 37 * seed % 200
        scores.append(annotate(active, X[skipped:], y[skipped:], delay))
    return float(np.mean(scores))


def table(data: Path, kind: str, strategy: str | None, seeds: int) -> Iterator[str]:
    streams = [load_stream(data, name) for name in STREAMS]
    name = strategy or KINDS[kind]().default_strategy
    yield f"{kind}: accuracy in % with {name} / with random, {seeds} seeds\n"
    yield f"| Budget | Periods late | {' | '.join(STREAMS)} | Mean gain |"
    yield "|---" * (len(STREAMS) + 3) + "|"
    for budget, delay in product(BUDGETS, DELAYS):
        pairs = [
            [accuracy(kind, each, stream, budget, delay, seeds) for each in (strategy, "random")]
            for stream in streams
        ]
        cells = " | ".join(f"{ours:.1f} / {random:.1f}" for ours, random in pairs)
        gain = np.mean([ours - random for ours, random in pairs])
        yield f"| {budget} | {delay} | {cells} | {gain:+.1f} |"


def report(
    data: Path,
    kinds: Sequence[str] = ("mpart", "parsnet"),
    strategy: str | None = None,
    seeds: int = 10,
) -> str:
    return "\n\n".join("\n".join(table(data, kind, strategy, seeds)) for kind in kinds)


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--learner", multiple=True, default=("mpart", "parsnet"), type=click.Choice(KINDS))
@click.option("--strategy", type=click.Choice(STRATEGIES), help="Default: the learner's own.")
@click.option("--seeds", default=10, show_default=True)
def main(data: Path, learner: Sequence[str], strategy: str | None, seeds: int) -> None:
    print(report(data, learner, strategy, seeds))


if __name__ == "__main__":
    main()
