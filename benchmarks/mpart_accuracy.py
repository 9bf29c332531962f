"""MPART's accuracy on images from a few queried labels, with the label-free encoder.

    python -m benchmarks.mpart_accuracy --data FOLDER

The encoder is fitted once on 15,000 training images. Each seed streams 10,000 of the other
training images, answers the queries, and scores the test split. MNIST is FOLDER/mnist.npz.
Fashion-MNIST's idx files are in FOLDER/fashion-mnist, or come from Debian's dataset-fashion-mnist.
"""

import gzip
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.protocols import annotate
from benchmarks.reporting import head, row, show
from benchmarks.streams import data_option, load
from learners import MPART, STRATEGIES, ActiveLearner, Budget
from learners.kernels.arrays import Array

PERIODS = (1000, 500, 100)
LAYERS = (0, 1, 3)
SEEDS, STEPS = 10, 6000
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


def load_fashion(folder: Path) -> tuple[Array, Array]:
    def read(kind: str, header: int) -> Array:
        files = (folder / f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k"))
        content = b"".join(gzip.decompress(file.read_bytes())[header:] for file in files)
        return np.frombuffer(content, np.uint8)

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


class Protocol:
    """One data set. Rows are encoded once, which equals encoding them in each of the runs."""

    def __init__(self, images: Array, labels: Array, seeds: int, steps: int) -> None:
        from learners.encoder.training import fit_encoder  # the other tables need no torch

        self.raw, self.y = np.ascontiguousarray(images, np.float32), labels
        self.seeds, self.steps = seeds, steps
        self.training = len(labels) * 6 // 7  # 60,000 of 70,000; the rest is the test split
        self.encoded = fit_encoder(self.raw[: self.training // 4], steps=steps)(self.raw)

    def mpart(
        self, period: int, strategy: str | None = None, raw: bool = False, **settings: Any
    ) -> float:
        def train(X: Array, y: Array, seed: int) -> MPART:
            model = MPART(random_state=seed, **settings)
            annotate(ActiveLearner(model, Budget(1, period), strategy, seed), X, y)
            return model

        return self._score(train, self.raw if raw else self.encoded)

    def nearest_neighbour(self, period: int) -> float:
        return self._score(
            lambda X, y, _: KNeighborsClassifier(1).fit(X[::period], y[::period]), self.encoded
        )

    def _score(self, train: Callable[[Array, Array, int], Any], X: Array) -> float:
        scores = []
        for seed in range(self.seeds):
            unseen = np.arange(self.training // 4, self.training)
            stream = np.random.default_rng(seed).permutation(unseen)[: self.training // 6]
            model = train(X[stream], self.y[stream], seed)
            scores.append(model.score(X[self.training :], self.y[self.training :]))
        return 100 * float(np.mean(scores))


def grid(protocol: Protocol) -> Iterator[tuple[str, list[float]]]:
    for strategy, layers in product(STRATEGIES, LAYERS):
        cells = [protocol.mpart(period, strategy, layers=layers) for period in PERIODS]
        yield f"{strategy.title()}, L = {layers}", cells
    yield "Defaults, `keep_rows=False`", [protocol.mpart(w, keep_rows=False) for w in PERIODS]
    # The encoder makes use of an image's layout. This is what it does for other wide rows.
    pixels = np.random.default_rng(0).permutation(protocol.raw.shape[1])
    shuffled = Protocol(protocol.raw[:, pixels], protocol.y, protocol.seeds, protocol.steps)
    yield "Defaults, pixels shuffled", [shuffled.mpart(w) for w in PERIODS]
    yield "Defaults, no encoder", [protocol.mpart(w, raw=True) for w in PERIODS]
    yield "Random labels, 1-NN", [protocol.nearest_neighbour(w) for w in PERIODS]


def report(data: Path, seeds: int = SEEDS, steps: int = STEPS) -> Iterator[str]:
    mnist = load(data, "mnist")
    sets = {"MNIST": lambda: (mnist.X, mnist.y)}
    if folders := [path for path in (data / "fashion-mnist", DEBIAN_FASHION) if path.is_dir()]:
        sets["Fashion-MNIST"] = lambda: load_fashion(folders[0])
    rows: dict[str, list[float]] = {}
    for read in sets.values():
        for method, cells in grid(Protocol(*read(), seeds, steps)):
            rows.setdefault(method, []).extend(cells)
    heads = [f"{name} 1/{period}" for name, period in product(sets, PERIODS)]
    yield head(f"MPART: test accuracy in %, {seeds} seeds", "Method", *heads)
    yield from (row(method, *cells) for method, cells in rows.items())
    if not folders:
        yield "\nFashion-MNIST was not found, and is not measured."


@click.command(help=__doc__)
@data_option
@click.option("--seeds", default=SEEDS, show_default=True, type=click.IntRange(1))
@click.option("--steps", default=STEPS, show_default=True, help="Of the encoder's training.")
def main(data: Path, seeds: int, steps: int) -> None:
    show(report(data, seeds, steps))


if __name__ == "__main__":
    main()
