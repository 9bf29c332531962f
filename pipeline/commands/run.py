from pathlib import Path

import click

from pipeline.commands._options import config_option


@click.command()
@config_option
def command(config: Path | None) -> None:
    """Run one worker; start more to scale."""
    import logging

    from pipeline.settings import Settings
    from pipeline.web.address import listen

    settings = Settings.load(config)
    listener = listen(settings.web, "port")

    from pipeline import process
    from pipeline.kafka.group import Group

    group = Group(settings)
    group.prepare()

    from pipeline.runtime.worker import Worker
    from pipeline.stages.local import warm_up
    from pipeline.web.monitor.dashboard import dashboard
    from pipeline.web.site import serving

    process.log_to_stderr()
    worker = Worker(group)
    with serving(dashboard(settings, worker.reporter), listener) as url:
        logging.getLogger("weakstream").info("The dashboard is at %s", url)
        warm_up(settings)
        process.calm_the_collector()
        process.on_stop_signal(worker.stop)
        worker.run()
