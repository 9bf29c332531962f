from contextlib import nullcontext
from pathlib import Path

import click

from pipeline.commands import _options as options


@click.command()
@options.config_option
@click.option("--model", "file", type=options.EXISTING_FILE, help="In place of the live models.")
@click.option("--port", type=click.IntRange(0, 65535), help="In place of web.serve_port.")
def command(config: Path | None, file: Path | None, port: int | None) -> None:
    """Answer POST /predict, from a model file or following the live pipeline."""
    from pipeline.settings import Settings
    from pipeline.web.address import listen

    settings = Settings.load(config)
    if port is not None:
        settings.web.serve_port = port
    listener = listen(settings.web, "serve_port")

    from pipeline import process
    from pipeline.web.serve import sources
    from pipeline.web.serve.server import Server
    from pipeline.web.site import serving

    process.log_to_stderr()
    source = (
        nullcontext(sources.from_file(settings, file)) if file else sources.from_pipeline(settings)
    )
    with source as scorer, serving(Server(settings, scorer).app, listener) as url:
        process.calm_the_collector()
        process.wait_for_stop_signal(lambda: click.echo(f"The endpoint is at {url}predict"))
