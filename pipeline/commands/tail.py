from pathlib import Path

import click

from pipeline.commands._options import config_option


@click.command()
@click.argument("topic", default="predictions")
@config_option
@click.option("--follow/--no-follow", "-f", default=False, help="Wait for new records.")
@click.option("--new", is_flag=True, help="Skip the records that are there now; implies --follow.")
@click.option("--limit", "-n", type=click.IntRange(min=0), help="Stop after this many.")
def command(topic: str, config: Path | None, follow: bool, new: bool, limit: int | None) -> None:
    """Print one of the pipeline's topics as JSON lines, from its start.

    TOPIC is its name, or its role: features, labels, answers, predictions, queries, closures,
    dead-letters, metrics, arrivals or samples.
    """
    from contextlib import suppress
    from itertools import islice

    from pipeline.kafka.tail import json_lines
    from pipeline.settings import Settings

    out = click.get_binary_stream("stdout")
    with suppress(KeyboardInterrupt):
        for line in islice(json_lines(Settings.load(config), topic, follow or new, new), limit):
            out.write(line + b"\n")
            if follow or new:
                out.flush()
