"""What queries and unlabelled rows are worth, on event streams and on streams of numbers.

    python -m benchmarks.asking --data FOLDER [--data FOLDER] [--table NAME]...

Every figure of ours comes from `weakstream evaluate`. Quality is the rarer class's average
precision on an event stream of two classes, and otherwise accuracy. The first tenth of a stream, up
to 1,000 rows, is not scored.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits

from benchmarks.events import ours, queries
from benchmarks.events.protocol import UNSCORED, Stream
from benchmarks.reporting import head, row, show
from learners import KINDS, ParsNet
from learners.kernels.arrays import Array

ROWS = 20_000  # of each stream, at most
NUMERIC = ("sea", "hyperplane", "weather", "electricity", "keystroke", "gas_drift", "outdoor")
NARROW = 16  # features
MANY = 26  # classes


@dataclass(frozen=True, eq=False)
class Case:
    stream: Stream
    of_events: bool

    @classmethod
    def load(cls, path: Path) -> Case:
        if path.suffix == ".npz":
            with np.load(path) as file:
                cells, labels = pd.DataFrame(file["X"][:ROWS]).add_prefix("x"), file["y"][:ROWS]
            name, cells, labels = path.stem, cells.astype(str), labels.astype(str)
        else:
            name, cells, classes, y = Stream.load(path)
            cells, labels = cells[:ROWS], classes[y[:ROWS]]
        return cls(
            Stream(name, cells, *np.unique(labels, return_inverse=True)), path.suffix != ".npz"
        )

    def quality(self, proba: Array) -> float:
        """In %. A row with no probabilities counts as wrong."""
        start = min(UNSCORED, len(proba) // 10)
        y, proba = self.stream.y[start:], proba[start:]
        if self.of_events and proba.shape[1] == 2:
            rare = np.bincount(y).argmin()
            return 100 * float(average_precision_score(y == rare, proba[:, rare]))
        return 100 * float(np.mean((proba.argmax(axis=1) == y) & proba.any(axis=1)))


@cache
def measured(case: Case, options: str, seeds: int) -> float:
    shown = np.ones(len(case.stream.y), bool)
    runs = (
        ours.evaluate(case.stream, shown, *options.split(), f"--seed={n}") for n in range(seeds)
    )
    return mean(case.quality(run.proba) for run in runs)


def asking(budget: str, strategy: str, more: str = "") -> Callable[[Case, int], float]:
    options = f"--labelled 0 --budget {budget} --strategy {strategy} {more}"
    return lambda case, seeds: measured(case, options, seeds)


def few_labels(case: Case, seeds: int) -> float:
    return measured(case, "--labelled 1%", seeds)


def few_labels_alone(case: Case, seeds: int) -> float:
    """The command has no option for this, so the learner of that name is replaced."""
    with patch.dict(KINDS, parsnet=partial(ParsNet, use_unlabelled=False)):
        return measured.__wrapped__(case, "--labelled 1%", seeds)


def nearest(period: int, case: Case, seeds: int) -> float:
    guesses = (queries.nearest(case.stream, period, seed) for seed in range(seeds))
    return mean(case.quality(np.eye(len(case.stream.classes))[each]) for each in guesses)


def versus(
    title: str, cases: Sequence[Case], seeds: int, ways: dict[str, Callable[[Case, int], float]]
) -> Iterator[str]:
    """The first way against the second."""
    yield head(f"\n{title}, {seeds} seeds", "Stream", *ways, "Gain")
    found = []
    for case in cases:
        found.append([way(case, seeds) for way in ways.values()])
        yield row(case.stream.name, *found[-1], f"{found[-1][0] - found[-1][1]:+.1f}")
    if found:
        first, second = np.mean(found, axis=0)
        yield row("Mean", first, second, f"{first - second:+.1f}")


def half(cases: Sequence[Case], seeds: int) -> Iterator[str]:
    ways = {"Explorer, 1/20": asking("1/20", "explorer"), "Random, 1/10": asking("1/10", "random")}
    yield from versus("Half the answers", cases, seeds, ways)


def late(cases: Sequence[Case], seeds: int) -> Iterator[str]:
    for period in (20, 100):
        delay = f"--answer-delay {10 * period}"
        ways = {name: asking(f"1/{period}", name.lower(), delay) for name in ("Explorer", "Random")}
        yield from versus(f"1/{period}, with answers ten periods late", cases, seeds, ways)


def unlabelled(cases: Sequence[Case], seeds: int) -> Iterator[str]:
    wanted = [case for case in cases if case.of_events or case.stream.cells.shape[1] <= NARROW]
    ways = {"Default": few_labels, "`use_unlabelled=False`": few_labels_alone}
    yield from versus("1% of labels", wanted, seeds, ways)


def many(cases: Sequence[Case], seeds: int) -> Iterator[str]:
    wanted = [case for case in cases if len(case.stream.classes) >= MANY]
    for period in (20, 50):
        ways = {
            "MPART": asking(f"1/{period}", "explorer", "--learner mpart"),
            "Random queries and 1-NN": partial(nearest, period),
        }
        yield from versus(f"1/{period}, with {MANY} classes or more", wanted, seeds, ways)


TABLES = {table.__name__: table for table in (half, late, unlabelled, many)}


@click.command(help=__doc__)
@click.option(
    "--data",
    "folders",
    required=True,
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of event streams as NAME.csv.gz, or of streams of numbers as NAME.npz.",
)
@click.option("--stream", "names", multiple=True, metavar="NAME", help="In place of the usual.")
@click.option("--table", "tables", multiple=True, default=list(TABLES), type=click.Choice(TABLES))
@click.option("--seeds", default=3, show_default=True, type=click.IntRange(1))
def main(folders: list[Path], names: list[str], tables: list[str], seeds: int) -> None:
    paths = [path for folder in folders for path in sorted(folder.glob("*.csv.gz"))]
    paths = [path for path in paths if not names or path.name.removesuffix(".csv.gz") in names]
    numeric = (folder / f"{name}.npz" for name in names or NUMERIC for folder in folders)
    cases = list(map(Case.load, [*paths, *filter(Path.exists, numeric)]))
    if not cases:
        raise click.UsageError("these folders hold no such stream")
    with threadpool_limits(1):
        for name in tables:
            show(TABLES[name](cases, seeds))


if __name__ == "__main__":
    main()
