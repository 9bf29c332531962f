"""Regenerate the accuracy tables, peers included, as Markdown.

    python -m benchmarks.accuracy --data FOLDER [--table NAME]... [--stream NAME]...

Everything takes hours, most of it in the peers.
"""

from collections.abc import Sequence
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from benchmarks import mpart_accuracy, privacy_cost, query_gain
from benchmarks.parsnet_accuracy import Tables
from benchmarks.reporting import show
from benchmarks.streams import data_option

PARSNET_TABLES = ("peers", "held_out", "unlabelled", "moving", "events", "paper", "ablations")
REPORTS = {  # these have protocols and seeds of their own
    "privacy_cost": privacy_cost.report,
    "query_gain": query_gain.report,
    "mpart_accuracy": mpart_accuracy.report,
}
TABLES = (*PARSNET_TABLES, *REPORTS)


@click.command(help=__doc__)
@data_option
@click.option("--table", "names", multiple=True, default=TABLES, type=click.Choice(TABLES))
@click.option("--stream", "streams", multiple=True, help="Only these, in ParsNet's tables.")
@click.option("--seeds", default=5, show_default=True, type=click.IntRange(1))
@click.option("--image-seeds", default=3, show_default=True, type=click.IntRange(1))
@click.option(
    "--recorded-peers",
    is_flag=True,
    help="Take the peers' figures from FOLDER/peers.csv (dataset, regime, peer, accuracy), "
    "and run them only on the cells that it lacks.",
)
def main(
    data: Path,
    names: Sequence[str],
    streams: Sequence[str],
    seeds: int,
    image_seeds: int,
    recorded_peers: bool,
) -> None:
    for stream in streams:
        if not (data / f"{stream}.npz").exists():
            raise click.BadParameter(f"{data} has no {stream}.npz", param_hint="--stream")
    recorded = data / "peers.csv" if recorded_peers else None
    tables = Tables(data, streams, seeds, image_seeds, recorded)
    with threadpool_limits(1):
        for name in names:
            print(f"\n## {name}\n", flush=True)
            show(REPORTS[name](data) if name in REPORTS else getattr(tables, name)())


if __name__ == "__main__":
    main()
