"""`weakstream evaluate` beside River's progressive validation of a Hoeffding tree, on one CSV.

Each runs as its own process on one thread, start-up included.

    python -m benchmarks.evaluate_speed [--rows 1000000] [--learner parsnet] [--skip-memory]
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

FEATURES = 8

# A plane that turns slowly, with 5% of the labels wrong. It is written by another process, because
# a child's peak memory counts from its parent's.
WRITE = f"""
import sys
import numpy as np, pyarrow as pa, pyarrow.csv

path, rows, random = sys.argv[1], int(sys.argv[2]), np.random.default_rng(0)
first, second = random.normal(size=(2, {FEATURES}))
with open(path, "wb") as file:
    for start in range(0, rows, 100_000):
        X = random.random((min(rows - start, 100_000), {FEATURES})).round(6)
        angle = (start + np.arange(len(X))) / 300_000
        side = (X - 0.5) @ first * np.cos(angle) + (X - 0.5) @ second * np.sin(angle) > 0
        y = (side ^ (random.random(len(X)) < 0.05)).astype(int)
        table = pa.table({{f"x{{i}}": X[:, i] for i in range({FEATURES})}} | {{"class": y}})
        pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=start == 0))
"""
RIVER = f"""
import json, sys
from river import evaluate, metrics, stream, tree

converters = {{f"x{{i}}": float for i in range({FEATURES})}}
rows = stream.iter_csv(sys.argv[1], target="class", converters=converters)
score = evaluate.progressive_val_score(rows, tree.HoeffdingTreeClassifier(), metrics.Accuracy())
print(json.dumps({{"accuracy": score.get()}}))
"""


class Run(NamedTuple):
    cpu: float
    wall: float
    megabytes: float
    accuracy: float

    def __str__(self) -> str:
        return (
            f"{self.cpu:6.1f} s CPU {self.wall:6.1f} s wall "
            f"{self.megabytes:5.0f} MB  accuracy {self.accuracy:.1%}"
        )


def measure(*command: object) -> Run:
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=one_thread) as child:
        assert child.stdout
        output = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - started
    return Run(cpu, wall, usage.ru_maxrss / 1024, json.loads(output)["accuracy"])


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--rows", default=1_000_000)
@click.option("--learner", "learners", multiple=True, default=["parsnet", "mpart"])
@click.option("--skip-memory", is_flag=True, help="Leave out the run on ten times the rows.")
def main(rows: int, learners: list[str], skip_memory: bool) -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder, "plane.csv")

        def write(count: int) -> None:
            subprocess.run([sys.executable, "-c", WRITE, path, str(count)], check=True)

        def evaluate(learner: str) -> Run:
            weakstream = Path(sys.executable).with_name("weakstream")
            options = ("--target", "class", "--learner", learner, "--json")
            return measure(weakstream, "evaluate", path, *options)

        write(2000)
        for learner in learners:
            evaluate(learner)  # the first run on a machine compiles the kernels

        write(rows)
        river = measure(sys.executable, "-c", RIVER, path)
        print(f"{rows:>11,} rows  river    {river}", flush=True)
        for learner in learners:
            ours = evaluate(learner)
            faster = f"{river.cpu / ours.cpu:.1f}x River"
            print(f"{rows:>11,} rows  {learner:8} {ours}  {faster}", flush=True)
        if not skip_memory:
            write(10 * rows)
            print(f"{10 * rows:>11,} rows  {learners[0]:8} {evaluate(learners[0])}")


if __name__ == "__main__":
    main()
