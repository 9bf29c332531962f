from collections.abc import Callable
from pathlib import Path

import click

from pipeline.commands._options import config_option


@click.command()
@config_option
@click.option(
    "--new-topics", is_flag=True, help="Let this pipeline, while it is stopped, change its topics."
)
def command(config: Path | None, new_topics: bool) -> None:
    """Run one worker; start more to scale."""
    import logging
    import os

    from pipeline import process

    # Until there is a worker there is nothing to save. As process 1, we would otherwise be deaf.
    stops: list[Callable[[], None]] = [lambda: os._exit(0)]
    process.on_stop_signal(lambda: stops[-1]())

    from pipeline.settings import Settings
    from pipeline.web.address import listen

    settings = Settings.load(config)
    listener = listen(settings.web, "port")

    from pipeline.kafka.group import Group

    group = Group(settings)

    from pipeline.runtime import preflight

    process.log_to_stderr()
    preflight.prepare(group, new_topics)

    from pipeline.runtime.worker import Worker
    from pipeline.stages.local import warm_up
    from pipeline.web.monitor.dashboard import dashboard
    from pipeline.web.site import serving

    worker = Worker(group)
    with serving(dashboard(settings, worker.reporter), listener) as url:
        logging.getLogger("weakstream").info("The dashboard is at %s", url)
        warm_up(settings)
        process.calm_the_collector()
        stops.append(worker.stop)
        worker.run()
