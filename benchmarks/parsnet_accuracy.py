"""ParsNet's accuracy tables. `accuracy.py` prints them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.protocols import calibration_error, event_by_event, in_batches
from benchmarks.reporting import head, row
from benchmarks.streams import FIRST_BATCH, REGIMES, Stream, load
from learners import ParsNet
from learners.kernels.arrays import Array

TABULAR = ("sea", "hyperplane", "weather", "electricity", "gas_drift")
IMAGES = ("rotated_mnist", "permuted_mnist")
MOVING = tuple(
    f"evl_{name}"
    for name in ("4cr", "ug_2c_2d", "1csurr", "5cvt", "2cdt", "mg_2c_2d", "gears_2c_2d")
)
HELD_OUT = {"keystroke": 100, "outdoor": 250, "mnist": 1000, "evl_1csurr": 250, "evl_5cvt": 250}
HELD_OUT_ROWS = 20_000
PAPER = {  # at 50%, 25% and the first batch only
    "sea": (91.41, 89.47, 88.01),
    "hyperplane": (92.28, 91.67, 86.82),
    "weather": (72.58, 70.24, 72.33),
    "rotated_mnist": (64.32, 58.00, 48.46),
    "permuted_mnist": (83.91, 80.63, 46.25),
}
ABLATIONS = {
    "Whole": ({}, 58.00),
    "One Gaussian": ({"agmm": False}, 41.78),
    "Fixed width": ({"evolve": False}, 41.32),
    "No SLASH": ({"slash": False}, 55.71),
}


class Recorder:
    """A ParsNet that keeps the confidence of each prediction."""

    def __init__(self, model: ParsNet) -> None:
        self.model, self.partial_fit = model, model.partial_fit
        self.confidence: list[Array] = []
        self.guesses: list[Array] = []

    def predict(self, X: Array) -> Array:
        self.confidence.append(self.model.predict_proba(X).max(axis=1))
        self.guesses.append(self.model.predict(X))
        return self.guesses[-1]


@dataclass
class Tables:
    data: Path
    only: Sequence[str]
    """The streams to run, or none for all."""
    seeds: int
    image_seeds: int
    recorded_peers: Path | None

    def peers(self) -> Iterator[str]:
        """Against the best peer, on the streams that the defaults were tuned on."""
        yield from self._against_peers(self._streams(TABULAR + IMAGES), REGIMES)

    def held_out(self) -> Iterator[str]:
        """The same on streams, or shares of labels, that no default was tuned on."""
        names = [name for name in HELD_OUT if not self.only or name in self.only]
        streams = [load(self.data, name, HELD_OUT[name], HELD_OUT_ROWS) for name in names]
        yield from self._against_peers(streams, ("25%", "1%"))

    def unlabelled(self) -> Iterator[str]:
        yield head("At 1% labels, in %", "Stream", "Default", "`use_unlabelled=False`", "Gain")
        for stream in self._streams(TABULAR + IMAGES):
            using, without = (self._mean(stream, "1%", use_unlabelled=use) for use in (True, False))
            yield row(stream.name, using, without, f"{using - without:+.1f}")

    def moving(self) -> Iterator[str]:
        title = "Only the first batch of 250 labelled, in %"
        yield head(title, "Stream", "Default", "`use_unlabelled=False`")
        scores = []
        for stream in self._streams(MOVING, 250):
            scores.append(
                [self._mean(stream, FIRST_BATCH, use_unlabelled=u) for u in (True, False)]
            )
            yield row(stream.name, *scores[-1])
        if scores:
            yield row("Mean", *np.mean(scores, axis=0))

    def events(self) -> Iterator[str]:
        yield head(
            "Event by event with 25% of labels, each 100 events late, on one seed",
            *("Stream", "Accuracy", "Repeating the last label", "Calibration error"),
            "Calibration error in batches",
        )
        for stream in self._streams(TABULAR):
            confidence, right = event_by_event(ParsNet(random_state=0), stream, "25%", 0, 100)
            late = np.flatnonzero(stream.labelled("25%", 0))
            known = np.searchsorted(late + 100, np.arange(len(stream.y))) - 1
            repeating = np.mean((stream.y[late[known]] == stream.y) & (known >= 0))
            recorder = Recorder(ParsNet(random_state=0))
            in_batches(recorder, stream, "25%", 0)
            hits = np.concatenate(recorder.guesses) == stream.y[stream.batch :]
            errors = [(confidence, right), (np.concatenate(recorder.confidence), hits)]
            yield row(
                *(stream.name, 100 * right.mean(), 100 * repeating),
                *(f"{calibration_error(*pair):.3f}" for pair in errors),
            )

    def paper(self) -> Iterator[str]:
        regimes = ("50%", "25%", FIRST_BATCH)
        yield head("`ParsNet.published()` / the paper, in %", "Stream", *regimes)
        for stream in self._streams(PAPER):
            ours = [self._mean(stream, regime, paper=True) for regime in regimes]
            pairs = zip(ours, PAPER[stream.name], strict=True)
            yield row(stream.name, *(f"{our:.1f} / {their:.1f}" for our, their in pairs))

    def ablations(self) -> Iterator[str]:
        title = "rotated_mnist at 25% labels, in %"
        yield head(title, "", "`ParsNet.published()`", "Authors", "`ParsNet()`")
        for stream in self._streams(["rotated_mnist"]):
            for name, (settings, theirs) in ABLATIONS.items():
                ours = [self._mean(stream, "25%", paper=p, **settings) for p in (True, False)]
                yield row(name, ours[0], theirs, ours[1])

    def _against_peers(self, streams: Iterable[Stream], regimes: Sequence[str]) -> Iterator[str]:
        yield head("`ParsNet()` / the best peer, in %", "Stream", *regimes)
        ratios, behind = [], []
        for stream in streams:
            cells = []
            for regime in regimes:
                ours = self._mean(stream, regime)
                theirs, peer = peers.best(stream, regime, self.recorded_peers)
                cells.append(f"{ours:.1f} / {theirs:.1f} {peer}")
                ratios.append((100 - ours) / (100 - theirs))
                if ours < theirs - 0.5:
                    behind.append(f"{stream.name} {regime} ({ours - theirs:.2f})")
            yield row(stream.name, *cells)
        if ratios:
            ratio = np.exp(np.mean(np.log(ratios)))
            yield f"\nError ratio, geometric mean of {len(ratios)} cells: {ratio:.3f}."
            yield f"More than 0.5 points behind: {', '.join(behind) or 'none'}."

    def _streams(self, names: Iterable[str], batch: int = 1000) -> Iterator[Stream]:
        return (
            load(self.data, name, batch) for name in names if not self.only or name in self.only
        )

    def _mean(self, stream: Stream, regime: str, **settings: Any) -> float:
        seeds = range(self.image_seeds if "mnist" in stream.name else self.seeds)
        scores = [in_batches(ParsNet(random_state=s, **settings), stream, regime, s) for s in seeds]
        return float(np.mean(scores))
