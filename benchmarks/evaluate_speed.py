"""`weakstream evaluate` beside River's progressive validation of a Hoeffding tree, on one CSV.

Each runs as its own process on one thread, start-up included.

    python -m benchmarks.evaluate_speed [--rows 1000000] [--learner parsnet] [--skip-memory]
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.reporting import head, row
from benchmarks.timing import Run, timed
from tests.support.deployment import WEAKSTREAM

FEATURES = 8
RIVER = f"""
import json, sys
from river import evaluate, metrics, stream, tree

converters = {{f"x{{i}}": float for i in range({FEATURES})}}
rows = stream.iter_csv(sys.argv[1], target="class", converters=converters)
score = evaluate.progressive_val_score(rows, tree.HoeffdingTreeClassifier(), metrics.Accuracy())
print(json.dumps({{"accuracy": score.get()}}))
"""


def write_plane(path: Path, rows: int) -> None:
    """A plane that turns slowly, with 5% of the labels wrong."""
    random = np.random.default_rng(0)
    first, second = random.normal(size=(2, FEATURES))
    with path.open("wb") as file:
        for start in range(0, rows, 100_000):
            X = random.random((min(rows - start, 100_000), FEATURES)).round(6)
            angle = (start + np.arange(len(X))) / 300_000
            side = (X - 0.5) @ first * np.cos(angle) + (X - 0.5) @ second * np.sin(angle) > 0
            y = (side ^ (random.random(len(X)) < 0.05)).astype(int)
            table = pa.table({f"x{i}": X[:, i] for i in range(FEATURES)} | {"class": y})
            pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=start == 0))


def report(program: str, rows: int, run: Run, lead: str = "") -> None:
    accuracy = f"{json.loads(run.output)['accuracy']:.1%}"
    print(row(program, f"{rows:,}", run.cpu, run.wall, round(run.megabytes), accuracy, lead))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--rows", default=1_000_000)
@click.option("--learner", "learners", multiple=True, default=["parsnet", "mpart"])
@click.option("--skip-memory", is_flag=True, help="Leave out the run on ten times the rows.")
def main(rows: int, learners: list[str], skip_memory: bool) -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder, "plane.csv")

        def evaluate(learner: str) -> Run:
            options = "--target", "class", "--learner", learner, "--json"
            return timed([*WEAKSTREAM, "evaluate", path, *options])

        write_plane(path, 2000)
        for learner in learners:
            evaluate(learner)  # the first run on a machine compiles the kernels

        columns = "Program", "Rows", "CPU s", "Wall s", "Peak MB", "Accuracy", "Against River"
        print(head("One CSV", *columns))
        write_plane(path, rows)
        report("River", rows, river := timed([sys.executable, "-c", RIVER, path]))
        for learner in learners:
            report(learner, rows, ours := evaluate(learner), f"{river.cpu / ours.cpu:.1f}x")
        if not skip_memory:
            write_plane(path, 10 * rows)
            report(learners[0], 10 * rows, evaluate(learners[0]))


if __name__ == "__main__":
    main()
