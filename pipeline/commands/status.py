from pathlib import Path

import click

from pipeline.commands import _options as options


@click.command()
@options.config_option
@options.as_json
def command(config: Path | None, as_json: bool) -> None:
    """Print the whole pipeline's figures, and what is wrong with it."""
    from contextlib import closing

    from pydantic_core import to_json
    from rich.console import Console

    from pipeline.settings import Settings
    from pipeline.web.monitor.observer import Observer
    from pipeline.web.monitor.terminal import status

    with closing(Observer(Settings.load(config))) as observer:
        view = observer.look()
    del view["curves"]
    if as_json:
        click.echo(to_json(view, inf_nan_mode="null"))
    else:
        Console().print(status(view))
