from pathlib import Path

import click

from pipeline.commands._options import config_option


@click.command()
@config_option
@click.option("--port", type=click.IntRange(0, 65535), help="In place of web.desk_port.")
@click.option("--classes", default="", help="Offer these from the start, as in good,faulty.")
def command(config: Path | None, port: int | None, classes: str) -> None:
    """Serve the page where annotators answer queries."""
    from pipeline.settings import Settings
    from pipeline.web.address import listen

    settings = Settings.load(config)
    if port is not None:
        settings.web.desk_port = port
    listener = listen(settings.web, "desk_port")

    from pipeline import process
    from pipeline.kafka import clients
    from pipeline.web.desk.server import Desk
    from pipeline.web.site import serving

    clients.admin(settings)  # a wrong address is an error, but topics may come later
    process.log_to_stderr()
    desk = Desk(settings, [name for part in classes.split(",") if (name := part.strip())])
    with serving(desk.app, listener) as url:
        process.wait_for_stop_signal(lambda: click.echo(f"The desk is at {url}"))
