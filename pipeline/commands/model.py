from pathlib import Path

import click

from pipeline.commands._options import config_option


@click.group()
def command() -> None:
    """Work with a pipeline's models."""


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
@click.option("--stream", help="Whose model, if events carry a stream.")
def export(file: Path, config: Path | None, stream: str | None) -> None:
    """Write a model to FILE, as of its last commit. Workers keep running.

    `learners.load` opens the file, and the setting learner.start_from starts a pipeline from it.
    """
    from pipeline.runtime.export import committed_model
    from pipeline.settings import Settings

    active = committed_model(Settings.load(config), stream)
    active.model.save(file)
    click.echo(f"Wrote {file}: {active.events:,} events seen, {len(active.classes)} classes.")
