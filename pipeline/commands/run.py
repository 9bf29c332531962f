from pathlib import Path

import click

from pipeline.commands._options import config_option


@click.command()
@config_option
def command(config: Path | None) -> None:
    """Run one worker; start more to scale."""
    from pipeline.settings import Settings

    settings = Settings.load(config)

    from pipeline import process
    from pipeline.kafka.group import Group

    group = Group(settings)
    group.prepare()

    from pipeline.kafka.worker import Worker
    from pipeline.stages.local import warm_up

    process.log_to_stderr()
    worker = Worker(group)
    warm_up(settings)
    process.calm_the_collector()
    process.on_stop_signal(worker.stop)
    worker.run()
