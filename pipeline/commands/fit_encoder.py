import json
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipeline.commands import _options as options
from pipeline.errors import Refusal

if TYPE_CHECKING:
    from learners import Floats
    from pipeline.tables import Table


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--target", help="The column of labels, if there is one. It is left out.")
@options.reading
@click.option(
    "--rows",
    type=click.IntRange(1, 200_000),
    default=15_000,
    show_default=True,
    help="How many rows to sample.",
)
@click.option("--dimensions", type=int, default=4, show_default=True, help="Features to put out.")
@click.option("--steps", type=click.IntRange(10), default=6000, show_default=True)
@click.option("--device", default="cpu", show_default=True, help="A torch device, such as cuda.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    file: Path,
    out: Path,
    target: str | None,
    ignore: list[str],
    rows: int,
    dimensions: int,
    steps: int,
    device: str,
    seed: int,
    as_json: bool,
    **reading: Any,
) -> None:
    """Train an encoder for wide rows on the table FILE, without labels."""
    if find_spec("torch") is None:
        raise Refusal("training an encoder needs torch: pip install 'weakstream[torch]'")
    options.check_output(out, file)

    from rich.console import Console
    from rich.progress import Progress

    from learners import fit_encoder, open_encoder
    from pipeline.tables import open_table, summary

    table = open_table(file, ignore=[*ignore, *([target] if target else [])], **reading)
    click.echo(table.summary, err=True)
    if not table.features:
        raise Refusal(
            "an encoder takes numbers, and the table has none; for text, use --text-model"
        )
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=None)
        X = _sample(table, rows, seed)
        network = fit_encoder(
            X,
            dimensions=dimensions,
            steps=steps,
            device=device,
            random_state=seed,
            progress=lambda stage, done, total: bar.update(
                task, description=stage, completed=done, total=total
            ),
        )
    network.save(out)

    identity = open_encoder(out).identity
    if as_json:
        shape = {"rows": len(X), "features": X.shape[1], "dimensions": dimensions}
        about = {"encoder": str(out), "identity": identity} | shape
        click.echo(json.dumps(about | summary.as_figures(table.layout)))
    else:
        click.echo(f"Wrote encoder {identity} to {out}: {X.shape[1]} features to {dimensions}.")


def _sample(table: Table, size: int, seed: int) -> Floats:
    """A uniform sample of the rows, by reservoir, so that the table need not fit in memory."""
    import numpy as np

    random = np.random.default_rng(seed)
    sample, seen = np.empty((size, len(table.features)), np.float32), 0
    for chunk in table:
        index = seen + np.arange(len(chunk))
        place = np.where(index < size, index, random.integers(index + 1))
        sample[place[place < size]] = chunk.X[place < size]
        seen += len(chunk)
    return sample[:seen]
