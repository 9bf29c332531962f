from pathlib import Path

import click

from pipeline.commands._options import config_option


@click.command()
@config_option
@click.option("--yes", is_flag=True, help="Do not ask first.")
def command(config: Path | None, yes: bool) -> None:
    """Delete a stopped pipeline's models and progress."""
    from pipeline.kafka import claim
    from pipeline.kafka.group import RESET, Group
    from pipeline.settings import Settings

    settings = Settings.load(config)
    group = Group(settings)
    claim.check(group.admin, settings)
    group.refuse_if_running()
    click.echo(
        f"This deletes every model, snapshot, open query and waiting event of {settings.name}, "
        f"with the topics {', '.join(map(settings.topic, RESET))}.\n"
        "The next run reads the input from its start and predicts it again. "
        "`weakstream model export` saves a model first, and `weakstream model rollback` undoes "
        "bad labels with no reset."
    )
    if not yes:
        click.confirm("Go on?", abort=True)
    group.reset()
    click.echo(f"{settings.name} is reset.")
