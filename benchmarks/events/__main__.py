"""Weakstream and its peers on raw business events, rerun side by side on one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean
from typing import NamedTuple

import click
from threadpoolctl import threadpool_limits

from benchmarks.events import queries
from benchmarks.events.columns import Columns, typed
from benchmarks.events.ours import evaluate
from benchmarks.events.peers import PEERS, embeddings
from benchmarks.events.protocol import BATCH, Peer, Score, Stream, in_batches, score
from benchmarks.reporting import head, row, show
from learners import open_text_model

type Makers = dict[str, Callable[[Stream, Columns], Peer | None]]


class Cell(NamedTuple):
    stream: str
    share: str
    ours: Score
    peers: dict[str, Score]

    @property
    def best(self) -> str:
        """The most accurate peer."""
        return max(self.peers, key=lambda name: self.peers[name].quality)

    @property
    def lead(self) -> float:
        return self.ours.quality - self.peers[self.best].quality

    @property
    def loss_ratio(self) -> float:
        return self.ours.loss / min(peer.loss for peer in self.peers.values())

    @property
    def speed_ratio(self) -> float:
        return self.ours.rate / self.peers[self.best].rate


def measure(stream: Stream, share: float, makers: Makers, text_model: str | None) -> Cell:
    shown, columns, peers = stream.shown(share), typed(stream.cells), {}
    for name, make in makers.items():
        if peer := make(stream, columns):
            peers[name] = score(in_batches(peer, stream, shown), stream, shown)
    if text_model:
        open_text_model(text_model).forget()
    ours = evaluate(stream, shown, "--batch", str(BATCH), *_text_option(text_model))
    return Cell(stream.name, f"{share:.0%}", score(ours, stream, shown), peers)


def tables(measured: Iterator[Cell], peers: list[str]) -> Iterator[str]:
    title = "Quality in % (log loss): the rarer class's average precision, or else accuracy"
    yield head(title, "Stream", "Labelled", "Weakstream", *peers, "Lead", "Loss ratio")
    cells = []
    for cell in (cell for cell in measured if cell.peers):
        cells.append(cell)
        scores = cell.ours, *map(cell.peers.get, peers)
        figures = (f"{own.quality:.1f} ({own.loss:.3f})" if own else "-" for own in scores)
        yield row(cell.stream, cell.share, *figures, f"{cell.lead:+.1f}", f"{cell.loss_ratio:.2f}")
    if not cells:
        raise click.UsageError("none of these peers suits these streams")
    leads, ratio = [c.lead for c in cells], geometric_mean(c.loss_ratio for c in cells)
    yield f"\nMean lead {mean(leads):+.1f}, worst {min(leads):+.1f}; mean loss ratio {ratio:.3f}."

    title = "\nRows a CPU-second, with refits and the preparation of features"
    yield head(title, "Stream", "Labelled", "Weakstream", "Most accurate peer", "Its rate", "Ratio")
    for cell in cells:
        ours, theirs = (f"{own.rate:,.0f}" for own in (cell.ours, cell.peers[cell.best]))
        yield row(cell.stream, cell.share, ours, cell.best, theirs, cell.speed_ratio)


def _text_option(text_model: str | None) -> list[str]:
    return ["--text-model", text_model] if text_model else []


@click.command(help=__doc__)
@click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with a NAME.csv.gz for each stream, whose target is `label`.",
)
@click.option("--stream", "names", multiple=True, metavar="NAME", help="By default, all.")
@click.option("--peer", "peers", multiple=True, type=click.Choice(PEERS), default=list(PEERS))
@click.option("--share", "shares", multiple=True, type=click.FloatRange(0, 1), default=[1, 0.1])
@click.option("--table", "wanted", type=click.Choice(["peers", "mpart"]), help="By default, both.")
@click.option("--text-model", help="Only streams with text, and against embeddings too.")
def main(
    data: Path,
    names: tuple[str, ...],
    peers: tuple[str, ...],
    shares: tuple[float, ...],
    wanted: str | None,
    text_model: str | None,
) -> None:
    paths = [data / f"{name}.csv.gz" for name in names] or sorted(data.glob("*.csv.gz"))
    if absent := [path for path in paths or [data / "NAME.csv.gz"] if not path.is_file()]:
        raise click.UsageError(f"there is no {absent[0]}")
    streams, makers = list(map(Stream.load, paths)), {name: PEERS[name] for name in peers}
    if text_model:
        streams = [stream for stream in streams if typed(stream.cells).texts]
        makers["embeddings"] = partial(embeddings, text_model=text_model)
    with threadpool_limits(1):
        if wanted != "mpart":
            cells = (measure(s, share, makers, text_model) for s in streams for share in shares)
            show(tables(cells, list(makers)))
        if wanted != "peers":
            show(queries.table(streams, _text_option(text_model)))


if __name__ == "__main__":
    main()
