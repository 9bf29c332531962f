"""The public streams that the learners' benchmarks read, and which of their rows get labels."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from learners.kernels.arrays import Array

FIRST_BATCH = "first_batch"
SHARES = {"50%": 0.5, "25%": 0.25, "1%": 0.01}
REGIMES = (*SHARES, FIRST_BATCH)
SHORTENED = {"mnist": 20_000}  # rows, where a table would otherwise take too long

data_option = click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with a NAME.npz for each stream: rows `X` and whole-number labels `y`.",
)


class Stream(NamedTuple):
    name: str
    X: Array
    y: Array
    batch: int

    def labelled(self, regime: str, seed: int) -> Array:
        if regime == FIRST_BATCH:
            return np.arange(len(self.y)) < self.batch
        return np.random.default_rng(seed).random(len(self.y)) < SHARES[regime]


@cache
def load(data: Path, name: str, batch: int = 1000, rows: int | None = None) -> Stream:
    with np.load(data / f"{name}.npz") as file:
        return Stream(name, file["X"][:rows].astype(np.float32), file["y"][:rows], batch)
